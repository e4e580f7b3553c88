from typing import Self

from typing_extensions import disjoint_base

from clipcore._core.part import Part

__all__ = ["Constant", "InverseTime", "Power", "Schedule"]

@disjoint_base
class Schedule(Part):
    def __call__(self, t: int) -> float: ...

class Constant(Schedule):
    def __new__(cls, value: float) -> Self: ...
    @property
    def value(self) -> float: ...

@disjoint_base
class InverseTime(Schedule):
    def __new__(cls, scale: float, offset: float = 0.0) -> Self: ...
    @property
    def scale(self) -> float: ...
    @property
    def offset(self) -> float: ...

@disjoint_base
class Power(Schedule):
    def __new__(cls, scale: float, exponent: float, offset: float = 0.0) -> Self: ...
    @property
    def scale(self) -> float: ...
    @property
    def exponent(self) -> float: ...
    @property
    def offset(self) -> float: ...
