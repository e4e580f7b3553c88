from typing import Self, final

from clipcore._checks import Array
from clipcore._core.loop import Learner
from clipcore.oracles import Oracle
from clipcore.schedules import Schedule
from clipcore.sets import ConvexSet

@final
class Descent(Learner):
    def __new__(
        cls,
        oracle: Oracle,
        x0: Array,
        step: Schedule,
        level: Schedule,
        constraint: ConvexSet | None,
        backend: str,
    ) -> Self: ...
    @property
    def last(self) -> Array: ...
    @property
    def average(self) -> Array: ...
