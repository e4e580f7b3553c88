"""An exact fit as a streaming state, from which to take errors, save, merge and go on learning."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from clipcore._checks import Array
from clipcore.methods.full.clusters import n_buckets
from clipcore.methods.full.design import Design
from clipcore.methods.full.exact_input import ExactInput
from clipcore.methods.full.fitting import Fit
from clipcore.methods.full.frame import Change, Frame
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.guiding import guide_at, rate_for
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.objective import Objective
from clipcore.methods.full.objective import Solution as SampleSolution
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.state import FullState, Quadratic
from clipcore.solvers.newton.fitting import Solution

CLUSTER_CHUNK_VALUES = 1 << 20


class Coordinates:
    """Moves the solver's vectors and matrices to the layout's order, in a frame of their own."""

    def __init__(self, layout: Layout, data: ExactInput, solution: Solution, time: float) -> None:
        self.layout, self.solution, self.columns = layout, solution, data.layout_columns
        units = solution.units
        center, scale = np.zeros(layout.d), np.ones(layout.n_columns)
        scale[self.columns] = units.inverse_scale
        # A frame centers only the layout's dense columns. Other centers go to the intercept.
        self.offsets = np.zeros(len(units.center))
        if layout.columns.n_dense:
            center[self.columns[: len(units.center)]] = units.center
        else:
            self.offsets = units.center * units.inverse_scale[: len(units.center)]
        self.frame = Frame(
            center,
            scale,
            np.ones(layout.n_columns),
            units.target_center,
            units.target_scale,
            units.has_log_link,
            units.weight_scale,
            time,
        )

    def expand(self, vector: Array, scale_value: float) -> Array:
        expanded = np.full(self.layout.size, scale_value)
        by_class = self.layout.by_score(expanded)
        by_class[:] = 0
        by_class[:, self.columns] = vector.reshape(len(by_class), -1)
        return expanded

    def convert_point(self, coef: Array) -> Array:
        point = self.expand(coef, self.solution.scale)
        dense = coef.reshape(self.layout.n_scores, -1)[:, : len(self.offsets)]
        point[self.layout.intercepts] -= dense @ self.offsets
        return point

    def convert_hessian(self) -> Gram:
        layout, (lowers, diagonals) = self.layout, self.solution.hessian[0].get_arrays()
        rows, columns, values = [], [], []
        pairs = zip(*np.tril_indices(layout.n_scores), lowers, diagonals, strict=True)
        for first, second, lower, diagonal in pairs:
            row, column = lower.nonzero()
            every = np.arange(len(diagonal))
            value = np.concatenate([lower[row, column], lower[row, column], diagonal])
            row, column = np.concatenate([row, column, every]), np.concatenate([column, row, every])
            for row_class, column_class in {(first, second), (second, first)}:
                rows.append(row_class * layout.n_columns + self.columns[row])
                columns.append(column_class * layout.n_columns + self.columns[column])
                values.append(value)
        indices = np.concatenate(rows), np.concatenate(columns)
        matrix = scipy.sparse.csc_array((np.concatenate(values), indices), (layout.size,) * 2)
        diagonal = matrix.diagonal()
        diagonal[layout.small] = 0
        return Gram(matrix[:, layout.small].toarray("C"), diagonal, layout.small)


def convert_to_fit(
    coordinates: Coordinates, state: FullState, indices: np.ndarray, cluster_sums: Array | None
) -> Fit:
    """`state` has the sample and no summary. `indices` has the solver's indices of its rows."""
    layout, solution = coordinates.layout, coordinates.solution
    problem = Problem(layout, state)
    change = Change(layout, coordinates.frame, problem.frame)
    x = change.point(coordinates.convert_point(solution.coef))
    factors, is_separate = np.ones(len(indices)), np.zeros(len(indices), bool)
    positions = indices.searchsorted(solution.separate_rows)
    factors[positions], is_separate[positions] = solution.clip_factors, True
    dispersion = solution.dispersion * change.unit_factor(0)
    if layout.family.fits_scale:
        dispersion = float(x[-1])

    def create_fit(weights: Array, quadratic: Quadratic | None) -> Fit:
        objective = Objective(problem, problem.weights * factors * weights, quadratic, False)
        curvatures = problem.expand_at(x).curvatures
        find_curvature = partial(objective.curvature, objective.weights, curvatures)
        if solution.is_nonsmooth:
            return Fit(problem, SampleSolution(x, factors, None, 1.0, True), problem.counted)
        return Fit(
            problem, SampleSolution(x, factors, find_curvature, dispersion, True), problem.counted
        )

    fit = create_fit(problem.counted, None)
    if solution.sample_rows is None:
        return fit
    guide, _, scales, importance = guide_at(fit, x, state.capacity)
    rate = rate_for(importance, problem.counted, len(indices))
    derivatives, is_certain = problem.expand(problem.scores(x), scales), problem.exact
    # The solver's gradient, less the penalty's and the certain rows', is that of the other rows.
    gradient = change.gradient(coordinates.expand(solution.gradient / solution.scale, 0))
    gradient -= problem.ridge(x) * x
    gradient -= problem.pull(problem.weights * factors * is_certain, derivatives.slopes)
    odds = np.ones(len(indices))
    if solution.hessian is None or coordinates.offsets.any():
        weights, odds = problem.weights * problem.counted * ~is_certain, state.sample.chances
        hessian = problem.gram(weights, derivatives.curvatures, layout.family.form)
    else:
        earlier = problem.expand_at(change.point(coordinates.convert_point(solution.hessian[1])))
        weights = problem.weights * (is_certain & ~is_separate)
        hessian = change.gram(coordinates.convert_hessian(), change.factor(2))
        hessian += problem.gram(weights, earlier.curvatures, layout.family.form) * -1
    sample = replace(
        problem.state.sample, odds=odds, scales=scales, scores=problem.scores(x).T.copy()
    )
    problem.state = replace(
        problem.state,
        sample=sample,
        guide=replace(guide, gains=guide.gains * rate),
        summary=Quadratic(x, gradient, hessian),
        cluster_sums=None if cluster_sums is None else change.gradient(cluster_sums.T).T,
    )
    return create_fit(1.0 * is_certain, problem.state.summary)


def sum_cluster_gradients(coordinates: Coordinates, data: ExactInput) -> Array:
    """Return each bucket's gradient over the rows that are not certain to be in the sample."""
    layout, solution, frame = coordinates.layout, coordinates.solution, coordinates.frame
    assert solution.sample_rows is not None
    is_summed = np.zeros(data.rows.features.row_count, bool)
    is_summed[... if data.rows.indices is None else data.rows.indices] = True
    is_summed[solution.sample_rows[solution.inclusion_probabilities == 1]] = False
    x, sums = coordinates.convert_point(solution.coef), np.zeros((n_buckets(layout), layout.size))
    chunk_size = max(CLUSTER_CHUNK_VALUES, sums.size) // layout.d + 1
    for start in range(0, len(is_summed), chunk_size):
        chunk = data.take(start + np.flatnonzero(is_summed[start : start + chunk_size]))
        sample, kept = chunk.convert_to_sample(layout), np.ones(chunk.rows.count, bool)
        if not len(sample):
            continue
        gaps = layout.columns.gap_of_each()
        design = Design(sample.rows, sample.entries, frame.centre, frame.scale, kept, gaps)
        scores = design.scores(layout.by_score(x)) + sample.offsets
        gradients = layout.family.expand(scores, frame.targets(sample.targets), solution.scale)[0]
        gradients *= 1 if chunk.rows.weights is None else frame.weights(chunk.rows.weights)
        gradients *= 1 if chunk.rows.copies is None else chunk.rows.copies
        sums += design.pull_by_cluster(gradients, layout.n_scores, sample.clusters, len(sums))
    return sums
