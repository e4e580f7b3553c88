"""The sandwich variance of one contrast, by conjugate gradients on an exact fit's rows."""

from typing import cast

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.exact_fit import ExactFit
from clipcore.methods.full.sandwich import (
    HIGHEST_LEVERAGE,
    REACH,
    compute_cluster_correction,
    compute_leverage_weights,
)
from clipcore.solvers.newton._compiled import LeastSquares, Penalty, Problem, compute_row_values

SOLVE_TOLERANCE = 1e-4  # on the relative residual
MIN_VARIANCE_SHARE = 1e-8  # of the model-based variance; less means that the rows are separated


class IterativeSandwich:
    """As `Sandwich`, with each row's leverage taken from the block-diagonal preconditioner."""

    def __init__(self, exact: ExactFit) -> None:
        self.exact, data, solution = exact, exact.data, exact.get_retained_solution()
        problem = Problem(data.rows, solution.units, solution.create_loss(exact.layout.loss))
        weights, gradients, hessians = compute_row_values(problem, solution.coef, True)
        is_counted = exact.layout.settings.frequency_weights and data.sample_weights is not None
        self.frequencies = cast(Array, data.sample_weights) if is_counted else np.ones(1)
        self.effective_row_count = float(
            weights.sum() ** 2 / (weights / self.frequencies @ weights)
        )
        self.gradients = weights * gradients
        self.gradients[solution.separate_rows] *= np.minimum(REACH * solution.clip_factors, 1)
        self.hessians = weights * hessians
        self.hessians[solution.separate_rows] *= solution.clip_factors
        self.least_squares = LeastSquares(problem, Penalty(problem, solution.ridge), False)
        self.least_squares.set_weights(self.hessians)
        leverages = self.least_squares.compute_norms() * self.hessians / self.frequencies
        leverages = np.fmin(leverages, HIGHEST_LEVERAGE)
        own, pooled = compute_leverage_weights(leverages)
        squares = self.gradients**2 / self.frequencies
        self.dispersion = squares.sum() / (self.hessians @ (1 - leverages))
        self.row_variances = own * squares + self.dispersion * pooled * self.hessians
        self.cluster_indices = None
        if data.clusters is not None:
            clusters, self.cluster_indices = np.unique(data.clusters, return_inverse=True)
            self.effective_row_count = float(len(clusters))

    def compute_variance(self, contrast: Array) -> float:
        """`contrast` weighs the user's coefficients in the layout's columns. NaN if the rows do
        not determine it."""
        layout, units = self.exact.layout, self.exact.solution.units
        dense_count, marked = len(units.center), layout.columns.gaps[:, 1]
        vector = contrast[self.exact.data.layout_columns]
        if np.count_nonzero(vector) < np.count_nonzero(contrast):
            return np.nan
        vector[:dense_count] -= contrast[layout.d] * units.center
        vector[marked] += contrast[layout.gap_columns] * units.center[marked]
        vector *= units.coef_scales
        direction, is_solved = self.least_squares.solve(vector, SOLVE_TOLERANCE)
        products = self.least_squares.matvec(direction)
        if self.cluster_indices is None:
            variance = self.row_variances @ products**2
        else:
            sums = np.bincount(self.cluster_indices, self.gradients * products)
            row_count, rank = (
                self.exact.solution.statistics.row_count,
                self.least_squares.system.rank,
            )
            variance = sums @ sums * compute_cluster_correction(len(sums), row_count, rank)
        model_variance = self.dispersion * (vector @ direction)
        is_determined = is_solved and variance > MIN_VARIANCE_SHARE * model_variance
        return float(variance) if is_determined else np.nan
