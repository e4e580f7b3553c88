"""Theorems 1 to 4. Each takes the problem's constants and gives a plan."""

from math import log, sqrt

from clipcore._checks import number
from clipcore.schedules import Constant, InverseTime
from clipcore.theory._checks import (
    explains_overflow,
    representable,
    require_ordered,
    require_positive,
)
from clipcore.theory._plan import Plan


def log_factor(horizon: float, delta: float) -> float:
    """The paper's ln(ln(T) / delta)."""
    horizon = number("horizon", horizon, 1, ends="[)")
    return log(max(log(horizon), 1) / number("delta", delta, 0, 0.5))


@explains_overflow
def strongly_convex(
    *,
    mu: float,
    smoothness: float,
    trace: float,
    op_norm: float,
    distance: float,
    horizon: float,
    delta: float = 0.01,
) -> Plan:
    """Theorem 1: a smooth, strongly convex loss.

    Parameters
    ----------
    mu, smoothness : float
        The least and greatest (L) curvature.
    trace, op_norm : float
        The trace and largest eigenvalue of the gradient noise's covariance.
    distance : float
        A bound (D) on the start's distance from the optimum.
    horizon : int
        The number of samples (T).
    delta : float
        The probability of failure, below 1/2.
    """
    require_ordered(mu=mu, smoothness=smoothness)
    require_ordered(op_norm=op_norm, trace=trace)
    ell, kappa = log_factor(horizon, delta), smoothness / mu
    offset = op_norm * (kappa * ell) ** 2 / trace
    noise = trace + sqrt(trace * op_norm) * ell
    return _inverse_time_plan(mu, kappa, offset, noise, distance, horizon, ell)


@explains_overflow
def quadratic_growth(
    *,
    mu: float,
    smoothness: float,
    alpha: float,
    beta: float,
    d_eff: float,
    distance: float,
    horizon: float,
    delta: float = 0.01,
) -> Plan:
    """Theorem 2: as `strongly_convex`, with noise that grows away from the optimum.

    At distance r, the noise covariance has a largest eigenvalue of at most
    ``alpha * r**2 + beta``, and a trace of at most `d_eff` times that.
    """
    require_ordered(mu=mu, smoothness=smoothness)
    number("alpha", alpha, 0, ends="[)")
    number("beta", beta, 0, ends="[)")
    number("d_eff", d_eff, 1, ends="[)")
    ell, kappa, growth = log_factor(horizon, delta), smoothness / mu, alpha / mu**2
    offset = max(
        growth * d_eff,
        growth * sqrt(d_eff) * ell,
        kappa * sqrt(growth) * ell,
        sqrt(kappa * growth * d_eff) * ell,
        (kappa**2 * growth * d_eff) ** (1 / 3) * ell,
        kappa**2 * ell / d_eff,
    )
    noise = beta * (d_eff + sqrt(d_eff) * ell)
    return _inverse_time_plan(mu, kappa, offset, noise, distance, horizon, ell)


def _inverse_time_plan(
    mu: float, kappa: float, offset: float, noise: float, distance: float, T: float, ell: float
) -> Plan:
    """What Theorems 1 and 2 share. `kappa` is the condition number, and `ell` the `log_factor`."""
    number("distance", distance, 0, ends="[)" if noise else "()")
    # The last term is a condition of the proof (Appendix B) that the statements leave out.
    gamma = max(offset, kappa**1.5 * ell, kappa * ell**2, 4 * kappa + 3)
    level = mu / ell * sqrt(((gamma + 1) * distance) ** 2 + (T + gamma) * noise / mu**2)
    rate = gamma * distance / (T + gamma) + sqrt(noise / (T + gamma)) / mu
    step = InverseTime(representable(4 / mu), representable(gamma))
    return Plan(step, representable(level), "last", representable(rate))


@explains_overflow
def smooth_convex(
    *,
    smoothness: float,
    trace: float,
    op_norm: float,
    distance: float,
    horizon: float,
    delta: float = 0.01,
) -> Plan:
    """Theorem 3, with Theorem 7's rate: a smooth convex loss. See `strongly_convex`."""
    require_positive(smoothness=smoothness, distance=distance)
    ell, zeta = log_factor(horizon, delta), smoothness * distance
    cap, rate = 1 / (2 * smoothness), zeta * distance / horizon
    return _constant_step_plan(zeta, 2 * zeta, cap, rate, trace, op_norm, distance, horizon, ell)


@explains_overflow
def lipschitz_convex(
    *,
    lipschitz: float,
    trace: float,
    op_norm: float,
    distance: float,
    horizon: float,
    delta: float = 0.01,
) -> Plan:
    """Theorem 4, with Theorem 8's rate: a convex loss with gradients of at most `lipschitz` (G)."""
    require_positive(lipschitz=lipschitz, distance=distance)
    ell, G = log_factor(horizon, delta), lipschitz
    # The cap is Lemma 17's; the one in the theorem's statement has the wrong units.
    cap, rate = distance / (G * sqrt(horizon)), distance * G / sqrt(horizon)
    return _constant_step_plan(G, G, cap, rate, trace, op_norm, distance, horizon, ell)


def _constant_step_plan(
    zeta: float,
    H: float,
    cap: float,
    noiseless_rate: float,
    trace: float,
    op_norm: float,
    D: float,
    T: float,
    ell: float,
) -> Plan:
    """What Theorems 3 and 4 share.

    `zeta` and `H` bound the true gradient's length at the start and along the path, `cap` is the
    longest step allowed, and `ell` is the `log_factor`.
    """
    require_ordered(op_norm=op_norm, trace=trace)
    cross = sqrt(op_norm) * (sqrt(trace) + zeta)
    level = sqrt(T * cross / ell)
    excess = (H**2 + trace) / level**2
    bias = sqrt(op_norm) * (sqrt(trace) + H) / level + H * excess  # Lemmas 11 and 15
    variance = op_norm + H**2 * excess  # Lemmas 12 and 16
    spread = sqrt(trace + 4 * (level * ell) ** 2 / T + variance**2 * T / (4 * level**2))
    step = min(cap, D / (bias * T), D / (spread * sqrt(T)))  # Lemmas 13 and 17
    moment = trace + zeta**2
    rate = (
        noiseless_rate
        + D * sqrt((trace + cross * ell) / T)
        + D * zeta * ell / T * sqrt(moment / op_norm)
        + D * zeta**2 * (ell / T) ** 1.5 * (moment / op_norm**3) ** 0.25
    )
    return Plan(Constant(representable(step)), representable(level), "average", representable(rate))
