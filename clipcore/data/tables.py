"""From Arrow tables to batches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipcore._extras import needs_extra
from clipcore.data.arrow import column_times, read_column, table_cells, takeable, try_cast
from clipcore.data.batch import Batch, TablePart
from clipcore.data.cells import CellError, Cells, Coded, as_numbers, ranked_by_value
from clipcore.data.clusters import NO_CLUSTER, cluster_keys
from clipcore.data.columns import Columns
from clipcore.data.features import choose_features, look_ahead

with needs_extra("arrow"):
    import pyarrow as pa
    import pyarrow.compute as pc

CELLS, FEWEST_ROWS = 1 << 19, 256  # in a batch


class Piece(NamedTuple):
    """Some rows of a table, still in Arrow."""

    table: pa.Table  # the columns of `Columns.names`, and then of `Columns.keep`
    origin: str
    rows: NDArray[np.int64]  # their numbers in the origin, from 1
    n_bytes: int = 0  # how much of the file it stands for
    from_text: bool = False  # whether labels are text only because the file is


Read = tuple[Cells, Piece]  # a piece's features, and the piece with only its other columns
Gaps = dict[str, NDArray[np.bool_]]  # for some columns, which cells are empty


def cut(tables: Iterator[pa.Table], origin: str, row_bytes: float = 0) -> Iterator[Piece]:
    """Number the rows, and bound the size of the pieces."""
    done = 0
    for table in tables:
        step = rows_per_batch(table.num_columns)
        for start in range(0, len(table), step):
            part = table.slice(start, min(step, len(table) - start))
            yield Piece(part, origin, done + 1 + np.arange(len(part)), int(row_bytes * len(part)))
            done += len(part)


def rows_per_batch(width: int) -> int:
    return max(CELLS // max(width, 1), FEWEST_ROWS)


def with_cells(pieces: Iterator[Piece], columns: Columns) -> Iterator[Read]:
    """Read the pieces' features. If need be, first choose among them by the first rows."""
    parts = (read_features(piece, columns) for piece in pieces if len(piece.rows))
    if columns.chosen is None:
        head, _ = look_ahead(parts, columns.options, columns.are_named)
        if head:
            tables, from_text = [cells for cells, _ in head], head[0][1].from_text
            columns.chosen = choose_features(
                tables, columns.options, columns.are_named, from_text=from_text
            )
        yield from head
    yield from parts


def read_features(piece: Piece, columns: Columns) -> Read:
    names, table = columns.features or [], piece.table
    unused = columns.chosen.left_out if columns.chosen else {}
    used = {name: j for j, name in enumerate(names) if name not in unused}
    found = table_cells(table.select(list(used.values())), list(used), columns.categories()).columns
    for name in columns.options.categorical:
        if piece.from_text and isinstance(column := found.get(name), Coded):
            found[name] = ranked_by_value(column)
    others = table.select(range(len(names), table.num_columns))
    return Cells(found, len(piece.rows)), piece._replace(table=others)


def to_batch(cells: Cells, piece: Piece, columns: Columns) -> tuple[Batch, str]:
    """Leave out the rows that lack a number or a label, and say where the first gap is."""
    try:
        batch, gaps = with_every_row(cells, piece, columns)
    except CellError as error:
        raise CellError(error.problem, piece.rows[error.row], error.column, piece.origin) from None
    except ValueError as error:
        raise ValueError(f"{piece.origin}: {error}") from None
    complete = np.ones(cells.n_rows, bool)
    for rows in gaps.values():
        complete &= ~rows
    batch = batch.only(complete)
    if columns.labelled:
        batch.y = to_labels(decoded(piece.table.column(0)).filter(complete))
    row = int(complete.argmin())
    name = next((name for name, rows in gaps.items() if rows[row]), None)
    return batch, f"{piece.origin}, row {piece.rows[row]}, column {name!r}"


def with_every_row(cells: Cells, piece: Piece, columns: Columns) -> tuple[Batch, Gaps]:
    """A batch, but for its labels; and the empty cells that cost a row its place."""
    features, names = columns.chosen, columns.role_names()
    assert features is not None
    table = piece.table.select(range(len(names))).rename_columns(names)
    X, categories = features.split(cells)
    roles = role_numbers(table, columns)
    gaps = {}
    if not all(np.isfinite(values).all() for values in (X, *roles.values())):
        gaps = find_gaps(dict(zip(features.numbers, X.T, strict=True)) | roles)
    if columns.options.missing == "indicator":
        gaps = {name: rows for name, rows in gaps.items() if name in roles}
    y, weights, offsets = map(roles.get, (columns.target, columns.weight, columns.offset))
    batch = Batch(X, y, weights, offsets, tuple(features.kinds), features, categories)
    if columns.labelled:
        gaps[names[0]] = pc.is_null(decoded(table.column(0)), nan_is_null=True).to_numpy()
    if columns.cluster:
        batch.clusters = cluster_keys(table[columns.cluster], columns.cluster)
        gaps[columns.cluster] = batch.clusters == NO_CLUSTER
    if columns.time:
        batch.times = column_times(table[columns.time], columns.time)
        gaps[columns.time] = np.isnan(batch.times)
    batch.origin, kept = piece.origin, piece.table.columns[len(names) :]
    batch.table = TablePart(piece.rows, columns.roles(), piece.n_bytes, piece.from_text, kept)
    return batch, gaps


def role_numbers(table: pa.Table, columns: Columns) -> dict[Any, Any]:
    """The target, weight and offset, by their columns' names. Labels are no numbers."""
    given = filter(None, [columns.target, columns.weight, columns.offset])
    names = [name for name in given if not columns.is_label(name)]
    return {name: as_numbers(read_column(table[name], False), name) for name in names}


def find_gaps(numbers: dict[str, Any]) -> Gaps:
    """An infinity is an error."""
    infinite = {name: rows.argmax() for name, c in numbers.items() if (rows := np.isinf(c)).any()}
    if infinite:
        name, row = min(infinite.items(), key=lambda item: item[1])
        raise CellError(f"{numbers[name][row]} is not a finite number", row, name)
    return {name: np.isnan(column) for name, column in numbers.items()}


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        parts = [takeable(part.dictionary).take(part.indices) for part in column.chunks]
        column = pa.chunked_array(parts)
    return takeable(column)


def to_labels(column: pa.ChunkedArray) -> NDArray[Any]:
    if pa.types.is_decimal(column.type):
        whole = try_cast(column, pa.int64())
        column = column.cast(pa.float64()) if whole is None else whole
    if "string" not in str(column.type):
        return column.to_numpy()
    coded = column.combine_chunks().dictionary_encode()
    return np.array(coded.dictionary.to_pylist(), str)[coded.indices.to_numpy()]
