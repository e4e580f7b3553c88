from typing import Self, final

from clipcore.methods.diagonal.state import TargetScales
from clipcore.oracles import Loss

RESIDUAL_NODES: list[float]

@final
class ScaledLoss:
    def __new__(cls, loss: Loss) -> Self: ...
    def state(self) -> TargetScales: ...
    def restore(self, scales: TargetScales) -> None: ...
