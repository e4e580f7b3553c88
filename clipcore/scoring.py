"""A batch's scores and predictions, from a schema and an estimate."""

from typing import Any

from clipcore._checks import Array
from clipcore.data.batch import Batch
from clipcore.data.schema import Schema
from clipcore.inference import prediction
from clipcore.methods.estimate import Estimate
from clipcore.methods.settings import Settings


def scores(batch: Batch, schema: Schema, estimate: Estimate) -> Array:
    """One for each row that was read. A row that was skipped gets NaN."""
    if schema.encoding is None:
        found = prediction.scores(estimate, batch.X)
    else:
        found = schema.encoding.scores(estimate.coef, batch) + estimate.intercept
        found = found[:, 0] if len(estimate.coef) == 1 else found
    if batch.offsets is not None:
        schema.check_takes_offsets()
        found += batch.offsets
    return with_skipped(found, batch)


def with_skipped(found: Array, batch: Batch) -> Array:
    return found if batch.complete is None else prediction.with_gaps(found, batch.complete)


def predictions(found: Array, schema: Schema, settings: Settings) -> Any:
    """From scores: the likeliest class, or the target's mean or quantile."""
    if schema.classes is not None:
        return schema.classes.take(found > 0 if found.ndim == 1 else found.argmax(axis=1))
    return prediction.finite_exp(found) if getattr(settings.oracle, "log_link", False) else found


def require_every_row(batch: Batch) -> None:
    if batch.n_skipped:
        raise ValueError(
            f"X contains NaN at row {batch.complete.argmin()}, which therefore has no class; "
            'use predict_proba, or missing="indicator"'
        )
