from enum import IntFlag
from typing import Any, final

from typing_extensions import disjoint_base

from clipcore._checks import Array
from clipcore.oracles import Loss

TIE: float

class Form(IntFlag):
    PLAIN = 0
    SHARES = 1
    OUTER = 2

@disjoint_base
class Family:
    def __init__(self, loss: Loss) -> None: ...
    @property
    def loss(self) -> Loss: ...
    @property
    def n_scores(self) -> int: ...
    @property
    def n_outputs(self) -> int: ...
    @property
    def form(self) -> Form: ...
    @property
    def degree(self) -> float: ...
    @property
    def lowest_slope(self) -> float: ...
    @property
    def highest_slope(self) -> float: ...
    @property
    def jump(self) -> float: ...
    @property
    def slope_variance(self) -> float: ...
    @property
    def clips(self) -> bool: ...
    @property
    def fits_scale(self) -> bool: ...
    def expand(
        self,
        scores: Array,
        targets: Array,
        scale: Any = 1.0,
        damping: float = 0.0,
        balance: Array | None = None,
    ) -> tuple[Array, Array, Array, Array]: ...

@final
class Classes(Family): ...

@final
class Pinball(Family): ...

@final
class JointHuber(Family): ...

def mean_loss(loss: Loss, scores: Array, targets: Array, weights: Array, scale: float) -> float: ...
def family_of(loss: Loss) -> Family: ...
