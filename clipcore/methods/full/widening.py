"""A state among more sparse columns, as when new levels arrive."""

from dataclasses import replace

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.full.clusters import fewer_buckets, n_buckets
from clipcore.methods.full.frame import Frame
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.sample import Sample
from clipcore.methods.full.state import UNSEEN, Archive, FullState, Guide, Quadratic


class Widening:
    """From the `old` layout to the `new`, where `places` gives each old sparse column's number.

    `dense_indices` gives the new columns of the dense ones and the intercept, if they move.
    """

    def __init__(
        self, old: Layout, new: Layout, places: Indices, dense_indices: Indices | None = None
    ) -> None:
        self.old, self.new, self.places = old, new, places
        dense_indices = np.arange(old.d + 1) if dense_indices is None else dense_indices
        self.columns = np.append(dense_indices, old.d + 1 + places)
        coefficients = np.arange(old.n_scores)[:, None] * new.n_columns + self.columns
        self.coordinates = np.append(coefficients, np.arange(new.n_coefficients, new.size))

    def state(self, state: FullState) -> FullState:
        sums = state.cluster_sums
        if sums is not None:
            sums = self.by_coordinate(fewer_buckets(sums, n_buckets(self.new)))
        return replace(
            state,
            columns=self.new.columns,
            sample=self._sample(state.sample),
            frame=self.frame(state.frame) if state.frame else None,
            guide=self._guide(state.guide) if state.guide else None,
            summary=self._quadratic(state.summary) if state.summary else None,
            cluster_sums=sums,
            archive=self._archive(state.archive) if state.archive else None,
        )

    def by_sparse_column(self, values: Array, others: float = 0) -> Array:
        return spread_out(values, self.places, len(self.new.columns.groups), others)

    def by_column(self, values: Array, others: float = 0) -> Array:
        return spread_out(values, self.columns, self.new.n_columns, others)

    def by_coordinate(self, values: Array) -> Array:
        return spread_out(values, self.coordinates, self.new.size, 0)

    def frame(self, frame: Frame) -> Frame:
        scale, counts = self.by_column(frame.scale, 1), self.by_column(frame.counts)
        return replace(frame, scale=scale, counts=counts)

    def _sample(self, sample: Sample) -> Sample:
        if np.array_equal(self.places, np.arange(len(self.places))):
            return sample
        columns = self.places.astype(np.int32)[sample.entries.columns]
        return replace(sample, entries=replace(sample.entries, columns=columns))

    def _guide(self, guide: Guide) -> Guide:
        metric = replace(guide.metric, inverse=self.by_sparse_column(guide.metric.inverse, UNSEEN))
        bands = None if guide.bands is None else self.by_column(guide.bands)
        return replace(guide, metric=metric, bands=bands)

    def _gram(self, gram: Gram) -> Gram:
        return gram.moved(self.coordinates, self.new.size, self.new.small)

    def _quadratic(self, quadratic: Quadratic) -> Quadratic:
        point, gradient = map(self.by_coordinate, (quadratic.point, quadratic.gradient))
        return Quadratic(point, gradient, self._gram(quadratic.curvature))

    def _archive(self, archive: Archive) -> Archive:
        has_same_terms = len(self.columns) == self.new.n_columns and np.array_equal(
            self.columns[self.old.term_columns], self.new.term_columns
        )
        return replace(
            archive,
            quadratic=self._quadratic(archive.quadratic),
            scatter=self._gram(archive.scatter),
            squares=self.by_column(archive.squares),
            counts=self.by_column(archive.counts),
            reading=archive.reading if has_same_terms else None,
        )


def spread_out(values: Array, at: Indices, size: int, others: float) -> Array:
    whole = np.full((*values.shape[:-1], size), others, float)
    whole[..., at] = values
    return whole
