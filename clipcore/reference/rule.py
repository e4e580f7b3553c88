"""The rule on outliers: about ln(1/delta) rows may be, and any more are the distribution.

In every sum and count, a row stands for `copies` of itself: less than 1 if it is being forgotten.
"""

import math
from typing import Any

import numpy as np

from clipcore._checks import Array

MARGIN = 2.5  # how far the level stands above Theorem 1's
ROWS_PER_OUTLIER = 4  # of those that differ from the most common one
MOST_SENTINELS = 100
SENTINEL_GAP = 1e4


def sentinels(squares: Array, copies: Array, n_varied: float, least: float = 0) -> Any:
    """Mark the largest group of the longest rows that dwarfs all the others together."""
    order = np.argsort(squares)
    rising, copies = squares[order], copies[order]
    shorter = least + np.append(0, np.cumsum(copies * rising)[:-1])
    is_few = np.cumsum(copies[::-1])[::-1] <= min(MOST_SENTINELS, n_varied / ROWS_PER_OUTLIER)
    return squares >= rising[is_few & (rising / SENTINEL_GAP**2 > shorter)].min(initial=np.inf)


def energy(squares: Array, copies: Array, n_varied: float, delta: float) -> float:
    """The sum of squares with outliers cut down to G^2: z G^2 = sum of min(square, G^2)."""
    z = min(math.log(1 / delta), min(n_varied or 1, 1) / 2 + n_varied / ROWS_PER_OUTLIER)
    order = np.argsort(squares)
    kept = np.cumsum((copies * squares)[order])[::-1]  # with the 0, 1, 2, ... longest rows cut
    cut = np.append(0, np.cumsum(copies[order][::-1])[:-1])
    return z * float(np.min(kept[cut < z] / (z - cut[cut < z])))


def level(energy: float, n: float, dimension: int, delta: float) -> float:
    """Theorem 1's, for gradients whose squared lengths add up to `energy`."""
    ell = math.log(max(math.log(n), 1) / delta)
    return MARGIN * math.sqrt(energy * (1 + ell / math.sqrt(dimension))) / ell
