"""Files, data sets, Arrow streams and iterables, each as a stream of batches."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence, Sized
from contextlib import closing
from io import IOBase
from typing import Any

from clipcore._extras import needs_extra
from clipcore.data.ahead import ReadAhead
from clipcore.data.batch import Batch
from clipcore.data.columns import Columns
from clipcore.data.source import is_lazy, peek

with needs_extra("arrow"):
    import pyarrow as pa

    from clipcore.data.chunks import as_table, scan
    from clipcore.data.files import FileReader
    from clipcore.data.folders import File, find_files, is_path
    from clipcore.data.tables import Piece, Read, cut, to_batch, with_cells

IN_MEMORY = {"pandas", "polars", "pyarrow"}  # their tables stay as they are, unlike a query's
STREAM = "the stream"


class TableSource:
    """A Source of tables. Files and Arrow streams are read `ahead` batches early, in a thread.

    An iterable is not: a generator may be tied to its thread, or fill the same buffer again.
    """

    def __init__(
        self,
        source: Any,
        columns: Columns,
        encoding: str = "utf-8",
        decimal: str | None = None,
        ahead: int = 3,
    ) -> None:
        self.columns, self.ahead = columns, ahead
        self.file_reader = FileReader(columns, encoding, decimal)
        self.n_skipped, self.first_gap = 0, ""
        self.files: list[File] = []
        self.n_bytes = 0
        if is_lazy(source):
            self.repeatable = True
        elif hasattr(source, "__arrow_c_stream__") and not hasattr(source, "iloc"):
            libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
            self.repeatable = isinstance(source, Sized) and bool(libraries & IN_MEMORY)
        else:
            is_one = is_file(source) or isinstance(source, dict) or hasattr(source, "iloc")
            first, source = peek([source] if is_one else source)
            self.repeatable = isinstance(source, Sequence)
            if is_file(first):
                self.files = [file for entry in source for file in find_files(entry)]
                paths = [file.source for file in self.files]
                self.repeatable = all(is_path(path) and os.path.isfile(path) for path in paths)
                self.n_bytes = sum(map(os.path.getsize, paths)) if self.repeatable else 0
        self.source, self.is_begun = source, False
        self.parts = self.start_pass()

    def close(self) -> None:
        self.parts.close()

    def __iter__(self) -> Iterator[Batch]:
        if self.is_begun:
            self.close()
            self.parts = self.start_pass()
        self.is_begun, self.n_skipped, n_read = True, 0, 0
        for cells, piece in self.parts:
            batch, first_gap = to_batch(cells, piece, self.columns)
            if not self.n_skipped:
                self.first_gap = first_gap
            self.n_skipped += batch.n_skipped
            batch.start, n_read = n_read, n_read + cells.n_rows
            yield batch

    def skipped(self) -> str:
        """The rows that the last pass left out, in words."""
        rows = "1 row" if self.n_skipped == 1 else f"{self.n_skipped:,} rows"
        return f"skipped {rows} with an empty cell, the first at {self.first_gap}"

    def start_pass(self) -> Generator[Read, None, None] | ReadAhead[Read]:
        if self.columns.chosen is not None:
            self.columns.features = list(self.columns.chosen.kinds)
        if self.files or is_lazy(self.source) or hasattr(self.source, "__arrow_c_stream__"):
            may_stall = bool(self.files) and not self.repeatable
            return ReadAhead(self.read(), self.ahead, may_stall)
        return self.read()

    def read(self) -> Generator[Read, None, None]:
        with closing(self.pieces()) as pieces:
            yield from with_cells(pieces, self.columns)

    def pieces(self) -> Generator[Piece, None, None]:
        if self.files:
            for file in self.files:
                yield from self.file_reader.read(file)
        elif is_lazy(self.source):
            yield from cut(scan(self.source, self.columns), STREAM)
        elif hasattr(self.source, "__arrow_c_stream__"):
            with pa.RecordBatchReader.from_stream(self.source) as batches:
                yield from self.cut_chunks(batches)
        else:
            yield from self.cut_chunks(self.source)

    def cut_chunks(self, chunks: Iterable[Any]) -> Iterator[Piece]:
        return cut((as_table(chunk, self.columns) for chunk in chunks), STREAM)


def is_file(source: Any) -> bool:
    return is_path(source) or isinstance(source, IOBase)
