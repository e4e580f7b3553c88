"""Where each coefficient lies in the vector that the solvers work on."""

from typing import Any

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.columns import Columns
from clipcore.methods.full.family import family_of
from clipcore.methods.full.gram import Gram
from clipcore.methods.settings import Settings
from clipcore.oracles import Loss

FEW_LEVELS = 32  # eliminating a category with no more than this gains nothing
# Past these sizes of the factor, or of the eliminated levels beside it, only a diagonal is kept.
MOST_FACTORED, MOST_IF_FORCED, MOST_CELLS = 4200, 8400, 1 << 26


class Layout:
    """For each score: the dense columns, the intercept, then the sparse columns. Huber's scale is
    last. There is always an intercept and a dense column, held still if the model has none."""

    def __init__(self, settings: Settings, columns: Columns) -> None:
        assert isinstance(settings.oracle, Loss)
        self.settings, self.columns, self.loss = settings, columns, settings.oracle
        self.family = family = family_of(settings.oracle)
        self.d = max(columns.n_dense, 1)
        self.n_columns = self.d + 1 + len(columns.groups)
        self.n_scores, self.n_coefficients = family.n_scores, family.n_scores * self.n_columns
        self.size = self.n_coefficients + family.n_outputs - family.n_scores
        firsts, terms = np.arange(self.n_scores) * self.n_columns, columns.terms
        self.term_columns = np.where(
            terms < columns.n_dense, terms, terms + (self.d + 1 - columns.n_dense)
        )
        self.terms, self.intercepts = firsts[:, None] + self.term_columns, firsts + self.d
        self.free = np.arange(self.size) >= self.n_coefficients
        self.free[self.terms], self.free[self.intercepts] = True, settings.intercept
        self.gap_columns = self.d + 1 + columns.gaps[:, 0]
        stored, level_threshold = columns.stored_layout, FEW_LEVELS
        if stored and columns.has_stored_shapes():
            level_threshold = 0 if stored.eliminates_category else len(columns.groups)
        is_small = np.ones(self.size, bool)
        is_small[self.d + 1 + self._eliminated(level_threshold)] = False
        self.small = is_small.nonzero()[0]
        most = MOST_IF_FORCED if settings.preconditioner == "full" else MOST_FACTORED
        self.is_wide = len(self.small) > most or (
            self.size * len(self.small) > MOST_CELLS and len(self.small) < self.size
        )
        if stored and (stored.is_matrix_free or columns.has_stored_shapes()):
            self.is_wide = stored.is_matrix_free
        if self.is_wide:
            self.small = self.small[:0]
            if settings.constraint is not None:
                raise ValueError(
                    f"a constraint allows {most:,} coefficients, and this model has {self.size:,}"
                )

    def _eliminated(self, threshold: int) -> Indices:
        """The levels of the largest category, whose block of the curvature is diagonal."""
        groups = self.columns.groups
        if len(groups) > threshold and self.n_scores == 1 and self.settings.constraint is None:
            levels = np.bincount(groups[groups >= 0], minlength=1)
            if levels.max() > threshold:
                return np.flatnonzero(groups == levels.argmax())
        return np.empty(0, np.int64)

    def zero_gram(self) -> Gram:
        return Gram.zeros(self.size, self.small)

    def dense_blocks(self, gram: Gram) -> list[Array]:
        """For each score, the part among its dense columns and intercept."""
        p, ends = self.d + 1, self.intercepts + 1
        if self.is_wide:
            return [np.diag(gram.diagonal[end - p : end]) for end in ends]
        return [gram.matrix[end - p : end, end - p : end] for end in ends]

    def by_score(self, x: Any) -> Any:
        """A view of the coefficients, with a row for each score."""
        return x[: self.n_coefficients].reshape(self.n_scores, self.n_columns, *x.shape[1:])

    def for_each_score(self, values: Any, for_scale: float) -> Array:
        """A whole vector from one value for each column."""
        whole = np.full(self.size, for_scale, float)
        self.by_score(whole)[:] = values
        return whole
