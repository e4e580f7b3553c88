"""How well a fit does on its own rows, from the sample."""

import numpy as np
import scipy

from clipcore._checks import Array
from clipcore.methods.full.family import mean_loss
from clipcore.methods.full.fitting import Fit
from clipcore.methods.full.problem import Problem


def get_loss_unit(problem: Problem) -> float:
    """Return the user's loss for a loss of 1 in the frame."""
    family = problem.family
    return np.float64(problem.frame.unit) ** (2 if family.fits_scale else family.degree)


def mean_losses(result: Fit) -> Array:
    """Of the fit and of the best constant, in the frame's units."""
    problem, x, archive = result.problem, result.solution.x, result.problem.state.archive
    weights = problem.frame.weights(problem.state.sample.weights) * problem.decays
    weights *= result.counted * (problem.fade * result.solution.factors > 0)
    scale, losses = problem.scale_in(x), np.zeros(2)
    if weights.any():
        both = problem.scores(x), best_constant(problem, weights) + problem.offsets
        losses[:] = [
            mean_loss(problem.layout.loss, s.T, problem.targets, weights, scale) for s in both
        ]
    if archive is not None:
        share = archive.weight / problem.state.weight
        losses += share * (np.array([archive.loss, archive.constant_loss]) - losses)
    return losses


def best_constant(problem: Problem, weights: Array) -> Array:
    y, family, loss = problem.targets, problem.family, problem.layout.loss
    if loss.classifies:
        logs = np.log(np.bincount(y.astype(int), weights, max(family.n_scores, 2)) + 1e-300)
        return (np.diff(logs) if family.n_scores == 1 else logs)[:, None]
    if loss.log_link:
        return np.log([[weights @ y / (weights @ np.exp(problem.offsets))]])
    if family.clips:
        return np.array([[np.average(y, weights=weights)]])
    order = np.argsort(y)
    below = np.cumsum(weights[order])
    share = -family.lowest_slope / family.jump
    return y[order[np.searchsorted(below, share * below[-1])]].reshape(1, 1)


def surplus(result: Fit) -> float:
    """A log-link fit's predicted total less the actual one, in the user's units."""
    problem, layout, state = result.problem, result.problem.layout, result.problem.state
    total = state.archive.surplus if state.archive else 0.0
    if not layout.loss.log_link or layout.n_scores > 1 or not len(problem.counted):
        return total
    scores = problem.scores(result.solution.x)
    means = scipy.special.expit(scores[0]) if layout.loss.classifies else np.exp(scores[0])
    gaps = problem.frame.weights(state.sample.weights) * (means - problem.targets)
    excess = result.counted @ gaps
    if state.summary is not None and state.archive is None and problem.settings.intercept:
        # The fit makes the clipped slopes add up to zero, so their sampled sum is all error.
        slopes = problem.weights * result.solution.factors * problem.expand(scores, 1).slopes[0]
        spread = problem.counted * (problem.counted - 1) * slopes
        excess -= spread @ gaps / (spread @ slopes) * (result.counted @ slopes)
    return total + float(np.nan_to_num(excess * problem.frame.unit * problem.frame.usual_weight))
