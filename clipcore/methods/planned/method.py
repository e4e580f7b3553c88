"""The engine itself, on the raw rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from clipcore._checks import Array
from clipcore._core.kernels import faster_backend
from clipcore._core.rows import as_csr, check_rows
from clipcore.engine.callbacks import as_schedule, as_set
from clipcore.engine.descent import Descent
from clipcore.methods.columns import Extras
from clipcore.methods.estimate import Estimate
from clipcore.methods.method import require
from clipcore.methods.settings import Settings


@dataclass(frozen=True)
class PlannedState:
    """The iterate is ``scale * x``, and the sum of those before it is ``total + lag * x``."""

    n_rows: int
    n_clipped: int
    x: Array
    total: Array
    scale: float = 1.0
    lag: float = 0.0
    squared_norm: float = -1.0  # the iterate's, as sparse steps have followed it; -1 if unknown


class PlannedEstimate(Estimate):
    interval_method = "none, under a plan"

    def why_no_interval(self) -> str:
        return "a plan gives no intervals"


class PlannedMethod:
    """Starts at zero. An intercept is one more column, of ones."""

    kind: ClassVar[str] = "planned"
    State: ClassVar[type] = PlannedState
    merges_well: ClassVar[bool] = False

    def __init__(self, d: int, settings: Settings) -> None:
        plan, constraint = settings.plan, settings.constraint
        assert plan is not None
        if settings.alpha:
            raise ValueError("alpha must be 0 with a plan: the paper's algorithm has no penalty")
        require(plan.output in ("last", "average"), f"the plan's output is {plan.output!r}")
        if constraint is not None and settings.intercept:
            project = constraint.project
            constraint = as_set(lambda x: np.append(project(x[:-1]), x[-1]))
        start = np.zeros(d + settings.intercept)
        step, level = as_schedule("step", plan.step), as_schedule("clip", plan.clip)
        backend = faster_backend(len(start))
        self.d, self.settings, self._output = d, settings, plan.output
        self._descent = Descent(settings.oracle, start, step, level, constraint, backend)
        self._estimate: Estimate | None = None

    @property
    def n_rows(self) -> int:
        return self._descent.n_rows

    def update(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        scramble: bool = False,
        share: tuple[int, int] | None = None,
        extras: Extras | None = None,
    ) -> None:
        if weights is not None and len(np.setdiff1d(weights, 0)) > 1:
            raise ValueError(
                "sample_weight must be constant or 0 with a plan, which has no weights"
            )
        if self.settings.intercept and hasattr(X, "tocsr"):
            check_rows(X, self.d)
            ones = scipy.sparse.csr_array(np.ones((X.shape[0], 1)))
            X = scipy.sparse.hstack([as_csr(X), ones], "csr")
        elif self.settings.intercept:
            X = np.column_stack([X, np.ones(len(X), X.dtype)])
        self._descent.feed(X, y, weights, scramble, share, extras)

    def estimate(self) -> Estimate:
        descent = self._descent
        with descent.lock:
            if self._estimate is None or self._estimate.n_rows != descent.n_rows:
                x = descent.last if self._output == "last" else descent.average
                intercept = x[-1:] if self.settings.intercept else np.zeros(1)
                self._estimate = PlannedEstimate(
                    self.settings, x[None, : self.d], intercept, descent.n_rows, descent.n_clipped
                )
            return self._estimate

    def state(self, keep_rows: bool) -> PlannedState:
        return PlannedState(**self._descent.state())

    @classmethod
    def from_state(cls, d: int, settings: Settings, state: PlannedState) -> Self:
        shape = (d + settings.intercept,)
        require(state.x.shape == state.total.shape == shape, f"the state must have shape {shape}")
        require(
            np.isfinite([state.x, state.total]).all()
            and 0 < state.scale < math.inf
            and math.isfinite(state.lag)
            and not math.isnan(state.squared_norm),
            "the state has an impossible value",
        )
        method = cls(d, settings)
        method._descent.restore(vars(state))
        return method

    @classmethod
    def merged(cls, shards: Sequence[Self], settings: Settings) -> Self:
        raise ValueError("estimators that follow a plan cannot be merged")

    def again(self, before: Self | None) -> None:
        return None
