"""Learning from a source of batches, in as many passes as the method asks for."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from clipcore._core.domain import target_domain
from clipcore.data import classes as stream_classes
from clipcore.data.batch import Batch
from clipcore.data.source import Source
from clipcore.data.spelling import lookalikes
from clipcore.methods.method import Method
from clipcore.model import Model

Watcher = Callable[[Source], Iterable[Batch]]  # wraps a pass, as a progress bar does


def learn_source(model: Model, source: Source, classes: Any = None, watch: Watcher = iter) -> None:
    """Learn from every batch. An error keeps the batches before it, and says so."""
    if classes is not None and not model.kind.classifies:
        raise ValueError("classes is only for a classifier")

    first_row = model.n_read

    def read(start: Method) -> Method:
        reader = model.for_another_pass(start)
        reader.n_unlearnt = first_row - reader.n_rows
        learn_batches(reader, watch(source), None)
        model.require_same_levels(reader)
        return start

    before = copy.deepcopy(model) if model.n_rows and source.repeatable else None
    with telling_what_was_learnt(model):
        first_pass(model, source, classes, watch)
        if model.n_rows and source.repeatable:
            model.read_again(read, before)
    if not model.n_rows:
        reason = f": {source.skipped()}" if source.n_skipped else ""
        raise ValueError(f"there are no rows to learn from{reason}")
    for doubt in lookalikes(model.schema):
        warnings.warn(doubt, stacklevel=3)
    model.n_skipped = source.n_skipped
    if source.n_skipped and model.options.missing != "skip":
        warnings.warn(source.skipped(), stacklevel=3)


def first_pass(model: Model, source: Source, classes: Any, watch: Watcher) -> None:
    """A new classifier that meets a class late starts over, if the source allows."""
    may_start_over = source.repeatable and classes is None and not model.n_rows
    try:
        learn_batches(model, watch(source), classes)
    except (stream_classes.UnknownLabel, stream_classes.OneClass):
        if not may_start_over:
            raise
        model.forget()
        model.n_unlearnt = 0
        classes = stream_classes.classes_in(watch(source))
        if len(classes) < 2:
            raise ValueError(f"the target has only one class: {classes.tolist()}") from None
        learn_batches(model, watch(source), classes)
        model.n_passes = 3  # the one given up, the one for the classes, and this


def learn_batches(model: Model, batches: Iterable[Batch], classes: Any) -> None:
    if model.kind.classifies:
        pairs = stream_classes.with_classes(batches, model.classes if classes is None else classes)
    else:
        pairs = ((batch, None) for batch in batches)
    for batch, classes in pairs:
        if batch.table is None:
            learn_chunk(model, batch, classes)
        elif batch.has_weight():
            learn_table(model, batch, classes)
        else:
            model.n_unlearnt += batch.end - batch.start


def learn_chunk(model: Model, batch: Batch, classes: Any) -> None:
    try:
        model.learn(batch, classes)
    except ValueError as error:
        raise ValueError(f"{batch.origin}: {error}") from error


def learn_table(model: Model, batch: Batch, classes: Any) -> None:
    assert batch.table is not None
    try:
        model.learn(batch, classes)
    except ValueError:
        numbers = replace(batch, y=None) if model.kind.classifies else batch
        numbers.check_cells(*target_domain(model.settings.oracle))
        raise
    model.schema = replace(model.schema, feature_names=batch.names, **batch.table.roles)


@contextmanager
def telling_what_was_learnt(model: Model) -> Iterator[None]:
    before = model.n_rows
    try:
        yield
    except BaseException as error:
        learnt = model.n_rows - before
        kept = f"keeps the first {learnt:,} rows that it learnt from this stream"
        error.add_note(f"The model {kept if learnt else 'is as it was'}.")
        raise
