"""The sample's check on the summary: do the folded rows still have the slopes that it assumes?"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.family import TIE, Form
from clipcore.methods.full.gram import Gram, Inverse
from clipcore.methods.full.objective import Solution
from clipcore.methods.full.problem import Problem

SIGNIFICANT = 4.5  # times a gap's own error
LEAST_VARIANCE = 1e-18  # of a slope, in the frame's units, for a fit that is exact
WEIGHT_RANGE = 4  # calibration changes a row's weight by at most this factor,
MOST_AT_THE_LIMIT = 0.01  # and is given up if a larger share of the rows would need more


class Assumed(NamedTuple):
    """The summary's slopes for the folded rows, and the part that comes from its curvature."""

    slopes: Array
    change: Array


class Findings(NamedTuple):
    """The coefficients' gaps that an audit shows, and their own errors, in standard errors."""

    gaps: Array
    noise: Array
    variance: Gram  # the same noise, in the gradient

    def passes(self, immaterial: float) -> bool:
        return bool(len(self.gaps) and np.all(self.gaps <= immaterial + SIGNIFICANT * self.noise))

    def beyond_chance(self) -> float:
        """The most by which a gap exceeds the largest that noise usually gives among so many."""
        largest = 1 + np.sqrt(2 * np.log(max(len(self.gaps), 1)))
        return float(np.max(self.gaps - largest * self.noise, initial=0))


class Folded:
    """The sampled rows that are also in the summary, each as it was expanded."""

    def __init__(self, problem: Problem) -> None:
        sample, self.problem = problem.state.sample, problem
        self.scores, self.scales = np.ascontiguousarray(sample.scores.T), sample.scales
        self.expansion = problem.expand(self.scores, self.scales)
        self.counted = np.where(problem.exact, 0, problem.counted)
        # An estimate of a sum over the rows has this times each sampled square for its variance.
        self.spread = problem.counted * (problem.counted - 1)

    def assumed(self, x: Array) -> Assumed:
        family, curvatures = self.problem.family, self.expansion.curvatures
        moves = self.problem.scores(x) - self.scores
        if family.fits_scale:
            moves = np.vstack([moves, x[-1] - self.scales])
        change = self.problem.bend(curvatures, moves)
        change[:, self.problem.exact] = 0
        return Assumed(np.where(self.problem.exact, 0, self.expansion.slopes + change), change)

    def blurred_errors(self, x: Array, assumed: Assumed) -> Array:
        """The errors of a kink's assumed slopes, had the true ones been spread over the band."""
        problem, family = self.problem, self.problem.family
        now, then = (
            np.clip((scores - problem.targets) / self.scales, -1, 1)
            for scores in (problem.scores(x), self.scores)
        )
        return np.where(problem.exact, 0, family.jump / 2 * (now - then) - assumed.change)

    def noise(self, slopes: Array) -> Gram:
        """The variance of the sample's estimate of the gradient that these slopes give."""
        return self.problem.gram(self.spread, self.problem.weights * slopes, Form.OUTER)

    def curvature_noise(self, assumed: Assumed) -> Gram:
        """The variance of the summary's gradient, as only some rows count in its curvature."""
        spread = self.counted * (1 / self.problem.state.sample.odds - 1)
        if not spread.any():
            return self.problem.layout.zero_gram()
        return self.problem.gram(spread, self.problem.weights * assumed.change, Form.OUTER)

    def calibrated(self, x: Array, assumed: Assumed) -> Array | None:
        """Counts with which the sample's assumed slopes add up to the summary's gradient at x.

        Where the assumed slopes follow the true ones, this removes the sampling error of both.
        None if the two are too far apart for that.
        """
        problem, summary = self.problem, self.problem.state.summary
        assert summary is not None
        amounts = problem.weights * assumed.slopes
        shortfall = summary.gradient_at(x) - problem.pull(self.counted, amounts)
        noise = self.noise(assumed.slopes) + self.curvature_noise(assumed)  # of both sums
        tilt = problem.changes(problem.invert(noise) @ shortfall)
        change = np.nan_to_num(self.spread * np.einsum("ki,ki->i", amounts, tilt))
        wanted = problem.counted + change
        counted = np.clip(wanted, problem.counted / WEIGHT_RANGE, problem.counted * WEIGHT_RANGE)
        return counted if np.mean(counted != wanted) <= MOST_AT_THE_LIMIT else None


class Yardstick:
    """Turns errors in the gradient into errors of the coefficients, in their standard errors.

    It takes the curvature to be like the gradients' scatter, so it holds at a kink too.
    """

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem, self.solution = problem, solution
        self.residuals = problem.scores(solution.x)[0] - problem.targets
        self.slopes = problem.expand_at(solution.x).slopes

    @cached_property
    def scatter(self) -> Gram:
        problem, family = self.problem, self.problem.family
        weights = (
            problem.counted * problem.weights * problem.unit_weights * self.solution.factors**2
        )
        if self.solution.at_kink:
            own = problem.plain_gram(weights * family.slope_variance)
        else:
            own = problem.gram(weights, self.slopes, Form.OUTER)
        return own + problem.state.archive.scatter if problem.state.archive else own

    @cached_property
    def inverse(self) -> Inverse:
        """A row's worth of noise is added to each column, for a level that has shown none."""
        layout = self.problem.layout
        totals, free = self.scatter.whole_diagonal()[layout.intercepts], layout.free.copy()
        ridge = np.full(layout.size, totals.max() / self.problem.n_rows + LEAST_VARIANCE)
        if layout.n_scores > 1:  # only the classes' differences count
            layout.by_score(free)[totals.argmax()] = False
        if self.solution.at_kink:
            free[layout.n_coefficients :] = False
        return self.problem.invert(self.scatter.plus_diagonal(ridge), free)

    def of_gradient(self, error: Array) -> Array:
        live = self.inverse.live
        return np.abs(self.inverse @ error)[live] / np.sqrt(self.inverse.whole_diagonal[live])

    def of_variance(self, variance: Gram) -> Array:
        live = self.inverse.live
        ratios = self.inverse.sandwich(variance)[live] / self.inverse.whole_diagonal[live]
        return np.sqrt(np.abs(ratios))

    def slope_errors(self, assumed: Array) -> Array:
        """True slopes less assumed ones. At a kink, any slope between its two sides is true,
        but a row that the fit was put through stands for others, on either side of it."""
        family, errors = self.problem.family, self.slopes - assumed
        if self.solution.at_kink:
            tied = np.abs(self.residuals) <= 2 * TIE
            within = np.clip(assumed[0], family.lowest_slope, family.highest_slope)
            put_through = min(self.problem.n_used / max(tied.sum(), 1), 1)
            within += put_through * ((family.lowest_slope + family.highest_slope) / 2 - within)
            errors[0] = np.where(tied, within - assumed[0], errors[0])
            errors[1:] = 0
        return np.where(self.problem.exact, 0, errors)
