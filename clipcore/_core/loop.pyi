from threading import RLock
from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from clipcore.oracles import Oracle

class NotFinite(ValueError): ...

def check_targets(
    oracle: Oracle, row_count: int, y: ArrayLike, weights: ArrayLike | None
) -> None: ...

@disjoint_base
class Learner:
    @property
    def d(self) -> int: ...
    @property
    def lock(self) -> RLock: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_clipped(self) -> int: ...
    def feed(
        self,
        X: Any,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        scramble: bool = False,
        share: tuple[int, int] | None = None,
        extras: Any = None,
    ) -> None: ...
    def state(self) -> Any: ...
    def restore(self, state: Any) -> None: ...
