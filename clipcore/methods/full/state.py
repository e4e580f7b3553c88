"""Everything that the full method has learnt, as one immutable value."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array, Indices
from clipcore.methods.columns import Columns
from clipcore.methods.full.frame import Change, Frame
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.sample import Sample
from clipcore.methods.settings import Settings

UNSEEN = 1e300  # the inverse curvature of a column without rows, which makes its first one exact


@dataclass(frozen=True)
class Quadratic:
    """A sum of losses, to second order about `point`."""

    point: Array
    gradient: Array
    curvature: Gram

    def gradient_at(self, x: Array) -> Array:
        return self.gradient + self.curvature @ (x - self.point)

    def about(self, x: Array) -> "Quadratic":
        return Quadratic(x, self.gradient_at(x), self.curvature)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        gradient = self.gradient + other.gradient_at(self.point)
        return Quadratic(self.point, gradient, self.curvature + other.curvature)

    def changed(self, change: Change) -> "Quadratic":
        curvature = change.gram(self.curvature, change.factor(2))
        return Quadratic(change.point(self.point), change.gradient(self.gradient), curvature)


@dataclass(frozen=True)
class Reading:
    """What a fit told when its rows were archived. Each array of numbers follows `parameters()`."""

    coef: Array
    intercept: Array
    errors: Array
    reasons: Indices  # each an `estimate.Reason`
    open_sides: Indices
    centres: Array
    freedom: float
    effective_rows: float
    positions: Indices  # this and the rest are of the influential rows
    columns: Indices
    influence: Array
    clipped: NDArray[np.bool_]


@dataclass(frozen=True)
class Archive:
    """Rows of which no sample is left, as in a saved model."""

    quadratic: Quadratic
    scatter: Gram  # of their gradients
    squares: Array  # the sum of each column's
    counts: Array  # of each column's cells that differ from its centre
    n_rows: int
    effective_rows: float
    n_clipped: int
    n_varied: float  # targets that differ from the most common one
    weight: float
    energy: float  # of the gradients, in the metric of these rows' own curvature
    loss: float
    constant_loss: float
    surplus: float = 0.0  # of their predicted total over the actual one
    reading: Reading | None = None  # it stands, to the bit, until there are other rows

    def changed(self, change: Change) -> "Archive":
        d, factor = change.layout.d, change.unit_factor(0)
        ratio = change.ratio[: len(self.squares)]
        squares, counts = self.squares * ratio * ratio, self.counts.copy()
        squares[:d] += counts[d] * change.offset**2
        counts[:d][change.offset != 0] = counts[d]
        return replace(
            self,
            quadratic=self.quadratic.changed(change),
            scatter=change.gram(self.scatter, change.factor(1)) * change.factor(1),
            squares=squares * change.decay,
            counts=counts * change.decay,
            effective_rows=self.effective_rows * change.decay,
            n_varied=self.n_varied * change.decay,
            weight=self.weight * change.decay,
            energy=self.energy * factor,
            loss=self.loss * factor,
            constant_loss=self.constant_loss * factor,
        )

    def __add__(self, other: "Archive") -> "Archive":
        names = [field.name for field in fields(self) if field.name not in ("energy", "reading")]
        parts = {name: getattr(self, name) + getattr(other, name) for name in names}
        share = other.weight / (parts["weight"] or 1)
        return Archive(energy=self.energy + share * (other.energy - self.energy), **parts)


@dataclass(frozen=True)
class Metric:
    """An estimate of a row's ``a' H^-1 a`` that costs no more than reading the row."""

    directions: Array  # along which the dense part's squares add up to about that
    inverse: Array  # of H's diagonal, for the sparse columns
    balance: Array  # for each score, the mean curvature over its own


@dataclass(frozen=True)
class Guide:
    """How the stream treats rows until the next refresh. It expands them about the summary's point.

    A pass that reads the rows again keeps that point, until the model has `pinned_for` rows.
    """

    metric: Metric
    gains: Array  # on a row's count, norm, leverage and squared gradient, for its chance
    bands: Array | None  # at a kink, coefficients for the base-2 logarithm of each row's band
    least_odds: float
    odds_per_chance: float
    pinned_for: int = 0
    earlier_doubt: float = 0.0

    def holds_every_row(self) -> bool:
        return bool(self.gains[0] >= 1)


@dataclass(frozen=True)
class FullState:
    """Each row is in the archive, in the summary, or exact in the sample."""

    columns: Columns
    sample: Sample
    capacity: int  # of the sample
    n_rows: int = 0
    n_offered: int = 0  # with those of weight 0
    clock: float = 0.0  # the latest row's time, or its number
    weight: float = 0.0
    target_total: float = 0.0  # weighted; kept only under a log link
    has_totals: bool = True  # unless some rows came from a file that lacked that
    frame: Frame | None = None
    guide: Guide | None = None
    summary: Quadratic | None = None
    cluster_sums: Array | None = None  # the summary's gradient, with a row for each bucket
    archive: Archive | None = None

    def growth(self, settings: Settings) -> float:
        """How many times larger the whole data are, for a shard."""
        return max((settings.total_rows or 0) / self.n_rows, 1)

    def is_clustered(self) -> bool:
        return self.cluster_sums is not None or bool(self.sample.clusters[:1].any())

    def is_pinned(self) -> bool:
        return self.guide is not None and self.n_rows <= self.guide.pinned_for

    def in_frame(self, layout: Layout, frame: Frame) -> "FullState":
        """The same rows in other coordinates. The guide is then out of date."""
        if self.frame is None:
            return replace(self, frame=frame)
        change, sample, sums = Change(layout, self.frame, frame), self.sample, self.cluster_sums
        sample = replace(
            sample, scores=change.scores(sample.scores), scales=change.scales(sample.scales)
        )
        return replace(
            self,
            frame=frame,
            sample=sample,
            summary=self.summary.changed(change) if self.summary else None,
            cluster_sums=None if sums is None else change.gradient(sums.T).T,
            archive=self.archive.changed(change) if self.archive else None,
        )
