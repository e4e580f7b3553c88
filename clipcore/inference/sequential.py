"""A bound on |z| that holds at every count of rows at once: an asymptotic confidence sequence.

Robbins' normal mixture is a martingale, so by Ville's inequality it ever passes 1 / alpha with a
chance of at most alpha. It is tight only near the count that it is tuned for, and the count at
which someone will look is unknown. So this averages mixtures that are tuned for counts of every
order of magnitude. That is a martingale too, and its bound hardly depends on the count.
"""

from typing import Any

import numpy as np
import scipy

TUNED_ROWS = np.logspace(-1, 9, 21)  # the information in each mixture's prior, in rows
WIDEST = 100.0  # where the search for the bound ends, in standard errors


def log_evidence(z: Any, n_rows: float) -> Any:
    """The logarithm of the martingale, at these normal statistics."""
    total = np.full(np.shape(z), -np.inf)
    for ratio in n_rows / TUNED_ROWS:
        total = np.logaddexp(total, (np.square(z) * ratio / (1 + ratio) - np.log1p(ratio)) / 2)
    return total - np.log(len(TUNED_ROWS))


def p_values(z: Any, n_rows: float) -> Any:
    return np.exp(-np.maximum(log_evidence(z, n_rows), 0))


def bound(level: float, n_rows: float) -> float:
    """The z at which the p-value is 1 - level."""
    if not n_rows > 0:
        return np.nan
    return scipy.optimize.brentq(lambda z: log_evidence(z, n_rows) + np.log1p(-level), 0, WIDEST)
