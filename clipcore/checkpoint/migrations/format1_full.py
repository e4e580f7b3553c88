"""Format 1's full-matrix state, as a format 2 state: a quadratic approximation, or pilot rows."""

import numpy as np

from clipcore._checks import Array, require
from clipcore.checkpoint.migrations.format1_step import (
    CONSTANT_COLUMN_SCALE,
    compute_final_step,
    compute_pseudoinverse,
    get_column_units,
)
from clipcore.checkpoint.validation import Record

PRIOR_ROW_COUNT = 0.25  # the strength of a log-link model's ridge prior
RESIDUAL_NODES = np.ldexp(1 + np.arange(512) % 8 / 8, np.arange(512) // 8 - 21)
INITIAL_CAPACITY = 1 << 14  # in rows; the solver sets its own when the subsample first fills


def convert_full_state(
    header: Record, old: Record, pilot: Record | None, score_count: int
) -> Record:
    d, n = header["schema"]["n_features"], old["n_rows"]
    no_rows = {"X": np.empty((0, d)), "y": np.empty(0), "weights": np.empty(0)}
    state = {
        "columns": {
            "n_dense": d,
            "groups": np.empty(0, np.int64),
            "terms": np.arange(d),
            "gaps": np.empty((0, 2), np.int64),
        },
        "sample": make_subsample(pilot or no_rows, score_count),
        "capacity": INITIAL_CAPACITY,
        "n_rows": n,
        "n_offered": n,
        "clock": 0.0 if pilot is None else float(n),
        "target_total": 0.0,
        "has_totals": pilot is not None,
        **dict.fromkeys(("frame", "guide", "summary", "cluster_sums", "archive")),
    }
    if pilot is None:
        frame, archive = convert_quadratic(header, old, score_count)
        return state | {"weight": archive["weight"], "frame": frame, "archive": archive}
    if has_log_link(header):
        state["target_total"] = float(pilot["weights"] @ pilot["y"])
    return state | {"weight": float(pilot["weights"].sum())}


def has_log_link(header: Record) -> bool:
    return header["model"] in ("logistic", "tweedie")


def make_subsample(pilot: Record, score_count: int) -> Record:
    """Every row has inclusion probability 1."""
    n = len(pilot["X"])
    return {
        "rows": pilot["X"],
        "entries": {
            "starts": np.zeros(n + 1, np.int64),
            "columns": np.empty(0, np.int32),
            "values": np.empty(0),
        },
        "targets": pilot["y"],
        "weights": pilot["weights"],
        "positions": np.arange(float(n)),
        "times": np.arange(float(n)) + 1,
        "scores": np.zeros((n, score_count)),
        **{key: np.zeros(n) for key in ("offsets", "clusters")},
        **{key: np.ones(n) for key in ("chances", "odds", "scales")},
    }


def convert_quadratic(header: Record, old: Record, score_count: int) -> tuple[Record, Record]:
    """Return format 2's "frame" and "archive"."""
    model, parameters, n = header["model"], header["parameters"], old["n_rows"]
    d, has_intercept = header["schema"]["n_features"], parameters["fit_intercept"]
    size = score_count * (d + has_intercept)
    require(old["x"].shape == (size,), f"'x' must have shape {(size,)}")
    is_nonsmooth, gradient_unit = model in ("lad", "quantile"), old["slope_unit"] or 1
    target_scale = 1.0 if has_log_link(header) else old["target_spread"] or 1.0
    hessian = read_matrix(old, "curvature", score_count)
    covariance = read_matrix(old, "scatter", score_count)
    x, gradient = old["x"], old["gradient"] + old["pending"]
    if has_log_link(header):  # the prior was part of the fit, so it stays in the quadratic
        dispersion = old["slope_squares"] / (old["curvatures"] or 1)
        strength = old["usual_weight"] if model == "logistic" else dispersion / gradient_unit**2
        prior = PRIOR_ROW_COUNT * strength * np.tile(old["variances"], score_count)
        hessian, gradient = hessian + np.diag(prior), gradient + prior * (x - old["origin"])
        covariance += np.diag(prior * dispersion)
    divisor = 1.0 if is_nonsmooth else target_scale  # from format 1's gradients to format 2's
    if model == "huber":
        divisor = estimate_huber_scale(old, parameters["epsilon"])
        change = np.log(divisor / old["residual_scale"])
        gradient = gradient + old["sway"] * change * (abs(change) * np.sqrt(n) < 3)
    step = compute_final_step(parameters, old, hessian, gradient)
    x, gradient = (x + step) / target_scale, (gradient + hessian @ step) / divisor
    hessian = hessian * (target_scale / divisor)
    covariance = covariance / (gradient_unit * divisor) ** 2
    if model == "huber":
        x, gradient = np.append(x, divisor / target_scale), np.append(gradient, 0)
        hessian, covariance = append_huber_scale(
            old, parameters["epsilon"], divisor, target_scale, hessian, covariance
        )
    total_variance = float(np.vdot(compute_pseudoinverse(hessian), covariance))

    if not has_intercept:  # format 2 always has a coordinate for it
        indices = d * np.arange(1, score_count + 1)
        x, gradient = np.insert(x, indices, 0), np.insert(gradient, indices, 0)
        hessian, covariance = (
            np.insert(np.insert(matrix, indices, 0, axis=0), indices, 0, axis=1)
            for matrix in (hessian, covariance)
        )
    counts = np.append(n * (old["scale"][:d] != CONSTANT_COLUMN_SCALE), n).astype(float)
    diagonal = hessian.diagonal()[: score_count * (d + 1)].reshape(score_count, -1).sum(axis=0)
    loss_unit = np.float64(target_scale) ** (1 if is_nonsmooth else 2) * (old["tested"] or np.inf)
    frame = {
        "centre": old["centre"][:d],
        "scale": np.append(get_column_units(old["scale"][:d]), 1),
        "counts": counts,
        "origin": 0.0,
        "unit": target_scale,
        "log_link": has_log_link(header),
        "usual_weight": 1 / old["weight_unit"],
        "time": 0.0,
    }
    archive = {
        "quadratic": {"point": x, "gradient": gradient, "curvature": make_gram(hessian)},
        "scatter": make_gram(covariance),
        "squares": diagonal * n / (old["curvatures"] * target_scale / divisor or 1),
        "counts": counts,
        "n_rows": n,
        "effective_rows": float(n),
        "n_clipped": old["n_clipped"],
        "n_varied": float(n),
        "weight": old["weight"] / old["weight_unit"],
        "energy": total_variance,
        "loss": float(np.nan_to_num(old["loss"] / loss_unit)),
        "constant_loss": float(np.nan_to_num(old["constant_loss"] / loss_unit)),
        "surplus": 0.0,
        "reading": None,
    }
    return frame, archive


def make_gram(matrix: Array) -> Record:
    return {"matrix": matrix, "diagonal": np.zeros(len(matrix)), "small": np.arange(len(matrix))}


def read_matrix(old: Record, name: str, score_count: int) -> Array:
    """A matrix was stored as its lower triangle and a queue of rows that were still to be added."""
    lower = np.tril(old[name].reshape(len(old["x"]), -1))
    matrix, width = lower + np.tril(lower, -1).T, len(old["scale"])
    rows = old[f"{name}_queue"].reshape(-1, width)[: old[f"{name}_queued"]]
    if score_count == 1:
        return matrix + rows.T @ rows
    factors = old[f"{name}_factors"].reshape(-1, score_count, 2)[: len(rows)]
    by_class = factors[:, :, None, 0] * factors[:, None, :, 0]
    if name == "curvature":
        by_class = factors[:, :, None, 1] ** 2 * np.eye(score_count) - by_class
    return matrix + np.einsum("ikl,ia,ib->kalb", by_class, rows, rows).reshape(matrix.shape)


def estimate_huber_scale(old: Record, threshold: float) -> float:
    """Solve mean(min(residual / scale, threshold)**2) = 1 over the residuals' histogram."""
    counts, nodes = old["residuals"], RESIDUAL_NODES
    if not old["target_spread"]:
        return old["residual_scale"]
    denominators = counts.sum() - threshold**2 * (counts.sum() - counts.cumsum())
    denominators = np.where(denominators > 0, denominators, np.nan)
    scales = np.sqrt(np.cumsum(counts * nodes**2) / denominators)
    first = np.argmax(threshold * scales[:-1] <= nodes[1:])
    return old["target_spread"] * max(nodes[0], scales[first])


def append_huber_scale(
    old: Record,
    threshold: float,
    scale: float,
    target_scale: float,
    hessian: Array,
    covariance: Array,
) -> tuple[Array, Array]:
    """Add to both matrices the row and column of Huber's scale, which were stored separately."""
    counts, cross_hessian = old["residuals"], old["sway"] / scale * (target_scale / scale)
    sizes = RESIDUAL_NODES * (old["target_spread"] / scale)
    inlier_squares = max(counts @ np.where(sizes < threshold, sizes**2, 0), 0.05 * counts.sum())
    inlier_squares = inlier_squares * target_scale / scale
    explained = cross_hessian @ np.linalg.lstsq(hessian, cross_hessian, rcond=None)[0]
    scale_hessian = max(inlier_squares, explained + inlier_squares / 2)
    excess = np.average((np.minimum(sizes, threshold) ** 2 - 1) ** 2, weights=counts + 1e-300)
    variance = old["slope_squares"] / ((old["slope_unit"] or 1) * scale) ** 2 * excess / 4
    cross_covariance = -old["skew"] / (2 * scale)
    return (
        np.block([[hessian, cross_hessian[:, None]], [cross_hessian, scale_hessian]]),
        np.block([[covariance, cross_covariance[:, None]], [cross_covariance, variance]]),
    )
