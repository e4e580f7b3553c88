"""The exact fit of a loss with a kink, by Mehrotra's interior-point method."""

from dataclasses import replace
from functools import partial

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.full.family import TIE, Form
from clipcore.methods.full.line_search import line_search
from clipcore.methods.full.objective import Objective, Solution
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.slacks import Slacks
from clipcore.methods.full.system import System

MOST_STEPS = 400
TOLERANCE = TIE / 100  # on the residuals of the rows that the fit passes through
WIDE_TOLERANCE = 1e-2  # on the gap, as a share of the usual loss
TO_BOUNDARY = 0.99  # the share of the way that a step may go
# After PATIENCE steps in a row shorter than SHORT, leap to LEAP times the gap.
PATIENCE, SHORT, LEAP, MOST_LEAPS = 4, 0.05, 0.1, 20
# A rough fit stops when its undecided rows are this share of those that its error leaves in doubt,
# and this share is left of the slopes' first imbalance.
NEAR, BALANCED = 1 / 16, 0.01
RANGE = 1e6  # only its sign matters of a longer residual, unless the fit comes near it
SNAPS = 3  # each gains the precision of a float


def interior_point(objective: Objective, x: Array) -> Solution:
    problem, reach = objective.problem, RANGE
    rows = np.flatnonzero(objective.weights)
    residuals = (problem.scores(x)[0] - problem.targets)[rows]
    limit = RANGE * np.abs(residuals).max(initial=1)
    while True:
        near = np.clip(residuals, -reach, reach)
        path = Path(objective, rows, x, near)
        converged, x = path.follow(limit), path.x
        before, residuals = residuals, (problem.scores(x)[0] - problem.targets)[rows]
        if not (converged and np.any(np.abs(residuals - before)[near != before] > reach / 2)):
            return Solution(x, np.ones(len(problem.design)), None, 1.0, converged)
        reach *= RANGE


class Path:
    """The way to the fit through losses whose kink is rounded off by a shrinking `gap`."""

    def __init__(self, objective: Objective, rows: Indices, x: Array, residuals: Array) -> None:
        problem = objective.problem
        layout, family = problem.layout, problem.family
        self.objective, self.problem, self.x, self.residuals = objective, problem, x, residuals
        self.design, self.weights = problem.design_of(rows), objective.weights[rows]
        self.lowest, self.highest = family.lowest_slope, family.highest_slope
        self.free = layout.free & (np.arange(layout.size) < layout.n_coefficients)
        self.ridge, self.total = problem.ridge(x), 2 * float(self.weights.sum()) or 1
        self.found = True  # whether the last step within a constraint was

    def follow(self, limit: float) -> bool:
        """Move `x` to the fit, and say whether it got there.

        A summary may have no minimum, which shows when a residual passes the `limit`.
        """
        margin = max(float(self.weights @ np.abs(self.residuals)) / self.total, TIE)
        if self.problem.layout.is_wide:
            return self._follow_by_leaps(margin)
        above, below = (np.maximum(r, 0) + margin for r in (self.residuals, -self.residuals))
        slacks = Slacks(self.weights, above, below, self.highest, -self.lowest, self.highest)
        gap, stalls, imbalance = slacks.gap(0, 0) / self.total, 0, 1.0
        # Only in a linear programme may the residuals and the slopes go different lengths.
        is_curved = self.objective.quadratic or self.ridge.any() or self.problem.settings.constraint
        for _ in range(MOST_STEPS):
            self._factor(slacks)
            room = slacks.follow(self._direction(slacks)[1])
            reached = slacks.gap(*np.minimum(room, 1)) / self.total
            slacks.aim(gap * min(reached / gap, 1) ** 3 if gap else 0)
            step, changes = self._direction(slacks)
            if not np.isfinite(step).all():
                break
            lengths = np.minimum(TO_BOUNDARY * slacks.follow(changes), 1)
            if is_curved:
                lengths[:] = lengths.min()
            self._move(lengths[0], step, changes)
            if not np.abs(self.residuals).max(initial=0) <= limit:
                break
            before, gap = gap, slacks.gap(*lengths) / self.total
            slacks.move(*lengths)
            if gap <= TOLERANCE * min(-self.lowest, self.highest):
                return self.found
            imbalance *= 1 - lengths[1]
            if self.objective.rough and imbalance < BALANCED and self._is_near(slacks):
                return self.found
            stalls = stalls + 1 if lengths.min() < SHORT else 0
            if stalls == PATIENCE:
                x, residuals, aim = self.x, self.residuals, min(gap, before) * LEAP
                if self._leap(aim, self.total / len(self.weights)):
                    gap, stalls, slacks = aim, 0, self._central(self.residuals, aim)
                else:  # off the path, a small gap would prove nothing
                    self.x, self.residuals = x, residuals
        return False

    def _is_near(self, slacks: Slacks) -> bool:
        """Whether fewer rows are undecided than the fit's own error would move across the kink.

        Tied rows stay undecided, so a fit that passes through them is followed to the end.
        """
        problem, family = self.problem, self.problem.family
        in_doubt = np.sqrt(problem.n_rows * problem.n_used * family.slope_variance)
        undecided = slacks.undecided() / self.weights.mean() / family.jump
        return bool(undecided <= NEAR * in_doubt)

    def _follow_by_leaps(self, gap: float) -> bool:
        """Conjugate gradients can't solve the path's last systems, so stop near the best loss."""
        for _ in range(MOST_LEAPS):
            self._leap(gap, WIDE_TOLERANCE * self.total)
            loss = np.maximum(self.lowest * self.residuals, self.highest * self.residuals)
            if gap <= max(WIDE_TOLERANCE * float(np.median(loss)), TIE):
                break
            gap *= LEAP
        return True

    def _leap(self, gap: float, enough: float) -> bool:
        """Try for the path at `gap` by Newton's method, whose steps may cross many rows."""
        for _ in range(MOST_LEAPS):
            slacks = self._central(self.residuals, gap)
            self._factor(slacks)
            slacks.aim(gap)
            step, changes = self._direction(slacks)
            if not step @ (self.system @ step) > gap * enough:
                return True
            slope = partial(self._slope, gap, step, changes)
            self._move(line_search(slope, slope(0), np.inf), step, changes)
        return False

    def _sides(self, residuals: Array, gap: float) -> tuple[Array, Array]:
        """The two parts of each residual for which both products equal the gap."""
        width = gap / (self.highest - self.lowest)
        margin = width + 2 * width * width / (np.hypot(residuals, 2 * width) + np.abs(residuals))
        return np.maximum(residuals, 0) + margin, np.maximum(-residuals, 0) + margin

    def _central(self, residuals: Array, gap: float) -> Slacks:
        above, below = self._sides(residuals, gap)
        return Slacks(self.weights, above, below, gap / above, gap / below, self.highest)

    def _slope(self, gap: float, step: Array, changes: Array, length: float) -> float:
        x, quadratic = self.x + length * step, self.objective.quadratic
        slopes = self.highest - gap / self._sides(self.residuals + length * changes, gap)[0]
        others = self.ridge * x + (quadratic.gradient_at(x) if quadratic else 0)
        return float(self.weights * slopes @ changes + others @ step)

    def _factor(self, slacks: Slacks) -> None:
        weights = self.weights * slacks.curvatures()
        curvatures = self.problem.on_first_output(np.ones(len(weights)))
        self.system = System(
            self.objective, self.design, weights, curvatures, self.ridge, self.free
        )

    def _direction(self, slacks: Slacks) -> tuple[Array, Array]:
        """The step toward the slacks' aim, and what it does to the residuals."""
        amounts = self.problem.on_first_output(slacks.amounts()[0])
        gradient = self.objective.gradient(self.x, amounts, self.design) + self.ridge * self.x
        step, self.found = self.system.step(self.x, gradient * self.free)
        return step * self.free, self.design.scores(self.problem.layout.by_score(step))[0]

    def _move(self, length: float, step: Array, changes: Array) -> None:
        self.x, self.residuals = self.x + length * step, self.residuals + length * changes


def snapped(problem: Problem, solution: Solution) -> Solution:
    """The nearby point at which the rows that are all but fitted are fitted exactly."""
    if not solution.at_kink:
        return solution
    x = solution.x
    residuals = problem.scores(x)[0] - problem.targets
    rows = np.flatnonzero((np.abs(residuals) <= 2 * TIE) & (problem.weights > 0))
    if problem.settings.constraint is not None or problem.layout.is_wide or not len(rows):
        return solution
    design, outputs = problem.design_of(rows), problem.on_first_output(np.ones(len(rows)))
    inverse = problem.invert(problem.gram(outputs[0], outputs, Form.OUTER, design))
    wanted = (problem.targets - problem.offsets)[rows]
    for _ in range(SNAPS):
        outputs[0] = design.scores(problem.layout.by_score(x))[0] - wanted
        x = x - inverse @ design.pull(outputs, 1)
    return replace(solution, x=x)
