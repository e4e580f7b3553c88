"""The scikit-learn estimators."""

from clipcore.estimators.classifier import ClippedLogisticRegression
from clipcore.estimators.loading import load
from clipcore.estimators.mean import ClippedMean
from clipcore.estimators.regressors import (
    ClippedHuberRegression,
    ClippedLADRegression,
    ClippedLinearRegression,
    ClippedQuantileRegression,
    ClippedTweedieRegression,
)
from clipcore.estimators.shards import merge

__all__ = [
    "ClippedHuberRegression",
    "ClippedLADRegression",
    "ClippedLinearRegression",
    "ClippedLogisticRegression",
    "ClippedMean",
    "ClippedQuantileRegression",
    "ClippedTweedieRegression",
    "load",
    "merge",
]
