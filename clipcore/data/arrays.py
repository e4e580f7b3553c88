"""Arrays, sparse matrices and frames as batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clipcore._checks import real_array, refuse_masked
from clipcore.data import frames
from clipcore.data.batch import ROW_VALUES, Batch
from clipcore.data.cells import Cells
from clipcore.data.clusters import NO_CLUSTER, cluster_keys
from clipcore.data.features import IDENTIFIER_NAME, Features, TableOptions, choose_features
from clipcore.data.labels import find_missing
from clipcore.data.schema import Schema, numbered
from clipcore.data.times import read_times

MISSING_ADVICE = '; drop or fill it, or give a regression missing="skip" or "indicator"'


@dataclass(frozen=True)
class ArrayReader:
    """Makes batches for a model that has this schema, or for a new one."""

    options: TableOptions
    supervised: bool
    schema: Schema | None = None
    chosen: Features | None = None  # for a new model, if other rows have decided
    more_to_come: bool = True
    in_place: bool = False  # whether a table's numbers may stay apart, as a `ColumnList`

    def sees_table(self, X: Any) -> bool:
        """Whether X must be read a column at a time. Otherwise it is just numbers."""
        schema, options = self.schema, self.options
        if schema is not None and (schema.encoding or schema.left_out):
            return True
        if options.missing or options.named() or not frames.holds_only_numbers(X):
            return True
        if self.chosen is not None:
            return bool(self.chosen.left_out or self.chosen.categories or not self.chosen.kinds)
        if schema is not None or not hasattr(X, "shape"):
            return False
        if X.shape[1:] == (0,):
            return self.supervised
        if (names := frames.names_of(X)) is None:
            return False
        may_be_empty = np.isnan(np.asarray(X.head(1), complex)).any()
        return bool(may_be_empty) or any(map(IDENTIFIER_NAME.fullmatch, names))

    def view_plain_frame(self, X: Any) -> tuple[Any, tuple[str, ...]] | None:
        """Return a new model's frame as numbers with names, if `sees_table` would be false.

        It is one short path for the usual input of `fit`. None leaves the decision to the others.
        """
        if not (self.in_place and frames.is_frame(X)) or self.options.missing:
            return None
        if self.options.named() or not (names := frames.names_of(X)):
            return None
        if len(set(names)) < len(names) or any(map(IDENTIFIER_NAME.fullmatch, names)):
            return None
        if not len(X) or (numbers := frames.view_numbers(X)) is None:
            return None
        is_array = isinstance(numbers, np.ndarray)
        first_row = numbers[0] if is_array else [column[0] for column in numbers.T]
        return None if np.isnan(first_row).any() else (numbers, names)

    def batch(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        offsets: Any = None,
        clusters: Any = None,
        times: Any = None,
    ) -> Batch:
        """Without a target, a 1-D X is a stream of numbers. The methods look for NaN in arrays."""
        X = X if self.supervised else as_columns(X)
        y = as_targets(y) if self.supervised else None
        if self.sees_table(X):
            return self.table_batch(X, y, weights, offsets, clusters, times)
        names = frames.names_of(X)
        if hasattr(X, "isna") and not all(isinstance(dtype, np.dtype) for dtype in X.dtypes):
            X = X.to_numpy(np.float64, na_value=np.nan)  # pandas' NA is no number
        if not hasattr(X, "tocsr"):
            X = real_array("X", X)
        if len(X.shape) != 2 or not X.shape[1]:
            raise ValueError(f"X must be 2-D, with at least one column, got shape {X.shape}")
        return plain_batch(X, y, weights, offsets, clusters, times, names=names)

    def table_batch(
        self, X: Any, y: Any, weights: Any, offsets: Any, clusters: Any = None, times: Any = None
    ) -> Batch:
        cells, has_names = self.cells(X), frames.names_of(X) is not None
        features = self.known() or choose_features(
            [cells], self.options, not has_names, self.more_to_come
        )
        numbers, categories = features.split(cells, self.in_place)
        batch = Batch(
            numbers,
            one_for_each_row("y", y, cells.n_rows),
            one_for_each_row("sample_weight", as_weights(weights, cells.n_rows), cells.n_rows),
            as_offsets(offsets, cells.n_rows),
            tuple(features.kinds) if has_names or not features.kinds else None,
            features,
            categories,
            clusters=as_clusters(clusters, cells.n_rows),
            times=as_times(times, cells.n_rows),
        )
        missing = self.options.missing
        check_numbers(batch, allows_gaps=missing is not None)
        if missing == "skip":
            return check_offsets(batch, allows_gaps=True).only(~has_gaps(batch))
        return check_clusters(check_offsets(batch))

    def after(self, first: Batch) -> "ArrayReader":
        """The reader of the batches that follow a new model's first."""
        if first.features is None:
            return replace(self, schema=Schema(first.n_features, first.names))
        return replace(self, chosen=first.features)

    def known(self) -> Features | None:
        return self.chosen if self.schema is None else self.schema.features()

    def cells(self, X: Any) -> Cells:
        """Once the features are known, X must have those. It may also have the ones left out."""
        X, known = as_table(X), self.known()
        names = frames.names_of(X)
        if known is None:
            return frames.cells_of(X, names or numbered(X.shape[1]), self.options.categorical)
        wanted = list(known.kinds)
        if names is None or self.schema is not None and self.schema.feature_names is None:
            if X.shape[1] != len(wanted):
                raise ValueError(f"X has {X.shape[1]} features, but the model has {len(wanted)}")
            return frames.cells_of(X, wanted, known.categories)
        if (given := [name for name in names if name not in known.left_out]) != wanted:
            raise ValueError(f"the model's features are {wanted}, not {given}")
        return frames.cells_of(X, names, known.categories)


class ArraySource:
    """Chunks of X, or of ``(X, y, weights, offsets, clusters, times)`` or the start of that."""

    def __init__(self, chunks: Iterable[Any], reader: ArrayReader, repeatable: bool) -> None:
        self.chunks, self.reader, self.repeatable = chunks, reader, repeatable
        self.n_skipped = self.n_bytes = 0

    def __iter__(self) -> Iterator[Batch]:
        self.n_skipped = n_read = 0
        for index, chunk in enumerate(self.chunks):
            origin, parts = f"chunk {index}", chunk if isinstance(chunk, tuple) else (chunk,)
            try:
                if not 1 <= len(parts) <= 1 + len(ROW_VALUES):
                    raise ValueError(
                        "a chunk is (X, y, weights, offsets, clusters, times) at most, "
                        f"got {len(parts)} parts"
                    )
                batch = self.reader.batch(*parts)
            except ValueError as error:
                raise ValueError(f"{origin}: {error}") from error
            if self.reader.schema is None and batch.has_weight():
                self.reader = self.reader.after(batch)
            yield replace(batch, origin=origin, start=n_read)
            n_read += batch.X.shape[0] + batch.n_skipped
            self.n_skipped += batch.n_skipped

    def skipped(self) -> str:
        return f"skipped {self.n_skipped:,} of the rows for an empty cell"

    def close(self) -> None:
        pass


def plain_batch(
    X: Any,
    y: Any,
    weights: Any,
    offsets: Any,
    clusters: Any = None,
    times: Any = None,
    *,
    names: Any = None,
) -> Batch:
    n_rows = X.shape[0]
    batch = Batch(X, y, as_weights(weights, n_rows), as_offsets(offsets, n_rows), names)
    batch.times = as_times(times, n_rows)
    if clusters is not None:
        batch = check_clusters(replace(batch, clusters=as_clusters(clusters, n_rows)))
    return batch if offsets is None else check_offsets(batch)


def as_table(X: Any) -> Any:
    if hasattr(X, "tocsr"):
        raise ValueError("categorical, interactions and missing need a frame or a dense array")
    refuse_masked("X", X)
    if not frames.is_frame(X):
        X = np.asarray(X, None if hasattr(X, "dtype") else object)
    if len(X.shape) != 2:
        raise ValueError(f"X must be 2-D, got shape {X.shape}")
    return X


def first_fault(values: Any, weights: Any, allows_gaps: bool) -> Any:
    """The index of the first cell that cannot be learnt, in a row that has weight; or None."""
    if np.isfinite(values).all():
        return None
    bad = np.isinf(values) if allows_gaps else ~np.isfinite(values)
    if weights is not None:
        bad[weights == 0] = False
    return next(map(tuple, np.argwhere(bad)), None)


def check_numbers(batch: Batch, allows_gaps: bool) -> None:
    assert batch.features is not None
    faults = [
        (fault[0], j, column[fault])
        for j, column in enumerate(batch.X.T)
        if column.dtype.kind == "f" and (fault := first_fault(column, batch.weights, allows_gaps))
    ]
    if faults:
        row, j, value = min(faults)
        name = batch.features.numbers[j]
        what, advice = ("inf", "") if np.isinf(value) else ("NaN", MISSING_ADVICE)
        raise ValueError(f"X contains {what} at row {row}, column {name!r}{advice}")


def check_offsets(batch: Batch, allows_gaps: bool = False) -> Batch:
    """Return the batch, with 0 for any offset of a row that has no weight."""
    if batch.offsets is None:
        return batch
    weights = one_for_each_row("sample_weight", batch.weights, len(batch.offsets))
    if fault := first_fault(batch.offsets, weights, allows_gaps):
        raise ValueError(f"offset contains {batch.offsets[fault]} at row {fault[0]}")
    if weights is None:
        return batch
    return replace(batch, offsets=np.where(weights == 0, 0, batch.offsets))


def check_clusters(batch: Batch) -> Batch:
    if batch.clusters is not None:
        is_empty = batch.clusters == NO_CLUSTER
        if batch.weights is not None:
            is_empty &= one_for_each_row("sample_weight", batch.weights, len(is_empty)) != 0
        if is_empty.any():
            raise ValueError(f"cluster is missing at row {is_empty.argmax()}")
    return batch


def has_gaps(batch: Batch) -> Any:
    gaps = np.zeros(len(batch.X), bool)
    for column in batch.X.T:
        gaps |= np.isnan(column)
    for values in (batch.y, batch.weights, batch.offsets, batch.times):
        if values is not None:
            gaps |= find_missing(values)
    return gaps if batch.clusters is None else gaps | (batch.clusters == NO_CLUSTER)


def one_for_each_row(name: str, values: Any, n_rows: int) -> Any:
    if values is not None and values.shape != (n_rows,):
        raise ValueError(f"X has {n_rows} rows, but {name} has shape {values.shape}")
    return values


def as_offsets(offsets: Any, n_rows: int) -> Any:
    if offsets is None:
        return None
    offsets = real_array("offset", offsets)
    offsets = np.full(n_rows, offsets) if offsets.ndim == 0 else offsets
    return one_for_each_row("offset", np.ascontiguousarray(offsets, np.float64), n_rows)


def as_clusters(clusters: Any, n_rows: int) -> Any:
    if clusters is None:
        return None
    if isinstance(clusters, str):
        raise TypeError(f"cluster takes a value for each row, such as frame[{clusters!r}]")
    return one_for_each_row("cluster", cluster_keys(clusters), n_rows)


def as_times(times: Any, n_rows: int) -> Any:
    if times is None:
        return None
    if isinstance(times, str):
        raise TypeError(f"time takes a value for each row, such as frame[{times!r}]")
    times = read_times(times)
    return one_for_each_row("time", np.full(n_rows, times) if times.ndim == 0 else times, n_rows)


def as_columns(X: Any) -> Any:
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    return np.asanyarray(X).reshape(-1, 1) if len(X.shape) < 2 and not hasattr(X, "tocsr") else X


def as_targets(y: Any) -> Any:
    if y is None:
        raise ValueError("the model needs a target y")
    refuse_masked("y", y)
    y = np.asarray(y)
    if y.shape[1:] not in ((), (1,)) or not y.ndim:
        raise ValueError(f"y must be 1-D, got shape {y.shape}")
    return y.reshape(len(y))


def as_weights(weights: Any, n_rows: int) -> Any:
    if weights is None:
        return None
    weights = real_array("sample_weight", weights)
    return np.full(n_rows, weights) if weights.ndim == 0 else weights
