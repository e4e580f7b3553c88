"""Coefficients that are infinite: a class that separates, or a level without events."""

from typing import NamedTuple

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.full.fitting import Fit, fit
from clipcore.methods.full.gram import Inverse
from clipcore.methods.full.newton import LEAST_DISPERSION, PRIOR
from clipcore.methods.full.readout import Readout

FLAT = 1e-5  # a smaller slope, as a share of the rarest class's rows, says nothing of a limit


class Separation(NamedTuple):
    sides: Indices  # of each coordinate: -1 or 1 if it is open on that side, and otherwise 0
    finite: Fit  # with a weak prior, from which the other side's limit is read
    variances: Array  # of that fit


def separation(result: Fit, readout: Readout) -> Separation | None:
    """A coefficient is open if it is determined, but only by rows that have no slope left."""
    problem, layout, x = result.problem, result.problem.layout, result.solution.x
    if not layout.loss.log_link or layout.is_wide or not len(problem.counted):
        return None
    slopes, flat, weights = problem.expand_at(x).slopes, FLAT, problem.counted * problem.weights
    if layout.loss.classifies:
        totals = np.bincount(problem.targets.astype(int), problem.counted)
        flat *= totals[totals > 0].min() / totals.sum()
    informs = np.abs(slopes) > flat
    if layout.n_scores > 1:
        informs[problem.targets.astype(int), np.arange(len(weights))] = True
    elif not layout.loss.classifies:
        informs |= problem.targets > 0
    if informs.all():
        return None

    def inverse_for(vectors: Array) -> Inverse:
        gram = problem.gram(weights, vectors / vectors.sum(axis=0).clip(1), problem.family.form)
        gram = gram + problem.state.archive.quadratic.curvature if problem.state.archive else gram
        return problem.invert(gram.plus_diagonal(problem.ridge(x)))

    of_all, informed = inverse_for(np.ones(informs.shape)), inverse_for(informs.astype(float))
    unseen = readout(np.where(of_all.live > informed.live, x, 0)) != 0  # an intercept may be too
    is_open = (readout.undetermined(informed) | unseen) > readout.undetermined(of_all)
    if not is_open.any():
        return None
    finite = fit(problem, rough=True)
    dispersion = max(finite.solution.dispersion, LEAST_DISPERSION)
    hessian = finite.solution.curvature.plus_diagonal(problem.ridge(x) + PRIOR * dispersion)
    sides = np.where(is_open, np.where(readout(x - problem.constant) < 0, -1, 1), 0)
    return Separation(sides, finite, dispersion * readout.variances(problem.invert(hessian)))
