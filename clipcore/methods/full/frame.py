"""The coordinates in which a model works, where the data's numbers are all near 1."""

import math
from dataclasses import dataclass

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.full.folder import FARTHEST_TARGET, HEAVIEST_WEIGHT
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.layout import Layout


@dataclass(frozen=True)
class Frame:
    """A cell is read as ``(cell - centre) * scale``, a target as ``(y - origin) / unit``, and a
    weight over the usual one. The user's score is ``shift + gain * score``."""

    centre: Array  # of the dense columns
    scale: Array  # of every column
    counts: Array  # of its cells that differ from its centre
    origin: float
    unit: float
    log_link: bool
    usual_weight: float
    time: float = 0.0  # at which a row has its whole weight, if rows are forgotten

    @property
    def gain(self) -> float:
        return 1.0 if self.log_link else self.unit

    @property
    def shift(self) -> float:
        return math.log(self.unit) if self.log_link else self.origin

    def targets(self, y: Array) -> Array:
        return np.clip((y - self.origin) * (1 / self.unit), -FARTHEST_TARGET, FARTHEST_TARGET)

    def weights(self, weights: Array) -> Array:
        return np.minimum(weights * (1 / self.usual_weight), HEAVIEST_WEIGHT)

    def uncentred(self, layout: Layout, x: Array, in_size: bool = False) -> Array:
        """The vectors (on axis 0) with each intercept, and each gap, taken at the user's zero.

        `in_size` adds every part instead, to bound the result.
        """
        x, zero, marked = x.copy(), -self.centre * self.scale[: layout.d], layout.columns.gaps[:, 1]
        zero, sign = (np.abs(zero), 1) if in_size else (zero, -1)
        for score in layout.by_score(x):
            score[layout.d] += zero @ score[: layout.d]
            score[layout.gap_columns] += sign * (score[marked].T * zero[marked]).T
        return x


class Change:
    """Carries points, gradients and matrices from one frame to another."""

    def __init__(self, layout: Layout, old: Frame, new: Frame) -> None:
        self.layout, self.old, self.new = layout, old, new
        # A row's new coordinates are ratio * z + offset.
        self.ratio = layout.for_each_score(new.scale / old.scale, 1)
        self.offset = (old.centre - new.centre) * new.scale[: layout.d]
        self.marked = layout.columns.gaps[:, 1]  # but a missing cell stays at the centre

    @property
    def decay(self) -> float:
        half_life = self.layout.settings.half_life
        return float(np.exp2((self.old.time - self.new.time) / half_life)) if half_life else 1.0

    def factor(self, order: int) -> float:
        """On a sum of the loss's derivatives of this order in the score."""
        return self.unit_factor(order) * self.decay

    def unit_factor(self, order: int) -> float:
        power = self.layout.family.degree - (0 if self.new.log_link else order)
        return (self.old.unit / self.new.unit) ** power * (
            self.old.usual_weight / self.new.usual_weight
        )

    def scales(self, scales: Array) -> Array:
        return scales * (self.old.gain / self.new.gain)

    def scores(self, scores: Array) -> Array:
        return self.scales(scores) + (self.old.shift - self.new.shift) / self.new.gain

    def point(self, x: Array) -> Array:
        layout, moved = self.layout, self.scales(x) / self.ratio
        dense = layout.by_score(moved)[:, : layout.d]
        moved[layout.intercepts] = self.scores(x[layout.intercepts]) - dense @ self.offset
        layout.by_score(moved)[:, layout.gap_columns] += (dense * self.offset)[:, self.marked]
        return moved

    def gradient(self, gradient: Array) -> Array:
        return self._rows(gradient, np.arange(self.layout.size)) * self.factor(1)

    def gram(self, gram: Gram, factor: float) -> Gram:
        matrix = gram.matrix
        if len(gram.small):
            matrix = self._rows(self._rows(matrix.T, gram.small).T, np.arange(self.layout.size))
        return Gram(matrix, gram.diagonal * self.ratio * self.ratio, gram.small) * factor

    def _rows(self, sums: Array, places: Indices) -> Array:
        """Sums of rows in the new coordinates. Axis 0 has these places of the whole vector."""
        moved, d = np.ascontiguousarray((sums.T * self.ratio[places]).T), self.layout.d
        for intercept in self.layout.intercepts:
            dense = moved[intercept - d : intercept]
            dense += np.multiply.outer(self.offset, sums[intercept])
            gaps = sums[np.searchsorted(places, intercept - d + self.layout.gap_columns)]
            dense[self.marked] -= (gaps.T * self.offset[self.marked]).T
        return moved
