"""What the diagonal method has learnt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array
from clipcore.methods.method import require

# Sums of squares in the user's units overflow on rows that the fit itself survives.
MAY_OVERFLOW = {"loss", "constant_loss"}
MAY_BE_NAN = {"path_spread"}  # which only leaves the intervals NaN
POSITIVE = {"scale", "weight", "weight_unit", "usual_weight", "residual_scale"}
NOT_NEGATIVE = {"energy", "allowance", "tested", "squares", "counts", "variances", "history"}
LARGEST_COUNT = 2**62


@dataclass(frozen=True)
class HeldRows:
    """The pilot: the first rows, from which nothing has been learnt yet."""

    X: Array
    y: Array
    weights: Array


@dataclass(frozen=True)
class Scaling:
    """A row is standardised as z = (row - centre) * scale. An intercept's column is last."""

    centre: Array
    scale: Array


@dataclass(frozen=True)
class Totals:
    n_rows: int
    n_clipped: int
    weight: float  # the sum of the rows' weights, each times `weight_unit`
    weight_unit: float
    usual_weight: float  # their mean at the last refresh
    energy: float  # the sum of the clipped gradients' squared norms
    allowance: float  # the squared clip level, as a multiple of `energy`
    next_refresh: int


@dataclass(frozen=True)
class TargetScales:
    slope_unit: float  # slopes are multiplied by this; 0 until a target has deviated
    target_spread: float
    residual_scale: float
    residuals: Array | None = None  # a histogram of their sizes, for a loss that has a scale


@dataclass(frozen=True)
class RunningLoss:
    """The summed losses of the model and of a constant one, over rows that weigh `tested`."""

    tested: float
    loss: float
    constant_loss: float
    constant: Array
    constant_curvature: float
    tests_first: bool  # whether rows were scored before they were learnt


@dataclass(frozen=True)
class Iterates:
    """Each has a row for each score. All but the path are in standardised coordinates."""

    x: Array
    total: Array  # with `lag * x`, the sum of this epoch's iterates
    epoch_total: Array  # what stands for that sum, under a penalty or a constraint
    average: Array
    anchor: Array  # x when this epoch began
    drift: Array  # the fading sum of its moves in earlier epochs
    path_mean: Array  # the mean of the running average,
    path_spread: Array  # and its variance


@dataclass(frozen=True)
class Pace:
    """The step's length, and the weights of the average."""

    step: float
    gain: float  # the step, as a share of the longest that is stable
    mixing: float  # below 1 where correlated columns slow the iterate down
    usual_norm: float  # of |z|^2
    usual_curvature: float
    rows: float  # this and the next three are sums over this epoch
    curvatures: float
    secants: float
    epoch_stride: float
    stride: float  # the sum of the steps since the last refresh,
    lag: float  # and their number
    emphasis: float  # a row's weight in the average
    averaged: float  # the sum of those weights
    path_weight: float
    next_epoch: int
    period: int  # rows whose values outnumber the columns, and so pay for O(d) work


@dataclass(frozen=True)
class DiagonalState:
    scaling: Scaling
    totals: Totals
    targets: TargetScales
    running_loss: RunningLoss
    iterates: Iterates
    pace: Pace
    history: Array  # a row for each epoch: its rows, its weight, and how far it mixed
    squares: Array  # each column's sum of z^2,
    counts: Array  # and its count of non-zeros
    held: HeldRows | None = None


@dataclass(frozen=True)
class Reading:
    """What an estimate needs, which is far less than the state."""

    n_rows: int
    n_clipped: int
    parameters: Array  # in the user's units: a row for each score, with any intercept last
    wander: Array  # 3V: the running average's mean squared distance from those
    has_varied: NDArray[np.bool_]  # for each column
    history: Array
    mixing: float
    running_loss: RunningLoss


def leaves(state: Any) -> Iterator[tuple[str, Any]]:
    """A state's numbers and arrays, with their names. Its held rows are left out."""
    for name, value in vars(state).items():
        if value is None or isinstance(value, HeldRows):
            continue
        if is_dataclass(value):
            yield from leaves(value)
        else:
            yield name, value


def check_state(state: DiagonalState) -> None:
    """Raise ValueError if a value is impossible. The loop checks the shapes."""
    check_values(state)
    totals, held = state.totals, state.held
    require(totals.n_clipped <= totals.n_rows, "the state's counts of rows are inconsistent")
    if held is None:
        require(totals.n_rows > 0, "the state has neither rows nor a pilot")
        require(state.pace.period > 0, "the state's schedule is inconsistent")
        return
    require(
        held.X.ndim == 2 and len(held.X) == totals.n_rows,
        "the state's pilot does not match its count of rows",
    )
    is_finite = np.isfinite(held.y).all() and np.isfinite(held.weights).all()
    require(is_finite and (held.weights > 0).all(), "the state's pilot has a bad value")


def check_values(state: DiagonalState) -> None:
    for name, value in leaves(state):
        if name in MAY_BE_NAN:
            continue
        is_array = isinstance(value, np.ndarray)
        low, high = (value.min(), value.max()) if is_array and value.size else (0, 0)
        if not is_array:
            low = high = value
        if isinstance(value, int):
            valid = 0 <= value < LARGEST_COUNT
        elif name in MAY_OVERFLOW:
            valid = not math.isnan(low)
        else:
            valid = math.isfinite(low) and math.isfinite(high)
        if name in POSITIVE and state.held is None:
            valid = valid and low > 0
        if name in NOT_NEGATIVE:
            valid = valid and low >= 0
        require(valid, f"the state's {name!r} has an impossible value")
