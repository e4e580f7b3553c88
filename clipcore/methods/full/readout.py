"""From the solvers' vector to the parameters that users see."""

from typing import Any

import numpy as np
import scipy

from clipcore._checks import Array
from clipcore.methods.full.gram import Inverse
from clipcore.methods.full.problem import Problem

LOST = 1e-6  # a coefficient with a larger share in a direction that no row sees is unknown


class Readout:
    """A linear map, short of the units: intercepts are taken at the user's zero, and a softmax's
    coefficients are centred over its classes. `places` picks `Estimate.parameters()` from it."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.layout, self.frame = problem, problem.layout, problem.frame
        both = np.column_stack([self.layout.terms, self.layout.intercepts])
        self.places = both if problem.settings.intercept else self.layout.terms

    def __call__(self, vectors: Array) -> Array:
        layout = self.layout
        vectors = self.frame.uncentred(layout, vectors)
        if layout.n_scores > 1:
            free = layout.by_score(vectors)[:, layout.d if layout.settings.constraint else ...]
            free -= free.mean(axis=0)
        return vectors

    def bound(self, sizes: Array) -> Array:
        """Bound the readout of a vector whose coordinates have these magnitudes."""
        return self.frame.uncentred(self.layout, sizes, True)

    def parameters(self, x: Array) -> Array:
        x = self(x) * self.problem.units
        x[self.layout.intercepts] += self.frame.shift
        return x[self.places]

    def variances(self, inverse: Inverse) -> Array:
        """The diagonal of an inverse, read out on both sides."""
        root = self(inverse.root)
        return np.einsum("ij,ij->i", root, root) + inverse.diagonal

    def squared_lengths(self) -> Array:
        """Of the direction that each coordinate reads."""
        lengths = np.ones(self.layout.size)
        zero = self.frame.centre * self.frame.scale[: self.layout.d]
        lengths[self.layout.intercepts] += zero @ zero
        return lengths

    def undetermined(self, inverse: Inverse, weights: Array | None = None) -> Any:
        """The coordinates, or the weighted sum of them, that change along a null direction."""
        sizes = self.bound(np.where(inverse.live, 1 / inverse.sizes, 0))
        null, dead = self(inverse.null), ~inverse.live
        if weights is not None:
            null, sizes, dead = weights @ null, np.abs(weights) @ sizes, dead[weights != 0].any()
        return dead | (np.linalg.norm(null, axis=-1) > LOST * sizes)


class InteractionReadout(Readout):
    """Also undoes the centering of interactions, whose map is over one class's columns."""

    def __init__(self, problem: Problem, interaction_map: Any) -> None:
        super().__init__(problem)
        blocks = [interaction_map] * self.layout.n_scores
        blocks += [np.zeros((1, 1))] * problem.family.fits_scale
        matrix = scipy.sparse.block_diag(blocks, "csr")
        self.map = (matrix * problem.units * (1 / problem.units[:, None])).tocsr()

    def __call__(self, vectors: Array) -> Array:
        vectors = super().__call__(vectors)
        return vectors + self.map @ vectors

    def bound(self, sizes: Array) -> Array:
        sizes = super().bound(sizes)
        return sizes + abs(self.map) @ sizes

    def squared_lengths(self) -> Array:
        lengths = super().squared_lengths()
        return lengths + self.map.power(2) @ lengths
