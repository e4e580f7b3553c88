"""Scores and probabilities of a linear model."""

from typing import Any

import numpy as np
import scipy

from clipcore._checks import Array
from clipcore._core.rows import as_csr, check_rows
from clipcore.methods.estimate import Estimate

CACHED_NUMBERS = 2**16  # rows that are not float64 are widened this many numbers at a time
LARGEST_EXPONENT = 700


def scores(estimate: Estimate, X: Any) -> Array:
    """``X @ coef + intercept``: a vector, or with three or more classes, a column for each."""
    coef = estimate.coef[0] if len(estimate.coef) == 1 else estimate.coef.T
    with np.errstate(over="ignore", invalid="ignore"):
        if hasattr(X, "tocsr"):
            check_rows(X, len(coef))
            result = as_csr(X) @ coef
        elif X.dtype == np.float64 or not len(X):
            result = X @ coef
        else:
            rows = max(16, CACHED_NUMBERS // len(coef))
            result = np.concatenate([X[i : i + rows] @ coef for i in range(0, len(X), rows)])
        if not np.isfinite(result.sum()):
            check_rows(X, len(coef))
    result += estimate.intercept
    return result


def with_gaps(scores: Array, complete: Any) -> Array:
    whole = np.full((len(complete), *scores.shape[1:]), np.nan)
    whole[complete] = scores
    return whole


def finite_exp(scores: Array) -> Array:
    return np.exp(np.clip(scores, -LARGEST_EXPONENT, LARGEST_EXPONENT))


def probabilities(scores: Array) -> Array:
    if scores.ndim == 1:
        return scipy.special.expit(np.column_stack([-scores, scores]))
    return scipy.special.softmax(scores, 1)


def log_probabilities(scores: Array) -> Array:
    if scores.ndim == 1:
        return scipy.special.log_expit(np.column_stack([-scores, scores]))
    return scipy.special.log_softmax(scores, 1)
