"""The estimate of an exact fit. Its sample is converted only when errors are read."""

from functools import cached_property
from typing import Any

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.estimate import Estimate
from clipcore.methods.full.estimate import FullEstimate, Reason, compute_degrees_of_freedom
from clipcore.methods.full.exact_fit import ExactFit, is_inverse_costly
from clipcore.methods.full.fitting import Fit
from clipcore.methods.full.iterative_sandwich import IterativeSandwich
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.readout import InteractionReadout, Readout
from clipcore.methods.full.separation import Separation
from clipcore.solvers.newton.goodness_of_fit import GoodnessOfFit

MAX_SOLVED_TERMS = 64  # numeric terms beside large categories, whose errors cost a solve each


class ExactEstimate(FullEstimate):
    """`interaction_map` has what each centered interaction adds to the other coefficients, as a
    sparse matrix over the layout's columns; or is None."""

    def __init__(self, exact: ExactFit, interaction_map: Any = None) -> None:
        self.exact, self.interaction_map, self.stored = exact, interaction_map, None
        layout, settings, solution = exact.layout, exact.layout.settings, exact.solution
        self.layout, self.iteration_count = layout, max(solution.iteration_count, 1)
        with np.errstate(all="ignore"):
            parameters = exact.compute_parameters()
            if interaction_map is not None:
                parameters += (interaction_map @ parameters.T).T
        coef = parameters.take(layout.term_columns, axis=1)
        if settings.constraint is not None:  # only rounding can have left the set
            coef[:] = [settings.constraint.project(row) for row in coef]
        intercept = parameters[:, layout.d].copy() if settings.intercept else np.zeros(len(coef))
        row_count, clipped_count = exact.counts.n_rows, solution.count_clipped_rows()
        Estimate.__init__(self, settings, coef, intercept, row_count, clipped_count)

    @property
    def fit(self) -> Fit:  # type: ignore[override]
        return self.exact.sample_fit

    @property
    def problem(self) -> Problem:  # type: ignore[override]
        return self.fit.problem

    @cached_property
    @np.errstate(all="ignore")
    def readout(self) -> Readout:  # type: ignore[override]
        if self.interaction_map is None:
            return Readout(self.problem)
        return InteractionReadout(self.problem, self.interaction_map)

    @cached_property
    def separation(self) -> Separation | None:
        return super().separation if self.layout.loss.log_link and not self.layout.is_wide else None

    @cached_property
    @np.errstate(all="ignore")
    def iterative_sandwich(self) -> IterativeSandwich | None:
        exact, layout = self.exact, self.layout
        is_supported = layout.n_scores == 1 and self.settings.constraint is None
        if is_supported and is_inverse_costly(layout) and exact.has_all_rows:
            return None if exact.solution.is_nonsmooth else IterativeSandwich(exact)
        return None

    @np.errstate(all="ignore")
    def variance_of(self, weights: Array) -> float:
        if self.iterative_sandwich is None or self.open_sides()[weights != 0].any():
            return super().variance_of(weights)
        layout, contrast = self.layout, np.zeros(self.layout.n_columns)
        contrast[layout.term_columns] = weights[0, : len(layout.term_columns)]
        contrast[layout.d] = weights[0, -1] if self.settings.intercept else 0
        if self.interaction_map is not None:
            contrast += contrast @ self.interaction_map
        return self.iterative_sandwich.compute_variance(contrast) if self.freedom >= 1 else np.nan

    @cached_property
    def _errors_and_reasons(self) -> tuple[Array, Indices]:
        layout, shape = self.layout, self.parameters().shape
        if not layout.is_wide:
            return super()._errors_and_reasons
        errors, reasons = np.zeros(shape), np.full(shape, Reason.TOO_MANY_COLUMNS)
        terms = np.flatnonzero(layout.term_columns < layout.d)
        for term in terms if len(terms) <= MAX_SOLVED_TERMS and self.iterative_sandwich else ():
            error = np.sqrt(self.variance_of(1.0 * (np.arange(shape[1]) == term)[None]))
            errors[0, term] = np.nan_to_num(error)
            reasons[0, term] = Reason.NONE if np.isfinite(error) else Reason.NOT_IDENTIFIED
        return errors, reasons

    @cached_property
    def effective_rows(self) -> float:
        sandwich = self.iterative_sandwich
        return super().effective_rows if sandwich is None else sandwich.effective_row_count

    @cached_property
    def freedom(self) -> float:
        if self.iterative_sandwich is None:
            return super().freedom
        if self.exact.data.clusters is not None:
            return self.effective_rows - 1
        row_count = self.exact.solution.statistics.row_count
        return compute_degrees_of_freedom(self.effective_rows, row_count, self.parameters().size)

    @cached_property
    @np.errstate(all="ignore")
    def goodness_of_fit(self) -> GoodnessOfFit:
        exact = self.exact
        if exact.solution.goodness_of_fit is not None:
            return exact.solution.goodness_of_fit
        return exact.get_retained_solution().evaluate_rows(exact.data.rows, self.layout.loss)

    def totals(self) -> tuple[float, float] | None:
        layout = self.layout
        if not layout.loss.log_link or layout.n_scores > 1 or self.settings.half_life:
            return None
        return self.goodness_of_fit.predicted_total, self.exact.counts.target_total

    def losses(self) -> tuple[float, float]:
        return self.goodness_of_fit.loss, self.goodness_of_fit.null_loss
