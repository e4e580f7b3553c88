from typing import Self, final

from clipcore._checks import Indices
from clipcore.methods.full.family import Family
from clipcore.methods.full.seed import Seed

FADE: tuple[float, float]

@final
class Tracker:
    def __new__(
        cls, family: Family, seed: Seed, gaps: Indices | None, half_life: float | None
    ) -> Self: ...
    def current(self) -> Seed: ...
