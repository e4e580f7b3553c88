"""The clipped mean's definition, with all rows in memory."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clipcore._checks import Array

MARGIN = 2.5  # how far the level stands above Theorem 1's
CELL_MARGIN = 2  # one cell's level, over the fourth root of the live columns
ROWS_PER_OUTLIER = 4  # of the cells that differ from their column's median
MOST_SENTINELS = 100  # in a column
SENTINEL_GAP = 1e4
REACH = 2  # errors count a clipped row up to this many times the level
MOST_STEPS = 1000


class MeanFit(NamedTuple):
    mean: Array
    errors: Array
    factors: Array  # each row's k: 1 if it counts in full, 0 for a sentinel


def clipped_mean(
    X: ArrayLike,
    weights: ArrayLike | None = None,
    delta: float = 0.01,
    total_rows: float | None = None,
    ages: ArrayLike | None = None,
) -> MeanFit:
    """Solve ``sum of k w (row - x) = 0`` for x, starting from the columns' medians.

    X has shape (n, d), the weights are positive, and the squares of both must be finite.
    `ages` are in half-lives. A row counts as ``2 ** -age`` copies of itself, each of full length.
    """
    rows = np.asarray(X, float)
    w = np.ones(len(rows)) if weights is None else np.asarray(weights, float)
    copies = np.ones(len(rows)) if ages is None else np.exp2(-np.asarray(ages, float))
    usual = np.exp(np.average(np.log(w), weights=copies))
    capped = np.minimum(w, usual)  # so that a heavy weight causes no clipping
    median = np.array([middle(column, copies) for column in rows.T])
    rows = rows - median
    real = ~np.any([sentinels(np.abs(column), w, capped, copies) for column in rows.T], axis=0)
    k, x, counted = np.where(real, 1.0, 0.0), np.zeros_like(median), copies * w
    if not real.any():
        return MeanFit(median, np.full_like(x, np.nan), k)
    sizes = w[real], capped[real], copies[real]
    for step in range(MOST_STEPS):
        before = k.copy()
        k[real] = clip_factors(rows[real], x, *sizes, copies.sum(), delta, total_rows)
        x = (k * counted) @ rows / (k @ counted)
        if step and np.allclose(k, before, rtol=1e-10, atol=0):
            break
    scatter = (np.minimum(REACH * k, 1) * counted) ** 2 @ (rows - x) ** 2
    pairs = counted[real].sum() ** 2 - counted[real] @ counted[real]  # n (n - 1), if all are 1
    errors = np.sqrt(scatter / pairs) if pairs > 0 else np.full_like(x, np.nan)
    return MeanFit(median + x, errors, k)


def middle(cells: Array, copies: Array) -> float:
    """The median of so many copies of each cell."""
    order = np.argsort(cells)
    below = np.cumsum(copies[order])
    half = below[-1] / 2
    return cells[
        order[[below.searchsorted(half, "left"), below.searchsorted(half, "right")]]
    ].mean()


def sentinels(distances: Array, w: Array, capped: Array, copies: Array) -> Array:
    """Mark the few cells of a column, if any, that dwarf all the others together."""
    most = min(MOST_SENTINELS, (copies[distances != 0].sum() + 1) // ROWS_PER_OUTLIER)
    order = np.argsort(w * distances)
    rising, from_here = (w * distances)[order], np.cumsum(copies[order][::-1])[::-1]
    bounds = SENTINEL_GAP * np.sqrt(np.cumsum(copies[order] * rising**2))
    for first in np.flatnonzero(from_here <= most):
        if rising[first] > bounds[first - 1]:
            return capped * distances > bounds[first - 1]
    return np.zeros(len(w), bool)


def clip_factors(
    rows: Array,
    x: Array,
    w: Array,
    capped: Array,
    copies: Array,
    n: float,
    delta: float,
    total_rows: float | None,
) -> Array:
    """Each row's k at x, where both are measured from the medians."""
    live = copies @ (rows != 0) > 0
    if not live.any():
        return np.ones(len(rows))
    varied, squares = rows[:, live] != 0, (rows - x)[:, live] ** 2
    m = copies @ varied
    fractions = np.minimum(m, 1)  # so that a lone event stays data as it ages
    outliers = np.minimum(math.log(1 / delta), fractions / 2 + m / ROWS_PER_OUTLIER)
    energies = [
        energy(cells, copies, z) for cells, z in zip(w**2 * squares.T, outliers, strict=True)
    ]
    whole = max(n, total_rows or 0)
    shares = capped[:, None] ** 2 * squares / energies * n / whole
    ell, d = math.log(max(math.log(whole), 1) / delta), live.sum()
    level = MARGIN * math.sqrt(d * (1 + ell / math.sqrt(d))) / ell  # Theorem 1's, for energy d
    varied_shares = np.where(varied, shares, 0)
    with np.errstate(divide="ignore"):
        to_level = level / np.sqrt(shares.sum(axis=1))
        # A row is data if none of its cells is an outlier, however many rare events meet in it.
        to_no_outlier = 1 / np.sqrt((outliers * varied_shares).max(axis=1))
        # Among very many columns, the level alone would let one wild cell through.
        to_cell_level = CELL_MARGIN * d**0.25 / np.sqrt((fractions * varied_shares).max(axis=1))
    return np.minimum(np.maximum(to_level, to_no_outlier), np.minimum(to_cell_level, 1))


def energy(squares: Array, copies: Array, z: float) -> float:
    """The sum of squares with outliers cut down: z G^2 = sum of copies * min(square, G^2)."""
    order = np.argsort(squares)[::-1]
    left = z - np.append(0, np.cumsum(copies[order])[:-1])  # when all longer ones are cut
    uncut = np.cumsum((copies * squares)[order][::-1])[::-1]
    return z * np.min(uncut[left > 0] / left[left > 0])
