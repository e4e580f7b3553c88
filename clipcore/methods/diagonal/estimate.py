"""The diagonal method's estimate, and its intervals by random scaling."""

from functools import cached_property
from statistics import NormalDist

import numpy as np

from clipcore._checks import Array
from clipcore.methods.diagonal.state import Reading
from clipcore.methods.estimate import Estimate
from clipcore.methods.settings import Settings

NORMAL_95 = NormalDist().inv_cdf(0.975)
FEWEST_EPOCHS = 4  # for an interval,
SLOWEST_MIXING = 0.01  # which also needs the iterate to mix faster than this
LEAST_DECAY = 1e-6  # below it, the formulas for an epoch lose their digits


def pivot_sample(history: Array, draws: int = 20_000) -> Array:
    """Draws of |error| / sqrt(V), where V measures how the running average has wandered.

    This is random scaling (Lee et al. 2022). For a plain average of iterates that mix fast, its
    95% point is 6.747. Ours is weighted, and a wide model mixes slowly, so the same statistic is
    simulated for the weights and steps that were used.
    """
    rng = np.random.default_rng(0)
    x, average, mean, spread = np.zeros((4, draws))
    averaged = path_weight = 0.0
    for rows, weight, decay in history[history[:, 0] > 0]:
        # An Ornstein-Uhlenbeck process over one epoch: its end, and its mean.
        decay = max(decay, LEAST_DECAY)
        kept, mean_kept = np.exp(-decay), -np.expm1(-decay) / decay
        end_variance = -np.expm1(-2 * decay) / 2 / decay
        noise, residual = rng.normal(size=(2, draws)) / np.sqrt(rows)
        jump = noise * mean_kept + residual * np.sqrt(max(end_variance - mean_kept**2, 0))
        epoch_mean, x = x * mean_kept + noise - jump, x * kept + decay * jump
        averaged += weight
        average += weight / averaged * (epoch_mean - average)
        path_weight += weight * averaged**2
        share, gap = weight * averaged**2 / path_weight, average - mean
        mean, spread = mean + share * gap, (1 - share) * (spread + share * gap**2)
    return np.abs(average) / np.sqrt((spread + (mean - average) ** 2) / 3 + 1e-300)


class DiagonalEstimate(Estimate):
    interval_method = "random scaling of the averaged iterates"

    def __init__(self, settings: Settings, reading: Reading) -> None:
        coef, intercept = reading.parameters, np.zeros(len(reading.parameters))
        if settings.intercept:
            coef, intercept = coef[:, :-1], coef[:, -1].copy()
        if settings.constraint is not None:  # only rounding can have left the set
            coef = np.array([settings.constraint.project(row) for row in coef])
        super().__init__(settings, coef, intercept, reading.n_rows, reading.n_clipped)
        self.reading = reading
        if reading.running_loss.tests_first:
            self.loss_kind = "Test-then-train"

    def standard_errors(self) -> Array:
        """Scaled so that 1.96 of them make the 95% interval."""
        errors = np.sqrt(self.reading.wander / 3) * np.quantile(self._pivot, 0.95) / NORMAL_95
        errors[:, ~self.reading.has_varied] = np.nan
        return errors if self.has_enough_rows() and self._mixes() else errors * np.nan

    def critical_value(self, level: float) -> float:
        at_level, at_95 = np.quantile(self._pivot, [level, 0.95])
        return float(NORMAL_95 * at_level / at_95)

    def losses(self) -> tuple[float, float] | None:
        sums = self.reading.running_loss
        return (sums.loss / sums.tested, sums.constant_loss / sums.tested) if sums.tested else None

    def why_no_interval(self) -> str:
        if self.has_enough_rows() and not self._mixes():
            return 'too correlated; use preconditioner="full"'
        return super().why_no_interval()

    def has_enough_rows(self) -> bool:
        epochs = np.count_nonzero(self.reading.history[:, 0])
        return bool(epochs >= FEWEST_EPOCHS and self.n_rows > self.reading.has_varied.sum())

    @cached_property
    def _pivot(self) -> Array:
        return pivot_sample(self.reading.history * [1, 1, self.reading.mixing])

    def _mixes(self) -> bool:
        return self.reading.mixing > SLOWEST_MIXING
