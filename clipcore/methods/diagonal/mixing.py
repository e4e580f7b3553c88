"""How much correlated columns slow the diagonal method, which its intervals must allow for."""

import numpy as np

from clipcore._checks import Array

ROWS = 128
LARGEST_Z = 10  # standardised values are capped, so that no wild row decides
SLOWEST_POWER = 1.25  # the slowest directions dominate the error, and lag the typical one
COLUMNS_PER_FACTOR = 32
LEAST_OVERLAP = 0.05  # over the width; sparse rows may never overlap at all


def mixing_rate(pilot: Array, centre: Array, scale: Array) -> float:
    """The curvature of the slower directions, over what independent columns would give."""
    with np.errstate(over="ignore"):
        rows = pilot[:ROWS] - centre
        live = rows.any(axis=0)
        rows = np.clip(rows[:, live] * scale[live], -LARGEST_Z, LARGEST_Z)
    if min(rows.shape) < 2:
        return 1.0
    independent = np.random.default_rng(0).permuted(rows, axis=0)
    return float(min(typical_curvature(rows) / typical_curvature(independent), 1) ** SLOWEST_POWER)


def typical_curvature(rows: Array) -> float:
    """tr(H)^3 / tr(H^2), up to a constant, leaving out a few common factors: those mix fast."""
    n, d = rows.shape
    values, vectors = np.linalg.eigh(rows @ rows.T)
    total, kept = values.sum() + 1e-100, n - min(n, d) // COLUMNS_PER_FACTOR
    gram = vectors[:, :kept] * (values[:kept] / total) @ vectors[:, :kept].T
    between_rows = np.sum(gram**2) - np.sum(np.diag(gram) ** 2)
    share = abs(np.trace(gram)) + 1e-9
    return float(share / (between_rows / share**2 + LEAST_OVERLAP / d))
