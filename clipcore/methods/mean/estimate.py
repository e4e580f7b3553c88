"""The mean, its errors, and the rows behind it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from clipcore._checks import Array
from clipcore.methods.estimate import Estimate, Influence
from clipcore.methods.mean.scatter import REACH, Scatter
from clipcore.methods.mean.state import HeldRows, MeanState
from clipcore.methods.settings import Settings

# An unclipped row is listed if it moves a mean by this many standard errors, and lies this many
# standard deviations from it.
DECISIVE_SHIFT, DECISIVE_DISTANCE = 0.1, 5


class MeanEstimate(Estimate):
    """Reads a solved state: one that holds no rows, and is centred on the mean.

    Its scatter still lacks the `held` rows, which were clipped by these `factors`.
    """

    interval_method = "the clipped deviations' variance"

    def __init__(
        self, settings: Settings, solved: MeanState, held: HeldRows, factors: Array
    ) -> None:
        self._solved, self._held, self._factors, mean = solved, held, factors, solved.centre
        if settings.constraint is not None:
            mean = settings.constraint.project(mean)
        n_rows = solved.n_rows - solved.n_repeats
        super().__init__(settings, mean[None], np.zeros(1), n_rows, solved.n_clipped)

    def state(self) -> MeanState:
        """With no rows, and no sums for single clusters."""
        return replace(self._solved, scatter=self._scatter)

    @cached_property
    def _scatter(self) -> Scatter | None:
        scatter, held, mean = self._solved.scatter, self._held, self._solved.centre
        if scatter is None:
            return None
        real = self._factors > 0
        with np.errstate(all="ignore"):
            gaps = held.dense(len(mean))[real] - mean
            gaps *= np.minimum(REACH * self._factors[real], 1)[:, None]
            vectors = held.weights[real, None] * np.column_stack([gaps, np.ones(len(gaps))])
            return scatter.about(mean).plus(vectors, held.keys()[real]).closed()

    @cached_property
    def _clusters(self) -> Scatter | None:
        scatter = self._solved.scatter
        return self._scatter if scatter is not None and scatter.is_clustered else None

    @cached_property
    def _weight(self) -> float:
        return np.float64(self._solved.weight) / self._solved.weight_scale

    def _errors_without_clusters(self) -> Array:
        solved = self._solved
        pairs = solved.weight * solved.weight - solved.weight_squares  # n (n - 1), if weights are 1
        return np.sqrt((solved.squares + solved.excess) / pairs) / solved.scale

    def standard_errors(self) -> Array:
        if (clusters := self._clusters) is None:
            return self._errors_without_clusters()[None]
        correction = np.divide(clusters.n_closed, clusters.n_closed - 1)
        return (
            np.sqrt(np.maximum(clusters.gram.diagonal()[:-1], 0) * correction)[None] / self._weight
        )

    def covariance(self) -> Array:
        if self._scatter is None:
            return super().covariance()
        gram, errors = self._scatter.gram[:-1, :-1], self.standard_errors()[0]
        factors = np.divide(errors, np.sqrt(gram.diagonal()), out=errors.copy(), where=errors != 0)
        return gram * np.outer(factors, factors)

    def variance_of(self, weights: Array) -> float:
        if self._scatter is None:
            return super().variance_of(weights)
        used = np.flatnonzero(weights)
        return float(weights[0, used] @ self.covariance()[np.ix_(used, used)] @ weights[0, used])

    @cached_property
    def freedom(self) -> float:
        return max((self._clusters.n_closed if self._clusters else self._solved.n_rows) - 1, 1)

    @cached_property
    def effective_rows(self) -> float:
        if self._clusters is not None:
            return float(self._weight**2 / self._clusters.gram[-1, -1])
        return float(np.divide(self._solved.weight**2, self._solved.weight_squares))

    def has_enough_rows(self) -> bool:
        return self._solved.n_rows > self.coef.shape[1]

    def why_no_interval(self) -> str:
        if self._clusters is not None and self._clusters.n_closed < 2:
            return "too few clusters"
        return super().why_no_interval()

    def influence(self) -> Influence:
        held, solved = self._held, self._solved
        if not len(held.weights):
            return Influence.none()
        errors = self._errors_without_clusters()
        deviations = errors * solved.weight / np.sqrt(solved.weight_squares)
        columns, distances = self._furthest_cells(deviations)
        shares = held.weights * solved.weight_scale / np.sqrt(solved.weight_squares)
        shifts = distances * shares  # in standard errors
        least = max(
            DECISIVE_SHIFT, DECISIVE_DISTANCE * np.sqrt(solved.weight_squares) / solved.weight
        )
        clipped = self._factors < 1
        rows = np.flatnonzero(clipped | (shifts >= least))
        if self._clusters is not None:
            shifts *= (errors / self.standard_errors()[0])[columns]
        if self.settings.frequency_weights:  # a row is held once for each that it stands for
            _, first, copies = np.unique(held.positions[rows], True, return_counts=True)
            rows = rows[first]
            shifts[rows] *= copies
        rows = rows[np.lexsort([held.positions[rows], -shifts[rows]])]
        return Influence(held.positions[rows], columns[rows], shifts[rows], clipped[rows])

    def _furthest_cells(self, deviations: Array) -> tuple[Any, Array]:
        """Each held row's column that is the most standard deviations from its mean, and those."""
        held, mean = self._held, self._solved.centre
        shape = len(held.weights), len(mean)
        cells = scipy.sparse.csr_array((held.values, held.columns, held.starts), shape, copy=True)
        is_far = np.abs(mean) > deviations  # from 0: only there can a cell that is not stored count
        cells.data -= np.where(is_far, 0, mean)[cells.indices]
        cells = abs(cells - scipy.sparse.csr_array(mean[None] * is_far)[np.zeros(shape[0], int)])
        cells.data = np.nan_to_num(cells.data / deviations[cells.indices], posinf=np.inf)
        return cells.argmax(axis=1).astype(np.int64), cells.max(axis=1).toarray().ravel()

    def losses(self) -> tuple[float, float]:
        """Half the clipped variance, twice over: the mean is the constant model."""
        solved = self._solved
        with np.errstate(all="ignore"):
            variance = (solved.squares + solved.excess) / solved.weight_squares
            spread = np.sqrt(variance) / solved.scale
            loss = float(spread @ spread / 2)
        return loss, loss
