"""The solver's input: views of the caller's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array, Indices


class Category(NamedTuple):
    """Columns of which each row has one: row i is in level ``code_to_level[codes[i]]``.

    Its entry there is ``values[i]``, or 1 if `values` is None. A level of -1 means that the row
    has no entry, and then its weight or its value must be 0.
    """

    codes: NDArray[Any]
    code_to_level: Indices
    level_count: int
    values: NDArray[Any] | None = None

    def take(self, indices: Indices | None) -> "Category":
        return self._replace(
            codes=take_rows(self.codes, indices), values=take_rows(self.values, indices)
        )


@dataclass(frozen=True)
class Features:
    """The columns: the dense ones, the intercept, and then the categories or the sparse ones.

    Attributes
    ----------
    dense : ndarray of shape (row_count, dense_count), or a sequence of columns
    is_free : ndarray of bool
        For each column, whether it has a coefficient to fit. A reference level does not.
    categories : sequence of Category
        The one with the most levels is last, so that it can be eliminated.
    sparse : scipy.sparse.csr_array or None
        In canonical format. Only without categories.
    has_missing : ndarray of bool, or None
        For each dense column, whether NaN in it stands for the column's center.
    """

    row_count: int
    dense: Any
    is_free: NDArray[np.bool_]
    categories: Sequence[Category] = ()
    sparse: Any = None
    has_missing: NDArray[np.bool_] | None = None

    @property
    def dense_count(self) -> int:
        return self.dense.shape[1] if isinstance(self.dense, np.ndarray) else len(self.dense)

    @property
    def column_count(self) -> int:
        return len(self.is_free)

    @property
    def has_intercept(self) -> bool:
        return bool(self.is_free[self.dense_count])

    def get_dense_part(self) -> "Features":
        is_free = self.is_free[: self.dense_count + 1]
        return Features(self.row_count, self.dense, is_free, has_missing=self.has_missing)

    def take(self, indices: Indices | None) -> "Features":
        if isinstance(self.dense, np.ndarray):
            dense = take_rows(self.dense, indices)
        else:
            dense = [take_rows(column, indices) for column in self.dense]
        return replace(
            self,
            row_count=self.row_count if indices is None else len(indices),
            dense=dense,
            categories=[category.take(indices) for category in self.categories],
            sparse=take_rows(self.sparse, indices),
        )


@dataclass(frozen=True)
class Rows:
    """Features with a target for each row.

    Attributes
    ----------
    weights : ndarray or None
        A row's weight scales its loss, but it remains one row.
    copies : ndarray or None
        The number of rows that each counts as: its frequency, times its decay.
    offsets : ndarray or None
        Added to the raw predictions, under a log link.
    indices : ndarray or None
        The sorted rows that take part, if not all do. Their weights and copies are positive.
    """

    features: Features
    targets: Array
    weights: Array | None = None
    copies: Array | None = None
    offsets: Array | None = None
    indices: Indices | None = None

    @property
    def count(self) -> int:
        return self.features.row_count if self.indices is None else len(self.indices)

    def select(self, values: Any) -> Any:
        """Return the part of a vector, or None, that belongs to the rows that take part."""
        return values if values is None or self.indices is None else values[self.indices]

    def get_indices(self, positions: Indices) -> Indices:
        """Return the rows at these positions among those that take part."""
        return positions if self.indices is None else self.indices[positions]

    def take(self, indices: Indices | None) -> "Rows":
        """Return a copy of these rows, or of all, that shares no memory with the original."""
        vectors = self.targets, self.weights, self.copies, self.offsets
        return Rows(self.features.take(indices), *(take_rows(v, indices) for v in vectors))


def take_rows(array: Any, indices: Indices | None) -> Any:
    if array is None:
        return None
    if not isinstance(array, np.ndarray):
        return array.copy() if indices is None else array[indices]
    if indices is None:
        return array.copy("K")
    if array.flags.c_contiguous:
        return array.take(indices, axis=0)
    if array.flags.f_contiguous:  # the indices are valid, and this mode is the fastest
        return array.T.take(indices, axis=1, mode="wrap").T
    return array[indices]
