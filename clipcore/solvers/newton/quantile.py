"""The exact minimum of a pinball loss: by selection, or by an interior point on the rows near it.

References
----------
Portnoy and Koenker (1997), The Gaussian hare and the Laplacian tortoise.
"""

import math
from typing import NamedTuple

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.solvers.newton._compiled import (
    InteriorPointSolver,
    LeastSquares,
    Penalty,
    Problem,
    SignPass,
    compute_row_values,
    select_level_quantiles,
)
from clipcore.solvers.newton.options import ConstrainedStep, Quadratic

TIE_TOLERANCE = 2e-9  # a smaller residual, in the targets' units, is zero
EXACT_GAP, SUBSAMPLE_GAP, MATRIX_FREE_GAP = 1e-11, 1e-6, 1e-4
POLISH_STEPS = 2
BAND_HALF_WIDTH = 3  # in standard errors of the subsample's fit
MIN_TAIL_ROWS = 10  # in the subsample, for each coefficient, beyond the quantile
MAX_SUBSAMPLE_SHARE = 0.2  # a larger one saves nothing
BAND_GROWTH, MAX_CORRECTIONS = 3, 3
MAX_WRONG_SHARE = 0.1  # of the rows in the band; more wrong signs call for a wider band
DENSITY_SAMPLE_SIZE, DENSITY_ROWS_PER_COEFFICIENT = 8192, 30


class QuantileSolution(NamedTuple):
    coef: Array
    is_converged: bool
    iteration_count: int
    gradient: Array  # with the penalty's; not zero only at a constraint


class QuantileSolver:
    """Minimizes a problem's `PinballLoss`, plus a ridge penalty and an optional quadratic."""

    def __init__(
        self,
        problem: Problem,
        ridge: Array,
        quadratic: Quadratic | None = None,
        is_direct: bool | None = None,
        constraint: ConstrainedStep | None = None,
    ) -> None:
        self.problem, self.ridge, self.quadratic = problem, ridge, quadratic
        self.is_direct, self.constraint = is_direct, constraint
        self.tail = get_tail_share(problem)
        self.iteration_count = 0

    def solve(self, start: Array) -> QuantileSolution:
        if self.is_separable():
            return QuantileSolution(self.select_quantiles(start), True, 1, np.zeros(len(start)))
        row_count, variance = self.problem.rows.count, self.tail * (1 - self.tail) * len(start)
        # This size makes the subsample and the band equally large.
        size = (2 * BAND_HALF_WIDTH * math.sqrt(variance) * row_count) ** (2 / 3)
        size = max(size, MIN_TAIL_ROWS * len(start) / self.tail)
        if size <= MAX_SUBSAMPLE_SHARE * row_count and self.quadratic is None:
            share = 2 * BAND_HALF_WIDTH * math.sqrt(variance / size)
            if solution := self.solve_by_preprocessing(start, int(size), share):
                return solution
        return self.run_interior_point(self.problem, self.ridge, self.quadratic, start, EXACT_GAP)

    def is_separable(self) -> bool:
        """Whether the model has one coefficient for each level, and nothing that couples them."""
        features = self.problem.rows.features
        return (
            not (features.dense_count or self.ridge.any() or self.quadratic or self.constraint)
            and features.sparse is None
            and [category.values is None for category in features.categories] in ([], [True])
            and features.is_free.sum() == max(features.column_count - 1, 1)
        )

    def select_quantiles(self, start: Array) -> Array:
        coef, is_free = select_level_quantiles(self.problem), self.problem.rows.features.is_free
        if len(coef) > 1:
            coef[0] = coef[is_free.argmin()] if is_free[0] else start[0]
            coef[1:] -= coef[0]
        return coef

    def solve_by_preprocessing(
        self, start: Array, size: int, share: float
    ) -> QuantileSolution | None:
        """Fit a subsample, and then only the rows in a band about that fit, with the others'
        signs held. The result is exact once no sign is wrong. None if the band grows too wide."""
        problem, row_count = self.problem, self.problem.rows.count
        subsample = take_problem(problem, draw_positions(row_count, size))
        ridge = self.ridge * (size / row_count)
        start = self.run_interior_point(subsample, ridge, None, start, SUBSAMPLE_GAP).coef
        spread = fit_residual_spread(subsample, start, self.is_direct)
        # The sign pass measures a row in the subsample's Gram matrix.
        norms = spread.least_squares.compute_norms()
        bandwidth = np.nanquantile(spread.distances / np.sqrt(norms), min(share, 1))
        sign_pass, signs = SignPass(problem), np.zeros(row_count, np.int8)
        max_norm, last_count = self.tail / MIN_TAIL_ROWS, 0
        while True:
            gradient = sign_pass.classify(
                signs, start, spread.coef, spread.least_squares.system, bandwidth, max_norm
            )
            near_count = row_count - int(np.count_nonzero(signs))
            if not last_count < near_count <= row_count / 2:
                return None
            for _ in range(MAX_CORRECTIONS):
                reduced = take_problem(problem, np.flatnonzero(signs == 0))
                quadratic = Quadratic(start, gradient)
                solution = self.run_interior_point(reduced, self.ridge, quadratic, start, EXACT_GAP)
                if not solution.is_converged:
                    break
                gradient, wrong_count = sign_pass.check(signs, solution.coef)
                if not wrong_count:
                    return solution
                if wrong_count > MAX_WRONG_SHARE * near_count:
                    break
            bandwidth, max_norm = BAND_GROWTH * bandwidth, max_norm / BAND_GROWTH
            last_count = near_count

    def run_interior_point(
        self, problem: Problem, ridge: Array, quadratic: Quadratic | None, start: Array, gap: float
    ) -> QuantileSolution:
        penalty = Penalty(problem, ridge, quadratic)
        solver = InteriorPointSolver(problem, penalty, self.is_direct, self.constraint)
        is_direct = solver.least_squares.system.is_direct
        coef, is_converged = solver.solve(start, gap if is_direct else MATRIX_FREE_GAP)
        self.iteration_count += solver.iteration_count
        gradient = solver.get_gradient() if self.constraint else np.zeros(len(coef))
        del solver
        if is_converged and is_direct and gap == EXACT_GAP and self.constraint is None:
            coef = polish_solution(problem, coef)
        return QuantileSolution(coef, is_converged, self.iteration_count, gradient)


def get_tail_share(problem: Problem) -> float:
    """Return the share of the rows on the shorter side of the quantile."""
    low, high = problem.loss.min_gradient, problem.loss.max_gradient
    return min(-low, high) / (high - low)


def draw_positions(row_count: int, size: int) -> Indices:
    """Return one position from each of `size` equal strata."""
    jitter = np.random.default_rng(0).integers(row_count // size, size=size)
    return np.arange(size) * row_count // size + jitter


def take_problem(problem: Problem, positions: Indices) -> Problem:
    indices = problem.rows.get_indices(positions)
    units = problem.standardization.take(indices)
    return Problem(
        problem.rows.take(indices), units, problem.loss, problem.executor, problem.thread_count
    )


def polish_solution(problem: Problem, coef: Array) -> Array:
    """Return the nearby coefficients that fit exactly the rows that are fitted to the tolerance."""
    weights, residuals = compute_row_values(problem, coef)
    positions = np.flatnonzero((np.abs(residuals) <= TIE_TOLERANCE) & (weights > 0))
    if not len(positions):
        return coef
    tied = take_problem(problem, positions)
    least_squares = LeastSquares(tied, Penalty(tied, np.zeros(len(coef))), True)
    least_squares.set_weights(np.ones(len(positions)))
    for _ in range(POLISH_STEPS):
        gradient = least_squares.transpose_matvec(compute_row_values(tied, coef)[1])
        coef = coef - least_squares.solve(gradient)[0]
    return coef


class ResidualSpread(NamedTuple):
    coef: Array  # predicts the logarithm of a residual's magnitude
    distances: Array  # each residual's magnitude over its prediction
    least_squares: LeastSquares


def fit_residual_spread(problem: Problem, coef: Array, is_direct: bool | None) -> ResidualSpread:
    """Regress log |residual| on the rows. Ties say nothing of the spread, and get the mean."""
    weights, residuals = compute_row_values(problem, coef)
    magnitudes, weights = np.abs(residuals), np.minimum(weights, 1)
    is_informative = (magnitudes > math.sqrt(SUBSAMPLE_GAP * TIE_TOLERANCE)) & (weights > 0)
    logs = np.log(magnitudes.clip(TIE_TOLERANCE, 1 / TIE_TOLERANCE))
    mean = logs[is_informative].mean() if is_informative.any() else 0.0
    # One row's worth of ridge gives a column that the rows lack a large, finite norm.
    least_squares = LeastSquares(problem, Penalty(problem, np.ones(len(coef))), is_direct)
    least_squares.set_weights(weights)
    gradient = least_squares.transpose_matvec(weights * is_informative * (logs - mean))
    spread = least_squares.solve(gradient, SUBSAMPLE_GAP**0.5)[0]
    spread[problem.design.dense_count] += mean
    distances = magnitudes / np.exp(least_squares.matvec(spread))
    return ResidualSpread(spread, distances, least_squares)


def estimate_bandwidths(problem: Problem, coef: Array) -> tuple[Array, float]:
    """Return the coefficients of each row's log bandwidth for a density estimate at the fit, and
    the share of the rows within it, which shrinks at the rate of Hall and Sheather (1988)."""
    row_count, tail = problem.rows.count, get_tail_share(problem)
    size = min(max(DENSITY_SAMPLE_SIZE, DENSITY_ROWS_PER_COEFFICIENT * len(coef)), row_count)
    subsample = take_problem(problem, draw_positions(row_count, size))
    spread = fit_residual_spread(subsample, coef, None)
    share = min(BAND_HALF_WIDTH * (tail**2 * len(coef) / row_count) ** (1 / 3), tail)
    distances = spread.distances[spread.distances > TIE_TOLERANCE]
    if len(distances):
        spread.coef[problem.design.dense_count] += math.log(np.quantile(distances, share))
    return spread.coef, share
