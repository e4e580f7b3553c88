from collections.abc import Callable
from threading import RLock
from typing import Any, Self, final

from clipcore._checks import Array
from clipcore._core.loop import Learner
from clipcore.methods.columns import Entries
from clipcore.methods.full.family import Family
from clipcore.methods.full.state import FullState
from clipcore.methods.full.tracker import Tracker

@final
class Stream(Learner):
    def __new__(
        cls,
        d: int,
        family: Family,
        base: FullState,
        refresh: Callable[[FullState], FullState],
        new_tracker: Callable[[FullState], Tracker],
        half_life: float | None,
        lock: RLock,
    ) -> Self: ...
    tracker: Tracker | None
    solved_at: int
    def should_solve(self) -> bool: ...
    def forecast(self, X: Any, entries: Entries | None = None) -> Array | None: ...
    @property
    def base(self) -> FullState: ...
    def open(self, base: FullState) -> None: ...
    def current(self) -> FullState: ...
    def state(self) -> Any: ...
    def restore(self, state: Any) -> None: ...
