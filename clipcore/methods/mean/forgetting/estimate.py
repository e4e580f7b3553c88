"""The forgetting mean, its errors, and the rows behind it."""

from functools import cached_property

import numpy as np

from clipcore._checks import Array
from clipcore.methods.estimate import Estimate, Influence
from clipcore.methods.mean.estimate import MeanEstimate
from clipcore.methods.mean.forgetting.pools import Pools
from clipcore.methods.mean.forgetting.solver import Solution
from clipcore.methods.mean.scatter import REACH
from clipcore.methods.settings import Settings


class ForgettingEstimate(Estimate):
    """Variances are in the units of the solution's ruler."""

    interval_method = MeanEstimate.interval_method

    def __init__(self, settings: Settings, pools: Pools, n_rows: int, n_clipped: int) -> None:
        self._solution = solution = Solution(pools, settings.delta)
        self._ruler = ruler = solution.ruler
        self._mean = mean = ruler.medians + solution.x * ruler.units
        self._amounts = solution.copies * solution.w
        self._error_amounts = solution.real * pools.error_copies * solution.w**2
        if settings.constraint is not None:
            mean = settings.constraint.project(mean)
        n_clipped += int(pools.sizes[solution.factors < 1].sum())
        super().__init__(settings, mean[None], np.zeros(1), n_rows, n_clipped)

    @cached_property
    def _variances(self) -> Array:
        """Of a row, as the errors count it."""
        pools, ruler, amounts = self._solution.pools, self._ruler, self._error_amounts
        with np.errstate(all="ignore"):
            squares = ruler.scaled(pools.error_means - self._mean) ** 2
            squares += ruler.scaled(pools.error_deviations) ** 2
            reaches = np.minimum(REACH * self._solution.factors, 1)
            return amounts * reaches**2 @ squares / amounts.sum()

    def folded(self) -> Pools:
        """One pool for all the rows, clipped for good."""
        solution, units = self._solution, self._ruler.units
        copies, total = solution.copies.sum(), self._amounts.sum()
        variances = self._amounts * solution.factors**2 @ solution.squares() / total
        return Pools(
            np.array([copies]),
            np.array([total / copies * solution.usual_weight]),
            np.array([self._mean]),
            np.array([np.sqrt(variances) * units]),
            np.array([copies**2 / self.effective_rows]),
            np.array([self._mean]),
            np.array([np.sqrt(self._variances) * units]),
            np.array([solution.pools.sizes[solution.factors == 1].sum()]),
            solution.pools.positions.max(keepdims=True),
        )

    def standard_errors(self) -> Array:
        return (np.sqrt(self._variances / (self.effective_rows - 1)) * self._ruler.units)[None]

    @cached_property
    def effective_rows(self) -> float:
        return float(self._amounts.sum() ** 2 / self._error_amounts.sum())

    @cached_property
    def freedom(self) -> float:
        return max(self.effective_rows - 1, 1)

    def has_enough_rows(self) -> bool:
        return self.effective_rows > 1

    def influence(self) -> Influence:
        """The clipped rows. The last of a pool stands for it."""
        solution, clipped = self._solution, np.flatnonzero(self._solution.factors < 1)
        shares = solution.pools.copies * solution.w / np.sqrt(self._error_amounts.sum())
        with np.errstate(all="ignore"):
            distances = np.abs(solution.gaps[clipped] - solution.x) / np.sqrt(self._variances)
            shifts = shares[clipped, None] * np.nan_to_num(distances, posinf=np.inf)
        order = np.argsort(-shifts.max(axis=1), kind="stable")
        positions, shifts = solution.pools.positions[clipped[order]], shifts[order]
        return Influence(positions, shifts.argmax(1), shifts.max(1), np.ones(len(order), bool))

    def losses(self) -> tuple[float, float]:
        """Half the clipped variance, twice over: the mean is the constant model."""
        with np.errstate(all="ignore"):
            loss = float(self._variances @ self._ruler.units**2 / 2)
        return loss, loss
