"""From an estimate's statistics to p-values, and from levels to critical values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from clipcore.inference import sequential
from clipcore.methods.estimate import Estimate

NORMAL_GRID = np.linspace(0, 4, 81)  # where a simulated pivot is matched to the normal


@dataclass(frozen=True)
class Pivot:
    """The distribution of an estimate over its standard error.

    A sequential test first finds the normal statistic that has the same p-value at one look.
    """

    estimate: Estimate
    is_sequential: bool = False

    def critical_value(self, level: float) -> float:
        if self.is_sequential:
            z = sequential.bound(level, self.estimate.effective_rows)
            if np.isnan(z):
                return z
            level = 1 - two_tails(z)
        return self.estimate.critical_value(level)

    def p_values(self, statistics: Any) -> Any:
        fixed = self._fixed_p_values(np.abs(statistics))
        if not self.is_sequential:
            return fixed
        return sequential.p_values(scipy.special.ndtri(fixed / 2), self.estimate.effective_rows)

    def _fixed_p_values(self, sizes: Any) -> Any:
        """By Student's t, or if it has no degrees of freedom, by its simulated critical values."""
        if not np.isnan(self.estimate.freedom):
            return 2 * scipy.special.stdtr(self.estimate.freedom, -sizes)
        if np.isnan(sizes).all():
            return sizes
        points = [self.estimate.critical_value(1 - two_tails(z)) for z in NORMAL_GRID[1:]]
        return two_tails(np.interp(sizes, [0, *points], NORMAL_GRID))


def two_tails(z: Any) -> Any:
    return 2 * scipy.special.ndtr(-z)
