"""A corollary's constants, estimated from a sample."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clipcore._checks import Array, finite_array
from clipcore.theory._checks import explains_overflow
from clipcore.theory._corollaries import lad, linear, logistic, mean
from clipcore.theory._plan import Plan

COROLLARIES: dict[str, Any] = {"mean": mean, "linear": linear, "logistic": logistic, "lad": lad}
POWER_STEPS = 20  # in the search for the direction of greatest kurtosis


@explains_overflow
def from_pilot(
    problem: str,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    horizon: float,
    delta: float = 0.01,
    distance: float | None = None,
) -> Plan:
    """Return a corollary's plan, with constants estimated from a pilot sample.

    Parameters
    ----------
    problem : {"mean", "linear", "logistic", "lad"}
    X, y : arrays
        The pilot, with the columns that the engine will see. The mean takes no y.
    horizon, delta : float
        As in `strongly_convex`.
    distance : float, optional
        A bound on the start's distance from the optimum. The default suits a start at zero:
        the norm of a rough fit to the pilot, plus its standard error.
    """
    if problem not in COROLLARIES:
        raise ValueError(f"problem must be one of {list(COROLLARIES)}, got {problem!r}")
    if problem == "mean" and y is not None:
        raise ValueError("the mean takes no y")
    rows = finite_array("X", X, 2)
    n = len(rows)
    centred = rows - rows.mean(axis=0) if problem == "mean" else rows
    _, singular, axes = np.linalg.svd(centred, full_matrices=False)
    spectrum = singular**2 / n
    if spectrum[0] == 0:
        raise ValueError("the pilot X has no spread")
    constants = {"trace": spectrum.sum(), "op_norm": spectrum[0]}
    if problem == "mean":
        guess = np.linalg.norm(rows.mean(axis=0)) + np.sqrt(spectrum.sum() / n)
    else:
        targets = _targets(problem, y, n)
        fit, _, rank, _ = np.linalg.lstsq(rows, targets, rcond=None)
        variance = np.sum((rows @ fit - targets) ** 2) / max(n - int(rank), 1)
        guess = np.linalg.norm(fit) + np.sqrt(variance * np.sum(1 / spectrum[:rank]) / n)
    if problem == "linear":
        if rank < rows.shape[1]:
            raise ValueError("the pilot X has linearly dependent columns, or too few rows")
        kurtosis = _kurtosis(rows @ axes.T / np.sqrt(spectrum))
        constants |= dict(min_eigenvalue=spectrum[-1], noise_variance=variance, kurtosis=kurtosis)
    bound = guess if distance is None else distance
    return COROLLARIES[problem](**constants, distance=bound, horizon=horizon, delta=delta)


def _targets(problem: str, y: ArrayLike | None, n: int) -> Array:
    if y is None or np.shape(y) != (n,):
        raise ValueError(f"y must have one number for each of the pilot's {n} rows")
    targets = finite_array("y", y)
    if problem != "logistic":
        return targets
    if targets.min() < 0 or targets.max() > 1:
        raise ValueError("y must be between 0 and 1")
    return 4 * targets - 2  # least squares on these is Newton's first step from zero


def _kurtosis(white: Array) -> float:
    """The largest fourth moment of whitened rows that power iteration finds."""
    direction = white[np.argmax(np.sum(white**2, axis=1))]
    for _ in range(POWER_STEPS):
        scores = white @ direction / np.linalg.norm(direction)
        direction = scores**3 @ white
    return max(float(np.mean(scores**4)), 1)
