"""Weights that halve. A row whose weight has decayed to d counts as d copies of itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.state import FullState
from clipcore.methods.settings import Settings

LIFETIME = 20  # half-lives, after which a row is dropped; one that has to stay decays no further
LATEST_ROWS = 1024  # stay after any gap, for what the rows to come have not yet shown
LEVEL_LIFETIME = 4  # half-lives before a quiet level's last row, within which its rows stay


def compute_decays(times: Array, clock: float, half_life: float) -> Array:
    return np.exp2(((times - clock) / half_life).clip(-LIFETIME, 0))


def decays(settings: Settings, state: FullState) -> Any:
    if settings.half_life is None:
        return 1.0
    return compute_decays(state.sample.times, state.clock, settings.half_life)


def find_live_rows(
    times: Array, clock: float, half_life: float, list_entries: Callable[[], tuple[Any, Any]]
) -> Any:
    """Mark the rows that have not expired. `list_entries` gives each entry's row and column."""
    is_live = times >= clock - LIFETIME * half_life
    if is_live.all():
        return is_live
    is_live[np.argsort(times, kind="stable")[-LATEST_ROWS:]] = True
    rows, columns = list_entries()
    if len(columns):
        last = np.full(columns.max() + 1, -np.inf)
        np.maximum.at(last, columns, times[rows])
        is_live[rows[times[rows] >= last[columns] - LEVEL_LIFETIME * half_life]] = True
    return is_live


def without_old_rows(settings: Settings, state: FullState) -> FullState:
    sample, entries = state.sample, state.sample.entries
    if settings.half_life is None or len(sample) <= LATEST_ROWS:
        return state
    is_live = find_live_rows(
        sample.times, state.clock, settings.half_life, lambda: (entries.rows(), entries.columns)
    )
    return state if is_live.all() else replace(state, sample=sample.take(np.flatnonzero(is_live)))


def as_of_now(layout: Layout, state: FullState, decays: Array) -> FullState:
    """The state with its sums decayed to the clock. Its weight is then the sample's estimate."""
    if state.frame is not None:
        state = state.in_frame(layout, replace(state.frame, time=state.clock))
    weight = state.sample.weights * decays @ (1 / state.sample.chances)
    weight += state.archive.weight if state.archive else 0
    return replace(state, weight=float(weight), has_totals=False)
