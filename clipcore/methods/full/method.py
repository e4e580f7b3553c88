"""The method's life cycle: stream, estimate, merge, and read again."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from threading import RLock
from typing import Any, ClassVar, Self

import numpy as np

from clipcore._checks import Array, Indices, real_array
from clipcore._core.rows import check_rows, csr_parts
from clipcore._warnings import warn_of_nonconvergence
from clipcore.methods.columns import CenteredInteractions, Columns, Entries, Extras
from clipcore.methods.full.archiving import archived, folded_away
from clipcore.methods.full.capacity import capacity_for
from clipcore.methods.full.checks import check_state
from clipcore.methods.full.estimate import FullEstimate
from clipcore.methods.full.exact_estimate import ExactEstimate
from clipcore.methods.full.exact_fit import fit_exactly, undo_centering
from clipcore.methods.full.exact_input import prepare_input
from clipcore.methods.full.fitting import Fit, fit
from clipcore.methods.full.forgetting import without_old_rows
from clipcore.methods.full.layout import MOST_FACTORED, Layout
from clipcore.methods.full.merging import merged_state
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.refresh import for_another_pass, refreshed
from clipcore.methods.full.sample import Sample
from clipcore.methods.full.seed import new_tracker
from clipcore.methods.full.state import FullState
from clipcore.methods.full.stream import Stream
from clipcore.methods.full.widening import Widening
from clipcore.methods.method import require
from clipcore.methods.settings import Settings
from clipcore.solvers.newton.rows import Category
from clipcore.solvers.newton.standardization import NonFiniteFeatureError

# The likely error, in standard errors, that is not worth another pass. A kink's audit is noisier.
CLOSE_ENOUGH, FIRST_PASS_AT_A_KINK = 0.17, 0.25
DENSE_WIDTH = 256  # a sparse matrix with no more columns is read as a dense one
FIRST_WIDE_CAPACITY = 1024  # until it is known how much room a row takes
PROGRESS = 0.9  # a pass that leaves more than this share of the doubt is the last
OVERFITTING = (
    "with fewer than two rows for each column in use, an unpenalised fit overfits; "
    'give it an alpha, or use preconditioner="diagonal"'
)


class FullMethod:
    kind: ClassVar[str] = "full"
    State: ClassVar[type] = FullState
    merges_well: ClassVar[bool] = True

    def __init__(self, d: int, settings: Settings, state: FullState | None = None) -> None:
        self.settings, self.lock = settings, RLock()
        self._exact: ExactEstimate | None = None  # after `fit`, in the columns as they are given
        self._estimate: FullEstimate | None = None
        if state is None:
            self._reset((Columns.dense if d <= MOST_FACTORED else Columns.sparse)(d))
        else:
            self._open(state)

    def _reset(self, columns: Columns) -> None:
        """Take on these columns, with no rows. The stream is built on first use."""
        self._set_columns(columns)
        for name in ("stream", "forecast"):
            vars(self).pop(name, None)

    def _set_columns(self, columns: Columns) -> None:
        self.layout, self.d = Layout(self.settings, columns), len(columns.terms)
        self._is_plain = 0 < columns.n_dense <= DENSE_WIDTH

    def _open(self, state: FullState) -> None:
        self._set_columns(state.columns)
        self._exact = self._estimate = None
        self._start_stream(state)

    def _start_stream(self, state: FullState) -> None:
        makers = partial(refreshed, self.settings), partial(new_tracker, self.settings)
        stream = Stream(
            self.layout.d, self.layout.family, state, *makers, self.settings.half_life, self.lock
        )
        stream.solved_at = 0 if self._exact is None else state.n_rows
        forecast = stream.forecast if self._is_plain else self._forecast_if_wide
        vars(self).update(stream=stream, forecast=forecast)

    @cached_property
    def stream(self) -> Stream:
        with self.lock:
            if not self._has_stream():
                exact = self._exact
                self._start_stream(exact.exact.get_state() if exact else empty_state(self.layout))
            return vars(self)["stream"]

    def _has_stream(self) -> bool:
        return "stream" in vars(self)

    def forecast(self, X: Any, entries: Entries | None = None) -> Array | None:
        """Until the stream replaces this method, the solved fit is up to date."""
        return None

    def _forecast_if_wide(self, X: Any, entries: Entries | None = None) -> Array | None:
        if self.layout.columns.n_dense:
            return self.stream.forecast(X, entries)
        if entries is None and self.stream.should_solve():
            return None
        entries = entries_of(X, self.d) if X.shape[1] else entries or Entries.none(1)
        return self.stream.forecast(np.zeros((1, 1)), entries)

    @property
    def n_rows(self) -> int:
        if self._has_stream():
            return self.stream.n_rows
        return 0 if self._exact is None else self._exact.n_rows

    def fit(
        self,
        X: Any,
        y: Any,
        weights: Any,
        extras: Extras,
        categories: Sequence[Category],
        centered: CenteredInteractions | None,
        thread_count: int,
    ) -> None:
        """Solve exactly on all the rows of a new model. It keeps no reference to them."""
        self._suit_first_rows(X)
        layout = self.layout
        data = prepare_input(layout, X, y, weights, extras, categories)
        solved = data
        if centered is not None:
            solved = prepare_input(layout, centered.X, y, weights, extras, centered.categories)
        try:
            exact = fit_exactly(layout, solved, empty_state(layout), thread_count)
        except NonFiniteFeatureError:
            check_rows(X, X.shape[1], weights)  # which names the row
            raise
        estimate = uncentered = ExactEstimate(exact, centered and centered.interaction_map)
        if centered is not None:
            uncentered = ExactEstimate(undo_centering(exact, data, centered.interaction_map))
        self._estimate, self._exact = estimate, uncentered
        if not exact.solution.is_converged:
            warn_of_nonconvergence()
        statistics, column_count = exact.solution.statistics, data.rows.features.column_count
        if layout.is_wide and is_overfitted(self.settings, column_count, statistics.row_count):
            warnings.warn(OVERFITTING, stacklevel=2)

    def update(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        scramble: bool = False,
        share: tuple[int, int] | None = None,
        extras: Extras | None = None,
    ) -> None:
        if extras is None and self._is_plain:
            self.stream.feed(X, y, weights, scramble, share)
            return
        extras = extras or Extras()
        with self.lock:
            if not self.n_rows:
                self._suit_first_rows(X)
            if not self.layout.columns.n_dense:
                if X.shape[1]:
                    extras = extras._replace(entries=entries_of(X, self.d))
                X = np.broadcast_to(0.0, (X.shape[0], 1))
            if extras.offsets is None or self.layout.loss.log_link:
                self.stream.feed(X, y, weights, scramble, share, extras)
                return
            y = real_array("y", y) - extras.offsets  # so that the frame is that of what is left
            self.stream.feed(X, y, weights, scramble, share, extras._replace(offsets=None))
            if extras.scores is not None:
                extras.scores[:, 0] += extras.offsets

    def _suit_first_rows(self, X: Any) -> None:
        if self.d > DENSE_WIDTH and not len(self.layout.columns.groups) and hasattr(X, "tocsr"):
            self._reset(Columns.sparse(self.d))

    def widen(self, columns: Columns, places: Indices | None = None) -> None:
        """Take on more sparse columns. `places` gives each old one's new number."""
        with self.lock:
            is_new = not self._has_stream() and self._exact is None
            if is_new or (state := self.stream.current()).frame is None and not state.n_rows:
                self._reset(columns)
                return
            places = np.arange(len(state.columns.groups)) if places is None else places
            old, new = self.layout, Layout(self.settings, columns)
            if new.is_wide and state.summary is not None:
                state = folded_away(self._get_uncentered_estimate().fit)
            tracker, widening = self.stream.tracker, Widening(old, new, places)
            self._open(widening.state(state))
            if tracker is not None:
                self.stream.tracker = tracker.current().widened(widening).tracker(new)

    def estimate(self) -> FullEstimate:
        estimate = self._estimate
        if estimate is None or estimate.n_rows != self.n_rows:
            with self.lock, np.errstate(all="ignore"):
                state = without_old_rows(self.settings, self.stream.current())
                result = fit(Problem(Layout(self.settings, state.columns), state), rough=False)
                estimate = self._estimate = FullEstimate(result)
                self.stream.solved_at, self._exact = state.n_rows, None
            if not result.solution.converged:
                warn_of_nonconvergence()
            for caution in cautions(estimate):
                warnings.warn(caution, stacklevel=4)
        return estimate

    def _get_uncentered_estimate(self) -> FullEstimate:
        estimate = self.estimate()
        return self._exact or estimate

    def state(self, keep_rows: bool) -> FullState:
        with self.lock:
            if not self._has_stream() and self._exact is None:
                return empty_state(self.layout)
            state = self.stream.current()
            if keep_rows or not len(state.sample):
                return state
            return archived(self._get_uncentered_estimate(), self.estimate().reading())

    @classmethod
    def from_state(cls, d: int, settings: Settings, state: FullState) -> Self:
        require(len(state.columns.terms) == d, f"its state is too small for {d} features")
        check_state(settings, state)
        return cls(d, settings, copy.deepcopy(state))

    @classmethod
    def merged(cls, shards: Sequence[Self], settings: Settings) -> Self:
        state = merged_state(settings, [shard.state(True) for shard in shards])
        return cls(shards[0].d, settings, state)

    def again(self, before: Self | None) -> Self | None:
        if isinstance(self.estimate(), ExactEstimate):
            return None
        result = self.estimate().fit
        if not is_worth_another_pass(result):
            return None
        earlier = None if before is None else before.state(True)
        return type(self)(self.d, self.settings, for_another_pass(result, earlier))


def is_worth_another_pass(result: Fit) -> bool:
    state = result.problem.state
    if state.guide is not None and state.is_pinned():
        return CLOSE_ENOUGH < result.worst <= PROGRESS * state.guide.earlier_doubt
    if state.cluster_sums is not None:
        return True  # the clusters' gradients must all be taken at the fit
    return result.worst > (FIRST_PASS_AT_A_KINK if result.solution.at_kink else CLOSE_ENOUGH)


def cautions(estimate: FullEstimate) -> Iterator[str]:
    problem = estimate.problem
    if not problem.layout.is_wide and estimate.has_left_archive():
        yield (
            "the new rows are so unlike those before the model was saved that the fit is only "
            "rough; fit all the rows again, and save with keep_rows=True"
        )
    if not problem.layout.is_wide or not len(problem.state.sample):
        return
    if problem.state.archive is not None:
        yield (
            "this model is too wide for a summary, and no longer holds all its rows; the fit is "
            "approximate, and poor unless the rows come in random order"
        )
    elif is_overfitted(problem.settings, problem.n_used, problem.n_rows):
        yield OVERFITTING


def is_overfitted(settings: Settings, column_count: int, row_count: float) -> bool:
    return not settings.alpha and 2 * column_count > row_count


def empty_state(layout: Layout) -> FullState:
    sample = Sample.empty(layout.d, layout.n_scores)
    capacity = capacity_for(layout, layout.d + 1, 0)
    return FullState(layout.columns, sample, FIRST_WIDE_CAPACITY if layout.is_wide else capacity)


def entries_of(X: Any, d: int) -> Entries:
    values, columns, starts = csr_parts(X, d)
    return Entries(starts.astype(np.int64), columns.astype(np.int32), values.astype(float))
