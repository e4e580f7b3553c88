"""How far a fit has taken the archived rows from where their quadratic holds."""

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.state import Quadratic
from clipcore.oracles import Squared

FARTHEST = 50  # a longer move of a log-link score is taken for this
# The quadratic has failed if its pull may be off by this share, and by this many standard errors.
FAILING, MATERIAL = 0.25, 5


class Strain:
    """`pull` is the change in the archived rows' gradient, and `errors` how wrong it may be."""

    def __init__(self, problem: Problem, x: Array, quadratic: Quadratic | None = None) -> None:
        archive, layout = problem.state.archive, problem.layout
        assert archive is not None
        self.problem, self.archive = problem, archive
        self.quadratic = quadratic or archive.quadratic
        self.move = x - self.quadratic.point
        self.pull = self.quadratic.curvature @ self.move
        self.own = self.quadratic.curvature.whole_diagonal()
        total = archive.weight / problem.frame.usual_weight
        # For each coordinate, the weight of the rows that vary in it.
        self.weights = layout.for_each_score(
            total * archive.counts / archive.counts[layout.d], total
        )
        self.errors = np.nan_to_num(self._errors(), nan=0, posinf=0, neginf=0)

    def _errors(self) -> Array:
        loss, family = self.problem.layout.loss, self.problem.family
        if loss.log_link:
            changes = np.minimum(np.abs(self.pull) / self.own, FARTHEST)
            errors = np.sign(self.pull) * self.own * (np.expm1(changes) - changes)
            return np.clip(errors, -self.weights, self.weights) if loss.classifies else errors
        slack = self.weights * min(-family.lowest_slope, family.highest_slope)
        return self.pull * np.minimum(np.abs(self.pull) / slack, 1)  # zero if slopes are unbounded

    def doubt(self) -> Gram:
        """The variance to allow in the gradient. Beside the errors of single columns, it may be
        off by as large a share as the scores have changed, and the residuals have grown."""
        layout, distance = self.problem.layout, float(self.move @ self.pull)
        mass = float(self.own[layout.intercepts].sum())
        share = 0.0 if isinstance(layout.loss, Squared) else min(distance / (mass or 1), 1)
        overall = self.quadratic.curvature * (distance * (share + 1 / self.archive.n_rows))
        return overall + Gram.of_rows(self.errors[None], layout.small)

    def overreach(self) -> float:
        """The pull on the intercept, over the most that slopes within their bounds could give."""
        family, j = self.problem.family, self.problem.layout.d
        bound = family.highest_slope if self.pull[j] > 0 else family.lowest_slope
        return float(self.pull[j] / (bound * self.weights[j]))

    def has_failed(self) -> bool:
        growth = np.divide(self.problem.state.weight, self.archive.weight)  # it may decay to 0
        one_event = max(self.problem.least_dispersion, 1) ** 2
        noise = np.sqrt(self.archive.scatter.whole_diagonal() * growth + one_event)
        limits = np.maximum(FAILING * np.abs(self.pull), MATERIAL * noise)
        return bool(np.any(np.abs(self.errors) > limits))
