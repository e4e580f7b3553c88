"""What a source of batches is, and which one suits what the user gave."""

from collections.abc import Iterable, Iterator, Sequence
from io import IOBase
from itertools import chain, islice
from os import PathLike
from typing import Any, Protocol

import numpy as np

from clipcore.data.arrays import ArrayReader, ArraySource
from clipcore.data.batch import Batch


class Source(Protocol):
    """Each iteration is a pass over the rows. Only a `repeatable` source allows a second."""

    repeatable: bool
    n_skipped: int  # the rows that the last pass left out
    n_bytes: int  # the size of its files; 0 if that is unknown

    def __iter__(self) -> Iterator[Batch]: ...

    def skipped(self) -> str:
        """Those rows, in words."""

    def close(self) -> None: ...


def as_array_source(source: Any, reader: ArrayReader) -> tuple[ArraySource | None, Any]:
    """A Source if the chunks are arrays, and in any case the chunks, with none used up."""
    if hasattr(source, "to_frame") and not hasattr(type(source), "columns"):  # a Series
        return None, source.to_frame(str(source.name or "x0"))
    if is_lazy(source) or hasattr(source, "__arrow_c_stream__"):
        return None, source
    if isinstance(source, str | dict | IOBase | PathLike):
        return None, source
    if not isinstance(source, Iterable) or hasattr(source, "shape"):
        raise TypeError(
            "source must be a path, a list of paths, a table, an Arrow stream or an iterable of "
            f"chunks, got {type(source).__name__}"
        )
    first, source = peek(source)
    if isinstance(first, tuple | np.ndarray) or hasattr(first, "tocsr"):
        return ArraySource(source, reader, isinstance(source, Sequence)), source
    return None, source


def is_lazy(source: Any) -> bool:
    """Whether it is a pyarrow data set or a polars LazyFrame."""
    return hasattr(type(source), "get_fragments") or hasattr(type(source), "sink_parquet")


def peek(items: Iterable[Any]) -> tuple[Any, Iterable[Any]]:
    """The first item or None, and all the items. A sequence stays one."""
    rest = iter(items)
    first = list(islice(rest, 1))
    return first[0] if first else None, items if isinstance(items, Sequence) else chain(first, rest)
