"""The guide: how the stream is to expand rows, and which it is to hold."""

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.fitting import Fit
from clipcore.methods.full.folder import chances, widths
from clipcore.methods.full.kinks import log_bands
from clipcore.methods.full.metric import metric_of, sketched_norms
from clipcore.methods.full.newton import LEAST_DISPERSION, PRIOR
from clipcore.methods.full.problem import Expansion
from clipcore.methods.full.state import Guide

EXACT_WIDTH = 16  # every row this narrow counts in the curvature; wider ones for the same work
CURVATURE_ROWS = 320  # for each coefficient, among the rows that would fill the sample
NEGLIGIBLE = 1e-18  # a total below this share of the norms' is rounding
LEAST_ROOM = 0.5  # the share of the rows wanted that those which must stay can't take up
SETTLED = 1.01  # a rate that rises by a smaller factor is found


def guide_at(result: Fit, x: Array, capacity: int) -> tuple[Guide, Expansion, Array, Array]:
    """A guide with unscaled gains, and the held rows' expansions, scales and importance."""
    problem, solution = result.problem, result.solution
    layout, scores = problem.layout, problem.scores(x)
    weights = problem.counted * problem.weights * solution.factors
    hessian = problem.plain_gram(weights) if solution.at_kink else solution.curvature
    scales, bands = np.full(len(weights), problem.scale_in(x)), None
    if layout.loss.kinked:
        bands = log_bands(problem, scores[0] - problem.targets, hessian)
        scales = widths(problem.design.scores(bands[None])[0])
    if layout.loss.log_link:
        prior = PRIOR * max(solution.dispersion, LEAST_DISPERSION)
        hessian = hessian.plus_diagonal(
            layout.for_each_score(prior * (problem.frame.counts > 0), 0)
        )
    metric = metric_of(layout, hessian)
    at = problem.expand(scores, scales, 0, metric.balance)
    norms = sketched_norms(problem.design, metric)
    ordinary = solution.factors * problem.fade == 1
    shares = np.where(ordinary, weights * norms, 0)
    squares = np.where(ordinary, problem.weights * at.squares, 0)
    totals = np.array(
        [shares.sum(), shares @ np.where(ordinary, at.stiffness, 0), shares @ squares]
    )
    totals = np.maximum(totals, NEGLIGIBLE * (totals[0] or 1))
    gains = 1 / np.append(np.sum(problem.counted * problem.decays), totals)
    recency = np.full(len(weights), problem.decays)
    importance = chances(gains, recency, problem.weights, norms, at.stiffness, at.squares)
    least_odds = min(EXACT_WIDTH / (layout.d + 1), 1) ** 2
    guide = Guide(
        metric, gains, bands, least_odds, max(CURVATURE_ROWS * problem.n_used / capacity, 1)
    )
    return guide, at, scales, np.where(ordinary, importance, np.inf)


def rate_for(importance: Array, counted: Array, wanted: float) -> float:
    """The rate at which ``min(1, rate * importance)`` is expected to keep the rows wanted."""
    rate = 0.0
    certain = np.isinf(importance)
    while not certain.all():
        room = max(wanted - counted @ certain, LEAST_ROOM * wanted if not rate else 0)
        higher = float(room / (counted @ np.where(certain, 0, importance)))
        if not higher > SETTLED * rate:
            break
        rate, certain = higher, higher * importance >= 1
    return rate or 1.0
