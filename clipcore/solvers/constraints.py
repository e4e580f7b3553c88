"""Constraints in a metric. After a preconditioned step, the Euclidean projection would be wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from clipcore._checks import Array, Indices
from clipcore.sets import ConvexSet

Projection = Callable[[Array], Array]
ROUNDING, JITTER = 1e-13, 1e-10  # relative; the second lets aliased columns be solved for
# ADMM: its first penalty, the penalty's range and largest change, and the turns between changes.
FIRST_PENALTY, PENALTIES, MOST_CHANGE, TURNS_BETWEEN = 0.3, (1e-8, 1e4), 3, 10
MOST_TURNS, SETTLING_TURNS, ADMM_TOLERANCE = 5000, 50, 1e-9
FIRST_CUTS, CUTS_PER_COEFFICIENT, STEPS_PER_CUT, CUT_TOLERANCE = 50, 20, 100, 1e-7
EXACT_SHARE = 0.01  # of the rounding; a smaller move of a coordinate is none
TINY = 1e-300


def projector(
    constraint: ConvexSet, terms: Indices, units: Array, ease: Array | None
) -> Projection | None:
    """The projection of standardised models, in the norm sum(x**2 / ease).

    Each row of `terms` has the places of one score's coefficients, and `units` turns those into
    the user's. With no `ease`, it is the projection that is Euclidean in the user's units. The
    result is None if the set, being a user's function, offers only that one.
    """
    project: Any = constraint.project
    if ease is not None:
        project = constraint.projector(ease * (units / units.max()) ** 2 + TINY)

    def each_score(x: Array) -> Array:
        x = x.copy()
        for places in terms:
            x[places] = project(x[places] * units) / units
        return x

    return None if project is None else each_score


def constrained_step(
    constraint: ConvexSet, hessian: Array, pull: Array, x: Array, terms: Indices, units: Array
) -> tuple[Array, bool]:
    """Minimise ``step @ hessian @ step / 2 - pull @ step`` with ``x + step`` in the set.

    Return the step, and whether the search for it converged.
    """
    diagonal = np.diag(hessian).copy()
    diagonal[terms] = diagonal[terms].mean(axis=0)
    diagonal[diagonal <= 0] = JITTER * diagonal.max() or 1
    size = np.sqrt(diagonal)
    matrix, pull = hessian / size / size[:, None], pull / size
    weighted = projector(constraint, terms, units, diagonal[terms].min() / diagonal[terms[0]])
    chosen = weighted or projector(constraint, terms, units, None)
    assert chosen is not None

    def project(step: Array) -> Array:
        return (chosen(x + step / size) - x) * size

    noise = ROUNDING * np.linalg.norm(x * size)
    if weighted:
        step, converged = _by_admm(matrix, pull, project, noise)
    else:
        metric = np.zeros(len(x))
        metric[terms] = units / size[terms]
        step, converged = _by_cuts(matrix, pull, project, (metric / metric.max()) ** 2, noise)
    return step / size, converged


def _by_admm(matrix: Array, pull: Array, project: Projection, noise: float) -> tuple[Array, bool]:
    """ADMM, for a Euclidean `project`. Its penalty adapts to keep the two residuals alike."""
    values, vectors = np.linalg.eigh(matrix)
    values, penalty = np.maximum(values, 0), FIRST_PENALTY
    free = vectors @ (pull @ vectors / (values + ROUNDING))
    if np.linalg.norm(project(free) - free) <= noise + ROUNDING * np.linalg.norm(free):
        return project(free), True
    step = project(np.zeros_like(pull))
    force = pull - matrix @ step
    tolerance = noise + ADMM_TOLERANCE * np.linalg.norm(pull)
    for turn in range(1, MOST_TURNS):
        free = vectors @ ((pull - force + penalty * step) @ vectors / (values + penalty))
        before, step = step, project(free + force / penalty)
        force += penalty * (free - step)
        if turn % TURNS_BETWEEN == 0:
            gap, change = np.linalg.norm(free - step), penalty * np.linalg.norm(step - before)
            if max(gap, change) <= tolerance:
                return step, True
            balance = np.sqrt((gap + tolerance) / (change + tolerance))
            balance = np.clip(balance, 1 / MOST_CHANGE, MOST_CHANGE)
            settling = SETTLING_TURNS / (SETTLING_TURNS + turn)
            penalty = np.clip(penalty * balance**settling, *PENALTIES)
    return step, False


def _by_cuts(
    matrix: Array, pull: Array, project: Projection, metric: Array, noise: float
) -> tuple[Array, bool]:
    """Cutting planes, for a `project` in any diagonal `metric`, however ill-matched.

    Each projection shows a half-space that holds the set, and the minimum within all of those
    found is a non-negative least-squares problem.
    """
    solve_triangular, nnls = scipy.linalg.solve_triangular, scipy.optimize.nnls
    lower = scipy.linalg.cholesky(matrix + JITTER * np.eye(len(pull)), lower=True)
    target = solve_triangular(lower, pull, lower=True)
    reach = np.linalg.norm(target) + np.linalg.norm(project(0 * pull) @ lower) + TINY
    point, cuts = target, []
    for _ in range(FIRST_CUTS + CUTS_PER_COEFFICIENT * len(pull)):
        step = solve_triangular(lower.T, point)
        inside = project(step)
        if np.linalg.norm((step - inside) @ lower) <= noise + CUT_TOLERANCE * reach:
            return inside, True
        gap = np.where(np.abs(step - inside) > noise * EXACT_SHARE, step - inside, 0)
        normal = solve_triangular(lower, metric * gap, lower=True)
        normal /= np.linalg.norm(normal)
        cuts.append(np.append(-normal, normal @ (target - inside @ lower) / reach))
        system, unit = np.transpose(cuts), np.append(0 * pull, 1)
        residual = system @ nnls(system, unit, maxiter=STEPS_PER_CUT * len(cuts))[0] - unit
        point = target - reach * residual[:-1] / residual[-1]
    return inside, False
