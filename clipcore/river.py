"""The regressors and the classifier as River's estimators, for events that are dicts."""

from collections.abc import Iterator, Mapping
from typing import Any

from clipcore._extras import needs_extra
from clipcore.estimators.classifier import ClippedLogisticRegression
from clipcore.estimators.linear import ClippedLinearModel
from clipcore.estimators.regressors import ClippedLinearRegression
from clipcore.events.models import EventClassifier, EventRegression

with needs_extra("river"):
    from river import base

__all__ = ["Classifier", "Regressor"]


class Regressor(base.Regressor):
    """Learns from one dict at a time. Text is a category, and an absent number is 0.

    Parameters
    ----------
    estimator
        Any of clipcore's regressors. Only its parameters are used, and it is left as it is.

    Examples
    --------
    >>> from clipcore import ClippedLinearRegression
    >>> from clipcore.river import Regressor
    >>> model = Regressor(ClippedLinearRegression())
    >>> for size in range(100):
    ...     model.learn_one({"size": size}, 5 + 2 * size)
    >>> round(model.predict_one({"size": 50}), 1)
    105.0
    """

    def __init__(self, estimator: ClippedLinearModel) -> None:
        is_classifier = isinstance(estimator, ClippedLogisticRegression)
        if is_classifier or not isinstance(estimator, ClippedLinearModel):
            raise TypeError(f"Regressor takes one of clipcore's regressors, got {estimator!r}")
        self.estimator = estimator
        self._model = EventRegression(estimator._kind, estimator._parameters())

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1) -> None:
        """Learn from an event, its target and its weight."""
        self._model.learn(x, y, w)

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """Predict the target, or 0 before any event. A key or level that is new adds nothing."""
        return self._model.predict(x)

    @property
    def weights(self) -> dict[Any, float]:
        """The coefficients by key, or for a level, by (key, value). Reading them solves the fit."""
        return self._model.coefficients()[0]

    @property
    def intercept(self) -> float:
        """The intercept that goes with `weights`."""
        return self._model.coefficients()[1]

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"estimator": ClippedLinearRegression()}


class Classifier(base.Classifier):
    """Takes events as `Regressor` does. A new class may appear at any time.

    Parameters
    ----------
    estimator : ClippedLogisticRegression
        Only its parameters are used, and it is left as it is.
    """

    def __init__(self, estimator: ClippedLogisticRegression) -> None:
        if not isinstance(estimator, ClippedLogisticRegression):
            raise TypeError(f"Classifier takes a ClippedLogisticRegression, got {estimator!r}")
        self.estimator = estimator
        self._model = EventClassifier(estimator._kind, estimator._parameters())

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1) -> None:
        """Learn from an event, its label and its weight."""
        self._model.learn(x, y, w)

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The probability of each class that has been seen."""
        return self._model.probabilities(x)

    @property
    def _multiclass(self) -> bool:
        return True

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"estimator": ClippedLogisticRegression()}
