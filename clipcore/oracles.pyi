from typing import Self

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from clipcore._checks import Array
from clipcore._core.part import Part

__all__ = [
    "Absolute",
    "Huber",
    "Logistic",
    "Loss",
    "Mean",
    "Oracle",
    "Quantile",
    "Squared",
    "Tweedie",
]

@disjoint_base
class Oracle(Part):
    @property
    def needs_target(self) -> bool: ...
    @property
    def takes_target(self) -> bool: ...
    def __call__(self, x: ArrayLike, sample: ArrayLike | tuple[ArrayLike, float]) -> Array: ...

class Mean(Oracle): ...

@disjoint_base
class Loss(Oracle):
    @property
    def outputs(self) -> int: ...
    @property
    def log_link(self) -> bool: ...
    @property
    def scaled(self) -> bool: ...
    @property
    def kinked(self) -> bool: ...
    @property
    def classifies(self) -> bool: ...
    def derivative(self, score: float, y: float) -> float: ...
    def _expansion(
        self, scores: ArrayLike, y: float, scale: float = 1.0
    ) -> tuple[float, Array, float, float]: ...

class Squared(Loss): ...
class Logistic(Loss): ...

@disjoint_base
class Quantile(Loss):
    def __new__(cls, quantile: float = 0.5) -> Self: ...
    @property
    def quantile(self) -> float: ...

class Absolute(Quantile):
    def __new__(cls) -> Self: ...

@disjoint_base
class Huber(Loss):
    def __new__(cls, threshold: float = 1.35) -> Self: ...
    @property
    def threshold(self) -> float: ...

@disjoint_base
class Tweedie(Loss):
    def __new__(cls, power: float = 1.5) -> Self: ...
    @property
    def power(self) -> float: ...

class Softmax(Loss):
    def __new__(cls, classes: int) -> Self: ...
