"""The columns of a stream of dicts, which grow as keys and levels arrive."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from clipcore.events.reader import Reader
from clipcore.methods.columns import Columns

Event = Mapping[Any, Any]
Term = tuple[Any, ...]  # as in `Reader`

MOST_DENSE = 64  # of the first event's numbers
NUMBERS = -1  # the group of the other numbers
SPARE_SHARE = 4  # widening a method is dear, so a group grows by one column in this many


class Keys:
    def __init__(self, first: Event, categorical: Iterable[Any]) -> None:
        blank = Reader({}, {}, frozenset(categorical))
        blank.read(first)
        numbers = sorted((term[0] for term in blank.unknown if len(term) == 1), key=repr)
        dense = {key: j for j, key in enumerate(numbers[:MOST_DENSE])}
        self.reader = Reader(dense, {}, blank.categorical)
        self._groups: list[int] = []  # of each sparse column
        self._categories: dict[Any, int] = {}  # their groups
        self._spare: dict[int, list[int]] = {}  # each group's unused columns

    def columns(self) -> Columns:
        """Every level has a coefficient, since an event may lack the category altogether."""
        d, groups = self.reader.X.size, np.array(self._groups, np.int64)
        return Columns(d, groups, np.arange(d + len(groups)))

    def admit(self, terms: list[Term]) -> bool:
        """Give each term a column, and say whether there are more columns than before."""
        n_before, categories = len(self._groups), self._categories
        for term in sorted(terms, key=repr):
            group = NUMBERS if len(term) == 1 else categories.setdefault(term[0], len(categories))
            spare = self._spare.setdefault(group, [])
            if not spare:
                start, count = len(self._groups), 1 + self._groups.count(group) // SPARE_SHARE
                spare += reversed(range(start, start + count))
                self._groups += [group] * count
            self.reader.sparse[term] = spare.pop()
        return len(self._groups) > n_before

    def named(self, coef: list[float]) -> dict[Any, float]:
        """The coefficients by key, or for a level, by (key, value)."""
        dense, sparse, d = self.reader.dense, self.reader.sparse, self.reader.X.size
        places = {t[0] if len(t) == 1 else t: d + j for t, j in sparse.items()}
        return {name: coef[j] for name, j in (dense | places).items()}
