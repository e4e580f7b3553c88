"""Which of a table's columns are numbers, which are categories, and which can be no feature."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from clipcore._core.column_list import ColumnList
from clipcore.data.cells import (
    DATES,
    NO_NUMBER,
    Cells,
    Coded,
    Column,
    Unusable,
    as_coded,
    as_numbers,
    quoted,
)

HEAD_ROWS, HEAD_CELLS = 100_000, 1 << 24  # the first rows decide, up to so many
SAMPLE = 1000  # filled cells whose spelling is looked at
FEWEST_ROWS = 1000  # when more may come, fewer do not show that a column is empty or never repeats
FEWEST_IDENTIFIERS = 20
IDENTIFIER_SHARE, FREE_TEXT_SHARE = 0.99, 0.5  # of distinct values among the filled cells
FREE_TEXT_WORDS = 4  # in a cell, on average
MOST_LISTED = 20  # names in a message

AMOUNT = re.compile(  # a number, if perhaps a dirty one; or a spreadsheet's error in place of one
    r"[-+(\u2212]?[$€£¥]? ?-?[.,]?\d([\d.,'\u2019\u00a0\u202f]| \d{3})*+([eE][-+]?\d+)? ?[%$€£¥)]?"
    r"|[-+]?[iI]nf(inity)?|#[A-Z/0]+[!?]"
)
NUMERAL = re.compile(r"-?\d+")
DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\3(\d{4}|\d\d)"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([T ]\d\d?:\d\d.*)?|\d\d?:\d\d:\d\d(\.\d+)?"
)
IDENTIFIER_NAME = re.compile(r"(?i:(.*[_ .])?id|rownames|unnamed: 0)|.*[a-z](Id|ID)")
NUMBER, CATEGORY, NUMERALS = "number", "category", "numerals"

Part = TypeVar("Part")


@dataclass(frozen=True)
class TableOptions:
    """The parameters that say how to read a table. The mean takes no categories."""

    categorical: frozenset[str] = frozenset()
    interactions: tuple[tuple[str, str], ...] = ()
    missing: str | None = None
    takes_categories: bool = False
    half_life_is_duration: bool = False

    def named(self) -> set[str]:
        return {*self.categorical, *chain(*self.interactions)}

    def differences(self, other: "TableOptions") -> str:
        return ", ".join(name for name, ours in vars(self).items() if ours != getattr(other, name))


@dataclass(frozen=True)
class Features:
    """Each feature's kind, in order. NUMERALS are a category whose text is all whole numbers."""

    kinds: Mapping[str, str]
    left_out: Mapping[str, str] = field(default_factory=dict)  # with what each holds

    @property
    def numbers(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind == NUMBER]

    @property
    def categories(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind != NUMBER]

    def split(self, cells: Cells, in_place: bool = False) -> tuple[Any, dict[str, Coded]]:
        """The numbers, as a new matrix in Fortran order or else as they are, and the categories."""
        columns = [as_numbers(cells.columns[name], name) for name in self.numbers]
        if in_place and columns:
            numbers: Any = ColumnList(columns)
        else:
            numbers = np.array(columns, np.float64).reshape(len(columns), cells.n_rows).T
        categories = {name: as_coded(cells.columns[name], name) for name in self.categories}
        return numbers, categories


def is_numeral(label: str) -> bool:
    return label in NO_NUMBER or bool(NUMERAL.fullmatch(label))


def in_words(left_out: Mapping[str, str]) -> str:
    return ", ".join(f"{quoted(name)} ({holds})" for name, holds in left_out.items())


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(quoted(name) for name in names[:MOST_LISTED])
    return shown if len(names) <= MOST_LISTED else f"{shown}, ..."


def head_size(n_columns: int) -> int:
    return min(HEAD_ROWS, HEAD_CELLS // max(n_columns, 1))


def look_ahead(
    parts: Iterable[tuple[Cells, Part]], options: TableOptions, are_named: bool
) -> tuple[list[tuple[Cells, Part]], Iterator[tuple[Cells, Part]]]:
    """As many of a stream's first parts as `choose_features` needs, and the rest."""
    head: list[tuple[Cells, Part]] = []
    rest, n_rows = iter(parts), 0
    for cells, part in rest:
        n_rows += cells.n_rows
        is_clear = not head and not any(
            is_doubtful(name, column, are_named)
            for name, column in cells.columns.items()
            if name not in options.categorical
        )
        if is_clear or n_rows >= head_size(len(cells.columns)):
            return [*head, (cells, part)], rest
        head.append(deepcopy((cells, part)))  # a generator may fill the same buffer again
    return head, rest


def is_doubtful(name: str, column: Column, is_named: bool) -> bool:
    if isinstance(column, Unusable):
        return False
    if isinstance(column, Coded):
        return not column.is_category and (not is_named or is_empty(column))
    return is_empty(column) or not is_named and bool(IDENTIFIER_NAME.fullmatch(name))


def choose_features(
    head: Sequence[Cells],
    options: TableOptions,
    are_named: bool,
    more_to_come: bool = False,
    from_text: bool = False,
) -> Features:
    """Judge the columns by the first rows. One that the user has named is never left out."""
    names, named = list(head[0].columns), options.named()
    if unknown := named - set(names):
        raise ValueError(
            f"categorical or interactions names {min(unknown)!r}, which is not among the features: "
            f"{listed(names)}"
        )
    starts = np.cumsum([0, *(cells.n_rows for cells in head)])
    sizes = np.maximum(head_size(len(names)) - starts[:-1], 0)
    is_enough = not more_to_come or starts[-1] >= FEWEST_ROWS
    kinds, left_out = {}, {}
    for name in names:
        parts = [cells.columns[name] for cells in head]
        kind = CATEGORY if name in options.categorical else kind_of(parts, from_text)
        if not (are_named or name in named) and (
            holds := why_no_feature(name, kind, parts, sizes, is_enough)
        ):
            left_out[name] = holds
        else:
            kinds[name] = kind if options.takes_categories else NUMBER
    if not kinds and (left_out or not options.takes_categories):
        but = f", having left out {in_words(left_out)}" if left_out else ""
        raise ValueError(f"there is no feature column{but}")
    return Features(kinds, left_out)


def kind_of(parts: list[Column], from_text: bool) -> str:
    texts = [part for part in parts if isinstance(part, Coded)]
    if any(part.is_category for part in texts):
        return CATEGORY
    if not texts:
        return NUMBER
    sample = first_cells(texts)
    if not sample:
        return NUMBER if from_text else CATEGORY
    if not are_amounts(sample):
        return CATEGORY
    is_all_text = all(isinstance(part, Coded) or is_empty(part) for part in parts)
    labels = chain.from_iterable(part.labels for part in texts)
    return NUMERALS if is_all_text and not from_text and all(map(is_numeral, labels)) else NUMBER


def are_amounts(sample: Counter[str]) -> bool:
    """Whether half of the cells, or of their distinct values, are numbers."""
    counts = [count for label, count in sample.items() if AMOUNT.fullmatch(label)]
    return not are_dates(sample) and (
        2 * len(counts) >= len(sample) or 2 * sum(counts) >= sample.total()
    )


def are_dates(sample: Counter[str]) -> bool:
    return 2 * sum(bool(DATE.fullmatch(label)) for label in sample) > len(sample)


def why_no_feature(name: str, kind: str, parts: list[Column], sizes: Any, is_enough: bool) -> str:
    for part in parts:
        if isinstance(part, Unusable):
            return part.holds
    shows_levels = kind == CATEGORY and any(any(getattr(part, "labels", ())) for part in parts)
    if is_enough and not shows_levels and all(map(is_empty, parts)):
        return "empty"
    if any(isinstance(part, Coded) and part.is_category for part in parts):
        return ""
    heads: list[Any] = [part[:size] for part, size in zip(parts, sizes, strict=True)]  # type: ignore[index]
    texts = [part for part in heads if isinstance(part, Coded)]
    sample = first_cells(texts)
    if are_dates(sample):
        return DATES
    if not is_enough or kind == NUMBER and (texts or not IDENTIFIER_NAME.fullmatch(name)):
        return ""
    if kind == NUMBER:
        numbers = np.concatenate(heads)
        numbers = numbers[numbers == numbers.round()]
        n_filled, n_distinct = len(numbers), len(np.unique(numbers))
    else:
        n_filled = sum(int(part.counts[filled(part)].sum()) for part in texts)
        shown = (part.labels[k] for part in texts for k in np.flatnonzero(part.counts).tolist())
        n_distinct = len(set(shown) - NO_NUMBER)
    if n_filled < FEWEST_IDENTIFIERS:
        return ""
    is_wordy = sum(len(label.split()) for label in sample) > FREE_TEXT_WORDS * len(sample)
    if is_wordy and n_distinct >= FREE_TEXT_SHARE * n_filled:
        return "free text"
    return "identifiers" if n_distinct >= IDENTIFIER_SHARE * n_filled else ""


def filled(column: Coded) -> Any:
    return np.array([label not in NO_NUMBER for label in column.labels])


def is_empty(column: Any) -> bool:
    if isinstance(column, Coded):
        return NO_NUMBER.issuperset(column.labels)
    return not isinstance(column, Unusable) and bool(
        np.isnan(column[:1]).all() and np.isnan(column).all()
    )


def first_cells(parts: Iterable[Coded]) -> Counter[str]:
    """The first filled cells."""
    sample: Counter[str] = Counter()
    for part in parts:
        codes = part.codes[filled(part)[part.codes]][: SAMPLE - sample.total()]
        sample.update(map(part.labels.__getitem__, codes.tolist()))
    return sample
