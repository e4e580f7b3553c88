"""How a batch meets a model: the first one's schema and method, and any one's rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.data import effects
from clipcore.data.arrays import one_for_each_row
from clipcore.data.batch import Batch
from clipcore.data.centering import find_centers, get_interaction_map
from clipcore.data.encoding import Encoding
from clipcore.data.features import TableOptions
from clipcore.data.schema import Schema
from clipcore.data.times import in_units
from clipcore.methods.choice import choose_method
from clipcore.methods.columns import CenteredInteractions, Columns, Extras, convert_to_entries
from clipcore.methods.method import Method
from clipcore.methods.settings import Settings
from clipcore.solvers.newton.rows import Category

NEEDS_HALF_LIFE = "time is only for a model that forgets; give it a half_life"
NEEDS_CLOCK = "shards that forget are merged by their clocks, so with a half_life they need a time"


class Rows(NamedTuple):
    """A batch as a method takes it."""

    X: Any
    y: Any
    weights: Any
    extras: Extras
    categories: Sequence[Category] = ()  # the sparse columns
    table: effects.Rows | None = None  # the features by name, if they were encoded

    def feed(self, method: Method, scramble: bool = False) -> None:
        extras = self.extras
        if self.categories:
            extras = extras._replace(entries=convert_to_entries(self.categories, len(self.X)))
        method.update(self.X, self.y, self.weights, scramble, None, extras)


def first_schema(batch: Batch, classes: Any, options: TableOptions, settings: Settings) -> Schema:
    features, encoding = batch.features, None
    has_more_terms = batch.categories or options.interactions or options.missing == "indicator"
    if features is not None and (has_more_terms or not features.kinds):
        if settings.plan is not None:
            raise ValueError(
                "a plan needs one or more features, all of them numbers, with no interactions or "
                "indicators; encode the table first"
            )
        encoding = Encoding.blank(features, options, settings.intercept)
    return Schema(
        batch.n_features,
        batch.names,
        classes,
        is_clustered=batch.clusters is not None,
        last_time=None if batch.times is None else -np.inf,
        left_out=features.left_out if features else {},
        encoding=encoding,
        skips_gaps=options.missing == "skip",
    )


def new_method(schema: Schema, settings: Settings) -> Method:
    if schema.encoding is None:
        method = choose_method(schema.n_features, settings)(schema.n_features, settings)
        if schema.is_clustered:
            require_full_method("a cluster", method)
        if settings.frequency_weights:
            require_full_method("frequency_weights", method)
        if settings.half_life is not None:
            require_full_method("half_life", method)
        return method
    d = len(schema.encoding.products)
    method = choose_method(d, settings, is_table=True)(d, settings)
    widen(method, schema.encoding, schema.encoding)
    return method


def require_full_method(what: str, method: Method) -> None:
    if method.kind not in ("mean", "full"):
        raise ValueError(f'{what} needs no plan, and for a regression, preconditioner="full"')


def admit(
    batch: Batch, schema: Schema, settings: Settings, options: TableOptions, n_rows: int
) -> tuple[Schema, Rows]:
    """Check a batch. Return the schema once it is learnt, and its rows in that schema's columns.

    A method that has learnt all the `n_rows` before the batch can number the rows itself.
    """
    schema.check(batch)
    schema.check_clusters(batch)
    if batch.offsets is not None:
        schema.check_takes_offsets()
        if settings.plan is not None:
            raise ValueError("a plan takes no offset")
    check_clock(batch, schema, settings, options)
    times = None
    if schema.last_time is not None and batch.X.shape[0]:
        times = ordered_times(batch, schema.last_time, options)
        schema = replace(schema, last_time=float(times[-1]))
    X, y, table = batch.X, schema.targets(batch.y, batch.weights), None
    categories: Sequence[Category] = ()
    if schema.encoding is not None:
        encoding, table = schema.encoding.learn(batch)
        X, categories = encoding.encode(table, batch)
        schema = replace(schema, encoding=encoding)
    follows_on = batch.start == n_rows and not (batch.origin or batch.n_skipped)
    positions = None if follows_on else batch.positions()
    extras = Extras(None, batch.offsets, positions, batch.clusters, times)
    return schema, Rows(X, y, batch.weights, extras, categories, table)


def center_interactions(
    rows: Rows, batch: Batch, encoding: Encoding | None, settings: Settings
) -> CenteredInteractions | None:
    """None if no number needs it, or if the model would change, as a penalized one would."""
    if encoding is None or rows.table is None or settings.alpha or settings.constraint:
        return None
    numbers = dict(zip(encoding.features.numbers, batch.X.T, strict=True))
    centers = find_centers(encoding, numbers, batch.weights)
    if not centers:
        return None
    interaction_map = get_interaction_map(encoding, centers)
    if not settings.intercept and interaction_map[[len(encoding.products)]].count_nonzero():
        return None
    return CenteredInteractions(*encoding.encode(rows.table, batch, centers), interaction_map)


def check_clock(batch: Batch, schema: Schema, settings: Settings, options: TableOptions) -> None:
    if batch.times is None:
        if schema.is_timed:
            raise ValueError("the model's rows have times, so these need a time too")
        if options.half_life_is_duration:
            raise ValueError("half_life is a duration, so the rows need a time")
    elif settings.half_life is None:
        raise ValueError(NEEDS_HALF_LIFE)
    elif not schema.is_timed:
        raise ValueError("the model's rows have no times; to give a time, fit afresh")


def ordered_times(batch: Batch, last_time: float, options: TableOptions) -> Array:
    """Finite times that never fall. A row without weight takes a neighbour's, whatever its own."""
    times = in_units(batch.times, options.half_life_is_duration)
    weights = one_for_each_row("sample_weight", batch.weights, len(times))
    counts = np.ones(len(times), bool) if weights is None else weights != 0
    latest = np.maximum.accumulate(np.append(last_time, np.where(counts, times, -np.inf)))
    if (is_bad := counts & ~(np.isfinite(times) & (times >= latest[:-1]))).any():
        row = int(is_bad.argmax())
        problem = f"time is {batch.times[row]}"
        if np.isfinite(times[row]):
            problem = f"time runs backwards, to {batch.times[row]}; give the rows in order of time"
        raise batch.error_at(row, batch.table.roles["time"] if batch.table else None, problem)
    if last_time == -np.inf and counts.any():
        return np.maximum(latest[1:], times[counts.argmax()])
    return latest[1:]


def widen(method: Any, old: Encoding | None, new: Encoding | None) -> None:
    """Give a method the columns of an encoding that grew from its own."""
    if old is not None and new is not None:
        add_columns(method, new.columns, new.places(old))


def add_columns(method: Any, columns: Columns, indices: Indices) -> None:
    """Keep a loaded model's stored layout. `indices` has each old sparse column's new index."""
    method.widen(replace(columns, stored_layout=method.layout.columns.stored_layout), indices)
