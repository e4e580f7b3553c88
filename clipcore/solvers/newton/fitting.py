"""The entry point: standardize the rows, run the solver for the loss, and read the result."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.oracles import Huber, Loss
from clipcore.sets import ConvexSet
from clipcore.solvers.constraints import constrained_step
from clipcore.solvers.newton._compiled import (
    HuberSolver,
    LeastSquares,
    NewtonSolver,
    Penalty,
    PinballLoss,
    Problem,
    UnscannedFeaturesError,
    create_loss,
)
from clipcore.solvers.newton.goodness_of_fit import (
    GoodnessOfFit,
    compute_goodness_of_fit,
    compute_totals,
    without_rows,
)
from clipcore.solvers.newton.options import ConstrainedStep, SolverOptions
from clipcore.solvers.newton.quantile import TIE_TOLERANCE, QuantileSolver, estimate_bandwidths
from clipcore.solvers.newton.rows import Rows
from clipcore.solvers.newton.standardization import (
    Standardization,
    TargetStatistics,
    compute_ridge,
    standardize_features,
    standardize_targets,
)

MAX_TIGHT_ROWS = 1 << 14  # up to this many rows, solving to rounding costs little
MAX_MEAN_RATIO = 100  # to the targets' robust scale; a larger mean is no start, as outliers made it


class Constraint(NamedTuple):
    convex_set: ConvexSet
    columns: Indices  # the columns whose coefficients it binds, in its order


@dataclass
class Solution:
    """A fit in standardized units. Row indices refer to the rows that were given.

    Attributes
    ----------
    coef : ndarray of shape (class_count, column_count)
    gradient : ndarray
        Of the objective at `coef`: about zero, unless a constraint is active.
    scale : float
        Huber's, or 1.
    is_nonsmooth : bool
        Whether a pinball loss was minimized, as it is for a Huber loss whose scale is zero.
    separate_rows, clip_factors : ndarray
        The rows that were clipped at some time, and each one's final factor.
    hessian : tuple or None
        As `NewtonSolver.get_hessian` returns it. This and the rest are set only with a sample.
    sample_rows, inclusion_probabilities : ndarray or None
        A weighted sample. It has every separate row and feature outlier, with probability 1.
    """

    units: Standardization
    statistics: TargetStatistics
    ridge: Array
    coef: Array
    gradient: Array
    is_converged: bool
    iteration_count: int
    dispersion: float = 1.0
    scale: float = 1.0
    is_nonsmooth: bool = False
    separate_rows: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    clip_factors: Array = field(default_factory=lambda: np.empty(0))
    hessian: Any = None
    sample_rows: Indices | None = None
    inclusion_probabilities: Array | None = None
    goodness_of_fit: GoodnessOfFit | None = None

    @property
    def dropped_rows(self) -> Indices:
        return self.separate_rows[self.clip_factors == 0]

    def count_clipped_rows(self) -> int:
        clipped = self.separate_rows[self.clip_factors < 1]
        return len({*clipped.tolist(), *self.units.outlier_rows.tolist()})

    def create_loss(self, oracle: Loss) -> Any:
        loss = PinballLoss(oracle) if self.is_nonsmooth else create_loss(oracle)
        loss.scale = self.scale
        return loss

    def evaluate_rows(self, rows: Rows, oracle: Loss) -> GoodnessOfFit:
        """Return the goodness of fit on the rows that were fitted."""
        units = without_rows(self.units, self.dropped_rows)
        problem = Problem(rows, units, self.create_loss(oracle))
        totals = compute_totals(problem, self.statistics, self.coef)
        return compute_goodness_of_fit(problem, oracle, self.statistics, totals, self.dropped_rows)


@np.errstate(all="ignore")
def fit_rows(
    rows: Rows,
    oracle: Loss,
    options: SolverOptions,
    alpha: float = 0.0,
    constraint: Constraint | None = None,
    thread_count: int = 1,
) -> Solution:
    """Solve the clipped estimating equation of docs/method.md on all the rows.

    Parameters
    ----------
    rows : Rows
        Their targets are within the loss's domain.
    oracle : Loss
    options : SolverOptions
        With a `sample_size`, the solution has a sample of the rows, and their goodness of fit.
    alpha : float
        The ridge penalty on the coefficients in the user's units, beside the mean loss.
    constraint : Constraint or None
    thread_count : int

    Raises
    ------
    NonFiniteFeatureError
    """
    options = options._replace(
        is_tight=rows.count <= MAX_TIGHT_ROWS, has_totals=options.sample_size > 0
    )
    with ThreadPoolExecutor(thread_count - 1) if thread_count > 1 else nullcontext() as executor:
        threads = executor, thread_count
        target_units, statistics = standardize_targets(rows, oracle)

        def solve(allows_pilot: bool) -> Solution:
            units = standardize_features(
                rows, oracle, target_units, options, allows_pilot, *threads
            )
            problem = Problem(rows, units, create_loss(oracle), *threads)
            ridge = compute_ridge(rows, oracle, alpha, units, statistics)
            return solve_problem(problem, oracle, statistics, ridge, options, constraint)

        with suppress(UnscannedFeaturesError):
            return solve(not oracle.kinked and constraint is None and rows.features.has_intercept)
        return solve(False)


def solve_problem(
    problem: Problem,
    oracle: Loss,
    statistics: TargetStatistics,
    ridge: Array,
    options: SolverOptions,
    constraint: Constraint | None,
) -> Solution:
    units = replace(problem.standardization, is_from_pilot=False)
    start, step = compute_start(problem, oracle, ridge), None
    if constraint is not None:
        step = partial(compute_constrained_step, constraint, problem)
        scales = units.coef_scales[constraint.columns]
        constant_fit = start.flatten()
        for coef in start:
            projected = constraint.convex_set.project(coef[constraint.columns] * scales)
            coef[constraint.columns] = projected / scales
        # The nearest point in the user's units can be far in standardized ones.
        if (distances := start.ravel() - constant_fit).any():
            start += step(np.eye(start.size), distances, start.ravel())[0].reshape(start.shape)
    solution = Solution(units, statistics, ridge, start, 0 * start, False, 0)
    if not oracle.kinked:
        solver = solve_smooth(problem, options, step, solution)
    if oracle.kinked or not solution.scale:
        solution.is_nonsmooth, solution.scale = True, solution.scale or TIE_TOLERANCE / 2
        loss = solution.create_loss(oracle)
        problem = Problem(problem.rows, units, loss, problem.executor, problem.thread_count)
        solver = solve_nonsmooth(problem, oracle, options, step, solution)
    if options.sample_size:
        read_sample(problem, oracle, solver, solution)
    return solution


def compute_start(problem: Problem, oracle: Loss, ridge: Array) -> Array:
    """Return a constant fit that no outlier moves."""
    rows, features = problem.rows, problem.rows.features
    start = np.zeros((oracle.outputs, features.column_count))
    intercepts = np.zeros(oracle.outputs)
    if oracle.outputs > 1:
        labels = rows.select(rows.targets).astype(np.intp)
        intercepts = np.log(np.bincount(labels, minlength=oracle.outputs) + 0.5)
    elif oracle.classifies:
        positive_count = rows.select(rows.targets).sum() + 0.5
        intercepts += np.log(positive_count / (rows.count + 1 - positive_count))
    elif oracle.log_link:
        mean = rows.select(rows.targets).mean() / problem.standardization.target_scale
        intercepts += np.log(mean) if 0 < mean <= MAX_MEAN_RATIO else 0
    if rows.offsets is not None:
        intercepts -= rows.select(rows.offsets).mean()
    if features.has_intercept:
        start[:, features.dense_count] = intercepts
    elif oracle.log_link and not oracle.classifies:  # other columns may add up to an intercept
        start[0, features.dense_count] = -problem.standardization.prediction_center
        least_squares = LeastSquares(problem, Penalty(problem, ridge))
        least_squares.set_weights(np.ones(rows.count))
        shortfall = np.full(rows.count, intercepts[0] - start[0, features.dense_count])
        start[0] += least_squares.solve(least_squares.transpose_matvec(shortfall))[0]
    return start


def compute_constrained_step(
    constraint: Constraint, problem: Problem, hessian: Array, gradient: Array, coef: Array
) -> tuple[Array, bool]:
    class_count, column_count = problem.loss.class_count, problem.design.column_count
    free = np.flatnonzero(np.tile(problem.rows.features.is_free, class_count))
    terms = free.searchsorted(column_count * np.arange(class_count)[:, None] + constraint.columns)
    scales = problem.standardization.coef_scales[constraint.columns]
    step = np.zeros(len(coef))
    step[free], is_found = constrained_step(
        constraint.convex_set, hessian[free[:, None], free], -gradient[free], coef[free], terms,
        scales,
    )  # fmt: skip
    return step, is_found


def solve_smooth(
    problem: Problem, options: SolverOptions, step: ConstrainedStep | None, solution: Solution
) -> NewtonSolver:
    """Update `solution`, which holds the start."""
    solver_type = NewtonSolver if problem.loss.is_clipped else HuberSolver
    penalty = Penalty(problem, solution.ridge)
    solver = solver_type(problem, penalty, solution.statistics, options, step)
    coef, solution.is_converged = solver.solve(solution.coef)
    solution.coef, solution.gradient = coef.reshape(solution.coef.shape), solver.get_gradient()
    solution.iteration_count, solution.dispersion = solver.iteration_count, solver.dispersion
    solution.separate_rows, solution.clip_factors = solver.get_clip_factors()
    solution.scale = problem.loss.scale
    if options.sample_size and problem.loss.is_clipped:
        solution.hessian = solver.get_hessian()
    return solver


def solve_nonsmooth(
    problem: Problem,
    oracle: Loss,
    options: SolverOptions,
    step: ConstrainedStep | None,
    solution: Solution,
) -> NewtonSolver:
    """Likewise. The solver that is returned has made the last pass, if there is to be a sample."""
    ridge, gradient_scale = solution.ridge, 1.0
    if isinstance(oracle, Huber):  # its limit is the absolute loss
        gradient_scale = oracle.threshold * solution.scale
    quantile_solver = QuantileSolver(
        problem, ridge / gradient_scale, None, options.is_direct or None, step
    )
    result = quantile_solver.solve(solution.coef[0])
    solution.coef, solution.gradient = result.coef[None], result.gradient * gradient_scale
    solution.is_converged = result.is_converged
    solution.iteration_count += result.iteration_count
    solver = NewtonSolver(problem, Penalty(problem, ridge), solution.statistics, options)
    if options.sample_size:
        solver.summarize(result.coef, estimate_bandwidths(problem, result.coef))
    return solver


def read_sample(problem: Problem, oracle: Loss, solver: NewtonSolver, solution: Solution) -> None:
    rows, probabilities = solver.get_sample()
    certain = np.concatenate([solution.separate_rows, solution.units.outlier_rows])
    if len(certain):
        rows, first = np.unique(np.concatenate([certain, rows]), return_index=True)
        probabilities = np.concatenate([np.ones(len(certain)), probabilities])[first]
    solution.sample_rows, solution.inclusion_probabilities = rows, probabilities
    solution.goodness_of_fit = compute_goodness_of_fit(
        problem, oracle, solution.statistics, solver.get_totals(), solution.dropped_rows
    )
