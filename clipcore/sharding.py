"""Models of separate rows: merging them, and passes over partitions that lie elsewhere."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from clipcore import admission
from clipcore.data.batch import Batch
from clipcore.data.encoding import Encoding
from clipcore.methods.method import Method
from clipcore.model import Model


def merge(shards: Sequence[Model]) -> Model:
    """A new model that stands for all the shards' rows. It has the first one's parameters."""
    first = shards[0]
    for shard in shards[1:]:
        require_alike(first, shard)
    whole, methods = copy.copy(first), [shard.method for shard in shards]
    if encodings := [shard.schema.encoding for shard in shards if shard.schema.encoding]:
        encoding, places = Encoding.merge(encodings)
        whole.schema = replace(first.schema, encoding=encoding)
        methods = [copy.deepcopy(shard).method for shard in shards]
        for method, own_places in zip(methods, places, strict=True):
            admission.add_columns(method, encoding.columns, own_places)
    if first.schema.is_timed:
        last_time = max(shard.schema.last_time or 0.0 for shard in shards)
        whole.schema = replace(whole.schema, last_time=last_time)
    whole.method = first.method.merged(methods, first.settings)
    whole.n_unlearnt = sum(shard.n_unlearnt for shard in shards)
    return whole


def require_alike(first: Model, shard: Model) -> None:
    if shard.kind is not first.kind:
        raise ValueError(f"cannot merge a {first.kind.title} and a {shard.kind.title}")
    settings = replace(shard.settings, total_rows=first.settings.total_rows)
    differing = (
        first.options.differences(shard.options)
        or first.schema.differences(shard.schema)
        or first.settings.differences(settings)
    )
    if differing:
        raise ValueError(f"cannot merge: {differing} differs")
    if type(shard.method) is not type(first.method):  # a loaded model keeps its file's method
        raise ValueError(
            f"cannot merge: one shard uses the {first.method.kind} method and another the "
            f"{shard.method.kind} method"
        )
    if first.settings.half_life and not first.schema.is_timed:
        raise ValueError(admission.NEEDS_CLOCK)


def fit_partitions(
    model: Model, spread: Callable[[Model], Model], n_rows: int, n_read: int
) -> None:
    """Give a new model `n_read` rows that lie elsewhere, of which `n_rows` have weight.

    For each pass, `spread(start)` gives each partition to a copy of `start`, and merges those.
    """
    assert not model.n_rows
    blank = copy.copy(model)
    # Shards are pickled on their way, and must arrive with their rows.
    blank.set_parameters(total_rows=model.parameters["total_rows"] or n_rows, keep_rows=True)
    whole = spread(blank)

    def read(start: Method) -> Method:
        reader = spread(whole.for_another_pass(start))
        whole.require_same_levels(reader)
        return start.merged([reader.method], model.settings)

    settings = model.kind.settings(model.parameters, whole.schema.classes)
    model.method = whole.method.merged([whole.method], settings)
    model.schema, model.settings = whole.schema, settings
    model.n_unlearnt = n_read - model.n_rows
    model.report_left_out()
    model.read_again(read)


def learn_partition(shard: Model, batch: Batch, classes: Any, is_first_pass: bool) -> None:
    with shard.admitting(batch, classes, more_to_come=False, reports=False) as rows:
        rows.feed(shard.method, is_first_pass and shard.shuffles())
