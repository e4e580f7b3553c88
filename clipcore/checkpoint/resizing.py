"""Adapting a loaded state to tuning constants that differ from those of the build that saved it."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import scipy

from clipcore._checks import require
from clipcore.checkpoint import format2
from clipcore.methods.columns import Extras, StoredLayout
from clipcore.methods.diagonal.method import DiagonalMethod
from clipcore.methods.diagonal.state import DiagonalState, check_state
from clipcore.methods.full.checks import check_columns
from clipcore.methods.full.clusters import n_buckets
from clipcore.methods.full.design import SKETCH
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.state import FullState
from clipcore.methods.mean.forgetting.method import (
    ForgettingMean,
    ForgettingState,
    compute_buffer_capacity,
    with_only,
)
from clipcore.methods.mean.method import MeanMethod, fits_in_buffer
from clipcore.methods.mean.state import MeanState
from clipcore.methods.settings import Settings


@singledispatch
def resize_state(state: Any, d: int, settings: Settings) -> Any:
    """Return a state of the same rows that `from_state` accepts. One that fits is unchanged."""
    return state


@resize_state.register
def resize_full_state(state: FullState, d: int, settings: Settings) -> FullState:
    """Keep the file's layout: neither off-diagonal terms nor shared buckets can be recovered."""
    check_columns(state.columns)
    stored_layout = read_layout(state, settings)
    if not matches_default_layout(stored_layout, state, settings):
        state = replace(state, columns=replace(state.columns, stored_layout=stored_layout))
    policy = state.guide
    if policy is None or policy.metric.directions.shape[1] == SKETCH:
        return state
    # Repeat or drop directions. They only set sampling probabilities, until the next refresh.
    count = policy.metric.directions.shape[1]
    require(count, "in state.guide.metric, 'directions' is empty")
    directions = policy.metric.directions.take(np.arange(SKETCH) % count, axis=1)
    metric = replace(policy.metric, directions=directions * np.sqrt(count / SKETCH))
    return replace(state, guide=replace(policy, metric=metric))


def read_layout(state: FullState, settings: Settings) -> StoredLayout:
    sparse_count = len(state.columns.groups)
    eliminating = StoredLayout(sparse_count, False, True, 1)
    layout = Layout(settings, replace(state.columns, stored_layout=eliminating))
    size, level_count = layout.size, layout.size - len(layout.small)
    factored_count = format2.infer_factored_count(size, level_count, settings.preconditioner)
    if quadratic := state.archive.quadratic if state.archive else state.summary:
        factored_count = len(quadratic.curvature.small)
    sums = state.cluster_sums
    bucket_count = format2.infer_bucket_count(size) if sums is None else len(sums)
    require(
        bucket_count.bit_count() == 1,
        f"'cluster_sums' must have a power of 2 for its row count, got {bucket_count}",
    )
    return StoredLayout(sparse_count, not factored_count, factored_count < size, bucket_count)


def matches_default_layout(stored: StoredLayout, state: FullState, settings: Settings) -> bool:
    try:
        layout = Layout(settings, state.columns)
    except ValueError:  # too many coefficients for a constraint
        return False
    return (
        layout.is_wide == stored.is_matrix_free
        and (len(layout.small) < layout.size) == stored.eliminates_category
        and (not state.is_clustered() or n_buckets(layout) == stored.bucket_count)
    )


@resize_state.register
def resize_diagonal_state(state: DiagonalState, d: int, settings: Settings) -> DiagonalState:
    """Replay a complete pilot, which only format 1 stores. Pad or truncate the history."""
    pilot = state.held
    if pilot is not None and len(pilot.X) >= format2.infer_pilot_capacity(d):
        check_state(state)
        method = DiagonalMethod(d, settings)
        method.update(pilot.X, pilot.y, pilot.weights)
        return method.state(True)
    history = DiagonalMethod(1, replace(settings, constraint=None)).state(True).history
    return replace(state, history=np.vstack([history, state.history])[-len(history) :])


@resize_state.register
def resize_mean_state(state: MeanState, d: int, settings: Settings) -> MeanState:
    """Replay buffered rows that exceed the buffer's capacity."""
    rows = state.held
    if rows is None or fits_in_buffer(d, len(rows.weights), len(rows.values)):
        return state
    count = len(rows.weights)
    initial = replace(state, held=None, n_rows=state.n_rows - count, n_repeats=0)
    method = MeanMethod.from_state(d, settings, initial)
    X = scipy.sparse.csr_array((rows.values, rows.columns, rows.starts), (count, d))
    clusters = rows.keys() if state.scatter and state.scatter.is_clustered else None
    extras = Extras(positions=rows.positions, clusters=clusters)
    method.update(X, None, rows.weights, False, None, extras)
    require(method.n_rows == state.n_rows, "in state.held, 'weights' must be positive")
    return replace(
        method.state(True),
        log_weight=state.log_weight,
        n_given=state.n_given,
        n_repeats=state.n_repeats,
    )


@resize_state.register
def resize_forgetting_state(state: ForgettingState, d: int, settings: Settings) -> ForgettingState:
    """Replay buffered rows that exceed the buffer's capacity."""
    count = len(state.rows)
    if count <= compute_buffer_capacity(d):
        return state
    initial = replace(with_only(state, state.pools, state.pooled_at), n_rows=state.n_rows - count)
    method = ForgettingMean.from_state(d, settings, initial)
    extras = Extras(positions=state.positions, times=state.times if state.is_timed else None)
    method.update(state.rows, None, state.weights, False, None, extras)
    require(method.n_rows == state.n_rows, "in state, 'weights' must be positive")
    return replace(method.state(True), n_given=state.n_given)
