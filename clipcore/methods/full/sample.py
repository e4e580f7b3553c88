"""The rows that a model holds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.columns import Entries


@dataclass(frozen=True)
class Sample:
    """Rows as they were given, each held with some `chance`.

    A row whose chance is 1 is exact. Any other is in the summary too, expanded about its `scores`
    and `scales`, and had these `odds` of counting in the summary's curvature.
    """

    rows: Array
    entries: Entries
    targets: Array
    weights: Array
    offsets: Array
    positions: Array
    clusters: Array  # a key that is never 0, or 0 in a model without clusters
    times: Array
    chances: Array
    odds: Array
    scales: Array
    scores: Array  # a column for each score

    @classmethod
    def empty(cls, d: int, n_scores: int) -> "Sample":
        parts = dict.fromkeys(ARRAYS, np.empty(0))
        parts.update(rows=np.empty((0, d)), scores=np.empty((0, n_scores)))
        return cls(entries=Entries.none(0), **parts)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Indices) -> "Sample":
        parts = {name: getattr(self, name).take(rows, axis=0) for name in ARRAYS}
        return Sample(entries=self.entries.take(rows), **parts)


ARRAYS = [field.name for field in fields(Sample) if field.name != "entries"]


def unite(samples: Sequence[Sample]) -> Sample:
    samples = [sample for sample in samples if len(sample)] or samples[:1]
    if len(samples) == 1:
        return samples[0]
    parts = {name: np.concatenate([getattr(s, name) for s in samples]) for name in ARRAYS}
    return Sample(entries=Entries.stack([sample.entries for sample in samples]), **parts)
