"""Terms that rest on few rows, whose own sandwich is too noisy to go by."""

from typing import Any

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.family import TIE
from clipcore.methods.full.kinks import half_band, shorter_tail
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.readout import Readout
from clipcore.methods.full.sandwich import Sandwich

# A term's variance may truly differ from the pooled one: this is the variance of the log ratio.
UNLIKENESS = 0.7
FARTHEST_PULL = 1.5  # in standard deviations of the log of its own estimate
FEWEST_BEYOND = 4  # of a term's rows, on the shorter side of a quantile
BAND_NOISE = 2  # over the rows in the band: the share of a variance added for a noisy density
BAND_ROWS_PER_FREEDOM = 6


def toward_pooled(sandwich: Sandwich, readout: Readout, own: Array) -> Array:
    """Raise each variance toward the pooled one, by as much as a lucky few rows could explain.

    A thin, skewed level that lacks its large values shows a low mean and a low variance together.
    """
    noise, unit = sandwich.noise, readout.variances(sandwich.inverse)
    rows = readout.squared_lengths() / (unit * noise.row_curvature)
    spread = np.log1p(max(noise.kurtosis - 1, 0) / rows)  # the variance of log(own)
    pull = np.log(noise.dispersion * unit / own) * spread / (spread + UNLIKENESS)
    return own * np.exp(np.nan_to_num(np.clip(pull, 0, FARTHEST_PULL * np.sqrt(spread))))


def at_a_kink(sandwich: Sandwich, readout: Readout, own: Array) -> tuple[Array, Any, Any]:
    """The variances, allowing for a noisy density; the terms with too few rows; and the tied."""
    problem, yardstick, family = sandwich.problem, sandwich.yardstick, sandwich.problem.family
    if not len(problem.counted):
        return own, False, False
    weights = problem.counted * problem.weights
    slope_variance = family.slope_variance
    row_variance = slope_variance * np.average(problem.unit_weights, weights=weights) ** 2
    weights *= slope_variance * problem.unit_weights
    unit, tail = readout.variances(yardstick.inverse), shorter_tail(problem)
    rows = readout.squared_lengths() / (unit * row_variance)
    tied: Any = np.abs(yardstick.residuals) <= 2 * TIE
    if np.sum(problem.copies * tied) > 2 * yardstick.inverse.rank:
        # The fit then jumps between ties, if they outnumber the chance in the rows below it.
        ties = problem.plain_gram(weights * tied)
        share = yardstick.inverse.sandwich(ties, readout(yardstick.inverse.root)) / unit
        tied = share * rows > 1 + np.sqrt(tail * rows)
    else:
        tied = False
    return (
        own * (1 + BAND_NOISE / (2 * half_band(problem) * rows)),
        tail * rows < FEWEST_BEYOND,
        tied,
    )


def freedom_at_a_kink(problem: Problem, effective_rows: float) -> float:
    """The errors are only as sure as the count of the rows in the band."""
    return max(2 * half_band(problem) * effective_rows / BAND_ROWS_PER_FREEDOM, 2)
