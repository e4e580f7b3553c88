"""The clip level at a fit, and the cap that it puts on each exact row's slope."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clipcore._checks import Array
from clipcore.methods import level
from clipcore.methods.full.gram import Inverse
from clipcore.methods.full.metric import exact_norms, metric_of, sketched_norms
from clipcore.methods.full.problem import Expansion, Problem
from clipcore.methods.full.system import System

ROUNDING = 1e-20  # a smaller energy, in the frame's units, is that of an exact fit
SKETCH_ERROR = 30  # how far below the truth a sketched square could be
FEW_ROWS = 1000  # their exact norms cost less than a sketch
# Rows that set each other's curvature can take turns at being clipped. So after this many steps,
# the norms go a shrinking share of the way to their new values.
UNRELAXED, RELAXATION = 20, 0.85
WARY = 1e-3  # the k of a far row, at the first step from the fit without it
HIGH_LEVERAGE, UNUSUAL_LEVERAGE = 0.1, 10  # the second is a multiple of the mean


class Clip(NamedTuple):
    caps: Array | None  # on the size of each row's slope; None if no row is near its own
    sentinels: Any
    energy: float

    def factors(self, slopes: Array) -> Any:
        return 1.0 if self.caps is None else np.fmin(self.caps / sizes(slopes), 1)

    def wary_of(self, rows: Any, slopes: Array) -> "Clip":
        """With these rows all but left out, so that the next metric is that of the others."""
        caps = np.where(rows & (sizes(slopes) > 0), WARY * sizes(slopes), np.inf)
        return self._replace(caps=caps if self.caps is None else np.fmin(caps, self.caps))

    def apply(self, weights: Array, slopes: Array) -> Array:
        return weights if self.caps is None else weights * self.factors(slopes)


def sizes(slopes: Array) -> Array:
    return np.abs(slopes[0]) if len(slopes) == 1 else np.sqrt(np.einsum("ki,ki->i", slopes, slopes))


def directions_of(slopes: Array) -> Array:
    lengths = sizes(slopes)
    return slopes / np.where(lengths > 0, lengths, np.inf)


class Clipping:
    """A weight counts in a gradient's length only up to the usual one, which is 1."""

    def __init__(self, problem: Problem, dropped: Any) -> None:
        self.problem, self.exact = problem, problem.exact & ~dropped
        self.weights = problem.unit_weights / problem.decays  # so an old wild row stays one
        if not problem.settings.frequency_weights:
            self.weights = np.minimum(self.weights, problem.fade)
        copies = problem.copies * problem.decays
        self.others = np.where(problem.exact, 0, problem.counted * copies)
        self.copies = copies[self.exact] if np.ndim(copies) else copies
        self.sketched: tuple[System, Array, Array] | None = None
        self.measured_in: Inverse | None = None
        self.norms: Any = None  # of the last clip
        self.n_measures = 0

    def by_slopes(self, at: Expansion) -> Clip:
        """Before there is a curvature, every row is taken to be as far out as the others."""
        rank = int(self.problem.layout.free.sum())
        return self._clip(at, rank / self.problem.n_rows, rank)

    def in_metric(self, at: Expansion, system: System, rough: bool) -> Clip:
        """A sketch of the norms serves until it shows a row near its cap."""
        problem, inverse = self.problem, system.inverse
        if problem.layout.n_scores == 1 and self.measured_in is inverse:
            return self._clip(at, self.norms, inverse.rank)
        directions = directions_of(at.slopes) if problem.layout.n_scores > 1 else at.slopes
        has_few_rows = len(problem.design) <= FEW_ROWS and not problem.layout.is_wide
        # Once the exact norms are needed they stay, or the fit could cycle between the two.
        if has_few_rows or (self.n_measures and problem.state.summary is None):
            norms = exact_norms(problem.layout, problem.design, inverse, directions)
            return self._measured(at, norms, inverse)
        norms = self._sketch(system, directions)
        if not self.n_measures:
            clip = self._clip(at, norms, inverse.rank)
            if rough or problem.layout.is_wide or clip.caps is None:
                return clip
        rows = np.flatnonzero(problem.exact)
        design = problem.design_of(rows)
        norms[rows] = exact_norms(problem.layout, design, inverse, directions[:, rows])
        return self._measured(at, norms, inverse)

    def far_rows(self, at: Expansion, weights: Array, system: System) -> Any:
        """Those whose numbers give them a high leverage. The rows of a thin level are not far."""
        problem, layout = self.problem, self.problem.layout
        if not problem.family.clips or layout.is_wide:
            return np.zeros(len(weights), bool)
        least = max(HIGH_LEVERAGE, UNUSUAL_LEVERAGE * system.inverse.rank / problem.n_rows)
        stiffness = weights / problem.copies * at.stiffness
        far = self.exact & (stiffness * self.norms > least)
        if len(rows := np.flatnonzero(far)) and (layout.columns.groups >= 0).any():
            metric = metric_of(layout, system.hessian)
            metric = replace(metric, inverse=np.where(layout.columns.groups < 0, metric.inverse, 0))
            far[rows] = stiffness[rows] * sketched_norms(problem.design_of(rows), metric) > least
        return far

    def _sketch(self, system: System, directions: Array) -> Array:
        if self.sketched is None or self.sketched[0] is not system:
            metric = metric_of(self.problem.layout, system.hessian)
            self.sketched = system, sketched_norms(self.problem.design, metric), metric.balance
        _, norms, balance = self.sketched
        return norms * (balance @ directions**2 if len(balance) > 1 else 1)

    def _measured(self, at: Expansion, norms: Array, inverse: Inverse) -> Clip:
        self.n_measures += 1
        if self.n_measures > UNRELAXED:
            before, share = self.norms, RELAXATION ** (self.n_measures - UNRELAXED)
            norms = np.where(before > 0, norms**share * before ** (1 - share), norms)
        self.measured_in = inverse
        return self._clip(at, norms, inverse.rank)

    def _clip(self, at: Expansion, norms: Any, rank: int) -> Clip:
        problem, state, delta = self.problem, self.problem.state, self.problem.settings.delta
        reach, self.norms = self.weights * np.sqrt(norms), norms
        every = np.fmin(sizes(at.slopes) * reach, level.LONGEST) ** 2
        squares, rest = every[self.exact], self.others @ every + ROUNDING
        if state.archive is not None:
            rest += state.archive.energy * (state.archive.weight / state.weight)
        least, n_rows = rank * problem.least_dispersion, problem.counts_as
        if problem.settings.frequency_weights:
            least /= problem.frame.usual_weight
        n_varied = max(min(problem.n_varied, n_rows - rank), 0)
        sentinels = squares >= level.sentinel_bound(squares, self.copies, n_varied, rest + least)
        real = np.where(sentinels, 0, squares)
        energy = max(level.energy(real, self.copies, n_varied, delta, rest), least)
        growth = state.growth(problem.settings)
        limit = level.level_ratio(max(n_rows, 1) * growth, max(rank, 1), delta)
        limit *= np.sqrt(energy * growth)
        rows = np.flatnonzero(self.exact)[sentinels] if sentinels.any() else []
        if SKETCH_ERROR * squares.max(initial=0) <= limit**2:
            return Clip(None, rows, energy)
        caps = np.where(self.exact, limit / reach, np.inf)
        # Until the fit settles, sentinels keep a say, in case a column of their own explains them.
        caps[rows] /= level.MOST_SENTINELS
        return Clip(caps, rows, energy)
