"""The clip level, and the rule behind it: a few rows may be outliers, and any more are the data."""

import math
from typing import Any

import numpy as np

from clipcore._checks import Array

MARGIN = 2.5  # c: how far the level stands above Theorem 1's
ROWS_PER_OUTLIER = 4  # of the rows that differ from the most common one
MOST_SENTINELS = 100
SENTINEL_GAP = 1e4  # times the root of the sum of squares of all shorter lengths
LONGEST = 1e150  # a greater length is taken for this, so that its square is finite


def level_ratio(n_rows: float, dimension: float, delta: float) -> float:
    """Theorem 1's level, as a multiple of the root of the gradients' energy."""
    ell = math.log(max(math.log(n_rows), 1) / delta)
    return MARGIN * math.sqrt(1 + ell / math.sqrt(dimension)) / ell


def most_outliers(n_varied: Any, delta: float) -> Any:
    """z. Less than one row, as when it is nearly forgotten, gets its share of one row's."""
    share = np.where((n_varied > 0) & (n_varied < 1), n_varied, 1)
    return np.minimum(math.log(1 / delta), 0.5 * share + n_varied / ROWS_PER_OUTLIER)


def sentinel_bound(squares: Array, copies: Any, n_varied: float, rest: float) -> float:
    """The squared length from which rows are sentinels, and count for nothing; inf if none is.

    Each row counts as `copies` of itself. `rest` is the sum of the squares that are not listed,
    and `n_varied` (m) counts the rows that differ from the most common one.
    """
    most, gap = min(MOST_SENTINELS, n_varied / ROWS_PER_OUTLIER), SENTINEL_GAP**2
    largest = squares.max(initial=0)
    if largest <= gap * rest or np.sum(copies * (squares >= largest / gap)) > most + 1:
        return math.inf  # a shortcut: any group would leave too much behind
    order = np.argsort(squares)
    rising, copies = squares[order], np.broadcast_to(copies, squares.shape)[order]
    shorter = rest + np.append(0, np.cumsum(copies * rising)[:-1])
    apart = rising[(rising / gap > shorter) & (np.cumsum(copies[::-1])[::-1] <= most)]
    return float(apart[0]) if len(apart) else math.inf


def energy(squares: Array, copies: Any, n_varied: float, delta: float, rest: float) -> float:
    """The sum of the squared lengths, with outliers cut down: z G^2 = sum of min(square, G^2)."""
    outliers = float(most_outliers(n_varied, delta))
    counted = copies * squares
    limit = (rest + counted.sum()) / outliers
    # The sum is concave in G^2, so Newton's method comes down to the root in a few steps.
    while (cut := squares > limit).any():
        room = outliers - np.sum(copies * cut)
        if not (room > 0 and (lower := (rest + counted.sum(where=~cut)) / room) < limit):
            break
        limit = lower
    return float(outliers * limit)
