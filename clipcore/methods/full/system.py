"""The linear system of one Newton step."""

from typing import Any

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.design import Design
from clipcore.methods.full.gram import ALIASED
from clipcore.methods.full.objective import Objective
from clipcore.solvers.constraints import constrained_step

LEAST_CURVATURE = 1e-18  # of a separated term, which rounding would otherwise throw about
MOST_TURNS = 200  # of conjugate gradients,
TURNS_WATCHED, SMALL_GAIN = 5, 1e-3  # which stop when the last few gain this share of the whole


class System:
    """The rows' curvature with these weights, the objective's quadratic, and an `extra` diagonal.

    A wide model has only the diagonal of each matrix here, and uses the rows themselves to solve.
    """

    def __init__(
        self,
        objective: Objective,
        design: Design,
        weights: Array,
        curvatures: Array,
        extra: Array,
        free: Any = None,
    ) -> None:
        problem, quadratic = objective.problem, objective.quadratic
        self.problem, self.design = problem, design
        self.weights, self.curvatures = weights, curvatures
        self.curvature = objective.curvature(weights, curvatures, design)
        if problem.layout.loss.log_link:
            sizes = self.curvature.whole_diagonal()
            extra = extra + LEAST_CURVATURE * ((sizes > 0) & (sizes < LEAST_CURVATURE))
        self.hessian = self.curvature.plus_diagonal(extra)
        self.inverse = problem.invert(self.hessian, free)
        self.beside_rows = extra + (quadratic.curvature.diagonal if quadratic else 0)

    def __matmul__(self, vector: Array) -> Array:
        problem = self.problem
        if not problem.layout.is_wide:
            return self.hessian @ vector
        if len(self.curvatures) == 1:
            product = self.design.product(vector, self.weights * self.curvatures[0])
        else:
            slopes = problem.bend(self.curvatures, problem.changes(vector, self.design))
            product = self.design.pull(self.weights * slopes, problem.layout.n_scores)
        return product + self.beside_rows * vector

    def step(self, x: Array, gradient: Array) -> tuple[Array, bool]:
        """To the quadratic's minimum within the constraint, and whether that was found."""
        problem, layout = self.problem, self.problem.layout
        if layout.is_wide:
            return self._conjugate_gradients(-gradient), True
        if problem.settings.constraint is None:
            return -(self.inverse @ gradient), True
        free = np.flatnonzero(layout.free)
        step, terms = np.zeros(len(x)), np.searchsorted(free, layout.terms)
        matrix, units = self.hessian.matrix[free[:, None], free], problem.units[layout.terms[0]]
        step[free], found = constrained_step(
            problem.settings.constraint, matrix, -gradient[free], x[free], terms, units
        )
        return step, found

    def _conjugate_gradients(self, residual: Array) -> Array:
        """Over the live coordinates alone, which may be few among hashed columns."""
        live, whole = np.flatnonzero(self.inverse.diagonal), np.zeros(len(residual))
        scales, residual, step = self.inverse.diagonal[live], residual[live], whole[live]
        direction = scales * residual
        size, gains = residual @ direction, []
        for _ in range(MOST_TURNS):
            whole[live] = direction
            product = (self @ whole)[live]
            bend = direction @ product
            if not bend > ALIASED * (direction / scales) @ direction:
                break  # only rounding points this way
            step, residual = step + size / bend * direction, residual - size / bend * product
            gains.append(size * size / bend)
            if sum(gains[-TURNS_WATCHED:]) < SMALL_GAIN * sum(gains):
                break
            scaled = scales * residual
            size, before = residual @ scaled, size
            direction = scaled + size / before * direction
        whole[live] = step
        return whole
