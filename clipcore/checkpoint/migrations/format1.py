"""Format 1 to format 2.

A format 1 state is the memory of release 0.1.0's compiled loops: scalars and flat float64 arrays.
"""

from typing import Any

import numpy as np

from clipcore._checks import require
from clipcore.checkpoint import format2
from clipcore.checkpoint.flattening import flatten_state, unflatten_state
from clipcore.checkpoint.migrations.format1_full import convert_full_state
from clipcore.checkpoint.validation import Optional, Record, look_up, validate_record

MODELS = {
    "ClippedMean": "mean",
    "ClippedLinearRegression": "linear",
    "ClippedLogisticRegression": "logistic",
    "ClippedLADRegression": "lad",
    "ClippedQuantileRegression": "quantile",
    "ClippedHuberRegression": "huber",
    "ClippedTweedieRegression": "tweedie",
}
METHODS = {"mean": "mean", "full": "full", "wide": "diagonal", "planned": "planned"}
INITIAL_MEAN_SCALE = 2.0**1000
MAX_COVARIANCE_WIDTH = 8  # a mean with more columns stores no covariance


@np.errstate(all="ignore")  # the loader rejects a non-finite result
def migrate_to_format_2(old_header: Record, old_arrays: Record) -> tuple[Record, Record]:
    model = look_up(MODELS, old_header["estimator"])
    parameters = validate_record(
        format2.PARAMETERS[model], old_header["parameters"], "parameters", noun="parameter"
    )
    schema = {key: old_header[key] for key in ("n_features", "feature_names", "classes")}
    header = {
        "format": "clipcore",
        "version": 2,
        "model": model,
        "parameters": parameters,
        "schema": schema,
        "method": look_up(METHODS, old_header["method"]),
        "state": {},
    }
    header = validate_record(format2.HEADER, header, "header")
    state = convert_state(header, unflatten_state(old_header["numbers"], old_arrays))
    scalars, arrays = flatten_state(state)
    return header | {"state": scalars}, arrays


def convert_state(header: Record, old: Record) -> Record:
    method, d = format2.get_state_name(header), header["schema"]["n_features"]
    classes = header["schema"]["classes"]
    class_count = len(classes["values"]) if classes else 0
    score_count = class_count if class_count > 2 else 1
    stored_size = sum(value.size for value in old.values() if isinstance(value, np.ndarray))
    min_size = (d * score_count) ** (2 if method == "full" else 1)
    require(d > 0, f"n_features is {d}")
    require(stored_size >= min_size, f"it is too small for {d} features")
    require(type(old["n_rows"]) is int, "in numbers, 'n_rows' must have type int")
    pilot = read_pilot(old, d) if "pilot_rows" in old else None
    if method == "full":
        return convert_full_state(header, old, pilot, score_count)
    if method == "diagonal":
        width = d + header["parameters"]["fit_intercept"]
        return convert_diagonal_state(old, pilot, score_count, width)
    if method == "mean":
        return convert_mean_state(old, d) if pilot is None else convert_mean_pilot(pilot)
    return old


def read_pilot(old: Record, d: int) -> Record:
    """Return the rows of a model that had not yet started to stream. They are all its rows."""
    X, y, weights = old["pilot_rows"].reshape(-1, d), old["pilot_targets"], old["pilot_weights"]
    require(len(X) == old["n_rows"], f"its pilot has {len(X)} rows, but n_rows={old['n_rows']}")
    require((weights > 0).all(), "'pilot_weights' must be positive")
    require(np.isfinite(y).all(), "its pilot's y contains inf or NaN")
    return {"X": X, "y": y, "weights": weights}


def convert_diagonal_state(
    old: Record, pilot: Record | None, score_count: int, width: int
) -> Record:
    """Format 2 has the same keys, grouped into records."""

    def select_keys(spec: Record) -> Record:
        return {key: select_value(key, item_spec) for key, item_spec in spec.items()}

    def select_value(key: str, spec: Any) -> Any:
        if isinstance(spec, dict):
            return select_keys(spec)
        return old.get(key) if isinstance(spec, Optional) else old[key]

    state = select_keys(format2.DIAGONAL_STATE)
    iterates = {  # each score's row was padded with zeros
        key: values.reshape(score_count, -1)[:, :width].copy()
        for key, values in state["iterates"].items()
    }
    return state | {"iterates": iterates, "history": old["history"].reshape(-1, 3), "held": pilot}


def convert_mean_state(old: Record, d: int) -> Record:
    require(old["cross"].shape == (d + 1,), f"'cross' must have shape ({d + 1},)")
    require(old["weight"] > 0 and old["weight_unit"] > 0, "its 'weight' is not positive")
    n = old["n_rows"]
    return {
        **make_empty_mean_state(d, n),
        **{key: old[key] for key in ("centre", "scale", "sums", "squares", "excess")},
        "cross": old["cross"][:-1],
        "n_varied": np.where(old["squares"] > 0, float(n), 0),  # format 1 did not count them
        "weight_scale": old["weight_unit"],
        "weight": old["weight"],
        "weight_squares": float(old["cross"][-1]),
        "log_weight": n * float(np.log(old["weight"] / max(n, 1)) - np.log(old["weight_unit"])),
        "n_clipped": old["n_clipped"],
    }


def convert_mean_pilot(pilot: Record) -> Record:
    X, (n, d) = pilot["X"], pilot["X"].shape
    rows, columns = X.nonzero()
    buffer = {
        "values": X[rows, columns],
        "columns": columns.astype(np.int32),
        "starts": np.searchsorted(rows, np.arange(n + 1)),
        "weights": pilot["weights"],
        "positions": np.arange(n),
        "clusters": None,
    }
    state = make_empty_mean_state(d, n)
    if 1 < d <= MAX_COVARIANCE_WIDTH:
        state["scatter"] = {
            "origin": np.zeros(d),
            "gram": np.zeros((d + 1, d + 1)),
            "is_clustered": False,
            "n_closed": 0,
            "keys": np.empty(0, np.int64),
            "sums": np.empty(0),
        }
    return state | {"held": buffer, "log_weight": float(np.log(pilot["weights"]).sum())}


def make_empty_mean_state(d: int, row_count: int) -> Record:
    """Return a state that counts `row_count` rows, and has accumulated none of them."""
    zero_keys = ("centre", "sums", "cross", "squares", "excess", "n_varied", "precision")
    return {
        **{key: np.zeros(d) for key in zero_keys},
        **dict.fromkeys(("weight", "weight_squares", "weight_limit", "log_weight"), 0.0),
        **dict.fromkeys(("n_clipped", "next_refresh", "n_repeats"), 0),
        "scale": np.full(d, INITIAL_MEAN_SCALE),
        "weight_scale": INITIAL_MEAN_SCALE,
        "n_rows": row_count,
        "n_given": row_count,
        "held": None,
        "scatter": None,
    }
