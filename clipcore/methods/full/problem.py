"""The rows held, ready for a solver."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.columns import Entries
from clipcore.methods.full.design import Design
from clipcore.methods.full.family import Form
from clipcore.methods.full.forgetting import as_of_now, decays
from clipcore.methods.full.gram import Gram, Inverse
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.outer_sum import OuterSum
from clipcore.methods.full.state import FullState
from clipcore.methods.full.survey import survey

STRONGEST_RIDGE = 1e290


class Expansion(NamedTuple):
    """The loss near each row's scores. The first two have a row for each output."""

    slopes: Array
    curvatures: Array
    stiffness: Array
    squares: Array


class Problem:
    """A state's sample in a fresh frame. Each row stands for `counted` rows of the data."""

    def __init__(self, layout: Layout, state: FullState) -> None:
        self.decays = decays(layout.settings, state)
        if layout.settings.half_life is not None:
            state = as_of_now(layout, state, self.decays)
        frame, self.fade, self.n_varied = survey(layout, state, self.decays)
        self.layout, self.frame, self.state = layout, frame, state.in_frame(layout, frame)
        self.n_rows = float(frame.counts[layout.d])  # less what is forgotten
        self.n_used = int(np.count_nonzero(frame.counts))  # columns that vary, and the intercept
        self.counts_as = state.weight if layout.settings.frequency_weights else self.n_rows
        self.settings, self.family, sample = layout.settings, layout.family, state.sample
        self.gaps = state.columns.gap_of_each()
        self.design = self._design(sample.rows, sample.entries, self.fade)
        self.targets, self.offsets = frame.targets(sample.targets), sample.offsets / frame.gain
        self.weights = frame.weights(sample.weights) * self.fade * self.decays
        self.counted, self.exact = 1 / sample.chances, sample.chances == 1
        # The rows that one row of a table of counts stands for, and the weight of each of them.
        self.copies: Any = sample.weights if self.settings.frequency_weights else 1.0
        self.unit_weights = (
            self.weights / self.copies if self.settings.frequency_weights else self.weights
        )

    def design_of(self, rows: Indices) -> Design:
        if len(rows) == len(self.design):
            return self.design
        sample = self.state.sample
        return self._design(
            sample.rows.take(rows, axis=0), sample.entries.take(rows), self.fade[rows]
        )

    def _design(self, cells: Array, entries: Entries, fade: Array) -> Design:
        return Design(cells, entries, self.frame.centre, self.frame.scale, fade > 0, self.gaps)

    def scores(self, x: Array) -> Array:
        scores = self.design.scores(self.layout.by_score(x))
        scores[0] += self.offsets
        return scores

    def changes(self, step: Array, design: Design | None = None) -> Array:
        """What a step does to each output of each row."""
        design = self.design if design is None else design
        changes = design.scores(self.layout.by_score(step))
        if self.family.fits_scale:
            return np.vstack([changes, np.full(len(design), step[-1])])
        return changes

    def expand(
        self, scores: Array, scale: Any, damping: float = 0, balance: Array | None = None
    ) -> Expansion:
        return Expansion(*self.family.expand(scores, self.targets, scale, damping, balance))

    def scale_in(self, x: Array) -> float:
        """Huber's scale, or 1."""
        return float(x[-1]) if self.family.fits_scale else 1.0

    def expand_at(self, x: Array) -> Expansion:
        return self.expand(self.scores(x), self.scale_in(x))

    def on_first_output(self, values: Array) -> Array:
        """For a kink, which leaves Huber's scale alone."""
        outputs = np.zeros((self.family.n_outputs, len(values)))
        outputs[0] = values
        return outputs

    def pull(self, weights: Array, slopes: Array) -> Array:
        return self.design.pull(weights * slopes, self.layout.n_scores)

    def gram(
        self, weights: Array, vectors: Array, form: Form, design: Design | None = None
    ) -> Gram:
        design = self.design if design is None else design
        if self.layout.is_wide:
            return self._diagonal(weights, vectors, form, design)
        layout = self.layout
        total = OuterSum(layout.zero_gram(), layout.d + 1, layout.n_scores, len(vectors), form)
        total.add_design(design, weights, np.ascontiguousarray(vectors))
        return Gram(*total.parts())

    def _diagonal(self, weights: Array, vectors: Array, form: Form, design: Design) -> Gram:
        gram, m = self.layout.zero_gram(), self.layout.n_scores
        if form is not Form.PLAIN:
            vectors = vectors * (vectors if form is Form.OUTER else 1 - vectors)
        self.layout.by_score(gram.diagonal)[:] = [design.squares(weights * v) for v in vectors[:m]]
        gram.diagonal[self.layout.n_coefficients :] = vectors[m:] @ weights
        return gram

    def bend(self, curvatures: Array, changes: Array) -> Array:
        """How the rows' slopes answer changes of their outputs."""
        if self.family.form is Form.PLAIN:
            return curvatures * changes
        along = np.einsum("ki,ki->i", curvatures, changes)
        return curvatures * (along if self.family.form is Form.OUTER else changes - along)

    def plain_gram(self, weights: Array) -> Gram:
        """The weighted sum of the rows' outer products, for every score alike."""
        ones = np.full((self.family.n_outputs, len(weights)), 1 / self.layout.n_scores)
        ones[self.layout.n_scores :] = 0
        return self.gram(weights, ones, self.family.form)

    def invert(self, gram: Gram, free: Any = None) -> Inverse:
        return Inverse(gram, self.layout.free if free is None else free, self.layout.intercepts)

    @cached_property
    def units(self) -> Array:
        """What turns each coordinate into the user's coefficient."""
        return self.layout.for_each_score(self.frame.scale * self.frame.gain, self.frame.gain)

    def ridge(self, x: Array) -> Array:
        """The penalty's curvature. Huber's joint loss is the user's over its scale."""
        layout, frame, ridge = self.layout, self.frame, np.zeros(self.layout.size)
        if self.settings.alpha:
            strength = self.settings.alpha * self.state.weight / frame.usual_weight
            strength /= x[-1] * frame.unit if self.family.fits_scale else 1
            roots = self.units[layout.terms] / frame.unit ** (self.family.degree / 2)
            ridge[layout.terms] = np.minimum(strength * roots * roots, STRONGEST_RIDGE)
        return ridge

    def feasible(self, x: Array) -> Array:
        """A nearby point that has its pinned coordinates at zero, and is within the constraint."""
        layout, x = self.layout, np.where(self.layout.free, x, 0)
        if not self.settings.intercept:
            x[layout.intercepts] = -self.frame.shift / self.frame.gain
        if self.settings.constraint is not None:
            for terms in layout.terms:
                units = self.units[terms]
                x[terms] = self.settings.constraint.project(x[terms] * units) / units
        return x

    def start(self) -> Array:
        """Where the folded rows were expanded, or else a constant fit."""
        state = self.state
        known = state.summary or (state.archive.quadratic if state.archive else None)
        return self.feasible(known.point) if known else self.constant

    @cached_property
    def least_dispersion(self) -> float:
        """What labels, or the share of zeros among counts and amounts, prove of the noise.

        Without it, a fit that nearly separates the rows would drive the clip level to nothing.
        """
        if self.layout.loss.classifies or not self.layout.loss.log_link or not len(self.counted):
            return float(self.layout.loss.classifies)
        zeros = np.average(self.targets == 0, weights=self.counted)
        return float(-1 / np.log(zeros)) if zeros < 1 else 1.0

    @cached_property
    def constant(self) -> Array:
        """A constant fit that no wild row moves."""
        layout, weights = self.layout, self.counted * self.weights
        x = layout.for_each_score(np.zeros(layout.n_columns), 1)
        if not weights.any():
            return self.feasible(x)
        scores = np.full(layout.n_scores, -np.average(self.offsets, weights=weights))
        if layout.loss.classifies:
            totals = np.bincount(self.targets.astype(int), weights, max(layout.n_scores, 2))
            logs = np.log(totals + weights[weights > 0].min() / 2)
            scores += logs[1] - logs[0] if layout.n_scores == 1 else logs - logs.mean()
        x[layout.intercepts] = scores
        if not self.settings.intercept and layout.loss.log_link:  # other columns may make one
            change = self.scores(x) - self.scores(x := self.feasible(x))
            gram = self.plain_gram(weights) * layout.n_scores
            x += self.invert(gram) @ self.pull(weights, change)
        return self.feasible(x)
