"""The parameters that the regressors and the classifier share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array
from clipcore._shortcut import forecast
from clipcore.estimators.base import ClippedEstimator, fitted_model
from clipcore.parameters import HalfLife
from clipcore.theory import Plan


class ClippedLinearModel(ClippedEstimator):
    def __init__(
        self,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        preconditioner: str = "auto",
        shuffle: bool = True,
        delta: float = 0.01,
        constraint: Any = None,
        plan: Plan | None = None,
        total_rows: int | None = None,
        n_jobs: int | None = None,
        keep_rows: bool = False,
        categorical: Sequence[str | int] | None = None,
        interactions: Sequence[tuple[str | int, str | int]] | None = None,
        missing: str | None = None,
        frequency_weights: bool = False,
        half_life: HalfLife = None,
    ) -> None:
        self._keep(locals())

    def _scores(self, X: Any, offsets: Any) -> Array:
        if offsets is None and (scores := forecast(self._model, X)) is not None:
            return scores
        return fitted_model(self).scores(self._to_predict(X, offsets))

    def _predict_and_learn(self, X: Any, y: Any, *roles: Any, classes: Any = None) -> Any:
        with self._teaching() as model:
            return model.predict_and_learn(self._batch(model, X, y, *roles), classes)

    @property
    def n_iter_(self) -> int:
        """The number of iterations that `fit` took, apart from any on warm-start subsamples."""
        if (count := fitted_model(self).estimate().iteration_count) is None:
            raise AttributeError("n_iter_ is set by fit, except with a plan or the diagonal method")
        return count

    @property
    def term_names_(self) -> NDArray[Any]:
        """A name for each entry of `coef_`, such as "age", "region[North]" or "age:power"."""
        return np.array(fitted_model(self).schema.term_names(), object)
