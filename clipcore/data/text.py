"""A CSV file as tables: its cells of text become numbers, labels and levels."""

import codecs
import re
import warnings
from collections.abc import Generator
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from clipcore.data import dialect, records
from clipcore.data.ahead import ReadAhead
from clipcore.data.arrow import first_uncastable, read_column, try_cast
from clipcore.data.cells import NOT_A_NUMBER, CellError, quoted
from clipcore.data.columns import Columns, loosely
from clipcore.data.features import NUMBER, SAMPLE, is_empty, kind_of
from clipcore.data.folders import Keys, with_keys
from clipcore.data.times import NEEDS_DURATION

BLOCKS_AHEAD = 2  # one thread cuts blocks into cells, while another makes numbers of them
FEW = 100  # cells
TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
FLOAT = pa.float64()


def read_csv(
    text: Any, columns: Columns, keys: Keys, decimal: str | None, may_stall: bool
) -> Generator[records.Records, None, None]:
    """From a file of UTF-8, yield tables of the wanted columns, each with its rows' numbers."""
    start = text.read(records.BLOCK)
    is_cut = len(start) == records.BLOCK
    start = start.removeprefix(codecs.BOM_UTF8)
    lines_end = max(start.rfind(b"\n"), start.rfind(b"\r")) + 1 if is_cut else len(start)
    if is_cut and not lines_end:
        raise CellError(records.TOO_LONG, 1)
    wanted = set(map(loosely, [*columns.names(), *columns.keep]))
    header = dialect.find_header(start[:lines_end], wanted)
    width = len(header.names)
    keys = {name: value for name, value in keys.items() if name not in header.names}
    positions = columns.locate([*header.names, *keys])
    numbered_keys = {str(j): key.cast(pa.string()) for j, key in enumerate(keys.values(), width)}
    parser = Parser(columns, positions, decimal, dialect.usual_decimal_mark(header.delimiter))
    in_file = [j for j in positions if j < width]
    reader = records.RecordReader(header, in_file, columns.keeps_empty_rows)
    blocks = ReadAhead(reader.read(start[header.end :], text), BLOCKS_AHEAD, may_stall)
    last_row, last_label = 0, ""
    with closing(blocks):
        for cells, rows in blocks:
            if width > 1 and not columns.keeps_empty_rows:  # a lone column's blanks are cells
                cells, rows = without_blank_rows(cells, rows)
            if len(rows):
                yield parser.parse(with_keys(cells, numbered_keys), rows), rows
                last_row, last_label = rows[-1], cells[0][-1].as_py()
    if TOTAL.fullmatch(last_label):
        warnings.warn(
            f"the last row ({last_row}) starts with {last_label!r}, and was read as data; "
            "if it adds up the others, remove it",
            stacklevel=2,
        )


def without_blank_rows(cells: pa.Table, rows: Any) -> records.Records:
    is_blank = True
    for column in cells.itercolumns():
        has_nothing = pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column))
        is_blank = pc.and_(is_blank, has_nothing)
        if not pc.any(is_blank).as_py():
            return cells, rows
    is_filled = pc.invert(is_blank)
    return cells.filter(is_filled), rows[is_filled.to_numpy()]


def as_floats(cells: pa.Array) -> pa.Array | None:
    """A cast is slow to fail on many cells, so a few go first."""
    return None if try_cast(cells[:FEW], FLOAT) is None else try_cast(cells, FLOAT)


class Parser:
    def __init__(
        self, columns: Columns, positions: list[int], decimal: str | None, usual: str
    ) -> None:
        self.columns, self.decimal, self.usual = columns, decimal, usual
        self.names, self.keys = columns.names(), list(map(str, positions))
        self.is_clean = True  # while every number has been as Arrow spells it

    def parse(self, table: pa.Table, rows: Any) -> pa.Table:
        """The columns of `Columns.names`, and then those to keep, as they are."""
        columns = self.columns
        cells = [column.chunk(0) for column in table.select(self.keys).columns]
        text = dict(zip(self.names, cells, strict=False))
        if columns.chosen is None and columns.text is None:
            features = columns.features or []
            columns.text = {name for name in features if not self.holds_numbers(text[name])}
        as_text = columns.as_text()
        numeric = {n: c for n, c in text.items() if not (n in as_text or columns.is_label(n))}
        found = self.all_numbers(numeric, rows)
        for name in text.keys() - numeric.keys():  # NA is no label, but may be a level
            tidy = dialect.tidy(text[name])
            found[name] = dialect.mark_missing(tidy) if columns.is_label(name) else tidy
        parsed = [*map(found.get, self.names), *cells[len(self.names) :]]
        return pa.table(parsed, self.keys) if parsed else table.select([])

    def holds_numbers(self, cells: pa.Array) -> bool:
        """False also if the cells do not show what they are."""
        numbers = self.plain_numbers(cells[:SAMPLE])
        if numbers is not None and pc.any(pc.is_finite(numbers)).as_py():
            return True
        column = read_column(dialect.respell_truth(dialect.tidy(cells)), False)
        return not is_empty(column) and kind_of([column], from_text=True) == NUMBER

    def all_numbers(self, text: dict[str, pa.Array], rows: Any) -> dict[str, pa.Array]:
        if self.is_clean and (self.decimal or self.usual) == ".":
            # One cast for all the columns, since each call must wait for the interpreter's lock.
            numbers = try_cast(pa.chunked_array(text.values(), pa.string()), FLOAT)
            if numbers is not None:
                return {n: numbers.slice(j * len(rows), len(rows)) for j, n in enumerate(text)}
            self.is_clean = False
        found = {name: self.plain_numbers(cells) for name, cells in text.items()}
        if all(numbers is not None for numbers in found.values()):
            return found
        if self.decimal is None:
            tidy = list(map(dialect.tidy, text.values()))
            self.decimal = dialect.find_decimal_mark(tidy, self.usual)
            if self.decimal not in (None, self.usual):
                return self.all_numbers(text, rows)
        return {
            name: self.untidy_numbers(text[name], name, rows) if numbers is None else numbers
            for name, numbers in found.items()
        }

    def plain_numbers(self, cells: pa.Array) -> pa.Array | None:
        """None unless the cells are numbers or gaps, with nothing to respell but the mark."""
        if (self.decimal or self.usual) == ",":
            cells = dialect.swap_marks(cells)
        if (numbers := as_floats(cells)) is not None:
            return numbers
        return as_floats(dialect.mark_missing(pc.ascii_trim_whitespace(cells)))

    def untidy_numbers(self, cells: pa.Array, name: str, rows: Any) -> pa.Array:
        decimal, cells = self.decimal or self.usual, dialect.tidy(cells)
        spelled = dialect.respell(cells, decimal)
        if (numbers := try_cast(spelled, FLOAT)) is not None:
            return numbers
        row = first_uncastable(spelled, FLOAT)
        cell = cells[row].as_py()
        problem = NOT_A_NUMBER if name in (self.columns.features or []) else "is not a number"
        if name == self.columns.time:
            problem += f"; {NEEDS_DURATION}"
        if dialect.NUMERIC.fullmatch(cell):
            problem = f"is not a number with {decimal!r} as the decimal mark"
        raise CellError(f"{quoted(cell)} {problem}", rows[row], name)
