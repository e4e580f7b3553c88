"""From a table's features to a method's columns, and from coefficients back to scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clipcore._checks import Array, Indices
from clipcore._core.column_list import ColumnList
from clipcore.data.batch import Batch
from clipcore.data.cells import NOT_A_NUMBER, quoted
from clipcore.data.effects import Category, Crossing, EncodedColumns, Gap, IdMaps, Rows, pair
from clipcore.data.features import NUMERALS, Features, TableOptions, is_numeral
from clipcore.data.levels import UNSEEN, Levels, check_count
from clipcore.methods.columns import Columns

Pair = tuple[str, str]
Product = tuple[str, ...]  # a dense column: one number, or two multiplied
Effect = Gap | Category | Crossing


@dataclass(frozen=True)
class Presence:
    """Of a number that may be missing."""

    n_missing: int = 0
    n_present: int = 0
    mean: float = 0.0  # of those present

    @classmethod
    def of(cls, numbers: Array, gaps: Any) -> "Presence":
        """The numbers have 0 for each gap."""
        n_missing = int(gaps.sum())
        n_present = len(numbers) - n_missing
        return cls(n_missing, n_present, float(np.sum(numbers / max(n_present, 1))))

    def __add__(self, other: "Presence") -> "Presence":
        n_present = self.n_present + other.n_present
        share = other.n_present / max(n_present, 1)
        mean = (1 - share) * self.mean + share * other.mean
        return Presence(self.n_missing + other.n_missing, n_present, mean)


@dataclass(frozen=True, eq=False)
class Encoding:
    """What rows with weight have shown of the features. Learning makes a new value."""

    features: Features
    interactions: tuple[Pair, ...]
    has_intercept: bool
    levels: dict[str, Levels]
    pairs: dict[Pair, Indices]  # as in `Crossing`
    presence: dict[str, Presence]  # empty, unless missing numbers get an indicator

    @classmethod
    def blank(cls, features: Features, options: TableOptions, has_intercept: bool) -> "Encoding":
        levels = dict.fromkeys(features.categories, Levels())
        crossed = [names for names in options.interactions if levels.keys() >= set(names)]
        if selves := [first for first, second in crossed if first == second]:
            raise ValueError(f"the category {selves[0]!r} cannot interact with itself")
        if not (features.kinds or has_intercept):
            raise ValueError("there is nothing to fit: no features, and no intercept")
        pairs = dict.fromkeys(crossed, np.empty(0, np.int64))
        indicated = features.numbers if options.missing == "indicator" else []
        presence = dict.fromkeys(indicated, Presence())
        return cls(features, options.interactions, has_intercept, levels, pairs, presence)

    # The layout. Dense columns come first, then each effect's sparse ones.

    @cached_property
    def parts(self) -> list[Product | Effect]:
        """In the order of the terms. Without an intercept, the first category stands in for it."""
        parts: list[Product | Effect] = []
        whole = None if self.has_intercept else next(iter(self.levels), None)
        for name in self.features.kinds:
            if name in self.levels:
                parts.append(Category(name, self.levels[name], has_reference=name != whole))
            else:
                parts.append((name,))
            if name in self.presence:
                parts.append(Gap(name, size=1 if self.presence[name].n_missing else 0))
        return parts + [self._interaction(*names) for names in self.interactions]

    def _interaction(self, first: str, second: str) -> Product | Effect:
        levels = self.levels
        if (first, second) in self.pairs:
            sides = Category(first, levels[first]), Category(second, levels[second])
            return Crossing(*sides, self.pairs[first, second])
        if first in levels:
            return Category(first, levels[first], number=second)
        if second in levels:
            return Category(second, levels[second], number=first, number_is_first=True)
        return first, second

    @cached_property
    def products(self) -> list[Product]:
        return [part for part in self.parts if isinstance(part, tuple)]

    @cached_property
    def effects(self) -> list[tuple[Any, int]]:
        """Each with the number of its first sparse column."""
        effects = [part for part in self.parts if not isinstance(part, tuple)]
        starts = np.cumsum([0, *(effect.size for effect in effects)])
        return list(zip(effects, starts.tolist(), strict=False))

    @property
    def n_sparse(self) -> int:
        return sum(effect.size for effect, _ in self.effects)

    @cached_property
    def columns(self) -> Columns:
        n_dense, groups = len(self.products), np.full(self.n_sparse, -1)
        grouped = [(effect, start) for effect, start in self.effects if not isinstance(effect, Gap)]
        for group, (effect, start) in enumerate(grouped):
            groups[start : start + effect.size] = group
        dense = iter(np.arange(n_dense)[:, None])
        sparse = (n_dense + start + effect.kept() for effect, start in self.effects)
        terms = [next(dense if isinstance(part, tuple) else sparse) for part in self.parts]
        gaps = [
            (start, self.features.numbers.index(effect.name))
            for effect, start in self.effects
            if isinstance(effect, Gap) and effect.size
        ]
        pairs = np.array(gaps, np.int64).reshape(-1, 2)
        return Columns(n_dense, groups, np.concatenate([np.empty(0, np.int64), *terms]), pairs)

    def term_names(self, has_levels: bool = True) -> list[str]:
        """Without `has_levels`, the many names that have a level in brackets are left empty."""
        names = []
        for part in self.parts:
            if isinstance(part, tuple):
                names.append(":".join(part))
            else:
                names += part.names() if has_levels else [""] * len(part.kept())
        return names

    def places(self, old: "Encoding", maps: IdMaps | None = None) -> Indices:
        """Where the old sparse columns are now. Without `maps`, this one grew from the old."""
        maps = maps or {name: np.arange(len(levels)) for name, levels in old.levels.items()}
        places = [
            start + effect.places(earlier, maps)
            for (effect, start), (earlier, _) in zip(self.effects, old.effects, strict=True)
        ]
        return np.concatenate([np.empty(0, np.int64), *places])

    # Learning

    def learn(self, batch: Batch) -> tuple["Encoding", Rows]:
        """The encoding after the batch, and the batch's features in that encoding."""
        counted = slice(None) if batch.weights is None else batch.weights != 0
        levels, categories = {}, {}
        for name, column in batch.categories.items():
            if self.features.kinds[name] == NUMERALS:
                require_numerals(batch, name)
            counts = (column if batch.weights is None else column[counted]).counts
            check_count(repr(name), int(np.count_nonzero(counts)))
            levels[name], ids = self.levels[name].with_rows(
                name, column.labels, column.ranks, counts
            )
            categories[name] = EncodedColumns(column.codes, ids, len(levels[name]))
        rows = Rows(*self._get_numbers(batch), categories)
        pairs = {
            names: united(names, known, pair(*map(rows.get_ids, names))[counted])
            for names, known in self.pairs.items()
        }
        presence = {
            name: known + Presence.of(rows.numbers[name][counted], rows.gaps[name][counted])
            for name, known in self.presence.items()
        }
        return replace(self, levels=levels, pairs=pairs, presence=presence), rows

    def encode(
        self, rows: Rows, batch: Batch, centers: dict[str, float] | None = None
    ) -> tuple[Any, list[EncodedColumns]]:
        """Return the dense and the sparse columns. Interactions subtract their numbers' centers."""
        factors = rows
        if centers:
            centered = {name: np.subtract(rows.numbers[name], centers[name]) for name in centers}
            factors = replace(rows, numbers=rows.numbers | centered)
        categories = [effect.encode(factors) for effect, _ in self.effects if effect.size]
        return self._get_dense(rows, factors, batch), categories

    def _get_numbers(self, batch: Batch) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return each number with 0 for its missing values, and the masks of those."""
        numbers = dict(zip(self.features.numbers, batch.X.T, strict=True))
        gaps = {name: np.isnan(numbers[name]) for name in self.presence}
        filled = {name: np.where(gaps[name], 0, numbers[name]) for name in gaps if gaps[name].any()}
        return numbers | filled, gaps

    def _get_dense(self, rows: Rows, factors: Rows, batch: Batch) -> Any:
        columns = list(rows.numbers.values())
        if len(self.products) == len(columns) and not self.presence:
            return batch.X
        for first, second in self.products[len(columns) :]:
            with np.errstate(over="ignore", invalid="ignore"):
                columns.append(
                    np.multiply(factors.numbers[first], factors.numbers[second], dtype=np.float64)
                )
            huge = np.isinf(columns[-1])
            if batch.weights is not None:
                huge &= batch.weights != 0
            if huge.any():
                raise batch.error_at(huge.argmax(), f"{first}:{second}", "the product is too large")
        return ColumnList(columns) if isinstance(batch.X, ColumnList) else np.array(columns).T

    @staticmethod
    def merge(shards: Sequence["Encoding"]) -> tuple["Encoding", list[Indices]]:
        """The encoding of all the shards' rows, and the places in it of each one's columns."""
        first = shards[0]
        levels, pairs, presence = dict(first.levels), dict(first.pairs), dict(first.presence)
        all_maps: list[IdMaps] = [{}]
        for shard in shards[1:]:
            maps = {}
            for name, own in shard.levels.items():
                levels[name], maps[name] = levels[name].with_rows(
                    name, own.labels, own.ranks, own.counts
                )
            crossings = (effect for effect, _ in shard.effects if isinstance(effect, Crossing))
            for names, crossing in zip(shard.pairs, crossings, strict=True):
                pairs[names] = united(names, pairs[names], crossing.moved(maps))
            presence = {name: known + shard.presence[name] for name, known in presence.items()}
            all_maps.append(maps)
        whole = replace(first, levels=levels, pairs=pairs, presence=presence)
        return whole, [whole.places(*both) for both in zip(shards, all_maps, strict=True)]

    # Predicting

    def scores(self, coef: Array, batch: Batch) -> Array:
        """A row of scores for each row, without the intercept. `coef` has a row for each score."""
        numbers, gaps = self._get_numbers(batch)
        for name, known in self.presence.items():
            if not known.n_missing:  # then it has no indicator, and 0 would be taken at its word
                numbers[name] = np.where(gaps[name], known.mean, numbers[name])
        categories = {
            name: EncodedColumns(column.codes, self.levels[name].find(column.labels), 0)
            for name, column in batch.categories.items()
        }
        rows, n_dense = Rows(numbers, gaps, categories), len(self.products)
        by_column = np.zeros((n_dense + self.n_sparse, len(coef)))
        by_column[self.columns.terms] = coef.T
        scores = self._get_dense(rows, rows, batch) @ by_column[:n_dense]
        for effect, start in self.effects:
            if effect.size:
                scores += effect.scores(by_column[n_dense + start :][: effect.size], rows)
        return scores


def require_numerals(batch: Batch, name: str) -> None:
    """Otherwise the column may be one of numbers, which a dirty cell has turned into text."""
    column = batch.categories[name]
    dirty = ~np.fromiter(map(is_numeral, column.labels), bool)[column.codes]
    if dirty.any():
        label = column.labels[column.codes[dirty.argmax()]]
        problem = NOT_A_NUMBER.replace("a number", "a whole number like the others")
        raise batch.error_at(dirty.argmax(), name, f"{quoted(label)} {problem}")


def united(names: Pair, known: Indices, shown: Indices) -> Indices:
    pairs = np.sort(np.append(known, shown))
    pairs = pairs[np.diff(pairs, prepend=UNSEEN) > 0]
    check_count(f"the interaction of {names[0]!r} and {names[1]!r}", len(pairs))
    return pairs
