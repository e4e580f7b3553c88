"""Newton's method for the smooth losses, clipping anew at each step."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.clipping import Clip, Clipping
from clipcore.methods.full.family import TIE
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.interior import interior_point
from clipcore.methods.full.line_search import line_search
from clipcore.methods.full.objective import Objective, Solution
from clipcore.methods.full.secants import Secants
from clipcore.methods.full.system import System
from clipcore.oracles import Squared

MOST_STEPS = 200
TOLERANCE = 1e-10  # on a step's squared length, in standard errors
WIDE_TOLERANCE = 1e-5  # the same for each row, which is about the share of the loss that is left
STALLED = 1e-4  # of the first step's gain; a wide fit that only creeps on from there is given up
WATCHED = 3  # steps, to tell that
LEAST_DISPERSION = 1e-6  # in the frame's units, so that an exact or a separated fit stops
ROUNDING = 1e-13  # a smaller relative change of the scores is none
PRIOR = 0.25  # a rough log-link fit's ridge, in rows, which keeps it finite
DAMPING_FACTOR, LEAST_DAMPING = 100, 1e-10
STRAIGHT = 0.1  # the share by which the scale of Huber may change unchecked
FAR_DAMPING = 0.3  # the least, until the fit is within its errors
TO_ZERO = 0.9  # the share of the way that the scale of Huber may go
COSTLY = 200  # coefficients, from which a factor is worth several steps
SETTLED, SETTLING_STEPS = 0.01, 10  # the share by which the system's weights may be out of date
FAST = 0.25  # an old factor serves while each gain is under this share of the last


def newton(objective: Objective, x: Array) -> Solution:
    """A few far rows can pull the fit to themselves, and so escape their clipping. The equation
    then has a second root, which is found by starting from the fit without them."""
    nobody = np.zeros(len(objective.weights), bool)
    solution, far = without(objective, x, nobody)
    if not far.any():
        return solution
    x = without(replace(objective, rough=True), solution.x, far)[0].x  # rough, to stay finite
    return without(objective, x, nobody, far)[0]


def without(
    objective: Objective, x: Array, dropped: Any, suspects: Any = False
) -> tuple[Solution, Any]:
    """The fit without the `dropped` rows, or any sentinels that turn up; and its far rows."""
    objective = replace(objective, weights=objective.weights * ~dropped)
    search = Search(objective, x, dropped, suspects)
    converged = search.run()
    if search.has_no_scale():  # most rows fit exactly, and the loss is absolute
        return interior_point(objective, np.append(search.x[:-1], TIE)), np.zeros_like(dropped)
    if len(search.clip.sentinels):
        dropped = dropped.copy()
        dropped[search.clip.sentinels] = True
        return without(objective, search.x, dropped, suspects)
    factors = np.where(dropped, 0, search.clip.factors(search.at.slopes))
    solution = Solution(search.x, factors, search.curvature(), search.dispersion, converged)
    return solution, search.clipping.far_rows(search.at, search.weights, search.system)


class Search:
    """The curvature is damped toward the loss's cautious one for as long as steps overshoot.

    A step's `gain` is twice the fall in the loss that it promises.
    """

    def __init__(self, objective: Objective, x: Array, dropped: Any, suspects: Any) -> None:
        problem = self.problem = objective.problem
        self.objective, self.family, self.x = objective, problem.family, x
        self.damping = 1.0 if x is problem.constant else 1 / DAMPING_FACTOR
        self.scores, self.clipping = problem.scores(x), Clipping(problem, dropped)
        self.at = problem.expand(self.scores, problem.scale_in(x), self.damping)
        self.clip = self.clipping.by_slopes(self.at) if self.family.clips else Clip(None, [], 0)
        if np.any(suspects):
            self.clip = self.clip.wary_of(suspects, self.at.slopes)
        self.factored: Array | None = None  # the rows' weighted curvatures in the system
        self.gains: list[float] = []
        self.length = 0.0  # of the last step

    def run(self) -> bool:
        """Move `x` to the fit, and say whether it got there."""
        for _ in range(MOST_STEPS):
            self._linearise()
            step, gain, found = self.secants.step(self.x, self.gradient)
            self.gains.append(gain)
            if not np.isfinite(gain) or (self.problem.layout.is_wide and has_stalled(self.gains)):
                return False
            size = gain / self._yardstick()
            may_stop = self._may_stop()
            is_small = may_stop and size <= tolerance(self.objective, self.system.inverse.rank)
            if is_small and self._is_safe(step):
                self.x = self.x + step
                return found
            self._advance(step, size)
            is_rounding = self.length * np.abs(step).max() <= ROUNDING * np.abs(self.x).max()
            if is_small or (may_stop and is_rounding) or self.has_no_scale():
                return found
            self.at = self.problem.expand(self.scores, self.problem.scale_in(self.x), self.damping)
        return False

    def has_no_scale(self) -> bool:
        return self.family.fits_scale and self.x[-1] < TIE

    def curvature(self) -> Callable[[], Gram]:
        """What gives the curvature at the fit, which an old factor has yet to find."""
        if self.secants.is_old():
            return partial(self.objective.curvature, self.weights, self.at.curvatures)
        found = self.system.curvature
        return lambda: found

    def _linearise(self) -> None:
        """Find the system, the clip and the gradient at `x`."""
        problem, objective, x, at = self.problem, self.objective, self.x, self.at
        ridge, prior = problem.ridge(x), 0.0
        if objective.rough and self.family.loss.log_link:
            prior = PRIOR * max(self.clip.energy / len(x), LEAST_DISPERSION)
        self.ridge, self.penalty = ridge + prior, ridge * x + prior * (x - problem.constant)
        self.weights = self.clip.apply(objective.weights, at.slopes)
        if not self._old_factor_serves():
            self._factor()
        self.dispersion = float(x[-1])
        if self.family.clips:
            self.clip = self.clipping.in_metric(at, self.system, objective.rough)
            self.dispersion = self.clip.energy / max(self.system.inverse.rank, 1)
        weights = self.clip.apply(objective.weights, at.slopes)
        self.gradient = objective.gradient(x, weights * at.slopes) + self.penalty
        self.is_settled = weights is self.weights or np.allclose(weights, self.weights, SETTLED, 0)

    def _old_factor_serves(self) -> bool:
        problem = self.problem
        if len(problem.layout.small) < COSTLY or problem.settings.constraint is not None:
            return False
        if self.length != 1 or self.clip.caps is not None or self._is_quadratic():
            return False
        return not self.secants.is_old() or self.gains[-1] < FAST * self.gains[-2]

    def _factor(self) -> None:
        problem, curvatures, extra = self.problem, self.at.curvatures, self.ridge.copy()
        if self.family.fits_scale:  # the loss is straight along a ray that shrinks every residual
            extra[-1] += self.damping * (problem.counted @ problem.weights) / (4 * self.x[-1])
        before, self.factored = self.factored, self.weights * curvatures
        if before is None or not np.array_equal(before, self.factored):
            self.system = System(self.objective, problem.design, self.weights, curvatures, extra)
        self.secants = Secants(self.system)

    def _yardstick(self) -> float:
        """The gain of a step of one standard error."""
        return max(self.dispersion, LEAST_DISPERSION) if self.family.clips else self.dispersion

    def _is_quadratic(self) -> bool:
        return isinstance(self.family.loss, Squared) and self.clip.caps is None

    def _may_stop(self) -> bool:
        """An exact fit waits, for a while, until its curvature has the rows' final clipping."""
        is_loose = self.objective.rough or self.problem.layout.is_wide
        return self.is_settled or is_loose or len(self.gains) > SETTLING_STEPS

    def _is_safe(self, step: Array) -> bool:
        """Whether a step that is short in standard errors can be taken unchecked."""
        if not self.family.fits_scale:
            return True
        return self.objective.rough and abs(step[-1]) < STRAIGHT * self.x[-1]

    def _advance(self, step: Array, size: float) -> None:
        changes, longest = self.problem.changes(step), np.inf
        if self.family.fits_scale and step[-1] < 0:
            longest = TO_ZERO * self.x[-1] / -step[-1]
        slope = partial(self._slope, step, changes)
        first = float(self.gradient @ step)
        length = 1.0 if self._is_quadratic() else line_search(slope, first, longest)
        self.x, self.length = self.x + length * step, length
        if self.secants.is_old():  # which spares a pass, at the price of some rounding
            self.scores = self.scores + length * changes[: len(self.scores)]
        else:
            self.scores = self.problem.scores(self.x)
        collapses = length == longest and self.gradient[-1] > 0  # which is no overshoot
        self.damping *= DAMPING_FACTOR if length < 1 and not collapses else 1 / DAMPING_FACTOR
        least = min(size / max(self.system.inverse.rank, 1), FAR_DAMPING)
        self.damping = min(max(self.damping, least, LEAST_DAMPING), 1)

    def _slope(self, step: Array, changes: Array, length: float) -> float:
        """The objective's derivative at this length along the step, with the caps held."""
        x, quadratic = self.x + length * step, self.objective.quadratic
        scores = self.scores + length * changes[: len(self.scores)]
        slopes = self.problem.expand(scores, self.problem.scale_in(x)).slopes
        others = self.penalty + length * self.ridge * step
        if quadratic is not None:
            others += quadratic.gradient_at(x)
        amounts = self.clip.apply(self.objective.weights, slopes) * slopes
        return float(np.vdot(amounts, changes) + others @ step)


def tolerance(objective: Objective, rank: int) -> float:
    if objective.problem.layout.is_wide:
        return WIDE_TOLERANCE * len(objective.weights)
    return rank if objective.rough else TOLERANCE


def has_stalled(gains: list[float]) -> bool:
    """Whether the last steps gained next to nothing, and the gains have stopped halving."""
    if len(gains) <= WATCHED:
        return False
    return gains[-1 - WATCHED] / 2**WATCHED < gains[-1] < STALLED * gains[0]
