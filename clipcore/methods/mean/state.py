"""What a mean has learnt."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array
from clipcore.methods.mean.scatter import Scatter
from clipcore.methods.method import require

PER_COLUMN = ("centre", "scale", "sums", "cross", "squares", "excess", "n_varied", "precision")
MOST_ROWS = 2**62


@dataclass(frozen=True)
class HeldRows:
    """Rows kept exactly, as in a CSR matrix."""

    values: Array
    columns: NDArray[np.int32]
    starts: NDArray[np.int64]
    weights: Array
    positions: NDArray[np.int64]  # in their source, from 0
    clusters: NDArray[np.int64] | None = None

    def keys(self) -> NDArray[np.int64]:
        return np.zeros(len(self.weights), np.int64) if self.clusters is None else self.clusters

    def dense(self, d: int) -> Array:
        rows = np.zeros((len(self.weights), d))
        rows[np.repeat(np.arange(len(rows)), np.diff(self.starts)), self.columns] = self.values
        return rows


@dataclass(frozen=True)
class MeanState:
    """Sums over the folded rows, of z = (cell - centre) * scale and w = weight * weight_scale."""

    centre: Array
    scale: Array
    sums: Array  # of w z
    cross: Array  # of w^2 z
    squares: Array  # of w^2 z^2
    excess: Array  # what errors add to `squares` for the mass clipped away
    n_varied: Array  # the cells that differ from the centre
    precision: Array  # 1 / scatter at the last refresh, which decides what is held until the next
    weight_scale: float
    weight: float  # the sum of w
    weight_squares: float
    weight_limit: float  # rows with a greater w are held, until the next refresh
    log_weight: float  # the sum of the weights' logarithms, for held rows too
    n_rows: int  # held ones too
    n_given: int  # those of weight 0 too
    n_clipped: int  # among the folded rows
    next_refresh: int
    held: HeldRows | None = None
    n_repeats: int = 0  # with frequency weights, `n_rows` counts these copies too
    scatter: Scatter | None = None  # of the folded rows

    def check(self, d: int) -> None:
        """Raise ValueError if the state is impossible. The stream checks the held rows."""
        for name in PER_COLUMN:
            require(getattr(self, name).shape == (d,), f"{name!r} must have shape ({d},)")
        for field in fields(self):
            if field.name not in ("held", "scatter"):
                valid = is_possible(field.name, getattr(self, field.name))
                require(valid, f"the state's {field.name!r} has an impossible value")
        if self.scatter is not None:
            self.scatter.check(d)
        n_folded = self.n_rows - (0 if self.held is None else len(self.held.weights))
        require(
            self.n_clipped <= n_folded <= self.n_rows < MOST_ROWS
            and self.n_repeats <= self.n_rows
            and max(self.n_given, self.next_refresh) < 2 * MOST_ROWS,
            "the state's counts of rows are wrong",
        )
        require(
            self.weight > 0 or self.n_clipped == n_folded,
            "the state's 'weight' has an impossible value",
        )


def is_possible(name: str, value: Any) -> bool:
    value = np.asarray(value, float)
    if not np.isfinite(value).all():
        return False
    if name in ("scale", "weight_scale"):
        return bool((value > 0).all())
    return name in ("centre", "sums", "cross", "log_weight") or bool((value >= 0).all())
