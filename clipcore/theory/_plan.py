"""What a theorem prescribes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

from clipcore._checks import Array
from clipcore.engine.sgd import ClippedSGD
from clipcore.schedules import Schedule


@dataclass(frozen=True)
class Plan:
    """A theorem's settings for Algorithm 1.

    Attributes
    ----------
    step : Schedule
        The step size (eta) as a function of t.
    clip : float
        The clip level (Gamma).
    output : {"last", "average"}
        The iterate that the theorem bounds.
    rate : float
        The order of that iterate's error: its distance from the optimum for "last", and its
        excess loss for "average". It is not a certified bound.
    """

    step: Schedule
    clip: float
    output: Literal["last", "average"]
    rate: float

    def start(
        self,
        oracle: Callable[..., Any],
        x0: ArrayLike,
        constraint: Any = None,
        backend: str = "auto",
    ) -> ClippedSGD:
        """Return a `ClippedSGD` with this plan's step and level."""
        return ClippedSGD(oracle, x0, self.step, self.clip, constraint, backend)

    def estimate(self, sgd: ClippedSGD) -> Array:
        """Return the iterate of `sgd` that the theorem bounds."""
        return sgd.last if self.output == "last" else sgd.average
