"""What a state must satisfy before the compiled code may read it."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from clipcore._core.domain import target_domain
from clipcore.methods.columns import Columns, Entries
from clipcore.methods.estimate import TARGET
from clipcore.methods.full.capacity import MOST_BYTES_IF_WIDE
from clipcore.methods.full.clusters import n_buckets
from clipcore.methods.full.design import SKETCH
from clipcore.methods.full.estimate import Reason
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.sample import Sample
from clipcore.methods.full.state import FullState, Quadratic, Reading
from clipcore.methods.method import LARGEST_COUNT, require
from clipcore.methods.settings import Settings

LARGEST_KEY = 2**53
MAX_STORED_BYTES = 1 << 29  # bounds the capacity in a released file, whatever the tuning


def check_state(settings: Settings, state: FullState) -> None:
    check_finite(state, "state")
    check_columns(state.columns)
    layout = Layout(settings, state.columns)
    check_sample(layout, state.sample)
    archive, frame, guide = state.archive, state.frame, state.guide
    n_archived = archive.n_rows if archive else 0
    require(
        len(state.sample) + n_archived <= state.n_rows < LARGEST_COUNT
        and (len(state.sample) or archive or not state.n_rows or guide)
        and 0 <= state.n_offered < LARGEST_COUNT
        and (not archive or 0 <= archive.n_clipped <= n_archived > 0),
        "the state's counts of rows are wrong",
    )
    most = max(max(MOST_BYTES_IF_WIDE, MAX_STORED_BYTES) // layout.d, state.n_rows + 1)
    require(0 < state.capacity <= most, "the state's capacity is impossible")
    require(state.weight > 0 or not state.n_rows, "the state's weight is not positive")
    require(
        (guide is None) == (state.summary is None)
        and (frame is not None or guide is archive is None)
        and (guide is not None or (state.sample.chances == 1).all()),
        "the state lacks a part",
    )
    if frame is not None:
        check_shapes(frame, centre=layout.d, scale=layout.n_columns, counts=layout.n_columns)
        positive = (frame.scale > 0).all() and frame.unit > 0 and frame.usual_weight > 0
        require(positive and frame.log_link == layout.loss.log_link, "a scale is impossible")
    if guide is not None and state.summary is not None:
        check_quadratic(layout, state.summary)
        check_shapes(guide, gains=4, bands=layout.n_columns if layout.loss.kinked else ())
        check_shapes(guide.metric, directions=(layout.d + 1, SKETCH), balance=layout.n_scores)
        check_shapes(guide.metric, inverse=len(state.columns.groups))
    if archive is not None:
        check_quadratic(layout, archive.quadratic)
        check_gram(layout, archive.scatter)
        check_shapes(archive, squares=layout.n_columns, counts=layout.n_columns)
        if archive.reading is not None:
            check_reading(layout, archive.reading)
    if state.cluster_sums is not None:
        check_shapes(state, cluster_sums=(n_buckets(layout), layout.size))


def check_reading(layout: Layout, reading: Reading) -> None:
    n_terms, n = layout.terms.shape[1], reading.positions.size
    shape = layout.n_scores, n_terms + 1 if layout.settings.intercept else n_terms
    check_shapes(reading, coef=layout.terms.shape, intercept=layout.n_scores, errors=shape)
    check_shapes(reading, reasons=shape, open_sides=shape, centres=shape)
    check_shapes(reading, positions=n, columns=n, influence=n, clipped=n)
    require(
        np.isin(reading.reasons, range(len(Reason))).all()
        and np.isin(reading.columns, range(TARGET, layout.terms.shape[1])).all(),
        "the state's reading has an unknown code",
    )


def check_finite(value: Any, name: str) -> None:
    if is_dataclass(value):
        for field in fields(value):
            check_finite(getattr(value, field.name), field.name)
    elif isinstance(value, float | np.ndarray):
        require(np.isfinite(value).all(), f"the state's {name!r} has an impossible value")


def check_shapes(part: Any, **shapes: int | tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        shape = shape if isinstance(shape, tuple) else (shape,)
        require(np.shape(getattr(part, name)) == shape, f"{name!r} must have shape {shape}")


def check_columns(columns: Columns) -> None:
    terms, n_columns = columns.terms, columns.n_dense + columns.groups.size
    require(
        columns.groups.ndim == terms.ndim == 1
        and 0 <= columns.n_dense <= len(terms)
        and ((terms >= 0) & (terms < n_columns)).all()
        and ((columns.groups >= -1) & (columns.groups < n_columns)).all()
        and columns.gaps.shape[1:] == (2,)
        and ((columns.gaps >= 0) & (columns.gaps < [columns.groups.size, columns.n_dense])).all(),
        "the state's columns are inconsistent",
    )


def check_entries(entries: Entries, n_rows: int, n_columns: int) -> None:
    starts, columns = entries.starts, entries.columns
    check_shapes(entries, starts=n_rows + 1, columns=columns.size, values=columns.size)
    require(
        starts[0] == 0
        and starts[-1] == len(columns)
        and (starts[:-1] <= starts[1:]).all()
        and (not len(columns) or columns.min() >= 0 and columns.max() < n_columns),
        "the rows' entries are inconsistent",
    )


def check_sample(layout: Layout, sample: Sample) -> None:
    n = sample.targets.size
    check_shapes(sample, rows=(n, layout.d), scores=(n, layout.n_scores), targets=n, weights=n)
    check_shapes(sample, offsets=n, positions=n, clusters=n, times=n, chances=n, odds=n, scales=n)
    check_entries(sample.entries, n, len(layout.columns.groups))
    lowest, highest, domain = target_domain(layout.loss)
    require(((lowest <= sample.targets) & (sample.targets <= highest)).all(), f"y must be {domain}")
    require((np.abs(sample.clusters) < LARGEST_KEY).all(), "a cluster's key is impossible")
    require((sample.weights > 0).all(), "the sample's weights are not positive")
    require(((sample.chances > 0) & (sample.chances <= 1)).all(), "a row's chance is impossible")


def check_quadratic(layout: Layout, quadratic: Quadratic) -> None:
    check_shapes(quadratic, point=layout.size, gradient=layout.size)
    check_gram(layout, quadratic.curvature)


def check_gram(layout: Layout, gram: Gram) -> None:
    check_shapes(gram, matrix=(layout.size, len(layout.small)), diagonal=layout.size)
    require(np.array_equal(gram.small, layout.small), "a matrix has the wrong columns")
