"""Averaged, clipped steps on standardised rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from clipcore._checks import Array
from clipcore.methods.diagonal.estimate import DiagonalEstimate
from clipcore.methods.diagonal.merging import merge_states
from clipcore.methods.diagonal.state import DiagonalState, check_state, leaves
from clipcore.methods.diagonal.steps import Diagonal
from clipcore.methods.method import require
from clipcore.methods.scales import units
from clipcore.methods.settings import Settings
from clipcore.solvers.constraints import projector

SHORT_PILOT = 256  # below this many rows, every reading solves the pilot anew
LEADING_BITS = 4  # above it, only when these bits of the count change
PILOT_NUMBERS = 2**17  # the pilot holds this many numbers,
FEWEST_ROWS, MOST_ROWS = 8, 256  # within these counts of rows


class DiagonalMethod:
    """Holds its first rows as a pilot, and then streams."""

    kind: ClassVar[str] = "diagonal"
    State: ClassVar[type] = DiagonalState
    merges_well: ClassVar[bool] = False

    def __init__(self, d: int, settings: Settings, min_pilot_capacity: int = 0) -> None:
        self.d, self.settings = d, settings
        self._loop = self._new_loop(max(self._pilot_rows(), min_pilot_capacity))
        self.update: Callable[..., None] = self._loop.feed
        self._estimate: DiagonalEstimate | None = None
        self._stand_in: Diagonal | None = None

    @property
    def n_rows(self) -> int:
        return self._loop.n_rows

    def estimate(self) -> DiagonalEstimate:
        with self._loop.lock:
            if self._estimate is None or self._estimate.n_rows != self._loop.n_rows:
                self._estimate = None  # so that two wide ones are never held at once
                self._estimate = DiagonalEstimate(self.settings, self._streaming_loop().read())
            return self._estimate

    def _finished(self) -> tuple[DiagonalState, DiagonalEstimate]:
        """The state and the estimate, as if the stream ended here."""
        with self._loop.lock:
            copy = self._new_loop(1)
            copy.restore(self._streaming_loop().state())
        copy.finish()
        return copy.state(), DiagonalEstimate(self.settings, copy.read())

    def _streaming_loop(self) -> Diagonal:
        """The loop, or within its pilot, a stand-in whose pilot is slightly shorter.

        That streams the other rows, so reading after every row does not mean solving after each.
        """
        self._loop.require_idle()
        stand_in, self._stand_in = self._stand_in, None
        if not self._loop.in_pilot:
            return self._loop
        n = self.n_rows
        pilot = n if n < SHORT_PILOT else n - n % 2 ** (n.bit_length() - LEADING_BITS)
        if stand_in is None or stand_in.capacity != pilot:
            stand_in = self._new_loop(pilot)
        held = self._loop.held_rows(stand_in.n_rows)
        stand_in.feed(held.X, held.y, held.weights)
        self._stand_in = stand_in
        return stand_in

    def state(self, keep_rows: bool) -> DiagonalState:
        """Without `keep_rows`, a pilot is learnt from and left out."""
        with self._loop.lock:
            loop = self._loop if keep_rows or not self.n_rows else self._streaming_loop()
            return loop.state()

    @classmethod
    def from_state(cls, d: int, settings: Settings, state: Any) -> Self:
        size = sum(np.size(value) for _, value in leaves(state))
        require(
            size >= d * getattr(settings.oracle, "outputs", 1), f"it is too small for {d} features"
        )
        check_state(state)
        # A loaded pilot may be longer than this build's, and needs a free row.
        method = cls(d, settings, 0 if state.held is None else len(state.held.X) + 1)
        method._loop.restore(state)
        return method

    @classmethod
    def merged(cls, shards: Sequence[Self], settings: Settings) -> Self:
        """Shards that are still in their pilot hand over their rows."""
        merged = cls(shards[0].d, settings)
        pilots = [shard._loop.held_rows() for shard in shards if shard._loop.in_pilot]
        finished = [shard._finished() for shard in shards if not shard._loop.in_pilot]
        if finished:
            merged._loop.resume(merge_states(finished, settings))
        if pilots:
            X = np.concatenate([held.X for held in pilots])
            y = np.concatenate([held.y for held in pilots])
            merged.update(X, y, np.concatenate([held.weights for held in pilots]), True)
        return merged

    def again(self, before: Self | None) -> None:
        return None

    def _pilot_rows(self) -> int:
        return min(MOST_ROWS, max(FEWEST_ROWS, PILOT_NUMBERS // self.d))

    def _new_loop(self, pilot: int) -> Diagonal:
        settings, constraint = self.settings, self.settings.constraint
        # A user's own projection is Euclidean, so the steps must be too.
        euclidean = constraint is not None and constraint.projector(np.ones(self.d)) is None
        adapts = settings.preconditioner != "none" and not euclidean
        constrain = None if constraint is None else partial(projected, settings)
        return Diagonal(self.d, settings.oracle, settings, pilot, constrain, adapts)


def projected(settings: Settings, x: Array, scale: Array) -> Array:
    """A standardised iterate, with a row for each score, moved into the constraint's set."""
    assert settings.constraint is not None
    d = len(scale) - settings.intercept
    terms = np.arange(x.size).reshape(x.shape)[:, :d]
    in_metric = partial(projector, settings.constraint, terms, units(scale[:d]))
    project = in_metric(np.ones(d)) or in_metric(None)
    assert project is not None
    return project(x.ravel()).reshape(x.shape)
