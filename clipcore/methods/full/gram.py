"""Sums of outer products, such as the curvature, and their inverses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from clipcore._checks import Array, Indices

ALIASED = 1e-11  # a column with a smaller share of its own is a sum of the others
LEAST_SHARE = 1e-3  # of a null direction, outside the intercepts, for it to be moved along


@dataclass(frozen=True)
class Gram:
    """A symmetric matrix. Off the `small` rows and columns it is diagonal, as among the levels of
    one category, so `matrix` holds only the small columns, and `diagonal` the rest."""

    matrix: Array
    diagonal: Array
    small: Indices

    @classmethod
    def zeros(cls, size: int, small: Indices) -> "Gram":
        return cls(np.zeros((size, len(small))), np.zeros(size), small)

    @classmethod
    def of_rows(cls, rows: Array, small: Indices) -> "Gram":
        """The sum of their outer products."""
        diagonal = np.einsum("ij,ij->j", rows, rows)
        diagonal[small] = 0
        return cls(rows.T @ rows[:, small], diagonal, small)

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(self.matrix + other.matrix, self.diagonal + other.diagonal, self.small)

    def __mul__(self, factor: float) -> "Gram":
        return Gram(self.matrix * factor, self.diagonal * factor, self.small)

    def __matmul__(self, vectors: Array) -> Array:
        if self.is_dense():
            return self.matrix @ vectors
        product = self.matrix @ vectors[self.small] + (vectors.T * self.diagonal).T
        product[self.small] = self.matrix.T @ vectors
        return product

    def is_dense(self) -> bool:
        return len(self.small) == len(self.diagonal)

    def whole_diagonal(self) -> Array:
        if self.is_dense():
            return self.matrix.diagonal().copy()
        diagonal = self.diagonal.copy()
        diagonal[self.small] = self.matrix[self.small, np.arange(len(self.small))]
        return diagonal

    def plus_diagonal(self, extra: Array) -> "Gram":
        if not extra.any():
            return self
        matrix, diagonal = self.matrix.copy(), self.diagonal + extra
        matrix[self.small, np.arange(len(self.small))] += extra[self.small]
        diagonal[self.small] = 0
        return Gram(matrix, diagonal, self.small)

    def moved(self, places: Indices, size: int, small: Indices) -> "Gram":
        """The matrix with its rows and columns at new `places`, among `size` with new `small`."""
        moved, slots = Gram.zeros(size, small), np.full(size, -1)
        slots[small] = np.arange(len(small))
        slots = slots[places]
        stay = np.flatnonzero(slots[self.small] >= 0)
        moved.matrix[places[:, None], slots[self.small[stay]]] = self.matrix[:, stay]
        join = np.setdiff1d(np.flatnonzero(slots >= 0), self.small, assume_unique=True)
        moved.matrix[places[self.small, None], slots[join]] = self.matrix[join].T
        moved.matrix[places[join], slots[join]] = self.diagonal[join]
        moved.diagonal[places] = np.where(slots < 0, self.whole_diagonal(), 0)
        return moved


class Inverse:
    """The inverse over the `free` coordinates, as ``root @ root.T + diag(diagonal)``.

    The diagonal block is eliminated first, so the factor is only as big as the rest. Among aliased
    columns it gives the shortest standardised solution, in which the `intercepts` don't count.
    """

    def __init__(self, gram: Gram, free: Any, intercepts: Indices) -> None:
        own = gram.whole_diagonal()
        self.live = live = free & (own > 0) & (own < np.inf)
        slots = np.flatnonzero(live[gram.small])
        small, large = gram.small[slots], np.flatnonzero(live & (gram.diagonal > 0))
        factor = 1 / np.sqrt(own[small])
        columns = gram.matrix.take(slots, axis=1) * factor
        schur, eliminated = columns[small] * factor[:, None], columns[large] / own[large, None]
        if len(large):
            schur -= columns[large].T @ eliminated

        def everywhere(vectors: Array) -> Array:
            whole = np.zeros((len(own), vectors.shape[1]))
            whole[small], whole[large] = vectors * factor[:, None], -eliminated @ vectors
            return whole

        root, null = root_and_null_space(schur)
        if null.size:
            root = shortest(root, null, np.isin(small, intercepts))
        self.root, self.null = everywhere(root), everywhere(null)
        self.diagonal = np.zeros(len(own))
        self.diagonal[large] = 1 / own[large]
        self.rank, self.sizes = root.shape[1] + len(large), np.sqrt(np.where(live, own, 0))

    def __matmul__(self, vectors: Array) -> Array:
        return self.root @ (self.root.T @ vectors) + (vectors.T * self.diagonal).T

    @cached_property
    def whole_diagonal(self) -> Array:
        return np.einsum("ij,ij->i", self.root, self.root) + self.diagonal

    def sandwich(self, middle: Gram, readout: Array | None = None) -> Array:
        """The diagonal of ``inverse @ middle @ inverse``.

        `readout` is `root` after a linear map of the small coordinates, to be taken after it.
        """
        readout = self.root if readout is None else readout
        product = middle @ self.root
        through_small = readout @ (self.root.T @ product) + 2 * self.diagonal[:, None] * product
        return np.einsum("ij,ij->i", through_small, readout) + self.diagonal**2 * middle.diagonal


def shortest(root: Array, null: Array, is_intercept: Any) -> Array:
    """Move each column along the null space, until all but its intercepts are least."""
    root = root - null @ (null.T @ root)
    left, sizes, right = np.linalg.svd(null * ~is_intercept[:, None], full_matrices=False)
    moves = sizes > LEAST_SHARE  # along any other direction, only intercepts change
    return root - null @ (right[moves].T / sizes[moves]) @ (left[:, moves].T @ root)


def root_and_null_space(matrix: Array) -> tuple[Array, Array]:
    """By a pivoted Cholesky factor of a matrix whose diagonal is at most 1."""
    size = len(matrix)
    if not size or not matrix.diagonal().max() > ALIASED:
        return np.zeros((size, 0)), np.eye(size)
    upper, order, rank, _ = lapack.dpstrf(matrix, ALIASED)
    root, null = np.zeros((size, rank)), np.zeros((size, size - rank))
    inverse = np.triu(lapack.dtrtri(upper[:rank, :rank])[0])
    root[order[:rank] - 1] = inverse
    if rank < size:
        null[order - 1] = np.vstack([-inverse @ upper[:rank, rank:], np.eye(size - rank)])
        null = np.linalg.qr(null)[0]
    return root, null
