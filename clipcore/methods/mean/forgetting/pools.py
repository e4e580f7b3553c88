"""Rows of like value and weight, pooled.

All rows decay at one rate, so a pool may mix any ages. Its rows have about one length, so it can
still be clipped whole when the stream has moved on and left it an outlier.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.method import require

FORGOTTEN = 1e-30  # fewer copies than this are dropped
FARTHEST = 1e100  # in a column's unit; a greater distance is taken for this
RINGS_PER_DOUBLING = 3  # of the distance from the medians
INNERMOST_RING = -9
LANES = 32  # rows whose farthest cells are in different columns pool apart, up to this many
FAR = 16  # in a column's unit
RARE = 0.1  # where no more than this share of a column varies, all those cells are far
MOST_FINE_POOLS = 1024
COLUMN_HASHES = np.random.default_rng(0).integers(2**63, size=256)
LARGEST = np.finfo(float).max


@dataclass(frozen=True)
class Pools:
    """Each array has a row for each pool. Below, a row of weight w counts as d copies."""

    copies: Array  # the sum of d
    weights: Array  # the mean of w
    means: Array  # these two are of the cells, weighted by d w
    deviations: Array
    error_copies: Array  # the sum of (d w / weights)^2
    error_means: Array  # these two are weighted by (d w)^2
    error_deviations: Array
    sizes: Indices  # in rows
    positions: Indices  # of the last row, in its source

    @classmethod
    def of_rows(cls, rows: Array, weights: Array, positions: Indices, are_copies: bool) -> "Pools":
        ones, zeros = np.ones(len(rows)), np.zeros(rows.shape)
        copies, weights = (weights, ones) if are_copies else (ones, weights)
        sizes = np.ones(len(rows), np.int64)
        return cls(copies, weights, rows, zeros, copies, rows, zeros, sizes, positions)

    @classmethod
    def stack(cls, parts: Sequence["Pools"]) -> "Pools":
        """All the parts' pools, but for those that are forgotten."""
        whole = cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))
        kept = whole.copies > FORGOTTEN
        return whole if kept.all() else whole.take(np.flatnonzero(kept))

    def take(self, pools: Indices) -> "Pools":
        return Pools(*(values.take(pools, axis=0) for values in vars(self).values()))

    def decayed(self, d: Any) -> "Pools":
        return replace(self, copies=self.copies * d, error_copies=self.error_copies * d * d)

    def check(self, d: int) -> None:
        for name, values in vars(self).items():
            has_cells = name.endswith(("means", "deviations"))
            shape = (self.copies.size, d) if has_cells else (self.copies.size,)
            is_signed = name.endswith("means")
            require(
                values.shape == shape
                and np.isfinite(values).all()
                and (is_signed or (values >= 0).all()),
                f"the state's {name!r} has an impossible shape or value",
            )
        require((self.copies > 0).all() and (self.weights > 0).all(), "the state has an empty pool")


class Ruler(NamedTuple):
    """For each column, a centre and a unit that wild cells hardly move."""

    medians: Array
    units: Array
    varied_shares: Array  # of the cells that differ from the median

    @classmethod
    def of(cls, pools: Pools) -> "Ruler":
        order, columns = pools.means.argsort(axis=0), np.arange(pools.means.shape[1])
        below = pools.copies[order].cumsum(axis=0)
        medians = pools.means[order[(below < below[-1] / 2).sum(axis=0), columns], columns]
        distances = np.minimum(np.abs(pools.means - medians) + pools.deviations, LARGEST)
        varied = distances > 0
        n_varied = pools.copies @ varied
        typical = np.exp(pools.copies @ np.log(distances + ~varied) / n_varied)
        varied_shares = n_varied / below[-1]
        units = typical * varied_shares  # so that a rare event lies far out
        return cls(medians, np.where(units > 0, units, 1), varied_shares)

    def scaled(self, gaps: Array) -> Array:
        return np.minimum(np.maximum(gaps / self.units, -FARTHEST), FARTHEST)


def pooled(pools: Pools) -> Pools:
    """Unite the pools that lie about as far from the medians, in one direction."""
    ruler = Ruler.of(pools)
    keys = likeness(pools, ruler)
    order = keys.argsort(kind="stable")
    pools, is_first = pools.take(order), np.append(True, np.diff(keys[order]) != 0)
    starts, owners = np.flatnonzero(is_first), is_first.cumsum() - 1

    def sums(values: Any) -> Any:
        return np.add.reduceat(values, starts)

    def moments(amounts: Array, means: Array, deviations: Array) -> tuple[Array, Array]:
        # Gaps are from a member, so that equal cells keep their value to the bit.
        shares, anchors = (amounts / sums(amounts)[owners])[:, None], means[starts]
        gaps = ruler.scaled(means - anchors.take(owners, axis=0))
        shifts = sums(shares * gaps)
        squares = (gaps - shifts.take(owners, axis=0)) ** 2 + ruler.scaled(deviations) ** 2
        return anchors + shifts * ruler.units, np.sqrt(sums(shares * squares)) * ruler.units

    copies, first_weights = sums(pools.copies), pools.weights[starts]
    amounts = pools.copies * (pools.weights / first_weights[owners])
    weights = first_weights * (sums(amounts) / copies)
    error_amounts = pools.error_copies * (pools.weights / weights[owners]) ** 2
    return Pools(
        copies,
        weights,
        *moments(amounts, pools.means, pools.deviations),
        sums(error_amounts),
        *moments(error_amounts, pools.error_means, pools.error_deviations),
        sums(pools.sizes),
        np.maximum.reduceat(pools.positions, starts),
    )


def likeness(pools: Pools, ruler: Ruler) -> Indices:
    """A key for the weight's doubling, and for the column, ring and side of each far cell.

    The farthest cell always counts. The others do unless that would make too many pools.
    """
    gaps = ruler.scaled(pools.means - ruler.medians)
    squares = gaps**2 + ruler.scaled(pools.deviations) ** 2
    rings = np.maximum(np.log2(squares) * (RINGS_PER_DOUBLING / 2), INNERMOST_RING)
    places = np.ceil(rings - INNERMOST_RING).astype(np.int64) * 2 + (gaps > 0) + (squares > 0) * 2
    farthest = squares.argmax(axis=1)
    coarse = places[np.arange(len(gaps)), farthest] * LANES + farthest % LANES
    coarse += np.frexp(pools.weights)[1].astype(np.int64) << 32
    is_far = squares > np.where(ruler.varied_shares < RARE, 0, FAR**2)
    fine = coarse + (places * is_far) @ np.resize(COLUMN_HASHES, gaps.shape[1])
    return fine if len(np.unique(fine)) <= MOST_FINE_POOLS else coarse
