from typing import Any, Self, final

from clipcore.methods.diagonal.regression import Regression
from clipcore.methods.settings import Settings
from clipcore.oracles import Oracle

@final
class Diagonal(Regression):
    def __new__(
        cls, d: int, loss: Oracle, settings: Settings, pilot: int, constrain: Any, adapts: bool
    ) -> Self: ...
