"""Merging shards: add their summaries, and unite their samples."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from clipcore.methods.full.alignment import align_layouts
from clipcore.methods.full.frame import Frame
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.refresh import refreshed
from clipcore.methods.full.sample import unite
from clipcore.methods.full.state import FullState
from clipcore.methods.settings import Settings


@np.errstate(all="ignore")
def merged_state(settings: Settings, states: list[FullState]) -> FullState:
    """The shards of a further pass share their frame and guide, which the result keeps."""
    if len(states) == 1:
        return states[0]
    states = align_layouts(settings, states)
    layout = Layout(settings, states[0].columns)
    n_rows = sum(state.n_rows for state in states)
    is_pinned = all(state.guide and n_rows <= state.guide.pinned_for for state in states)
    if not is_pinned and (frames := [state.frame for state in states if state.frame]):
        frame = covering(frames)
        states = [state.in_frame(layout, frame) for state in states]
    states = sorted(states, key=lambda state: (state.guide is None, -state.n_rows))
    summaries = [state.summary for state in states if state.summary]
    buckets = [state.cluster_sums for state in states if state.cluster_sums is not None]
    archives = [state.archive for state in states if state.archive]
    merged = replace(
        states[0],
        sample=unite([state.sample for state in states]),
        capacity=max(state.capacity for state in states),
        n_rows=n_rows,
        clock=max(state.clock for state in states),
        n_offered=sum(state.n_offered for state in states),
        weight=sum(state.weight for state in states),
        target_total=float(np.nan_to_num(sum(state.target_total for state in states))),
        has_totals=all(state.has_totals for state in states),
        cluster_sums=reduce(add, buckets) if buckets else None,
        summary=reduce(add, summaries) if summaries else None,
        archive=reduce(add, archives) if archives else None,
    )
    if merged.guide and not is_pinned:
        # The guide is of another frame, so it holds every row until a refresh.
        guide = replace(merged.guide, pinned_for=0, gains=np.ones_like(merged.guide.gains))
        merged = replace(merged, guide=guide)
    return refreshed(settings, merged) if len(merged.sample) > merged.capacity else merged


def covering(frames: list[Frame]) -> Frame:
    """A frame in which none of these is large. A column may vary only between the shards."""
    first, d = frames[0], len(frames[0].centre)
    sizes = np.max([np.where(frame.counts > 0, 1 / frame.scale, 0) for frame in frames], axis=0)
    sizes[:d] = np.maximum(sizes[:d], np.ptp([frame.centre for frame in frames], axis=0))
    counts = np.maximum(sum(frame.counts for frame in frames), sizes > 0)
    scale, unit = np.where(sizes > 0, 1 / sizes, 1), max(frame.unit for frame in frames)
    return replace(
        first, scale=scale, counts=counts, unit=unit, time=max(frame.time for frame in frames)
    )
