"""The levels of one category."""

from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array, Indices
from clipcore.data.cells import EMPTY

MOST_LEVELS = 5_000_000  # of a category, or of an interaction
UNSEEN = -1


@dataclass(frozen=True, eq=False)
class Levels:
    """A level's id is its place in the order of arrival. Learning makes a new value."""

    ids: dict[str, int] = field(default_factory=dict)
    labels: NDArray[Any] = field(default_factory=lambda: np.empty(0, object))
    ranks: Array = field(default_factory=lambda: np.empty(0))  # as in `Coded`
    counts: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # of rows
    alphabet: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # the ids, by label

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, labels: Any) -> Indices:
        return np.fromiter(map(self.ids.get, labels, repeat(UNSEEN)), np.int64, len(labels))

    def order(self) -> Indices:
        """The ids, the reference first and the empty cell last."""
        order = self.alphabet[self.ranks[self.alphabet].argsort(kind="stable")]
        is_empty = order == self.ids.get(EMPTY, UNSEEN)
        return np.append(order[~is_empty], order[is_empty])

    def with_rows(
        self, name: str, labels: Any, ranks: Array, counts: Indices
    ) -> tuple["Levels", Indices]:
        """The levels after so many more rows of each label, and each label's id."""
        levels, ids = self, self.find(labels) if self.ids else np.full(len(labels), UNSEEN)
        if len(new := np.flatnonzero((ids == UNSEEN) & (counts > 0))):
            levels, ids[new] = self._with_labels(name, np.asarray(labels, object)[new], ranks[new])
        totals = levels.counts.copy()
        np.add.at(totals, ids[counts > 0], counts[counts > 0])
        return replace(levels, counts=totals), ids

    def _with_labels(self, name: str, labels: Any, ranks: Array) -> tuple["Levels", Indices]:
        """Return the levels with these new labels, which may repeat, and each label's id."""
        order = np.array(sorted(range(len(labels)), key=labels.tolist().__getitem__))
        labels = labels[order]
        is_last = np.append(labels[:-1] != labels[1:], True)
        added, new_ids = labels[is_last], len(self) + np.arange(np.count_nonzero(is_last))
        check_count(repr(name), len(self) + len(added))
        ids = self.ids.copy()
        ids.update(zip(added.tolist(), new_ids.tolist(), strict=True))
        label_ids = np.empty(len(labels), np.int64)
        label_ids[order] = len(self) + np.cumsum(is_last) - is_last
        spots = self.labels.searchsorted(added, sorter=self.alphabet)
        levels = Levels(
            ids,
            np.append(self.labels, added),
            np.append(self.ranks, ranks[order[is_last]]),
            np.append(self.counts, np.zeros_like(new_ids)),
            np.insert(self.alphabet, spots, new_ids),
        )
        return levels, label_ids


def check_count(subject: str, n_levels: int) -> None:
    if n_levels > MOST_LEVELS:
        raise ValueError(
            f"{subject} has over {MOST_LEVELS:,} levels, which is the limit; group its rare levels"
        )
