"""Opening a source with the columns that a model needs of it."""

from collections.abc import Sequence
from typing import Any

from clipcore import admission
from clipcore.data.columns import Columns, choose_columns
from clipcore.data.schema import ROLES
from clipcore.data.source import Source, as_array_source
from clipcore.model import Model


def open_source(
    model: Model,
    source: Any,
    target: str | None = None,
    features: Sequence[str] | None = None,
    weight: str | None = None,
    offset: str | None = None,
    cluster: str | None = None,
    time: str | None = None,
    **options: Any,
) -> Source:
    """Open rows to learn from. A role that is None stays the model's own, and "" is none.

    The options are those of `TableSource`.
    """
    arrays, source = as_array_source(source, model.reader())
    if arrays is not None:
        if any(name is not None for name in (features, weight, offset, cluster, time)):
            raise ValueError(
                "arrays have no column names; give chunks as "
                "(X, y, weights, offsets, clusters, times)"
            )
        return arrays
    if offset and not model.kind.supervised:
        raise ValueError("an offset is only for a regression")
    if time and model.settings.half_life is None:
        raise ValueError(admission.NEEDS_HALF_LIFE)
    roles = dict(zip(ROLES, (target, weight, offset, cluster, time), strict=True))
    columns = wanted_columns(model, features, roles, model.kind.supervised)
    columns.labelled = model.kind.classifies
    return open_tables(source, columns, options)


def open_features(
    model: Model,
    source: Any,
    features: Sequence[str] | None,
    offset: str | None,
    keep: Sequence[str] = (),
    **options: Any,
) -> Source:
    """Open tables to predict for. A row of empty cells counts as a row."""
    columns = wanted_columns(model, features, {"offset": offset}, supervised=False)
    columns.keeps_empty_rows, columns.keep = True, keep
    return open_tables(source, columns, options)


def wanted_columns(model: Model, features: Any, roles: dict[str, Any], supervised: bool) -> Columns:
    schema = model.schema
    known = schema.features() if schema and schema.feature_names is not None else None
    if schema and schema.encoding and known is None:
        raise ValueError("the model's columns have no names, so it takes only arrays")
    if schema:
        roles = {r: getattr(schema, r) if name is None else name for r, name in roles.items()}
    columns = choose_columns(features, supervised, known, **roles)
    columns.options = model.options
    return columns


def open_tables(source: Any, columns: Columns, options: dict[str, Any]) -> Source:
    from clipcore.data.table_source import TableSource  # it needs pyarrow

    return TableSource(source, columns, **options)
