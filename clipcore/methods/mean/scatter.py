"""The products behind a mean's covariance: of rows, or of clusters' sums."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.method import require

REACH = 2  # errors count a clipped row up to this many times the level
PAIRED_WIDTH = 8  # a mean with no more columns keeps their products
CLUSTERED_WIDTH = 256  # the widest mean that takes clusters


@dataclass(frozen=True)
class Scatter:
    """Sums of v = weight * (row - origin, 1).

    `gram` sums v v' over rows, or over closed clusters' sums. An open cluster can take more rows.
    """

    origin: Array
    gram: Array
    is_clustered: bool = False
    n_closed: int = 0
    keys: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # of the open clusters
    sums: Array = field(default_factory=lambda: np.empty(0))  # their sums, end to end

    def about(self, origin: Array) -> "Scatter":
        move = np.eye(len(self.gram))
        if self.gram.any() or len(self.keys):
            move[-1, :-1] = self.origin - origin
        sums = self.sums.reshape(-1, len(move)) @ move
        return replace(self, origin=origin, gram=move.T @ self.gram @ move, sums=sums.ravel())

    def plus(self, vectors: Array, keys: Indices) -> "Scatter":
        """With these values of v too. The keys count only if there are clusters."""
        if not self.is_clustered:
            return replace(self, gram=self.gram + vectors.T @ vectors)
        keys, places = np.unique(np.append(self.keys, keys), return_inverse=True)
        vectors = np.vstack([self.sums.reshape(-1, len(self.gram)), vectors])
        sums = np.column_stack([np.bincount(places, column, len(keys)) for column in vectors.T])
        return replace(self, keys=keys, sums=sums.astype(float).ravel())

    def closed(self) -> "Scatter":
        sums = self.sums.reshape(-1, len(self.gram))
        n_closed = self.n_closed + len(sums)
        return Scatter(self.origin, self.gram + sums.T @ sums, self.is_clustered, n_closed)

    def check(self, d: int) -> None:
        require(
            (self.origin.shape, self.gram.shape) == ((d,), (d + 1, d + 1))
            and self.keys.ndim == 1
            and self.sums.shape == (len(self.keys) * (d + 1),)
            and len(np.unique(self.keys)) == len(self.keys)
            and 0 <= self.n_closed < 2**62,
            "the state's 'scatter' has an impossible shape or value",
        )


def blank(d: int, is_clustered: bool) -> Scatter | None:
    """None if the mean needs no products, or is too wide for them."""
    if is_clustered and d > CLUSTERED_WIDTH:
        raise ValueError(f"a clustered mean takes up to {CLUSTERED_WIDTH} columns, got {d}")
    if is_clustered or 1 < d <= PAIRED_WIDTH:
        return Scatter(np.zeros(d), np.zeros((d + 1, d + 1)), is_clustered)
    return None


def united(parts: Sequence[Scatter]) -> Scatter:
    origin = next((part for part in parts if part.gram.any() or len(part.keys)), parts[0]).origin
    first, *others = parts = [part.about(origin) for part in parts]
    gram = np.sum([part.gram for part in parts], axis=0)
    whole = replace(first, gram=gram, n_closed=sum(part.n_closed for part in parts))
    if not others:
        return whole
    sums = np.concatenate([part.sums for part in others]).reshape(-1, len(gram))
    return whole.plus(sums, np.concatenate([part.keys for part in others]))
