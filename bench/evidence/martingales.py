"""Theorem 5's radius against the farthest that simulated martingales go."""

from collections.abc import Callable
from itertools import product

import numpy as np

from bench.evidence.bootstrap import bootstrap, plus_minus
from bench.evidence.problems import student
from bench.evidence.report import Report
from clipcore import theory

RUNS, HORIZON, DELTA, DIMENSIONS = 4000, 400, 0.01, (1, 8, 32)


def signs(rng: np.random.Generator, position: np.ndarray) -> np.ndarray:
    return 2.0 * rng.integers(2, size=position.shape) - 1


def clipped_student(rng: np.random.Generator, position: np.ndarray) -> np.ndarray:
    steps = student(rng, 3, *position.shape)
    norms = np.linalg.norm(steps, axis=1, keepdims=True)
    return steps * np.minimum(1, np.sqrt(HORIZON / -np.log(DELTA)) / norms)


def rare_jumps(rng: np.random.Generator, position: np.ndarray) -> np.ndarray:
    chance = 2 / HORIZON
    return signs(rng, position) * (rng.random((len(position), 1)) < chance) / np.sqrt(chance)


def dependent(rng: np.random.Generator, position: np.ndarray) -> np.ndarray:
    """Steps are half as long while the first coordinate is negative."""
    return signs(rng, position) * np.where(position[:, :1] < 0, 0.5, 1)


# Each has a conditional covariance of at most the identity.
STEPS = {
    "random signs": signs,
    "clipped t(3)": clipped_student,
    "rare jumps": rare_jumps,
    "dependent on the past": dependent,
}


def farthest_over_radius(step: Callable, d: int, runs: int) -> np.ndarray:
    rng, position, farthest = np.random.default_rng(3), np.zeros((runs, d)), np.zeros(runs)
    # Any bound on the steps is valid, and the radius is smallest near this one.
    bound = np.sqrt(HORIZON / -np.log(DELTA))
    for _ in range(HORIZON):
        increment = step(rng, position)
        position += increment
        bound = max(bound, np.linalg.norm(increment, axis=1).max())
        farthest = np.maximum(farthest, np.linalg.norm(position, axis=1))
    return farthest / theory.martingale_radius(
        trace=d, op_norm=1, bound=bound, horizon=HORIZON, dimension=d, delta=DELTA
    )


def run(report: Report, runs: int) -> None:
    rows = {name: [name] for name in STEPS}
    for name, d in product(STEPS, DIMENSIONS):
        ratios = farthest_over_radius(STEPS[name], d, runs)
        rows[name].append(plus_minus(*bootstrap(lambda r: np.quantile(r, 1 - DELTA), ratios)))
    report.table("martingales", ["Steps", *(f"d = {d}" for d in DIMENSIONS)], list(rows.values()))
