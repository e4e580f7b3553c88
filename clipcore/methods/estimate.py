"""The value that every method returns."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from clipcore._checks import Array, Indices
from clipcore.methods.settings import Settings

TARGET = -1  # in `Influence.columns`


class Influence(NamedTuple):
    """The rows that were clipped or decide the fit, the most influential first."""

    positions: Indices  # in their source, from 0
    columns: Indices  # the term at fault, or TARGET
    influence: Array  # how far the row would move the fit unclipped, in standard errors
    clipped: NDArray[np.bool_]

    @classmethod
    def none(cls) -> "Influence":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, bool))


class Estimate:
    """The fit after `n_rows` rows. It never changes. A method's subclass adds the errors.

    `coef` has a row for each score, and `intercept` an entry. Errors have the same rows, with the
    intercept last, if there is one.
    """

    interval_method = "none"
    loss_kind = "In-sample"  # how `losses` were measured
    iteration_count: int | None = None  # of the solver, after an exact fit

    def __init__(
        self, settings: Settings, coef: Array, intercept: Array, n_rows: int, n_clipped: int
    ) -> None:
        self.settings, self.coef, self.intercept = settings, coef, intercept
        self.n_rows, self.n_clipped = n_rows, n_clipped
        coef.setflags(write=False)
        intercept.setflags(write=False)

    def standard_errors(self) -> Array:
        """The errors if nothing were constrained; NaN for what the data do not determine."""
        return np.full(self.parameters().shape, np.nan)

    def covariance(self) -> Array:
        """Of `parameters().ravel()`; NaN where it is undetermined."""
        variances = self.standard_errors().ravel() ** 2
        return np.where(np.eye(len(variances), dtype=bool), variances, np.nan)

    def variance_of(self, weights: Array) -> float:
        """The variance of the sum of `weights * parameters()`; NaN if that is not estimable."""
        used = weights != 0
        if np.count_nonzero(used) != 1:
            return np.nan
        return float((weights[used] * self.standard_errors()[used]).item() ** 2)

    @cached_property
    def freedom(self) -> float:
        """Student's degrees of freedom: inf for a normal pivot, and NaN for any other."""
        return np.nan

    @cached_property
    def effective_rows(self) -> float:
        """Kish's count of the rows, or of the clusters if there are any."""
        return float(self.n_rows)

    def critical_value(self, level: float) -> float:
        """Half an interval's width, in standard errors."""
        return float(scipy.special.stdtrit(self.freedom, (1 + level) / 2))

    def open_sides(self) -> Indices:
        """For each parameter, -1 or 1 if the data set no limit on that side, and otherwise 0."""
        return np.zeros(self.parameters().shape, np.int64)

    def centres(self) -> Array:
        """Of the intervals and tests. An open one's, with its error, sets its only limit."""
        return self.parameters()

    def influence(self) -> Influence:
        return Influence.none()

    def totals(self) -> tuple[float, float] | None:
        """The predicted and the actual total of the target, under a log link."""
        return None

    def losses(self) -> tuple[float, float] | None:
        """The mean loss of the model, and of a constant one."""
        return None

    def why_no_interval(self) -> Any:
        """One reason for all the errors that are NaN, or an array of one for each."""
        return "not identified" if self.has_enough_rows() else "too few rows"

    def has_enough_rows(self) -> bool:
        return self.n_rows > self.coef.shape[1] + self.settings.intercept

    def parameters(self) -> Array:
        """The coefficients, with the intercept last, if any."""
        return (
            np.column_stack([self.coef, self.intercept]) if self.settings.intercept else self.coef
        )

    @cached_property
    def errors(self) -> tuple[Array, Any]:
        """The standard errors, and for each that is NaN, the reason. An open one is finite."""
        with np.errstate(all="ignore"):
            errors = self.standard_errors()
        reasons = np.full(errors.shape, "", object)
        reasons[~np.isfinite(errors)] = self.why_no_interval()
        if self.settings.constraint is not None:
            d = self.coef.shape[1]
            for k, coef in enumerate(self.coef):
                reasons[k, :d][self._pinned(coef, errors[k, :d])] = "constraint active"
        return np.where(reasons == "", errors, np.nan), reasons

    def intervals(self, level: float) -> Array:
        return self.within(self.critical_value(level))

    def within(self, critical_value: float) -> Array:
        sides = self.open_sides()
        return limits(self.centres(), critical_value * self.errors[0], sides < 0, sides > 0)

    def _pinned(self, coef: Array, errors: Array) -> Any:
        """The coefficients that the constraint pushes back when they are nudged."""
        assert self.settings.constraint is not None
        nudge = 1e-4 * np.nan_to_num(errors, posinf=0) + 1e-9 * np.abs(coef)
        nudge *= 1.5 + np.cos(np.arange(len(coef))) / 2
        pushes = [self.settings.constraint.project(x) - x for x in (coef + nudge, coef - nudge)]
        return np.abs(pushes).max(axis=0) > 1e-4 * nudge


def limits(centres: Any, margins: Any, open_below: Any, open_above: Any) -> Array:
    """(low, high) pairs. Without a margin there is no interval, open or not."""
    below = margins + np.where(open_below, np.inf, 0)
    above = margins + np.where(open_above, np.inf, 0)
    return np.stack([centres - below, centres + above], axis=-1)
