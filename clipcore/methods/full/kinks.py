"""The density of the residuals at a quantile's kink, which stands in for its curvature."""

import math

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.family import TIE
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.problem import Problem

NARROWING, WIDEST = 1.4, 0.9  # the second is a share of the shorter tail
FEWEST_ROWS = 6  # on each side, for each coefficient
ROWS_FOR_A_BAND = 4096
MOST_HALVINGS, SIGNIFICANT, MATERIAL = 6, 4, 0.1  # in its own errors, and as a share
EDGE = 0.01  # a band reaches this share past the row that sets it, so that rounding decides nothing


def shorter_tail(problem: Problem) -> float:
    family = problem.family
    return min(-family.lowest_slope, family.highest_slope) / family.jump


def half_band(problem: Problem) -> float:
    """The share of the rows, on each side of the fit, from which to tell the density there."""
    tail, coefficients = shorter_tail(problem), problem.n_used
    rows_each = problem.n_rows / coefficients
    wanted = max(NARROWING * tail ** (2 / 3) * rows_each ** (-1 / 3), FEWEST_ROWS / rows_each)
    return min(wanted, WIDEST * tail)


def log_bands(problem: Problem, residuals: Array, gram: Gram) -> Array:
    """Coefficients for the base-2 logarithm of each row's band, which follows its spread.

    `gram` is that of the rows as counted. Ties say nothing of the spread, and are left out.
    """
    layout, sizes = problem.layout, np.abs(residuals)
    weights = problem.counted * problem.weights * (sizes > 2 * TIE)
    if not weights.any():
        return np.zeros(layout.n_columns)
    logs = np.log2(np.clip(sizes, TIE, 1 / TIE))
    middle = np.average(logs, weights=weights)
    free = layout.free | np.isin(np.arange(layout.size), layout.intercepts)
    free[layout.n_coefficients :] = False
    deviations = problem.on_first_output(logs - middle)
    spread = (problem.invert(gram, free) @ problem.pull(weights, deviations))[: layout.n_columns]
    some = slice(None, None, math.ceil(len(sizes) / ROWS_FOR_A_BAND))
    logs = (logs - problem.design.scores(spread[None])[0])[some]
    order = np.argsort(logs)
    below = np.cumsum(weights[some][order])
    spread[layout.d] += logs[order[np.searchsorted(below, 2 * half_band(problem) * below[-1])]]
    spread[layout.d] += EDGE
    return spread


def clear_share(distances: Array, weights: Array, n_coefficients: int) -> float:
    """The share of the bands to use, so that a block of equal targets nearby stays outside.

    They are halved for as long as that makes the density fall by more than chance would.
    """
    inside, best, share = distances <= 1, 1.0, 1.0
    distances, weights = distances[inside], weights[inside]
    for _ in range(MOST_HALVINGS):
        share /= 2
        outer, part = weights[distances <= best], share / best
        if part * len(outer) < FEWEST_ROWS * n_coefficients:
            break
        shortfall = part * outer.sum() - weights[distances <= share].sum()
        noise = np.sqrt(part * (1 - part) * outer @ outer)
        if shortfall > max(SIGNIFICANT * noise, MATERIAL * part * outer.sum()):
            best = share
    return best


def kink_curvature(problem: Problem, x: Array, counted: Array) -> Gram:
    """The density of the rows within their bands, less those that the fit was put through."""
    family, weights = problem.family, problem.weights * counted
    residuals = problem.scores(x)[0] - problem.targets
    bands = np.exp2(
        problem.design.scores(log_bands(problem, residuals, problem.plain_gram(weights))[None])[0]
    )
    tied = np.abs(residuals) <= 2 * TIE
    bands *= clear_share(np.where(tied, np.inf, np.abs(residuals) / bands), weights, problem.n_used)
    true_ties = max(1 - problem.n_used / max(tied.sum(), 1), 0)
    weights = weights * np.where(tied, true_ties, np.abs(residuals) <= bands)
    densities = weights / (2 * np.clip(bands, TIE, 1 / TIE))
    ones = problem.on_first_output(np.ones(len(bands)))
    return problem.gram(family.jump * densities, ones, family.form)
