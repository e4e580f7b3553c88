"""The classes of a stream of tables, whose labels may be text only because the file is."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from clipcore.data.batch import Batch
from clipcore.data.cells import CellError
from clipcore.data.labels import Labels, matches

HEAD = 1 << 20  # the classes are those among the rows of this many numbers
MOST_CLASSES = 1000  # more than this, unasked, is a column of measurements or of identifiers
WHOLE_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})(?=([.,]0*)?$)")


class UnknownLabel(CellError):
    """The start of the stream did not show this class."""


class OneClass(ValueError):
    """The start of the stream showed only one class."""


def with_classes(batches: Iterable[Batch], classes: Any) -> Iterator[tuple[Batch, Any]]:
    """Pair each batch with the classes: those given, or for tables, those of the first rows."""
    rest = iter(batches)
    for batch in rest:
        if batch.table is not None and batch.has_weight():
            yield from tables_with_classes(chain([batch], rest), classes)
        else:
            yield batch, classes


def tables_with_classes(batches: Iterator[Batch], classes: Any) -> Iterator[tuple[Batch, Any]]:
    if classes is None:
        classes, batches = classes_at_start(batches)
    classes = np.asarray(classes)
    for batch in batches:
        if batch.has_weight():
            batch = replace(batch, y=known_labels(batch, classes))
        yield batch, classes


def is_text(batch: Batch) -> bool:
    return batch.table is not None and batch.table.from_text


def classes_at_start(batches: Iterator[Batch]) -> tuple[Labels, Iterator[Batch]]:
    """The classes of the first rows, and the stream with those rows put back."""
    head, size = [], 0
    for batch in batches:
        head.append(batch)
        if batch.has_weight():
            size += len(batch.X) * max(batch.n_features, 1)
        if size >= HEAD:
            break
    classes = classes_in(head)
    if len(classes) == 1 and size >= HEAD and classes[0] in (0, 1):
        classes = np.array([0, 1], classes.dtype)
    if len(classes) == 1:
        raise OneClass(
            f"the first {sum(len(batch.X) for batch in head):,} rows have only the class "
            f"{classes.tolist()[0]!r}; list all the classes (classes=, or --classes)"
        )
    return classes, chain(head, batches)


def classes_in(batches: Iterable[Batch]) -> Labels:
    classes, from_text = None, False
    for batch in filter(Batch.has_weight, batches):
        labels = np.unique(batch.y if batch.weights is None else batch.y[batch.weights != 0])
        classes = labels if classes is None else np.union1d(classes, labels)
        from_text |= is_text(batch)
        if len(classes) > MOST_CLASSES:
            raise ValueError(
                f"the target has over {MOST_CLASSES:,} different values; if they really are "
                "classes, list them (classes=, or --classes)"
            )
    return np.array([]) if classes is None else read_classes(classes) if from_text else classes


def read_classes(words: Labels) -> Labels:
    """Labels from a text file are integers if they all look so, and otherwise stay text."""
    found = [WHOLE_NUMBER.match(word) for word in words]
    return np.unique([int(match[0]) for match in found if match] if all(found) else words)


def known_labels(batch: Batch, classes: Labels) -> Labels:
    """The batch's labels, in the type of the classes."""
    codes, known = matches(batch.y, classes.astype(str) if is_text(batch) else classes)
    if is_text(batch) and not known.all() and not isinstance(classes[0], str):
        words, which = np.unique(batch.y, return_inverse=True)
        codes, known = matches(np.array([as_number(word) for word in words])[which], classes)
    if batch.weights is not None:
        known |= batch.weights == 0
    if not known.all():
        row = int(known.argmin())
        problem = (
            f"the label {batch.y.tolist()[row]!r} is not among the classes {classes.tolist()}; "
            "list them all from the start (classes=, or --classes)"
        )
        raise UnknownLabel(problem, batch.row_number(row), origin=batch.origin)
    return classes[codes]


def as_number(word: str) -> float:
    match = WHOLE_NUMBER.match(word)
    return float(match[0]) if match else {"false": 0, "true": 1}.get(word.lower(), np.nan)
