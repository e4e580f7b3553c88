"""One file as pieces of a table, in the format that its first bytes show."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from typing import Any

import pyarrow as pa

from clipcore.data.cells import CellError
from clipcore.data.columns import Columns
from clipcore.data.folders import File, Keys, is_path, with_keys
from clipcore.data.tables import Piece, cut, rows_per_batch
from clipcore.data.text import read_csv

PARQUET, FEATHER, ZIP = rb"PAR1[\0-\x08\x0e-\x1f]", rb"ARROW1\0\0", rb"PK\x03\x04"
MAGIC_BYTES = 8
OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": partial(pa.input_stream, compression="zstd"),
}
PARQUET_BUFFER = 1 << 18  # bytes for each column


@dataclass
class FileReader:
    columns: Columns
    encoding: str
    decimal: str | None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}") from None
        self.encoding = codecs.lookup(self.encoding).name

    def read(self, entry: File) -> Iterator[Piece]:
        source, keys = entry
        name = os.fspath(source) if is_path(source) else str(getattr(source, "name", "the file"))
        opened = open(source, "rb") if is_path(source) else nullcontext(source)  # noqa: SIM115
        with opened as file, naming(name, self.encoding):
            if not isinstance(file, BufferedReader):
                raise TypeError(f"{name} must be a path, or opened with open(path, 'rb')")
            start = file.peek(MAGIC_BYTES)
            if re.match(ZIP, start):
                raise ValueError("this is a zip archive or a workbook; save its table as CSV")
            if not re.match(PARQUET + b"|" + FEATHER, start):
                yield from self.read_text(file, name, keys)
            elif not file.seekable():
                raise ValueError("Parquet and Feather cannot be read from a pipe; give the path")
            else:
                read = self.read_parquet if re.match(PARQUET, start) else self.read_feather
                size = os.fstat(file.fileno()).st_size
                with pa.OSFile(name) if is_path(source) else nullcontext(file) as native:
                    yield from read(native, name, keys, size)

    def read_parquet(self, file: Any, name: str, keys: Keys, size: int) -> Iterator[Piece]:
        from pyarrow.parquet import ParquetFile

        parquet = ParquetFile(file, pre_buffer=False, buffer_size=PARQUET_BUFFER)
        names, keys = self.select(parquet.schema_arrow, keys)
        own = [column for column in dict.fromkeys(names) if column not in keys]
        batches = parquet.iter_batches(rows_per_batch(len(names)), columns=own)
        tables = (with_keys(pa.table(batch), keys).select(names) for batch in batches)
        return cut(tables, name, size / max(parquet.metadata.num_rows, 1))

    def read_feather(self, file: Any, name: str, keys: Keys, size: int) -> Iterator[Piece]:
        feather = pa.ipc.open_file(file)
        names, keys = self.select(feather.schema, keys)
        n_batches = feather.num_record_batches
        batches = map(feather.get_batch, range(n_batches))
        tables = (with_keys(pa.table(batch), keys).select(names) for batch in batches)
        n_rows = n_batches and n_batches * len(feather.get_batch(0))  # about
        return cut(tables, name, size / max(n_rows, 1))

    def select(self, schema: pa.Schema, keys: Keys) -> tuple[list[str], Keys]:
        """The names of the wanted columns, and the keys that the file does not hold itself."""
        keys = {name: value for name, value in keys.items() if name not in schema.names}
        for name, value in keys.items():
            schema = schema.append(pa.field(name, value.type))
        return self.columns.select(schema), keys

    def read_text(self, file: BufferedReader, name: str, keys: Keys) -> Iterator[Piece]:
        start, is_pipe = file.peek(MAGIC_BYTES), not file.seekable()
        text = next((use(file) for magic, use in OPENERS.items() if re.match(magic, start)), file)
        if self.encoding != "utf-8":
            text = pa.transcoding_input_stream(pa.input_stream(text), self.encoding, "utf-8")
        done = 0
        with closing(read_csv(text, self.columns, keys, self.decimal, is_pipe)) as tables:
            for table, rows in tables:
                position = 0 if is_pipe else file.tell()
                yield Piece(table, name, rows, position - done, from_text=True)
                done = position


@contextmanager
def naming(file: str, encoding: str) -> Iterator[None]:
    """Put the file's name in any error about its content."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{file}: the text is not {encoding}; give its encoding (encoding=, or --encoding), "
            "such as cp1252 or utf-16"
        ) from None
    except CellError as error:
        raise CellError(error.problem, error.row, error.column, file) from None
    except (ValueError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{file}: {error}") from None
