"""The NumPy path: Algorithm 1 as the paper writes it."""

from typing import Any

import numpy as np

from clipcore._checks import Array
from clipcore.engine.interpreted import Interpreted
from clipcore.oracles import Loss, Mean, Oracle
from clipcore.schedules import Schedule
from clipcore.sets import ConvexSet


class NumpyDescent(Interpreted):
    def __init__(
        self, oracle: Oracle, x0: Array, step: Schedule, level: Schedule, set_: ConvexSet | None
    ) -> None:
        self.oracle, self.eta, self.level, self.constraint = oracle, step, level, set_
        self.x, self.total = x0.copy(), np.zeros_like(x0)

    def step(self, row: Array, y: float | None) -> bool:
        t = self.n_rows + 1
        with np.errstate(over="ignore", invalid="ignore"):
            size, direction = self.gradient(row, y)
            norm, level = np.linalg.norm(direction), self.level(t)
            clipped = bool(abs(size) * norm > level)
            if clipped:
                size = np.copysign(level / norm, size)
            x = self.x - self.eta(t) * size * direction
        if not np.isfinite(x).all():
            raise OverflowError("the iterate overflowed; lower the step or the clip level")
        if self.constraint is not None:
            x = self.constraint.project(x)
        self.x, self.total = x, self.total + self.x
        return clipped

    def gradient(self, row: Array, y: float | None) -> tuple[float, Array]:
        """The gradient as a size times a direction, so that its norm cannot overflow."""
        if isinstance(self.oracle, Mean):
            return factored(self.x - row)
        if isinstance(self.oracle, Loss) and y is not None:
            size, direction = factored(row)
            return size * self.oracle.derivative(size * direction.dot(self.x), y), direction
        return factored(self.oracle(self.x, row if y is None else (row, y)))

    @property
    def last(self) -> Array:
        return self.x.copy()

    @property
    def average(self) -> Array:
        with self.lock:
            return self.total / self.n_rows if self.n_rows else self.last

    def state(self) -> dict[str, Any]:
        with self.lock:
            return super().state() | {"x": self.x, "total": self.total}

    def restore(self, state: dict[str, Any]) -> None:
        x, total = np.array([state["x"], state["total"]], np.float64).reshape(2, len(self.x))
        super().restore(state)
        self.x, self.total = x, total


def factored(vector: Array) -> tuple[float, Array]:
    size = np.abs(vector).max()
    return size, vector / size if size else vector
