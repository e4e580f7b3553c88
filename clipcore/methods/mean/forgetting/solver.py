"""Solves the mean's equation, as `clipcore.reference.mean` states it, for pools of rows."""

import math
from typing import Any

import numpy as np

from clipcore._checks import Array
from clipcore.methods import level
from clipcore.methods.mean.forgetting.pools import Pools, Ruler

LEAST_ENERGY = 1e-100  # keeps the farthest cell's share of it finite
HEAVIEST = 1e50  # times the usual weight; likewise, for its weighted square
TOLERANCE = 1e-6  # on the relative change in each pool's factor
MOST_STEPS = 1000


class Solution:
    """`x` is the mean, in the ruler's units. Each pool has a factor k, and a relative weight w."""

    def __init__(self, pools: Pools, delta: float) -> None:
        self.pools, self.delta, self.ruler = pools, delta, Ruler.of(pools)
        self.gaps = self.ruler.scaled(pools.means - self.ruler.medians)
        self.variances = self.ruler.scaled(pools.deviations) ** 2
        self.n = pools.copies.sum()
        self.usual_weight = np.exp(pools.copies @ np.log(pools.weights) / self.n)
        self.w = np.minimum(pools.weights / self.usual_weight, HEAVIEST)
        self.capped = np.minimum(self.w, 1)  # so that a heavy weight causes no clipping
        self.x = np.zeros(self.gaps.shape[1])
        squares = self.squares()
        self.varied = squares > 0
        self.real = ~self._sentinels(squares)
        self.copies, self.factors = pools.copies * self.real, 1.0 * self.real
        self.n_varied = self.copies @ self.varied
        if self.n_varied.any():
            self._iterate()

    def squares(self) -> Array:
        """The mean square of each pool's cells about x."""
        return (self.gaps - self.x) ** 2 + self.variances

    def _sentinels(self, squares: Array) -> Any:
        copies, lengths = self.pools.copies, self.w[:, None] ** 2 * squares
        most = np.minimum(
            level.MOST_SENTINELS, (copies @ self.varied + 1) // level.ROWS_PER_OUTLIER
        )
        falling, longer, onward = ranked(lengths, copies)
        bounds = level.SENTINEL_GAP**2 * onward[1:]
        is_apart = (falling[:-1] > bounds) & (longer[1:] <= most)
        bound = np.where(is_apart, bounds, np.inf).min(axis=0, initial=np.inf)
        return (self.capped[:, None] ** 2 * squares > bound).any(axis=1)

    def _iterate(self) -> None:
        """Clip the pools at x and move x to their mean, in turn."""
        m, n_live = self.n_varied, np.count_nonzero(self.n_varied)
        fractions = np.minimum(m, 1)  # so that a lone event stays data as it ages
        outliers = np.minimum(fractions / 2 + m / level.ROWS_PER_OUTLIER, math.log(1 / self.delta))
        for step in range(MOST_STEPS):
            before, self.factors = self.factors, self._factors(outliers, fractions, n_live)
            amounts = self.factors * self.copies * self.w
            self.x = amounts @ self.gaps / amounts.sum()
            if step and (np.abs(self.factors - before) <= TOLERANCE * self.factors).all():
                break

    def _factors(self, outliers: Array, fractions: Array, n_live: Any) -> Array:
        squares = self.squares()
        _, longer, onward = ranked(self.w[:, None] ** 2 * squares, self.copies)
        cuts = np.where(longer < outliers, onward / (outliers - longer), np.inf).min(axis=0)
        precisions = np.where(outliers > 0, 1 / np.maximum(outliers * cuts, LEAST_ENERGY), 0)
        shares = self.capped[:, None] ** 2 * squares * precisions
        varied_shares = shares * self.varied
        row_level = level.level_ratio(self.n, n_live, self.delta) ** 2 * n_live
        cell_level = level.CELL_MARGIN**2 * math.sqrt(n_live)
        excess = np.minimum(shares.sum(axis=1) / row_level, (outliers * varied_shares).max(axis=1))
        excess = np.maximum(excess, (fractions * varied_shares).max(axis=1) / cell_level)
        return self.real / np.sqrt(np.maximum(excess, 1))


def ranked(squares: Array, copies: Array) -> tuple[Array, Array, Array]:
    """Each column in falling order; the copies before each cell; and the sum from that cell on."""
    order = squares.argsort(axis=0)[::-1]
    falling, copies = squares[order, np.arange(squares.shape[1])], copies[order]
    longer = np.zeros(squares.shape)
    copies[:-1].cumsum(axis=0, out=longer[1:])
    return falling, longer, (copies * falling)[::-1].cumsum(axis=0)[::-1]
