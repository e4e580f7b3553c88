"""A batch in memory as the compiled solver's rows, and those rows back as a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from clipcore._checks import Array, Indices, real_array
from clipcore._core.column_list import ColumnList
from clipcore._core.loop import check_targets
from clipcore._core.rows import csr_parts
from clipcore.methods.columns import Entries, Extras, convert_to_entries
from clipcore.methods.full.forgetting import LATEST_ROWS, compute_decays, find_live_rows
from clipcore.methods.full.held import hash_clusters
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.sample import Sample
from clipcore.solvers.newton.rows import Category, Features, Rows, take_rows

MIN_DENSE_SHARE = 0.5  # a sparse column with more entries than this has a median that is not 0


@dataclass(frozen=True)
class ExactInput:
    """The solver's rows, with what a sample needs besides.

    Attributes
    ----------
    layout_columns : ndarray
        For each of the solver's columns, its index in the layout.
    sample_weights, positions, clusters, times : ndarray or None
        For each row, as it was given. Positions are by default the rows' indices.
    """

    rows: Rows
    layout_columns: Indices
    sample_weights: Array | None
    positions: Indices | None
    clusters: Indices | None
    times: Array | None

    def take(self, indices: Indices | None) -> "ExactInput":
        """Return a copy of these rows, or of all."""
        positions = indices if self.positions is None else take_rows(self.positions, indices)
        return ExactInput(
            self.rows.take(indices),
            self.layout_columns,
            take_rows(self.sample_weights, indices),
            positions,
            take_rows(self.clusters, indices),
            take_rows(self.times, indices),
        )

    def convert_to_sample(self, layout: Layout, probabilities: Array | None = None) -> Sample:
        """Every row must take part."""
        rows, row_count = self.rows, self.rows.count
        ones, zeros = np.ones(row_count), np.zeros(row_count)
        return Sample(
            *self.convert_features(layout),
            targets=rows.targets,
            weights=ones if self.sample_weights is None else self.sample_weights,
            offsets=zeros if rows.offsets is None else rows.offsets,
            positions=np.array(
                np.arange(row_count) if self.positions is None else self.positions, float
            ),
            clusters=zeros if self.clusters is None else hash_clusters(self.clusters),
            times=ones if self.times is None else self.times,
            chances=ones if probabilities is None else probabilities,
            odds=ones,
            scales=ones,
            scores=np.zeros((row_count, layout.n_scores)),
        )

    def convert_features(self, layout: Layout) -> tuple[Array, Entries]:
        features, row_count = self.rows.features, self.rows.count
        dense, dense_count = np.zeros((row_count, layout.d)), features.dense_count
        values = features.dense if isinstance(features.dense, np.ndarray) else None
        if values is None:
            values = np.array(features.dense, np.float64).reshape(dense_count, row_count).T
        if features.sparse is None and layout.columns.n_dense or features.categories:
            dense[:, :dense_count] = values
            dense[np.isnan(dense)] = 0  # a missing value, which has an indicator
            starts = np.cumsum([0, *(category.level_count for category in features.categories)])
            firsts = self.layout_columns[dense_count + 1 + starts[:-1]] - (layout.d + 1)
            order = np.argsort(firsts)
            entries = convert_to_entries([features.categories[k] for k in order], row_count)
            return dense, entries or Entries.none(row_count)
        parts = [scipy.sparse.csr_array(values, dtype=np.float64)]
        parts += [] if features.sparse is None else [features.sparse.astype(np.float64)]
        matrix = scipy.sparse.hstack(parts, "csr")
        columns = np.delete(self.layout_columns, dense_count)[matrix.indices]
        if layout.columns.n_dense:
            dense[np.repeat(np.arange(row_count), np.diff(matrix.indptr)), columns] = matrix.data
            return dense, Entries.none(row_count)
        sparse_columns = (columns - (layout.d + 1)).astype(np.int32)
        return dense, Entries(matrix.indptr.astype(np.int64), sparse_columns, matrix.data)


def prepare_input(
    layout: Layout, X: Any, y: Any, weights: Any, extras: Extras, categories: Sequence[Category]
) -> ExactInput:
    """Check the targets and weights, and view the features in place."""
    settings, row_count, offsets = layout.settings, X.shape[0], extras.offsets
    if offsets is not None and not layout.loss.log_link:
        y, offsets = real_array("y", y) - offsets, None
    check_targets(layout.loss, row_count, y, weights)
    y = np.asarray(y, np.float64).reshape(row_count)
    indices, times = None, extras.times
    if weights is not None:
        weights = np.asarray(weights, np.float64).reshape(row_count)
        indices = None if weights.all() else np.flatnonzero(weights)
    if hasattr(X, "tocsr"):
        features, layout_columns = split_sparse_matrix(layout, X, weights)
    else:
        features, layout_columns = view_features(layout, X, categories)
    rows = Rows(features, y, weights, None, offsets, indices)
    if settings.frequency_weights:
        rows = replace(rows, weights=None, copies=weights)
    if settings.half_life is not None:
        if times is None:
            times = np.cumsum(np.ones(row_count) if weights is None else 1.0 * (weights > 0))
        rows = apply_decay(rows, times, settings.half_life)
    return ExactInput(rows, layout_columns, weights, extras.positions, extras.clusters, times)


def view_features(
    layout: Layout, X: Any, categories: Sequence[Category]
) -> tuple[Features, Indices]:
    dense = X.columns if isinstance(X, ColumnList) else real_array("X", X)
    dense_count, is_free, has_missing = X.shape[1], layout.free[: layout.n_columns], None
    first = 0 if layout.columns.n_dense else layout.d + 1
    starts = layout.d + 1 + np.cumsum([0, *(category.level_count for category in categories)])
    if len(layout.columns.gaps):
        dense = list(dense.T if isinstance(dense, np.ndarray) else dense)
        has_missing = np.zeros(dense_count, bool)
        for marker, j in layout.columns.gaps:
            indicator = categories[starts.searchsorted(layout.d + 1 + marker)]
            dense[j], has_missing[j] = np.where(indicator.codes, np.nan, dense[j]), True
    # Of a category and its slopes, the category itself is eliminated.
    order = sorted(range(len(categories)), key=lambda k: (categories[k].level_count, -k))
    layout_columns = np.concatenate(
        [
            first + np.arange(dense_count),
            [layout.d],
            *(np.arange(starts[k], starts[k + 1]) for k in order),
        ]
    )
    ordered = [categories[k] for k in order]
    features = Features(X.shape[0], dense, is_free[layout_columns], ordered, None, has_missing)
    return features, layout_columns


def split_sparse_matrix(layout: Layout, X: Any, weights: Array | None) -> tuple[Features, Indices]:
    """Omit the empty columns, and make those dense that are mostly filled."""
    row_count, column_count = X.shape
    values, columns, starts = csr_parts(X, column_count, weights)
    counts = np.bincount(columns, minlength=column_count)
    is_used = (counts > 0) | (layout.settings.constraint is not None)
    is_dense = counts > MIN_DENSE_SHARE * row_count
    dense_columns, sparse_columns = np.flatnonzero(is_dense), np.flatnonzero(is_used & ~is_dense)
    matrix = scipy.sparse.csr_array((values, columns, starts), X.shape)
    dense = matrix[:, dense_columns].toarray() if len(dense_columns) else np.empty((row_count, 0))
    if len(sparse_columns) < column_count:
        matrix = matrix[:, sparse_columns]
    first = 0 if layout.columns.n_dense else layout.d + 1
    layout_columns = np.concatenate([first + dense_columns, [layout.d], first + sparse_columns])
    return Features(row_count, dense, layout.free[layout_columns], (), matrix), layout_columns


def apply_decay(rows: Rows, times: Array, half_life: float) -> Rows:
    """Weigh the rows by their age, and leave out those that have expired."""
    live_times = rows.select(times)
    decays = compute_decays(times, live_times[-1], half_life)
    rows = replace(rows, copies=decays if rows.copies is None else decays * rows.copies)
    if rows.count <= LATEST_ROWS:
        return rows

    def list_entries() -> tuple[Indices, Any]:
        features = rows.features.take(rows.indices)
        if features.sparse is not None:
            return features.sparse.tocoo().coords
        entries = convert_to_entries(features.categories, rows.count) or Entries.none(0)
        return entries.rows(), entries.columns

    is_live = find_live_rows(live_times, live_times[-1], half_life, list_entries)
    return rows if is_live.all() else replace(rows, indices=rows.get_indices(is_live.nonzero()[0]))
