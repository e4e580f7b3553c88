"""Choosing a frame from the rows held, and fading the rows that have a far cell."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods import level
from clipcore.methods.full.folder import HEAVIEST_WEIGHT
from clipcore.methods.full.frame import Frame
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.spread import capped_squares, largest_deviations
from clipcore.methods.full.state import FullState
from clipcore.methods.full.tracker import FADE

FADES_FROM, GONE_AT = FADE
ROWS_FOR_A_CENTRE = 255
SMALLEST = 1e-300  # a smaller spread would have no finite scale


def median(values: Array) -> Any:
    """The lower one, which is among the values, and is the most common one if that has a half."""
    middle = (len(values) - 1) // 2
    return np.partition(values, middle, axis=0)[middle]


def geometric_mean(values: Array, counted: Array) -> float:
    """It is exact for equal values, and no ratio of two can overflow."""
    logs = np.log(values)
    return float(values.max() * np.exp(counted @ (logs - logs.max()) / counted.sum()))


def survey(layout: Layout, state: FullState, decays: Any) -> tuple[Frame, Array, float]:
    """The frame, the factor on each row's weight, and how many targets differ from the median.

    Rows that were archived can't be looked at again, so their centres and units stay.
    """
    sample, archive, old = state.sample, state.archive, state.frame
    counted, entries = 1 / sample.chances, sample.entries
    gaps = [(j, entries.rows()[entries.columns == marker]) for marker, j in state.columns.gaps]
    if archive is not None and old is not None:
        centre, origin, unit, usual_weight = old.centre, old.origin, old.unit, old.usual_weight
        if not archive.n_varied and len(sample):
            unit = target_unit(layout, sample.targets, counted, origin)
    else:
        centre, origin = np.zeros(layout.d), 0.0
        if layout.settings.intercept:
            centre = median(sample.rows[:: math.ceil(len(sample) / ROWS_FOR_A_CENTRE)])
            for j, missing in gaps:
                if len(present := np.delete(sample.rows[:, j], missing)):
                    centre[j] = median(present)
            origin = 0.0 if layout.loss.log_link else float(median(sample.targets))
        unit = target_unit(layout, sample.targets, counted, origin)
        usual_weight = geometric_mean(sample.weights, counted)
        usual_weight = max(usual_weight, sample.weights.max() / HEAVIEST_WEIGHT)  # none is cut
    if gaps:
        state = replace(state, sample=replace(sample, rows=sample.rows.copy()))
        for j, missing in gaps:
            state.sample.rows[missing, j] = centre[j]
    counted, n_rows = counted * decays, float(state.n_rows)
    if layout.settings.half_life is not None:
        n_rows = counted.sum() + (archive.counts[layout.d] if archive else 0)
    if layout.settings.frequency_weights:
        counted = counted * sample.weights
    scale, counts, fade = survey_columns(layout, state, centre, counted)
    scale[layout.d], counts[layout.d] = 1, n_rows
    n_varied = counted @ (sample.targets != median(sample.targets)) if len(sample) else 0
    frame = Frame(
        centre, scale, counts, origin, unit, layout.loss.log_link, float(usual_weight), state.clock
    )
    return frame, fade, float(n_varied + (archive.n_varied if archive else 0))


def target_unit(layout: Layout, y: Array, counted: Array, origin: float) -> float:
    """The typical deviation; under a log link, a mean that no wild target moves."""
    deviations = np.abs(y - origin)
    if layout.loss.classifies or not deviations.any():
        return 1.0
    unit = median(deviations[deviations > 0])
    if layout.loss.log_link:
        unit *= counted @ (y > 0) / counted.sum()
    return float(np.clip(unit, SMALLEST, 1 / SMALLEST))


def survey_columns(
    layout: Layout, state: FullState, centre: Array, counted: Array
) -> tuple[Array, Array, Array]:
    """Each column's scale and count of deviating cells, and each row's fade."""
    sample, delta = state.sample, layout.settings.delta
    cells = sample.rows, centre, sample.entries, counted
    largest, counts = largest_deviations(*cells, layout.n_columns)
    archived = np.zeros(layout.n_columns)  # the root of the sum of squares
    if state.archive is not None and state.frame is not None:
        archived = np.sqrt(state.archive.squares) / state.frame.scale
        counts += state.archive.counts
    size = np.maximum(np.maximum(largest, archived), SMALLEST)
    outliers = level.most_outliers(counts, delta)
    least, rest = level.SENTINEL_GAP**-2, (archived / size) ** 2
    whole, capped, large = capped_squares(*cells, 1 / size, 0.5 / outliers, least)
    # The energy is then at least half the largest square, and the gap to the rest is too small.
    has_no_far_cell = capped + rest >= 0.5
    has_no_sentinel = (rest >= least) | (
        large > np.minimum(level.MOST_SENTINELS, counts / level.ROWS_PER_OUTLIER)
    )
    size *= np.sqrt((whole + rest) / np.where(counts > 0, counts, 1))
    fade = np.ones(len(sample))
    doubtful = np.flatnonzero((largest > 0) & ~(has_no_far_cell & has_no_sentinel))
    for j, rows, deviations in deviations_in(layout, state, doubtful):
        factors, size[j] = fading(
            layout, state, rows, deviations, counted[rows], archived[j], counts[j]
        )
        fade[rows] = np.minimum(fade[rows], factors)
    scale = np.where(counts > 0, 1 / np.maximum(size, SMALLEST), 1)
    return scale, counts, fade


def deviations_in(
    layout: Layout, state: FullState, columns: Indices
) -> Iterator[tuple[int, Indices, Array]]:
    """For each of the columns, the rows that differ from its centre, and by how much."""
    sample, entries = state.sample, state.sample.entries
    for j in columns[columns < layout.d]:
        cells = sample.rows[:, j]
        if state.archive is not None and state.frame is not None:
            cells = cells - state.frame.centre[j]
        elif layout.settings.intercept:
            cells = cells - median(cells)
        yield j, np.flatnonzero(cells), np.abs(cells[cells != 0])
    if len(sparse := columns[columns > layout.d] - (layout.d + 1)):
        chosen = np.flatnonzero(np.isin(entries.columns, sparse) & (entries.values != 0))
        chosen = chosen[np.argsort(entries.columns[chosen], kind="stable")]
        rows, cuts = entries.rows(), np.searchsorted(entries.columns[chosen], sparse[1:])
        for j, own in zip(sparse, np.split(chosen, cuts), strict=True):
            yield j + layout.d + 1, rows[own], np.abs(entries.values[own])


def fading(
    layout: Layout,
    state: FullState,
    rows: Indices,
    deviations: Array,
    counted: Array,
    rest: float,
    count: float,
) -> tuple[Array, float]:
    """The factors that one column puts on its rows, and the size of its usual deviation."""
    if not len(deviations):
        return deviations, 1.0
    unit = min(rest or median(deviations), 1 / SMALLEST)
    squares = np.minimum(deviations / unit, level.LONGEST) ** 2
    exact = state.sample.chances[rows] == 1
    if state.archive is None:
        count = counted.sum()
    rest = (rest / unit) ** 2 + counted[~exact] @ squares[~exact]
    real = squares < level.sentinel_bound(squares[exact], counted[exact], count, rest)
    energy = level.energy(
        (squares * real)[exact], counted[exact], count, layout.settings.delta, rest
    )
    # A column that is nearly forgotten is still judged against one whole row.
    distances = np.sqrt(squares * min(count, 1) / (energy * state.growth(layout.settings)))
    factors = np.clip((GONE_AT - distances) / (GONE_AT - FADES_FROM), 0, 1) ** 2
    return np.where(exact, factors * real, 1), unit * math.sqrt(energy / count)
