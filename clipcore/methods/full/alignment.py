"""Converting shards to one layout, as when some were saved under other tuning constants."""

from dataclasses import replace

import numpy as np
import scipy

from clipcore.methods.columns import Entries, StoredLayout
from clipcore.methods.full.archiving import folded_away
from clipcore.methods.full.clusters import n_buckets
from clipcore.methods.full.fitting import fit
from clipcore.methods.full.frame import Frame
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.sample import Sample
from clipcore.methods.full.state import FullState, Guide
from clipcore.methods.full.widening import Widening
from clipcore.methods.settings import Settings


def align_layouts(settings: Settings, states: list[FullState]) -> list[FullState]:
    """The common layout is factored, unless a shard has only the diagonal for some of its rows."""
    columns = min((state.columns for state in states), key=lambda columns: columns.n_dense)
    if all(s.columns.n_dense == columns.n_dense and not s.columns.stored_layout for s in states):
        return states
    layouts = [Layout(settings, state.columns) for state in states]
    shards = list(zip(layouts, states, strict=True))
    is_matrix_free = all(layout.is_wide for layout in layouts) or any(
        layout.is_wide and state.archive for layout, state in shards
    )
    common = StoredLayout(
        len(columns.groups),
        is_matrix_free,
        eliminates_category=all(len(layout.small) < layout.size for layout in layouts),
        bucket_count=min(map(n_buckets, layouts)),
    )
    target = Layout(settings, replace(columns, stored_layout=common))
    return [convert_layout(state, layout, target) for layout, state in shards]


def convert_layout(state: FullState, old: Layout, new: Layout) -> FullState:
    if new.is_wide and state.summary is not None:
        state = folded_away(fit(Problem(old, state), rough=False))
    if old.columns.n_dense == new.columns.n_dense:
        return Widening(old, new, np.arange(len(old.columns.groups))).state(state)
    return DenseToSparse(old, new).state(state)


class DenseToSparse(Widening):
    """Converts `Columns.dense(d)` to `Columns.sparse(d)`, whose columns are not centered."""

    def __init__(self, old: Layout, new: Layout) -> None:
        super().__init__(old, new, np.empty(0, np.int64), np.append(2 + np.arange(old.d), 1))

    def state(self, state: FullState) -> FullState:
        if (frame := state.frame) is not None:
            counts = np.where(np.append(frame.centre, 0) != 0, frame.counts[-1], frame.counts)
            uncentered = replace(frame, centre=np.zeros(self.old.d), counts=counts)
            state = state.in_frame(self.old, uncentered)
        return super().state(state)

    def frame(self, frame: Frame) -> Frame:
        return replace(super().frame(frame), centre=np.zeros(1))

    def _sample(self, sample: Sample) -> Sample:
        X = scipy.sparse.csr_array(sample.rows)
        entries = Entries(X.indptr.astype(np.int64), X.indices.astype(np.int32), X.data)
        return replace(sample, rows=np.zeros((len(sample), 1)), entries=entries)

    def _guide(self, policy: Guide) -> Guide:
        metric = replace(policy.metric, directions=policy.metric.directions[-2:])
        return super()._guide(replace(policy, metric=metric))
