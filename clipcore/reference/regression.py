"""The clipped regressions' definition, with all rows in memory.

For rows a with weights w, fades f and loss slopes r, the coefficients solve

    sum of k f w r a  +  the penalty's gradient  =  0,        k = min(1, level / |g|)

where |g| is the length of the row's gradient in the metric of the inverse curvature. The quantile
and Huber losses bound their own slopes, and have k = 1. Far rows can give the equation a second
root, at which they are fitted and not clipped. The answer is then the root that is reached from the
fit without them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, sparse, special

from clipcore._checks import Array
from clipcore.oracles import Huber, Loss, Quantile, Squared, Tweedie
from clipcore.reference import rule

FADES_FROM, GONE_AT = 2, 6  # a cell's distance, in roots of its column's energy
HIGH_LEVERAGE, UNUSUAL = 0.1, 10  # a far row has more than this, and than this times the mean
WARY = 1e-3  # its k at the first step from the fit without it
MOST_STEPS, TOLERANCE = 500, 1e-12
OVERSHOOT = 1e-3  # the slope that a step may end at, as a share of the one that it starts with
EXACT = 1e-20  # a smaller share of the targets' spread, squared, is rounding
FLAT = 1e-11  # a smaller share of the curvature is none


class RegressionFit(NamedTuple):
    coef: Array  # a row for each score
    intercept: Array
    factors: Array  # each row's k f


def clipped_regression(
    loss: Loss,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    offset: ArrayLike = 0,
    alpha: float = 0,
    delta: float = 0.01,
    decay: ArrayLike = 1,
) -> RegressionFit:
    """Fit a model with an intercept. The weights are positive. A quantile takes no `alpha`.

    A row's `decay` is 2 to the power of minus its age in half-lives.
    """
    X, y = np.asarray(X, float), np.asarray(y, float)
    w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    w, offset = w / np.exp(np.log(w).mean()), np.broadcast_to(np.asarray(offset, float), y.shape)
    centre, decay = lower_median(X), np.broadcast_to(np.asarray(decay, float), y.shape)
    fade = np.min([fades(column, decay, delta) for column in (X - centre).T], axis=0)
    rows = np.where(fade[:, None] > 0, X - centre, 0)
    size = np.where(rows.any(axis=0), np.abs(rows).max(axis=0), 1)
    A = np.column_stack([rows / size, np.ones(len(y))])
    ridge, k = np.append(alpha * (w @ decay) / size**2, 0), np.ones(len(y))
    if isinstance(loss, Quantile):
        x = quantile_fit(loss.quantile, A, y - offset, fade * w * decay)
    elif isinstance(loss, Huber):
        x = huber_fit(loss.threshold, A, y - offset, fade * w * decay, ridge)
    else:
        x, k, far = clipped_fit(loss, A, y, w, fade, decay, offset, ridge, delta)
        if far.any():
            x = clipped_fit(loss, A, y, w, fade * ~far, decay, offset, ridge, delta, x)[0]
            x, k, _ = clipped_fit(loss, A, y, w, fade, decay, offset, ridge, delta, x, far)
    x = x - x.mean(axis=0) if len(x) > 1 else x
    coef = x[:, :-1] / size
    return RegressionFit(coef, x[:, -1] - coef @ centre, k * fade)


def lower_median(values: Array) -> Any:
    return np.sort(values, axis=0)[(len(values) - 1) // 2]


def fades(deviations: Array, decay: Array, delta: float) -> Array:
    """A far cell can hide its own residual, so its row fades out whatever its target."""
    squares, n_varied = deviations**2, float(decay @ (deviations != 0))
    if not n_varied:
        return np.ones(len(squares))
    real = ~rule.sentinels(squares, decay, n_varied)
    distances = np.sqrt(
        squares * min(n_varied, 1) / rule.energy(squares * real, decay, n_varied, delta)
    )
    return real * np.clip((GONE_AT - distances) / (GONE_AT - FADES_FROM), 0, 1) ** 2


def derivatives(loss: Loss, scores: Array, y: Array) -> tuple[Array, Array]:
    """Each row's slopes (n, m) and curvature (n, m, m)."""
    if loss.outputs > 1:
        p, one_hot = special.softmax(scores, axis=1), np.eye(loss.outputs)
        return p - one_hot[y.astype(int)], p[:, :, None] * (one_hot - p[:, None])
    if isinstance(loss, Squared):
        return scores - y[:, None], np.ones((len(y), 1, 1))
    if isinstance(loss, Tweedie):
        power, scores = loss.power, np.clip(scores, -300, 300)
        up, down = np.exp((2 - power) * scores), y[:, None] * np.exp((1 - power) * scores)
        return up - down, ((2 - power) * up + (power - 1) * down)[:, None]
    p = special.expit(scores)
    return p - y[:, None], (p * special.expit(-scores))[:, None]


def clipped_fit(
    loss: Loss,
    A: Array,
    y: Array,
    w: Array,
    fade: Array,
    decay: Array,
    offset: Array,
    ridge: Array,
    delta: float,
    start: Array | None = None,
    far: Any = False,
) -> tuple[Array, Array, Any]:
    """Clip every row, take a Newton step with those caps, and repeat.

    Return the coefficients, the rows' k, and which rows have a high leverage.
    """
    (n, p), m, n_rows = A.shape, loss.outputs, float(decay.sum())
    x, norms, rank = np.zeros((m, p)), np.full(n, m * p / n), m * p
    least = 1.0  # of the dispersion, so that rows that separate can't drive the level to nothing
    if isinstance(loss, Squared):
        x[0, -1] = lower_median(y - offset)
        least = EXACT * lower_median(np.abs(y - x[0, -1])) ** 2
    elif isinstance(loss, Tweedie) and y.any():
        mean, zeros = lower_median(y[y > 0]) * np.mean(y > 0), np.mean(y == 0)
        x[0, -1] = np.log(mean) - offset.mean()
        least = mean ** (2 - loss.power) * (-1 / np.log(zeros) if zeros else EXACT)
    x, decrement = x if start is None else start, np.inf

    def slopes(x: Array) -> tuple[Array, Array]:
        return derivatives(loss, A @ x.T + offset[:, None], y)

    def factors(r: Array) -> Array:
        return np.fmin(1, caps / np.linalg.norm(r, axis=1))

    def gradient(x: Array) -> Array:
        r = slopes(x)[0]
        return (r.T * (factors(r) * fade * w * decay)) @ A + ridge * x

    with np.errstate(all="ignore"):
        for turn in range(MOST_STEPS):
            r, curvature = slopes(x)
            reach = fade * np.minimum(w, 1) * np.sqrt(norms)  # heavy weights cause no clipping
            squares = np.minimum(np.linalg.norm(r, axis=1) * reach, 1e150) ** 2
            n_varied = max(min(float(decay @ (y != lower_median(y))), n_rows - rank), 0)
            real = ~rule.sentinels(squares, decay, n_varied, least * rank)
            energy = max(rule.energy(squares * real, decay, n_varied, delta), least * rank)
            caps = np.where(real, rule.level(energy, max(n_rows, 1), rank, delta) / reach, 0)
            if turn == 0:  # so that far rows can't hide in the first metric
                caps = np.where(far, np.fmin(caps, WARY * np.linalg.norm(r, axis=1)), caps)
            weighted = curvature * (factors(r) * fade * w * decay)[:, None, None]
            hessian = np.block([[A.T * c @ A for c in row] for row in weighted.transpose(1, 2, 0)])
            inverse, rank = invert(hessian + np.diag(np.tile(ridge, m)))
            directions = np.nan_to_num(r / np.linalg.norm(r, axis=1)[:, None], nan=1)
            vectors = (directions[:, :, None] * A[:, None]).reshape(n, -1)
            before, norms = norms, np.abs(np.sum(vectors @ inverse * vectors, axis=1))
            pull = -gradient(x)
            step, length = (inverse @ pull.ravel()).reshape(m, p), 1.0
            last_decrement, decrement = decrement, float(np.vdot(pull, step))
            max_slope = OVERSHOOT * decrement
            while length > 1e-30 and not np.vdot(gradient(x + length * step), step) <= max_slope:
                length *= 0.7
            x = x + length * step
            settled = np.allclose(before, norms, rtol=0.9)
            # Solve to rounding, unless a coefficient is on its way to infinity.
            is_final = last_decrement <= decrement or (loss.log_link and np.abs(step).max() > 0.1)
            if settled and decrement <= (TOLERANCE if is_final else TOLERANCE**2) * energy:
                break
        leverages = np.trace(weighted, axis1=1, axis2=2) * norms
        return x, factors(slopes(x)[0]), leverages > max(HIGH_LEVERAGE, UNUSUAL * rank / n_rows)


def invert(matrix: Array) -> tuple[Array, int]:
    size = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = np.linalg.eigh(matrix / size / size[:, None])
    root = vectors[:, values > FLAT] / np.sqrt(values[values > FLAT]) / size[:, None]
    return root @ root.T, max(root.shape[1], 1)


def quantile_fit(quantile: float, A: Array, y: Array, w: Array) -> Array:
    """The dual linear programme, whose multipliers are the coefficients."""
    centre = lower_median(y)
    unit = lower_median(np.abs(y - centre)) or 1
    bounds = np.outer(w, [quantile - 1, quantile])
    costs, zeros = np.clip((centre - y) / unit, -1e9, 1e9), np.zeros(A.shape[1])
    equations: Any = {"A_eq": sparse.csr_array(A.T), "b_eq": zeros, "bounds": bounds}
    dual = optimize.linprog(costs, **equations)
    x = -dual.eqlin.marginals * unit
    x[-1] += centre
    return x[None]


def huber_fit(threshold: float, A: Array, y: Array, w: Array, ridge: Array) -> Array:
    """Reweighted least squares, with the scale at which the mean squared slope is 1."""
    x = np.append(np.zeros(A.shape[1] - 1), lower_median(y))
    scale = lower_median(np.abs(y - x[-1])) or 1
    least = TOLERANCE * scale
    for _ in range(MOST_STEPS):
        residuals = y - A @ x
        trust = threshold * scale / np.maximum(np.abs(residuals), threshold * scale)
        hessian = A.T * (w * trust) @ A + np.diag(ridge)
        step = invert(hessian)[0] @ (A.T @ (w * trust * residuals) - ridge * x)
        x, before = x + step, scale
        scale = max(np.sqrt(np.average((trust * residuals) ** 2, weights=w)), least)
        if max(np.abs(A @ step).max(), abs(scale - before)) <= least:
            break
    return x[None]
