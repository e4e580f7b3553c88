"""A CSV file's rows as cells of text. Arrow's streaming reader does the cutting and quoting."""

from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Generator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from clipcore.data.cells import CellError, quoted
from clipcore.data.dialect import Header

BLOCK = 1 << 22  # bytes parsed at a time, and so the longest row
TOO_LONG = "a row is longer than 4 MiB or 4,000 lines, or a quote is never closed"
PART_CELLS, FEWEST_PART_LINES = 1 << 17, 1 << 13
END = "\0end"
# Arrow makes a whole row of a blank line, so in a wider file these are dropped, and not counted.
WIDEST_WITH_BLANK_LINES = 32

Records = tuple[pa.Table, Any]  # columns named by their positions, and the rows' numbers


class Body:
    """The text below the header, and then a line that shows whether a quote was left open.

    Arrow makes a batch of each block that it reads, and holds dozens of blocks. So one with many
    lines, which may be blank and still get a cell in every column, is given in parts.
    """

    closed = False

    def __init__(self, start: bytes, rest: Any, last_line: str, n_lines: int) -> None:
        self.start, self.rest, self.last_line = start, rest, last_line.encode()
        self.n_lines, self.parts = n_lines, deque[memoryview]()

    def read(self, size: int) -> memoryview:
        if self.last_line and not self.parts:
            self.parts += split_evenly(self.next_block(size), self.n_lines)
        return self.parts.popleft() if self.parts else memoryview(b"")

    def next_block(self, size: int) -> bytes:
        block, self.start = self.start + self.rest.read(size - len(self.start)), b""
        if len(block) < size:
            block += self.last_line if block.endswith((b"\n", b"\r")) else b"\n" + self.last_line
            self.last_line = b""
        return block

    def close(self) -> None:
        self.last_line = b""


def split_evenly(block: bytes, n_lines: int) -> list[memoryview]:
    """Parts with one to two times so many line ends. Arrow finds which of those end a row."""
    text = np.frombuffer(block, np.uint8)
    is_end = text == ord("\n")
    if b"\r" in block:
        is_end |= text == ord("\r")
    ends = np.flatnonzero(is_end)
    n_parts = max(len(ends) // n_lines, 1)
    cuts = ends[np.arange(1, n_parts) * len(ends) // n_parts]
    return [part.data for part in np.split(text, cuts)]


class RecordReader:
    def __init__(self, header: Header, positions: list[int], keeps_empty_rows: bool) -> None:
        self.header, self.width = header, len(header.names)
        self.positions = sorted({0, *positions, self.width - 1})
        counts_blanks = self.width <= WIDEST_WITH_BLANK_LINES and not keeps_empty_rows
        self.drops_blank_lines = self.width > 1 and not counts_blanks
        self.row = header.row + 1  # the number of the next row
        self.passed_over = array("q")  # the numbers of later rows that Arrow was told to skip
        self.fault: CellError | None = None

    def read(self, start: bytes, rest: Any) -> Generator[Records, None, None]:
        keys = list(map(str, self.positions))
        n_lines = max(PART_CELLS // self.width, FEWEST_PART_LINES)
        body = Body(start, rest, self.header.delimiter * self.width + END, n_lines)
        reading = csv.ReadOptions(
            column_names=list(map(str, range(self.width))),
            block_size=BLOCK,
            use_threads=False,  # only then does Arrow count rows
        )
        parsing = csv.ParseOptions(
            delimiter=self.header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=self.drops_blank_lines,
            invalid_row_handler=self.judge_misfit,
        )
        types = dict.fromkeys(keys, pa.string())
        conversion = csv.ConvertOptions(column_types=types, include_columns=keys)
        try:
            for batch in csv.open_csv(body, reading, parsing, conversion):
                if len(batch):
                    rows = self.number(len(batch))
                    if batch[-1][-1].as_py().endswith(END):
                        raise CellError("a quote is never closed", rows[-1])
                    yield pa.table(batch), rows
        except pa.ArrowInvalid as error:
            raise self.explain(error) from None
        finally:
            body.close()

    def judge_misfit(self, row: Any) -> str:
        """What Arrow is to do with a row that has the wrong number of cells."""
        number = self.header.row + row.number
        if not row.text.removesuffix(END).strip(" \t,;|"):
            self.passed_over.append(number)
            return "skip"
        problem = f"expected {self.width} cells, got {row.actual_columns} in {quoted(row.text)}"
        problem = "a quote is never closed" if row.text.endswith(END) else problem
        self.fault = self.fault or CellError(problem, number)
        return "error"

    def number(self, n_rows: int) -> Any:
        """The numbers of the next rows that were not passed over."""
        rows = np.arange(self.row, self.row + n_rows + len(self.passed_over))
        if self.passed_over:
            rows = rows[~np.isin(rows, self.passed_over)][:n_rows]
            del self.passed_over[: bisect_right(self.passed_over, rows[-1])]
        self.row = int(rows[-1]) + 1
        return rows

    def explain(self, error: Exception) -> Exception:
        if "straddl" in str(error):
            return CellError(TOO_LONG, self.row)
        # Arrow reports a misfit itself only if it could not decode the row for `judge_misfit`.
        if "invalid UTF8" in str(error) or "columns, got" in str(error) and self.fault is None:
            return UnicodeError(error)
        return self.fault or error
