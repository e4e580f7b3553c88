"""Predictions as a table, written as CSV or Parquet by Arrow."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from clipcore.data.arrow import TEXT
from clipcore.data.batch import Batch
from clipcore.data.tables import decoded

PARQUET_SUFFIXES = ".parquet", ".pq"
# Each format allows its streams to be joined, so a file is compressed a piece at a time.
COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": partial(gzip.compress, compresslevel=6),  # as the gzip command does
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": partial(pa.compress, codec="zstd"),
}
FORMULA_STARTS = pa.array([b"=", b"+", b"-", b"@", b"\t", b"\r"], pa.large_binary())
HARMLESS = r"^[-+]([\d.,]+([eE][-+]?\d+)?)?$"  # a signed number, or a dash


def beside_kept(batch: Batch, names: list[str], results: list[Any]) -> pa.Table:
    """The batch's kept columns, and then the results, which are null where a row was skipped."""
    assert batch.table is not None
    columns = list(map(pa.array, results))
    if batch.complete is not None:
        places = pa.array(np.cumsum(batch.complete) - 1, mask=~batch.complete)
        columns = [column.take(places) for column in columns]
    return pa.table([*map(decoded, batch.table.kept), *columns], names)


def is_parquet(path: str) -> bool:
    return path.lower().endswith(PARQUET_SUFFIXES)


def write(tables: Iterable[pa.Table], names: list[str], file: BinaryIO, path: str) -> None:
    """In the format that the path's suffix names, and by default as plain CSV."""
    if is_parquet(path):
        write_parquet(tables, names, file)
    elif compress := COMPRESSORS.get(os.path.splitext(path)[1].lower()):
        file.writelines(map(compress, csv_pieces(tables, names)))
    else:
        file.writelines(csv_pieces(tables, names))


def write_parquet(tables: Iterable[pa.Table], names: list[str], file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = iter(tables)
    first = next(tables, pa.table([[]] * len(names), names))
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(pa.table(list(map(as_type, table.columns, first.schema)), names))


def as_type(cells: Any, field: pa.Field) -> Any:
    """A Parquet column has one type, which the first rows set. No later cell may change by it."""
    if cells.type == field.type:
        return cells
    with suppress(pa.ArrowException):
        changed = cells.cast(field.type)
        if (
            cells.null_count == len(cells)
            or pc.all(is_same(changed.cast(cells.type), cells)).as_py()
        ):
            return changed
    raise ValueError(
        f"column {field.name!r} is {field.type} in the first file and {cells.type} in a later one, "
        "and Parquet holds one type; write CSV, or predict each file by itself"
    )


def is_same(cells: Any, others: Any) -> Any:
    return pc.or_(pc.equal(cells, others), pc.is_null(others, nan_is_null=True))


def csv_pieces(tables: Iterable[pa.Table], names: list[str]) -> Iterator[Any]:
    """Nothing is given until the first table is made, so a wrong file gives only its error."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(defused(pa.array(names)).to_pylist())
    texts = map(as_csv, tables)
    yield line.getvalue().encode() + bytes(next(texts, b""))
    yield from texts


def as_csv(table: pa.Table) -> Any:
    columns = list(map(for_csv, table.columns, table.column_names))
    table = pa.table(columns, table.column_names)
    has_blank_lines = len(columns) == 1 and columns[0].null_count  # which readers pass over
    try:
        text = written(table, "none")
    except pa.ArrowInvalid:  # Arrow quotes all the text or none, and some needs it
        return written(
            pa.table([columns[0].fill_null("")], [""]) if has_blank_lines else table, "needed"
        )
    return re.sub(rb"(?m)^\n", b'""\n', text) if has_blank_lines else text


def for_csv(cells: Any, name: str) -> Any:
    if pa.types.is_duration(cells.type):  # in seconds, as a bare count would lose its unit
        per_second = np.timedelta64(1, "s") / np.timedelta64(1, cells.type.unit)
        return pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        return cells
    try:
        return defused(cells if cells.type in TEXT else cells.cast(pa.large_string()))
    except pa.ArrowException:
        raise ValueError(
            f"column {name!r} holds {cells.type}, which CSV cannot; to keep it, give an --output "
            "that ends in .parquet"
        ) from None


def written(table: pa.Table, quoting: str) -> pa.Buffer:
    text = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(table, text, options)
    return text.getvalue()


def defused(cells: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = pc.is_in(pc.binary_slice(cells.cast(pa.large_binary()), 0, 1), FORMULA_STARTS)
    if not pc.any(is_formula).as_py():
        return cells
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, HARMLESS))
    return pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
