"""The fit of rows in memory by the compiled solver, and the rows that it retains."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.full.capacity import MOST_BYTES, capacity_for
from clipcore.methods.full.exact_input import ExactInput
from clipcore.methods.full.exact_state import Coordinates, convert_to_fit, sum_cluster_gradients
from clipcore.methods.full.fitting import Fit
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.state import FullState
from clipcore.solvers.newton.fitting import Constraint, Solution, fit_rows
from clipcore.solvers.newton.options import SolverOptions

SAMPLE_SHARE = 0.75  # of the capacity, which leaves room for more rows
MAX_COPIED_BYTES = 1 << 23  # copying this much costs less than drawing a sample
# Multiplications to invert the Hessian, above which a requested error comes from one more solve.
MAX_INVERSE_COST = 5e9


def is_inverse_costly(layout: Layout) -> bool:
    return layout.is_wide or len(layout.small) ** 2 * layout.size > MAX_INVERSE_COST


@dataclass(frozen=True)
class ExactFit:
    """A solution with a copy of all its rows, or of a weighted sample of them.

    Attributes
    ----------
    data : ExactInput
        The retained rows.
    indices : ndarray or None
        Their indices in the solution, unless those are the same.
    counts : FullState
        Of all the rows, with an empty sample.
    """

    layout: Layout
    solution: Solution
    data: ExactInput
    indices: Indices | None
    counts: FullState
    cluster_sums: Array | None

    @property
    def has_all_rows(self) -> bool:
        return self.solution.sample_rows is None

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.layout, self.data, self.solution, self.counts.clock)

    @cached_property
    def sample_state(self) -> FullState:
        sample = self.data.convert_to_sample(self.layout, self.solution.inclusion_probabilities)
        return replace(self.counts, sample=sample)

    @cached_property
    @np.errstate(all="ignore")
    def sample_fit(self) -> Fit:
        indices = np.arange(self.data.rows.count) if self.indices is None else self.indices
        return convert_to_fit(self.coordinates, self.sample_state, indices, self.cluster_sums)

    def get_state(self) -> FullState:
        return self.sample_state if self.has_all_rows else self.sample_fit.problem.state

    def get_retained_solution(self) -> Solution:
        """Return the solution with its row indices among the retained rows."""
        if self.indices is None:
            return self.solution
        separate_rows = self.indices.searchsorted(self.solution.separate_rows)
        units = self.solution.units.take(self.indices)
        return replace(self.solution, units=units, separate_rows=separate_rows)

    def compute_parameters(self) -> Array:
        """Return the user's coefficients in the layout's columns, with a row for each class."""
        layout, units, coef = self.layout, self.solution.units, self.solution.coef
        dense_count, values = len(units.center), coef * units.coef_scales
        values[:, dense_count] += units.prediction_center - values[:, :dense_count] @ units.center
        parameters = np.zeros((layout.n_scores, layout.n_columns))
        parameters[:, self.data.layout_columns] = values
        if len(marked := layout.columns.gaps[:, 1]):  # a missing value was read as the center
            parameters[:, layout.gap_columns] += parameters[:, marked] * units.center[marked]
        if layout.n_scores > 1:
            centered = parameters[:, layout.d if layout.settings.constraint else ...]
            centered -= centered.mean(axis=0)
        return parameters


@np.errstate(all="ignore")
def fit_exactly(layout: Layout, data: ExactInput, empty: FullState, thread_count: int) -> ExactFit:
    settings, rows, features = layout.settings, data.rows, data.rows.features
    weights = data.sample_weights
    row_count = features.row_count if weights is None else int(np.count_nonzero(weights))
    entry_count = len(features.categories)
    if features.sparse is not None and not layout.columns.n_dense:
        entry_count = features.dense_count + features.sparse.nnz // features.row_count + 1
    capacity = capacity_for(layout, features.column_count, entry_count)
    row_bytes = 8 * (features.dense_count + entry_count + 1)
    max_bytes = MOST_BYTES if is_inverse_costly(layout) else MAX_COPIED_BYTES
    if layout.is_wide:
        capacity = max(capacity, rows.count + 1)
    has_all_rows = rows.count <= capacity or rows.count * row_bytes <= max_bytes
    options = SolverOptions(
        settings.delta,
        max((settings.total_rows or 0) / row_count, 1),
        is_direct=settings.preconditioner == "full" and not layout.is_wide,
        sample_size=0 if has_all_rows else int(SAMPLE_SHARE * capacity),
    )
    constraint = None
    if settings.constraint is not None:
        solver_columns = np.zeros(layout.n_columns, np.int64)
        solver_columns[data.layout_columns] = np.arange(features.column_count)
        constraint = Constraint(settings.constraint, solver_columns[layout.term_columns])
    solution = fit_rows(rows, layout.loss, options, settings.alpha, constraint, thread_count)
    counts = replace(
        empty,
        capacity=capacity,
        n_rows=row_count,
        n_offered=features.row_count,
        clock=float(row_count if data.times is None else rows.select(data.times)[-1]),
        weight=float(row_count if weights is None else weights.sum()),
        target_total=compute_target_total(layout, data),
    )
    return retain_rows(layout, solution, data, counts)


def retain_rows(
    layout: Layout, solution: Solution, data: ExactInput, counts: FullState
) -> ExactFit:
    cluster_sums, indices = None, data.rows.indices
    if solution.sample_rows is not None:
        indices = solution.sample_rows
        if data.clusters is not None:
            coordinates = Coordinates(layout, data, solution, counts.clock)
            cluster_sums = sum_cluster_gradients(coordinates, data)
    return ExactFit(layout, solution, data.take(indices), indices, counts, cluster_sums)


def compute_target_total(layout: Layout, data: ExactInput) -> float:
    if not layout.loss.log_link:
        return 0.0
    targets, weights = map(data.rows.select, (data.rows.targets, data.sample_weights))
    total: Any = targets.sum() if weights is None else targets @ weights
    return min(float(total), np.finfo(float).max)


@np.errstate(all="ignore")
def undo_centering(fit: ExactFit, data: ExactInput, interaction_map: Any) -> ExactFit:
    """Return the same fit in the columns of `data`, whose interactions are not centered."""
    units, columns = fit.solution.units, data.layout_columns
    values = fit.solution.coef * units.coef_scales
    change = (interaction_map[columns][:, columns] @ values.T).T
    dense_count = len(units.center)
    change[:, dense_count] += change[:, :dense_count] @ units.center
    coef = fit.solution.coef + change / units.coef_scales
    solution = replace(fit.solution, coef=coef, gradient=0 * fit.solution.gradient, hessian=None)
    return retain_rows(fit.layout, solution, data, fit.counts)
