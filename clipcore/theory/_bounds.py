"""Sample sizes, Theorem 5's radius and Lemma 4's bounds."""

from bisect import bisect_left
from collections.abc import Callable
from math import e, log, sqrt
from typing import NamedTuple

from clipcore._checks import number
from clipcore.theory._checks import (
    explains_overflow,
    representable,
    require_ordered,
    require_positive,
)
from clipcore.theory._plan import Plan


def sample_size(theorem: Callable[..., Plan], error: float, **constants: float) -> int:
    """Return the horizon at which a theorem's or corollary's `rate` falls to `error`.

    `constants` are the theorem's own arguments, without `horizon`.
    """
    number("error", error, 0)
    horizons = range(1, 2**62)
    index = bisect_left(horizons, True, key=lambda T: theorem(horizon=T, **constants).rate <= error)
    if index == len(horizons):
        raise ValueError(f"no horizon below 2**62 reaches an error of {error:g}")
    return horizons[index]


@explains_overflow
def martingale_radius(
    *, trace: float, op_norm: float, bound: float, horizon: float, dimension: int, delta: float
) -> float:
    """Theorem 5: a radius that a vector martingale leaves with probability about `delta` or less.

    Its `horizon` increments have norms of at most `bound` (Gamma), and conditional covariances
    with this mean `trace` (q) and mean `op_norm` (p). The radius is the paper's g times sqrt(T).
    """
    require_ordered(op_norm=op_norm, trace=trace)
    require_positive(bound=bound, horizon=horizon, dimension=dimension)
    number("delta", delta, 0, 0.5)
    spread = sqrt(trace * horizon)
    K = log(log(max((spread / bound + 1) * log(dimension + 1), e))) + 1
    return representable(spread + op_norm * horizon / bound + bound * log(K / delta))


class ClippingBounds(NamedTuple):
    """Bounds on a clipped vector's bias, and on its covariance's largest eigenvalue and trace."""

    bias: float
    op_norm: float
    trace: float


@explains_overflow
def clipping_bounds(
    *, mean_norm: float, trace: float, op_norm: float, clip: float
) -> ClippingBounds:
    """Lemma 4: what clipping at `clip` does to a vector with this mean's norm and covariance."""
    require_ordered(op_norm=op_norm, trace=trace)
    number("mean_norm", mean_norm, 0, ends="[)")
    number("clip", clip, 0, ends="(]")
    excess = (mean_norm**2 + trace) / clip**2
    bias = sqrt(op_norm) / clip * (mean_norm + sqrt(trace)) + mean_norm * excess
    variance = op_norm + mean_norm**2 * excess
    return ClippingBounds(representable(bias) if bias else 0.0, representable(variance), trace)
