from collections.abc import Callable
from threading import RLock
from typing import Self, final

from clipcore._checks import Array, Indices
from clipcore._core.loop import Learner

LATEST: tuple[str, ...]

@final
class Intake(Learner):
    def __new__(
        cls, d: int, room: int, counts_copies: bool, pool: Callable[[], None], lock: RLock
    ) -> Self: ...
    def latest(self) -> tuple[Array, Array, Array, Indices]: ...
