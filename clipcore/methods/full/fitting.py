"""The fit: from the summary if it passes its audit, and otherwise from the sample."""

from dataclasses import dataclass, replace

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.audit import Assumed, Findings, Folded, Yardstick
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.interior import interior_point, snapped
from clipcore.methods.full.newton import LEAST_DISPERSION, STRAIGHT, newton
from clipcore.methods.full.objective import Objective, Solution
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.state import Quadratic
from clipcore.methods.full.strain import Strain

IMMATERIAL, IMMATERIAL_AT_A_KINK = 0.2, 0.5  # gaps in the audit, in standard errors
# Between shuffled rows and the fit, chance explains this many standard errors of distance.
BY_CHANCE = 6
CHANCE_PER_COEFFICIENT = 4  # and this many more squared ones for each coefficient
MOST_SOFTENINGS, OVERREACH = 40, 1.01
CONCLUSIVE = 1  # in standard errors
UNSEEN_SHARE = 0.5  # of the audit's own noise, by which a summary that passes is still doubted
CALIBRATIONS = 2  # the second is at the fit that the first gave
ROWS_FOR_OWN_FIT = 16  # for each coefficient; a thinner sample is worse than any summary


@dataclass(frozen=True)
class Fit:
    """`doubt` is the variance of the gradient's error from not having every row at hand, and
    `worst` the largest error that this makes likely in a coefficient, in standard errors."""

    problem: Problem
    solution: Solution
    counted: Array  # the rows that each one held stands for
    doubt: Gram | None = None
    worst: float = 0.0

    def is_old(self) -> bool:
        """Whether all its rows are archived."""
        return not len(self.counted) and self.problem.state.summary is None


def solve(
    problem: Problem, counted: Array, summary: Quadratic | None, start: Array, rough: bool
) -> Solution:
    """An archive that pulls harder than bounded slopes could is softened until it does not."""
    solver = interior_point if problem.layout.loss.kinked else newton
    weights, archive = problem.weights * counted, problem.state.archive
    if archive is None:
        return solver(Objective(problem, weights, summary, rough), start)
    old = archive.quadratic
    for _ in range(MOST_SOFTENINGS):
        solution = solver(
            Objective(problem, weights, summary + old if summary else old, rough), start
        )
        if not (excess := Strain(problem, solution.x, old).overreach()) > OVERREACH:
            break
        old = replace(old, curvature=old.curvature * (1 / excess))
    return solution


def fit(problem: Problem, rough: bool) -> Fit:
    start = problem.start()
    if problem.state.summary is None:
        result = Fit(problem, solve(problem, problem.counted, None, start, rough), problem.counted)
    else:
        result = audited(problem, start, rough)
    return replace(result, solution=snapped(problem, result.solution))


def nearby_fit(problem: Problem) -> Array | None:
    """A rough fit from the summary, if shuffled rows could have moved it that far."""
    anchor = problem.start()
    solution = from_summary(problem, anchor, rough=True)
    return snapped(problem, solution).x if is_within_chance(problem, solution, anchor) else None


def from_summary(problem: Problem, anchor: Array, rough: bool) -> Solution:
    return solve(problem, problem.exact.astype(float), problem.state.summary, anchor, rough)


def audited(problem: Problem, anchor: Array, rough: bool) -> Fit:
    state = problem.state
    solution = from_summary(problem, anchor, rough)
    if rough and is_within_chance(problem, solution, anchor):
        return Fit(problem, solution, problem.counted)
    folded, yardstick = Folded(problem), Yardstick(problem, solution)
    assumed = folded.assumed(solution.x)
    weights = folded.counted * problem.weights

    def audit(errors: Array) -> Findings:
        gaps, noise = yardstick.of_gradient(problem.pull(weights, errors)), folded.noise(errors)
        return Findings(gaps, yardstick.of_variance(noise), noise)

    found = audit(yardstick.slope_errors(assumed.slopes))
    passes, shown = found.passes(IMMATERIAL) and solution.converged, found.beyond_chance()
    if passes and problem.layout.loss.kinked and not state.is_pinned():
        # The few rows that cross a kink make its audit noisy even when nothing is wrong. So audit
        # it blurred too, and trust its curvature only as far as shuffled rows would move the fit.
        found = audit(folded.blurred_errors(solution.x, assumed))
        distances = yardstick.of_gradient(problem.pull(weights, assumed.change))
        passes = found.passes(IMMATERIAL_AT_A_KINK) and bool(np.all(distances <= BY_CHANCE))
    doubt = found.variance * UNSEEN_SHARE**2 + folded.curvature_noise(assumed)
    if not passes:
        doubt += yardstick.scatter * float(np.mean(found.gaps**2))
    worst = max(yardstick.of_variance(doubt).max(initial=0), shown, found.beyond_chance())
    result = Fit(problem, solution, problem.counted, doubt, float(worst))
    # An audit whose own noise is large proves nothing.
    if passes and found.noise.max() <= CONCLUSIVE:
        return result
    if len(state.sample) < ROWS_FOR_OWN_FIT * problem.n_used:
        return result
    return from_sample(problem, folded, anchor, rough)


def is_within_chance(problem: Problem, solution: Solution, anchor: Array) -> bool:
    summary, move = problem.state.summary, solution.x - anchor
    assert summary is not None
    if problem.family.fits_scale and not abs(move[-1]) < STRAIGHT * anchor[-1]:
        return False  # the curvature can't see a move that only scales every residual
    if solution.at_kink:
        curvature = summary.curvature
        scatter = problem.family.slope_variance * (problem.counted @ problem.weights**2)
        dispersion = scatter / curvature.whole_diagonal()[problem.layout.d]
    else:
        curvature, dispersion = solution.curvature, max(solution.dispersion, LEAST_DISPERSION)
    expected = (BY_CHANCE**2 + CHANCE_PER_COEFFICIENT * len(move)) * dispersion
    return solution.converged and bool(move @ (curvature @ move) <= expected < np.inf)


def from_sample(problem: Problem, folded: Folded, x: Array, rough: bool) -> Fit:
    """The sample's own weighted fit, calibrated to whatever the summary still gets right."""
    for _ in range(1 if rough or problem.state.is_pinned() else CALIBRATIONS):
        assumed = folded.assumed(x)
        calibrated = folded.calibrated(x, assumed)
        counted = problem.counted if calibrated is None else calibrated
        if calibrated is None:
            assumed = Assumed(0 * assumed.slopes, 0 * assumed.change)
        solution = solve(problem, counted, None, x, rough)
        x = solution.x
    if rough:
        return Fit(problem, solution, counted)
    yardstick = Yardstick(problem, solution)
    true = assumed.slopes + yardstick.slope_errors(assumed.slopes)
    weighted = folded.spread * problem.weights**2 * assumed.slopes
    share = np.clip(
        np.nan_to_num(np.vdot(weighted, true) / np.vdot(weighted, assumed.slopes)), 0, 1
    )
    doubt = folded.noise(true - share * assumed.slopes) + folded.curvature_noise(assumed) * share**2
    worst = yardstick.of_variance(doubt).max(initial=0)
    return Fit(problem, solution, counted, doubt, float(worst))
