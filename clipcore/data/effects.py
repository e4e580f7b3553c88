"""The parts of a table's model that have sparse columns: categories, their interactions, and gaps.

Each has `size` columns, of which a row has at most one. `kept` lists those that have a coefficient.
`encode` gives each row's column (or UNSEEN) and value. `scores` takes a row of coefficients for
each column, and gives a row of scores for each row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.data.levels import UNSEEN, Levels
from clipcore.solvers.newton.rows import Category as EncodedColumns

SHIFT = 32  # a pair of levels is the first's id, shifted, plus the second's
MISSING = "missing"  # an empty cell, in a term's name

IdMaps = dict[str, Indices]  # for each category, its old levels' new ids


@dataclass(frozen=True)
class Rows:
    """A batch's features by name. An empty number is 0, and is marked in `gaps`."""

    numbers: dict[str, Array]
    gaps: dict[str, Any]
    categories: dict[str, EncodedColumns]

    def get_ids(self, name: str) -> Indices:
        return self.categories[name].code_to_level.take(self.categories[name].codes)


@dataclass(frozen=True)
class Gap:
    """The indicator that a number is missing, which has a column once some row has shown that."""

    name: str
    size: int

    def kept(self) -> Indices:
        return np.arange(self.size)

    def names(self) -> list[str]:
        return [f"{self.name}[{MISSING}]"] * self.size

    def encode(self, rows: Rows) -> EncodedColumns:
        is_missing = rows.gaps[self.name]
        return EncodedColumns(is_missing.view(np.int8), np.array([UNSEEN, 0]), 1, is_missing)

    def scores(self, coef: Array, rows: Rows) -> Array:
        return rows.gaps[self.name][:, None] * coef

    def places(self, old: "Gap", maps: IdMaps) -> Indices:
        return old.kept()


@dataclass(frozen=True)
class Category:
    """A category's own effect; or with a `number`, that number's slope at each level."""

    name: str
    levels: Levels
    has_reference: bool = True
    number: str | None = None
    number_is_first: bool = False

    @property
    def size(self) -> int:
        return len(self.levels)

    def kept(self) -> Indices:
        order = self.levels.order()
        return order[1:] if self.has_reference else order

    def names(self) -> list[str]:
        names = self.names_of(self.kept())
        if self.number is None:
            return names
        if self.number_is_first:
            return [f"{self.number}:{name}" for name in names]
        return [f"{name}:{self.number}" for name in names]

    def names_of(self, ids: Indices) -> list[str]:
        return [f"{self.name}[{label or MISSING}]" for label in self.levels.labels[ids]]

    def encode(self, rows: Rows) -> EncodedColumns:
        columns = rows.categories[self.name]
        return (
            columns if self.number is None else columns._replace(values=rows.numbers[self.number])
        )

    def shares(self) -> Array:
        return self.levels.counts / self.levels.counts.sum()

    def scores(self, coef: Array, rows: Rows) -> Array:
        effects = np.vstack([coef, self.shares() @ coef])  # UNSEEN picks the last: the average
        scores = effects.take(rows.get_ids(self.name), axis=0)
        return scores if self.number is None else scores * rows.numbers[self.number][:, None]

    def places(self, old: "Category", maps: IdMaps) -> Indices:
        return maps[self.name]


@dataclass(frozen=True)
class Crossing:
    """Two categories' interaction, with a column for each pair of levels that a row has shown."""

    first: Category
    second: Category
    pairs: Indices  # sorted

    @property
    def size(self) -> int:
        return len(self.pairs)

    def kept(self) -> Indices:
        firsts, seconds = unpair(self.pairs)
        down = self.first.levels.order().argsort()[firsts]
        across = self.second.levels.order().argsort()[seconds]
        order = np.lexsort((down, across))
        return order[(down[order] > 0) & (across[order] > 0)]

    def names(self) -> list[str]:
        firsts, seconds = unpair(self.pairs[self.kept()])
        halves = self.first.names_of(firsts), self.second.names_of(seconds)
        return [f"{first}:{second}" for first, second in zip(*halves, strict=True)]

    def find_columns(self, rows: Rows) -> Indices:
        pairs = pair(rows.get_ids(self.first.name), rows.get_ids(self.second.name))
        columns = self.pairs.searchsorted(pairs).clip(max=self.size - 1)
        return np.where(self.pairs[columns] == pairs, columns, UNSEEN)

    def encode(self, rows: Rows) -> EncodedColumns:
        code_to_level = np.append(np.arange(self.size), UNSEEN)
        return EncodedColumns(self.find_columns(rows), code_to_level, self.size)

    def scores(self, coef: Array, rows: Rows) -> Array:
        """An unseen level is averaged over the known ones. A new pair of known ones adds 0."""
        scores = np.vstack([coef, np.zeros_like(coef[:1])])[self.find_columns(rows)]
        firsts, seconds = unpair(self.pairs)
        sides = (self.first, firsts), (self.second, seconds)
        for (lost, lost_ids), (other, other_ids) in (sides, sides[::-1]):
            if (unseen := rows.get_ids(lost.name) == UNSEEN).any():
                averages = np.zeros((other.size + 1, coef.shape[1]))
                np.add.at(averages, other_ids, coef * lost.shares()[lost_ids, None])
                averages[UNSEEN] = other.shares() @ averages[:-1]
                scores[unseen] = averages[rows.get_ids(other.name)[unseen]]
        return scores

    def moved(self, maps: IdMaps) -> Indices:
        firsts, seconds = unpair(self.pairs)
        return pair(maps[self.first.name][firsts], maps[self.second.name][seconds])

    def places(self, old: "Crossing", maps: IdMaps) -> Indices:
        return self.pairs.searchsorted(old.moved(maps))


def pair(firsts: Indices, seconds: Indices) -> Indices:
    """Negative if either is UNSEEN."""
    return firsts << SHIFT | seconds


def unpair(pairs: Indices) -> tuple[Indices, Indices]:
    return pairs >> SHIFT, pairs & (1 << SHIFT) - 1
