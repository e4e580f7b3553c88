"""Classes and levels that may be misspelled."""

from collections.abc import Iterable, Iterator
from unicodedata import normalize

import numpy as np

from clipcore.data.batch import Batch
from clipcore.data.schema import Schema

MOST_LEVELS = 10_000  # more than this are codes, in which case may well matter


def lookalikes(schema: Schema) -> Iterator[str]:
    """A warning for the classes, and for each category, that has such a pair."""
    labels = list(schema.codes)
    if len({str(label).casefold() for label in labels}) < len(labels):
        yield f"some of the classes {labels} differ only in case"
    for name, levels in schema.levels().items():
        if len(levels) <= MOST_LEVELS and (alike := first_alike(levels.labels)):
            yield f"{alike[0]!r} and {alike[1]!r} are separate levels of {name!r}; are they one?"


def first_alike(labels: Iterable[str]) -> tuple[str, str] | None:
    firsts: dict[str, str] = {}
    for label in labels:
        first = firsts.setdefault(normalize("NFKC", label).casefold().rstrip(".\0"), label)
        if first and first != label:
            return first, label
    return None


def unseen_levels(batch: Batch, schema: Schema) -> dict[str, str]:
    """For each category in which the batch has levels that the model lacks, one of them."""
    found = {}
    for name, levels in schema.levels().items():
        column = batch.categories[name]
        shown = (column.labels[k] for k in np.flatnonzero(column.counts).tolist())
        if (level := next((label for label in shown if label not in levels.ids), None)) is not None:
            found[name] = level
    return found
