"""A model's columns as a method sees them: dense ones, then sparse ones such as levels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array, Indices
from clipcore.solvers.newton.rows import Category


@dataclass(frozen=True)
class StoredLayout:
    """The shapes of a loaded model's matrices, where the tuning constants would give others.

    When columns are added the constants apply again, except that a matrix-free model stays so and
    `bucket_count` can only fall.
    """

    sparse_column_count: int
    is_matrix_free: bool
    eliminates_category: bool
    bucket_count: int  # for the clusters' gradient sums


@dataclass(frozen=True)
class Columns:
    """Sparse columns are numbered in the order of their arrival, so that more can follow.

    `groups` gives each the category whose level it is, of which a row has at most one; or -1.
    `terms` lists the columns that have a coefficient, in the order of `coef_`, counting the dense
    ones first. The others, such as a category's first level, are held at zero.
    Each row of `gaps` has a sparse column that marks missing cells, and their dense column.
    """

    n_dense: int
    groups: Indices
    terms: Indices
    gaps: Indices = field(default_factory=lambda: np.empty((0, 2), np.int64))
    stored_layout: StoredLayout | None = None

    @classmethod
    def dense(cls, d: int) -> "Columns":
        return cls(d, np.empty(0, np.int64), np.arange(d))

    @classmethod
    def sparse(cls, d: int) -> "Columns":
        return cls(0, np.full(d, -1), np.arange(d))

    def has_stored_shapes(self) -> bool:
        """Whether there is a `stored_layout`, and no column has been added since it was read."""
        stored = self.stored_layout
        return stored is not None and stored.sparse_column_count == len(self.groups)

    def gap_of_each(self) -> Indices | None:
        """For each sparse column, the dense one whose gaps it marks, or -1; None if none does."""
        if not len(self.gaps):
            return None
        marked = np.full(len(self.groups), -1)
        marked[self.gaps[:, 0]] = self.gaps[:, 1]
        return marked


@dataclass(frozen=True)
class Entries:
    """Rows' values in the sparse columns. Row i has those from ``starts[i]`` to the next start."""

    starts: Indices
    columns: NDArray[np.int32]
    values: Array

    @classmethod
    def none(cls, n_rows: int) -> "Entries":
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))

    @classmethod
    def stack(cls, parts: Sequence["Entries"]) -> "Entries":
        counts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        columns = np.concatenate([part.columns for part in parts])
        return cls(counts.cumsum(), columns, np.concatenate([part.values for part in parts]))

    def take(self, rows: Indices) -> "Entries":
        if not len(self.columns):
            return Entries.none(len(rows))
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = np.append(0, counts.cumsum())
        chosen = np.repeat(self.starts[rows] - starts[:-1], counts) + np.arange(starts[-1])
        return Entries(starts, self.columns[chosen], self.values[chosen])

    def rows(self) -> Indices:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def convert_to_entries(categories: Sequence[Category], row_count: int) -> Entries | None:
    """Number the categories' levels consecutively, and list each row's."""
    if not categories:
        return None
    columns = np.empty((row_count, len(categories)), np.int32)
    values, is_present, start = np.ones(columns.shape), np.ones(columns.shape, bool), 0
    for k, category in enumerate(categories):
        levels = category.code_to_level.take(category.codes)
        np.add(levels, start, out=columns[:, k], casting="unsafe")
        if category.code_to_level.min() < 0:
            is_present[:, k] = levels >= 0
        if category.values is not None:  # a row without weight may hold anything
            values[:, k] = np.nan_to_num(category.values, posinf=0, neginf=0)
        start += category.level_count
    if is_present.all():
        starts = np.arange(0, columns.size + 1, len(categories))
        return Entries(starts, columns.ravel(), values.ravel())
    starts = np.append(0, is_present.sum(axis=1).cumsum())
    return Entries(starts, columns[is_present], values[is_present])


class Extras(NamedTuple):
    """What rows may have beside their dense cells, targets and weights. All are checked already."""

    entries: Entries | None = None
    offsets: Array | None = None
    positions: Indices | None = None  # in their source, from 0
    clusters: Indices | None = None  # a key for each row, the same in every process
    times: Array | None = None  # in the half-life's units, never falling; by default, rows count
    scores: Array | None = None  # (n, scores), to be filled with each row's from the rows before it


class CenteredInteractions(NamedTuple):
    """A table's columns with its interactions centered, and the map that undoes that."""

    X: Any
    categories: Sequence[Category]
    interaction_map: Any  # as `data.centering.get_interaction_map` returns it
