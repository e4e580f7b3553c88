"""Arrow's columns as cells."""

from bisect import bisect_left
from collections.abc import Container
from typing import Any

from clipcore._extras import needs_extra
from clipcore.data.cells import DATES, NO_NUMBER, CellError, Cells, Column, Unusable, coded, quoted
from clipcore.data.times import NEEDS_NUMBER, read_times

with needs_extra("arrow"):
    import pyarrow as pa
    import pyarrow.compute as pc

NUMBERS = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_null,
)
TEXT = pa.string(), pa.large_string(), pa.string_view()
ZONED = r":\d\d(\.\d+)?(Z|[-+][\d:]+)$"  # the end of an ISO timestamp
TICKS_IN_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def table_cells(table: Any, names: list[str], categories: Container[str]) -> Cells:
    """The table's columns, under these names."""
    table = pa.table(table) if isinstance(table, pa.RecordBatch) else table
    described = (table.schema.pandas_metadata or {}).get("columns", [])
    from_pandas = {about["name"] for about in described if about["pandas_type"] == "categorical"}
    columns = {
        name: read_column(column, name in categories, own_name in from_pandas)
        for name, own_name, column in zip(names, table.column_names, table.columns, strict=True)
    }
    return Cells(columns, len(table))


def read_column(column: Any, as_category: bool, from_pandas: bool = False) -> Column:
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array(column)
    kind = column.type
    if pa.types.is_dictionary(kind):
        # Unless it says so, or came from pandas, a dictionary's order is an accident.
        return read_dictionary(column, True, kind.ordered or from_pandas)
    if kind == pa.float64() and not as_category:
        return column.to_numpy()
    is_number = any(test(kind) for test in NUMBERS)
    if kind in TEXT or as_category and (is_number or pa.types.is_temporal(kind)):
        column = column.cast(pa.float64()) if pa.types.is_decimal(kind) else column
        return read_dictionary(takeable(column).dictionary_encode(), False, False)
    if is_number:
        return column.cast(pa.float64(), safe=False).to_numpy()
    if pa.types.is_duration(kind):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return ticks.to_numpy() / TICKS_IN_A_SECOND[kind.unit]
    return Unusable(DATES if pa.types.is_temporal(kind) else f"values of type {kind}")


def read_dictionary(column: pa.ChunkedArray, is_category: bool, has_own_order: bool) -> Column:
    if column.type.value_type == pa.string_view():
        column = column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    whole = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    values, codes = whole.dictionary, whole.indices.cast(pa.int64())
    if has_own_order:  # sorted order is no choice, and other chunks may bring earlier levels
        has_own_order = bool(pc.any(pc.greater(values[:-1], values[1:])).as_py())
    codes = codes.fill_null(-1).to_numpy()
    return coded(
        codes, len(values), lambda used: values.take(used).to_pylist(), is_category, has_own_order
    )


def column_times(column: pa.ChunkedArray, name: str) -> Any:
    """As `read_times` gives them. Text must be ISO timestamps, all with a zone or all without."""
    if column.type not in TEXT:
        return read_times(column)
    cells = takeable(column)
    cells = pc.if_else(pc.is_in(cells, pa.array(NO_NUMBER)), None, cells)
    is_zoned = pc.any(pc.match_substring_regex(cells.drop_null()[:1], ZONED)).as_py()
    kind = pa.timestamp("ns", "UTC" if is_zoned else None)
    if (times := try_cast(cells, kind)) is not None:
        return times.to_numpy()
    row = first_uncastable(cells, kind)
    example = "2024-01-31T09:30:00" + ("Z" if is_zoned else "")
    problem = f"{quoted(cells[row].as_py())} is not a timestamp like {example}; {NEEDS_NUMBER}"
    raise CellError(problem, row, name)


def try_cast(cells: Any, kind: pa.DataType) -> Any:
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def first_uncastable(cells: Any, kind: pa.DataType) -> int:
    return bisect_left(
        range(len(cells)), True, key=lambda i: try_cast(cells[: i + 1], kind) is None
    )


def takeable(values: Any) -> Any:
    """Arrow cannot pick from the string views that polars gives."""
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values
