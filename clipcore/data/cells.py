"""A table's columns in one form, whichever library or file they came from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from clipcore._core.codes import count_codes
from clipcore.data.labels import is_missing

EMPTY = ""  # the label of an empty cell
NO_NUMBER = frozenset([EMPTY, "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"])
DATES = "dates"
NOT_A_NUMBER = "is not a number; if the column is a regression's category, name it in categorical="
MOST_QUOTED = 60  # characters of a cell or a name, in a message


def quoted(text: str) -> str:
    return repr(text[:MOST_QUOTED])


class CellError(ValueError):
    """A fault at a row, and in a column if one is to blame. A source's rows count from 1."""

    def __init__(self, problem: str, row: int, column: str | None = None, origin: str = "") -> None:
        super().__init__(problem, row, column, origin)
        self.problem, self.row, self.column, self.origin = problem, int(row), column, origin

    def __str__(self) -> str:
        column = "" if self.column is None else f"column {self.column!r}"
        place = ", ".join(filter(None, [self.origin, f"row {self.row}", column]))
        return f"{place}: {self.problem}"


@dataclass(frozen=True)
class Coded:
    """Row i holds ``labels[codes[i]]``. Levels are ordered by rank, and then by label."""

    codes: NDArray[np.signedinteger]
    labels: list[str]
    ranks: NDArray[np.float64]  # a number's value, a place in a Categorical's order, or inf
    counts: NDArray[np.intp]  # of each label's rows
    is_category: bool = False  # by its type, whatever its labels look like

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        codes = self.codes[rows]
        return replace(self, codes=codes, counts=count_codes(codes, len(self.labels))[:-1])


@dataclass(frozen=True)
class Unusable:
    """A column whose type can be no feature."""

    holds: str


Column = NDArray[Any] | Coded | Unusable  # an array holds numbers, with NaN for an empty cell


@dataclass(frozen=True)
class Cells:
    columns: dict[str, Column]
    n_rows: int


def label_of(value: Any) -> str:
    """Padding makes no new level, nor does a number's type, or how an accent is coded."""
    if not isinstance(value, str | int) and is_missing(value):
        return EMPTY
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = normalize("NFC", str(value).strip())
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def coded(
    codes: NDArray[Any],
    n_values: int,
    values_at: Callable[[Any], list[Any]],
    is_category: bool = False,
    has_own_order: bool = False,
) -> Coded:
    """From a library's codes, where -1 is an empty cell. Only the values in use are fetched."""
    codes = codes if codes.dtype.kind == "i" else codes.astype(np.intp)
    counts = count_codes(codes, n_values)
    used = np.flatnonzero(counts[:-1])
    if counts[-1] or len(used) < n_values:
        new_codes = np.full(n_values + 1, len(used), np.min_scalar_type(-1 - len(used)))
        new_codes[used] = np.arange(len(used))
        codes = new_codes[codes]
    labels, ranks = labels_and_ranks(values_at(used))
    ranks = np.append(used if has_own_order else np.where(ranks == ranks, ranks, np.inf), np.inf)
    counts = np.append(counts[used], counts[-1])
    return Coded(codes, [*labels, EMPTY], ranks, counts, is_category)


def labels_and_ranks(values: list[Any]) -> tuple[Iterable[str], Any]:
    """`label_of` each value, and each number's own value. There may be millions."""
    types = set(map(type, values))
    if types == {int}:
        return map(str, values), np.array(values, float)
    if types == {str}:
        texts = map(str.strip, values)
        labels = [
            text if text.isascii() and text[-2:] != ".0" else label_of(text) for text in texts
        ]
        return labels, np.full(len(values), np.inf)
    ranks = [value if isinstance(value, int | float) else np.inf for value in values]
    return map(label_of, values), np.array(ranks, float)


def code_objects(values: list[Any]) -> Coded:
    distinct = list(dict.fromkeys(values))
    places = {value: code for code, value in enumerate(distinct)}
    codes = np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    return coded(codes, len(distinct), lambda _: distinct)


def ranked_by_value(column: Coded) -> Coded:
    """For text that has no type, as in a CSV file: 9 comes before 10."""
    values = np.array([number_or_inf(label) for label in column.labels])
    return replace(column, ranks=np.where(np.isnan(values), np.inf, values))


def number_or_inf(label: str) -> float:
    try:
        return np.nan if label in NO_NUMBER else float(label)
    except ValueError:
        return np.inf


def as_coded(column: Column, name: str) -> Coded:
    column = usable(column, name)
    if isinstance(column, Coded):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return coded(codes, len(values), lambda used: values[used].tolist())


def as_numbers(column: Column, name: str) -> NDArray[Any]:
    column = usable(column, name)
    if not isinstance(column, Coded):
        return column
    numbers = np.array([number_or_inf(label) for label in column.labels])[column.codes]
    if (dirty := np.isinf(numbers)).any():
        row = int(dirty.argmax())
        raise CellError(f"{quoted(column.labels[column.codes[row]])} {NOT_A_NUMBER}", row, name)
    return numbers


def usable(column: Column, name: str) -> NDArray[Any] | Coded:
    if isinstance(column, Unusable):
        raise ValueError(
            f"the column {name!r} holds {column.holds}; make numbers or text of it, or leave it out"
        )
    return column
