"""Other libraries' tables in Arrow. Only the wanted columns are converted, or read at all."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from clipcore.data.columns import Columns
from clipcore.data.labels import is_missing
from clipcore.data.tables import rows_per_batch

BATCHES_AHEAD = 2  # of a data set's own; its default would hold several whole files


def scan(source: Any, columns: Columns) -> Iterator[pa.Table]:
    """A pass over a pyarrow data set, or a polars LazyFrame."""
    is_polars = hasattr(source, "collect_schema")
    if is_polars:
        header = source.collect_schema().names()
        names = [header[j] for j in columns.locate(header)]
    else:
        names = columns.select(source.schema)
    distinct, size = list(dict.fromkeys(names)), rows_per_batch(len(names))
    if is_polars:
        batches = source.select(distinct).collect_batches(chunk_size=size)
    else:
        batches = source.to_batches(
            distinct, batch_size=size, batch_readahead=BATCHES_AHEAD, fragment_readahead=1
        )
    return (pa.table(batch).select(names) for batch in batches)


def as_table(chunk: Any, columns: Columns) -> pa.Table:
    if isinstance(chunk, dict):
        header = list(map(str, chunk))
        values = list(chunk.values())
        positions = columns.locate(header)
        return pa.table([as_column(values[j]) for j in positions], [header[j] for j in positions])
    if hasattr(chunk, "iloc") and hasattr(chunk, "columns"):
        return from_pandas(chunk, columns)
    if not hasattr(chunk, "columns"):
        raise TypeError(
            "a chunk must be a table, a dict of columns, an array or an (X, y) tuple, and all "
            f"chunks alike; got {type(chunk).__name__}"
        )
    table = pa.table(chunk)
    return table.select(columns.select(table.schema))


def from_pandas(frame: Any, columns: Columns) -> pa.Table:
    """The index is no feature unless asked for."""
    asked = set(frame.index.names).intersection(columns.names()).difference(frame.columns)
    frame = frame.reset_index(list(asked)) if asked else frame
    frame = frame.iloc[:, columns.locate(list(map(str, frame.columns)))].rename(columns=str)
    try:
        return pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        objects = {name: series for name, series in frame.items() if series.dtype == object}
        mended = {name: as_column(series).to_pandas().array for name, series in objects.items()}
        return pa.Table.from_pandas(frame.assign(**mended), preserve_index=False)


def as_column(values: Any) -> Any:
    """Values of mixed types are text, as they would be in a file."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([None if is_missing(value) else str(value) for value in values])
