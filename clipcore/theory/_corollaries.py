"""Corollaries 1 to 4: the theorems, applied to the paper's four problems.

`trace` and `op_norm` describe the samples' covariance (for the mean) or the covariates'
second moment. `distance`, `horizon` and `delta` are as in `strongly_convex`.
"""

from math import sqrt

from clipcore._checks import number
from clipcore.theory._checks import explains_overflow, representable, require_ordered
from clipcore.theory._plan import Plan
from clipcore.theory._theorems import (
    lipschitz_convex,
    quadratic_growth,
    smooth_convex,
    strongly_convex,
)


def mean(
    *, trace: float, op_norm: float, distance: float, horizon: float, delta: float = 0.01
) -> Plan:
    """Corollary 1, for `oracles.Mean`: the samples' covariance has this trace and norm."""
    return strongly_convex(
        mu=1,
        smoothness=1,
        trace=trace,
        op_norm=op_norm,
        distance=distance,
        horizon=horizon,
        delta=delta,
    )


@explains_overflow
def linear(
    *,
    min_eigenvalue: float,
    trace: float,
    op_norm: float,
    noise_variance: float,
    kurtosis: float,
    distance: float,
    horizon: float,
    delta: float = 0.01,
) -> Plan:
    """Corollary 2, for `oracles.Squared`.

    The first three constants describe the covariates' second moment. `kurtosis` (C4) bounds
    ``E<a, v>**4 / (E<a, v>**2)**2`` in every direction v; it is 3 for Gaussian covariates.
    """
    require_ordered(min_eigenvalue=min_eigenvalue, op_norm=op_norm)
    require_ordered(op_norm=op_norm, trace=trace)
    growth = 2 * (number("kurtosis", kurtosis, 1, ends="[)") + 1) * op_norm**2
    noise = number("noise_variance", noise_variance, 0, ends="[)") * op_norm
    return quadratic_growth(
        mu=min_eigenvalue,
        smoothness=op_norm,
        alpha=representable(growth),
        beta=representable(noise) if noise else 0.0,
        d_eff=representable(max(trace / op_norm, 1)),
        distance=distance,
        horizon=horizon,
        delta=delta,
    )


@explains_overflow
def logistic(
    *, trace: float, op_norm: float, distance: float, horizon: float, delta: float = 0.01
) -> Plan:
    """Corollary 3, for `oracles.Logistic`: the covariates' second moment has this trace and norm.

    It rests on Theorem 3, as its proof does, although its statement cites Theorem 4.
    """
    require_ordered(op_norm=op_norm, trace=trace)
    return smooth_convex(
        smoothness=op_norm,
        trace=representable(2 * trace),
        op_norm=2 * op_norm,
        distance=distance,
        horizon=horizon,
        delta=delta,
    )


def lad(
    *, trace: float, op_norm: float, distance: float, horizon: float, delta: float = 0.01
) -> Plan:
    """Corollary 4, for `oracles.Absolute`, with the same constants as `logistic`."""
    require_ordered(op_norm=op_norm, trace=trace)
    return lipschitz_convex(
        lipschitz=sqrt(trace),
        trace=trace,
        op_norm=op_norm,
        distance=distance,
        horizon=horizon,
        delta=delta,
    )
