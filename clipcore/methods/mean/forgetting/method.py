"""The method of a mean that forgets: the latest rows as they came, and the others in pools."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, ClassVar, Self

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.mean.forgetting.estimate import ForgettingEstimate
from clipcore.methods.mean.forgetting.intake import Intake
from clipcore.methods.mean.forgetting.pools import Pools, pooled
from clipcore.methods.method import require
from clipcore.methods.settings import Settings

MOST_LATEST, FEWEST_LATEST, LATEST_CELLS = 1024, 64, 1 << 18


@dataclass(frozen=True)
class ForgettingState:
    pools: Pools
    pooled_at: float  # the time from which their ages count
    rows: Array  # this and the next three are of the latest rows
    weights: Array
    times: Array
    positions: Indices
    n_rows: int
    n_given: int  # those of weight 0 too
    n_clipped: int  # for good, when the mean was saved
    is_timed: bool


class ForgettingMean:
    kind: ClassVar[str] = "mean"
    State: ClassVar[type] = ForgettingState
    merges_well: ClassVar[bool] = False  # rows that are counted, not timed, cannot be shared out

    def __init__(self, d: int, settings: Settings) -> None:
        self._d, self._settings, self._lock = d, settings, RLock()
        capacity = compute_buffer_capacity(d)
        self._intake = Intake(d, capacity, settings.frequency_weights, self._pool, self._lock)
        self.update = self._intake.feed  # bound directly, to keep one-row calls fast
        self._pools, self._pooled_at = self._latest_pools(), 0.0
        self._estimate: ForgettingEstimate | None = None

    @property
    def n_rows(self) -> int:
        return self._intake.n_rows

    def _latest_pools(self) -> Pools:
        rows, weights, _, positions = self._intake.latest()
        return Pools.of_rows(rows, weights, positions, self._settings.frequency_weights)

    def _now(self) -> float:
        times = self._intake.latest()[2]
        return float(times[-1]) if len(times) else self._pooled_at

    def _pools_at(self, now: float) -> Pools:
        """All that is remembered."""

        def decay(times: Any) -> Any:
            return np.exp2(np.minimum(times - now, 0) / self._settings.half_life)

        latest = self._latest_pools().decayed(decay(self._intake.latest()[2]))
        return Pools.stack([self._pools.decayed(decay(self._pooled_at)), latest])

    def _pool(self) -> None:
        """Take the latest rows off the intake's hands."""
        now = self._now()
        with np.errstate(all="ignore"):
            self._pools, self._pooled_at = pooled(self._pools_at(now)), now

    def estimate(self) -> ForgettingEstimate:
        with self._lock, np.errstate(all="ignore"):
            if self._estimate is None or self._estimate.n_rows != self.n_rows:
                counts = self.n_rows, self._intake.n_clipped
                pools = self._pools_at(self._now())
                self._estimate = ForgettingEstimate(self._settings, pools, *counts)
            return self._estimate

    def state(self, keep_rows: bool) -> ForgettingState:
        """Without `keep_rows`, the rows are clipped for good, and make one pool."""
        with self._lock:
            state = ForgettingState(self._pools, self._pooled_at, **self._intake.state())
            if not keep_rows and self.n_rows:
                estimate = self.estimate()
                state = replace(state, n_clipped=estimate.n_clipped)
                state = with_only(state, estimate.folded(), self._now())
            return copy.deepcopy(state)

    @classmethod
    def from_state(cls, d: int, settings: Settings, state: ForgettingState) -> Self:
        state.pools.check(d)
        require(state.rows.shape[1:] == (d,), f"the state's 'rows' must have {d} columns")
        require(np.isfinite(state.pooled_at), "the state's 'pooled_at' has an impossible value")
        method = cls(d, settings)
        method._intake.restore(vars(state))
        method._latest_pools().check(d)
        method._pools, method._pooled_at = copy.deepcopy(state.pools), state.pooled_at
        return method

    @classmethod
    def merged(cls, shards: Sequence[Self], settings: Settings) -> Self:
        shards = [shard for shard in shards if shard.n_rows] or shards[:1]
        states, d = [shard.state(True) for shard in shards], shards[0]._d
        if len(shards) == 1:
            return cls.from_state(d, settings, states[0])
        require(
            all(state.is_timed for state in states),
            "cannot merge: with a half_life, shards need a time= to put their rows in order",
        )
        now = max(shard._now() for shard in shards)
        with np.errstate(all="ignore"):
            pools = pooled(Pools.stack([shard._pools_at(now) for shard in shards]))
        whole = replace(
            with_only(states[0], pools, now),
            n_rows=sum(state.n_rows for state in states),
            n_given=sum(state.n_given for state in states),
            n_clipped=sum(state.n_clipped for state in states),
        )
        return cls.from_state(d, settings, whole)

    def again(self, before: Self | None) -> None:
        """One pass is always enough."""


def compute_buffer_capacity(d: int) -> int:
    return min(max(LATEST_CELLS // d, FEWEST_LATEST), MOST_LATEST)


def with_only(state: ForgettingState, pools: Pools, now: float) -> ForgettingState:
    none = {name: getattr(state, name)[:0] for name in ("rows", "weights", "times", "positions")}
    return replace(state, pools=pools, pooled_at=now, **none)
