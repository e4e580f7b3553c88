"""The exact loss and totals of a fit, and the loss of the best constant."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.oracles import Huber, Logistic, Loss, Squared, Tweedie
from clipcore.solvers.newton._compiled import (
    NewtonSolver,
    Penalty,
    PinballLoss,
    Problem,
    select_level_quantiles,
)
from clipcore.solvers.newton.options import SolverOptions
from clipcore.solvers.newton.rows import Features, Rows
from clipcore.solvers.newton.standardization import (
    MIN_SCALE,
    Standardization,
    TargetStatistics,
    get_loss_degree,
)

UNCLIPPED = SolverOptions(is_clipped=False, has_totals=True)


class GoodnessOfFit(NamedTuple):
    """In the user's units. The losses are weighted means over the rows that count in the fit."""

    loss: float
    null_loss: float
    predicted_total: float  # over all rows; only under a log link


def without_rows(units: Standardization, dropped_rows: Indices) -> Standardization:
    """Return the units with these rows, and the feature outliers that have no weight, excluded."""
    rows = np.union1d(dropped_rows, units.outlier_rows[units.outlier_weights == 0])
    return replace(
        units, is_from_pilot=False, outlier_rows=rows, outlier_weights=np.zeros(len(rows))
    )


def compute_totals(problem: Problem, statistics: TargetStatistics, coef: Array) -> dict[str, float]:
    """Return the sums of one pass, as `NewtonSolver.get_totals` does."""
    solver = create_unclipped_solver(problem, statistics)
    solver.summarize(coef, None)
    return solver.get_totals()


def create_unclipped_solver(problem: Problem, statistics: TargetStatistics) -> NewtonSolver:
    penalty = Penalty(problem, np.zeros(problem.design.column_count))
    return NewtonSolver(problem, penalty, statistics, UNCLIPPED)


def compute_goodness_of_fit(
    problem: Problem,
    oracle: Loss,
    statistics: TargetStatistics,
    totals: dict[str, float],
    dropped_rows: Indices,
) -> GoodnessOfFit:
    """`totals` are the fit's. The null model has an intercept and the offsets."""
    units, weight = problem.standardization, totals["loss_weight"] or 1.0
    null_loss = compute_null_loss(problem, oracle, statistics, totals, dropped_rows)
    loss_scale = np.float64(units.target_scale) ** get_loss_degree(oracle) / weight
    if isinstance(oracle, Huber) and isinstance(problem.loss, PinballLoss):
        loss_scale *= oracle.threshold * problem.loss.scale
    total_scale = np.float64(units.target_scale) * units.weight_scale
    return GoodnessOfFit(
        float(totals["full_loss"] * loss_scale),
        float(null_loss * loss_scale),
        float(totals["predicted_total"] * total_scale),
    )


def compute_null_loss(
    problem: Problem,
    oracle: Loss,
    statistics: TargetStatistics,
    totals: dict[str, float],
    dropped_rows: Indices,
) -> float:
    """Return the standardized total loss of the best intercept."""
    rows, units, weight = problem.rows, problem.standardization, totals["loss_weight"] or 1.0
    mean, generator = totals["loss_target"] / weight, 0.0
    units = replace(without_rows(units, dropped_rows), center=np.empty(0), inverse_scale=np.ones(1))
    is_free, threads = np.ones(1, bool), (problem.executor, problem.thread_count)
    if rows.offsets is None and isinstance(oracle, Squared | Logistic | Tweedie):
        # Less its generator, such a loss is affine in the target, so one mean row stands for all.
        rows = Rows(Features(1, (), is_free), np.array([mean]), copies=np.array([weight]))
        units, generator = Standardization(np.zeros(0), np.ones(1)), totals["generator"]
    else:
        rows = replace(rows, features=Features(rows.features.row_count, (), is_free))
    null = Problem(rows, units, problem.loss, *threads)
    if isinstance(problem.loss, PinballLoss):
        return compute_totals(null, statistics, select_level_quantiles(null))["full_loss"]
    solver = create_unclipped_solver(null, statistics)
    solver.solve_from_nearby(get_null_start(null, oracle, mean))
    null_totals = solver.get_totals()
    return null_totals["full_loss"] + (generator - null_totals["generator"] if generator else 0)


def get_null_start(problem: Problem, oracle: Loss, mean: float) -> Array:
    """Return the intercepts that are exact without offsets, given the standardized mean target."""
    rows = problem.rows
    if oracle.outputs > 1:
        labels = rows.select(rows.targets).astype(np.intp)
        return np.log(np.bincount(labels, minlength=oracle.outputs) + 0.5)
    if not oracle.log_link:
        return np.array([0.0 if oracle.scaled else mean])
    start = math.log(max(mean, MIN_SCALE))
    if oracle.classifies:
        start -= math.log(max(1 - mean, MIN_SCALE))
    return np.array([start if rows.offsets is None else start - rows.select(rows.offsets).mean()])
