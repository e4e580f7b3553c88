"""What a solver is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from clipcore._checks import Array
from clipcore.methods.full.design import Design
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.state import Quadratic


@dataclass(frozen=True)
class Objective:
    """The sample's losses with these weights, plus a quadratic and the penalty.

    A `rough` solution will only be expanded about, so it may be loose, and must be finite.
    """

    problem: Problem
    weights: Array
    quadratic: Quadratic | None
    rough: bool

    def gradient(self, x: Array, amounts: Array, design: Design | None = None) -> Array:
        """Without the penalty."""
        design = self.problem.design if design is None else design
        gradient = design.pull(amounts, self.problem.layout.n_scores)
        return gradient + self.quadratic.gradient_at(x) if self.quadratic else gradient

    def curvature(self, weights: Array, curvatures: Array, design: Design | None = None) -> Gram:
        """Without the penalty."""
        own = self.problem.gram(weights, curvatures, self.problem.family.form, design)
        return own + self.quadratic.curvature if self.quadratic else own


@dataclass(frozen=True)
class Solution:
    x: Array
    factors: Array  # k, by which each row's gradient is clipped
    find_curvature: Callable[[], Gram] | None  # a kink has none
    dispersion: float  # the curvature's inverse times this is about the covariance
    converged: bool

    @property
    def at_kink(self) -> bool:
        return self.find_curvature is None

    @cached_property
    def curvature(self) -> Gram:
        """Without the penalty. A wide fit may never need it."""
        assert self.find_curvature is not None
        return self.find_curvature()
