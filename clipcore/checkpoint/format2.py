"""The schema of format 2, in the notation of `validation`. It is released, so never change it.

The keys are independent of the names in memory, to which `bindings` maps them. A state's records
are stored flat, under dotted keys such as "frame.centre": arrays as members of the zip file, and
scalars and nulls in the header's "state".
"""

from types import NoneType
from typing import NamedTuple

from clipcore.checkpoint.validation import ArraySpec, Optional, Record

VERSION = 2
NUMBER = (float, int, bool)

# The header

HEADER = {
    "format": str,
    "version": int,
    "model": str,  # a key of PARAMETERS
    "parameters": dict,
    "schema": {
        "n_features": int,
        "feature_names": Optional([str]),
        "classes": Optional({"dtype": str, "values": list}),
        "target": Optional(str),
        "weight": Optional(str),
        "offset": Optional(str),
        "cluster": Optional(str),
        "time": Optional(str),
        "is_clustered": Optional(bool, False),
        "last_time": Optional(NUMBER),
        "left_out": Optional(dict, {}),  # column name: description
        "encoding": Optional(
            {
                "kinds": dict,  # feature name: one of FEATURE_KINDS
                "levels": [{"labels": [str], "ranks": [(float, NoneType)], "counts": [int]}],
                "pairs": [[[int]]],  # for each interaction of categories, two lists of level ids
                "presence": [[NUMBER]],  # for each numeric feature, the values of PRESENCE
            }
        ),
    },
    "n_unlearnt": Optional(int, 0),
    "method": str,  # the `method` of one of STATES
    "state": dict,
}
FEATURE_KINDS = ("number", "category", "numerals")
PRESENCE = ("n_missing", "n_present", "mean")

# A value that JSON has no type for is {"type": name, "arguments": [...]}, in this order.
TAGGED_TYPES = {
    "float": ("text",),  # "inf", "-inf" or "nan"
    "timedelta": ("days", "seconds", "microseconds"),
    "timedelta64": ("count", "unit"),
    "Affine": ("A", "b"),
    "Ball": ("radius", "center"),
    "Box": ("lower", "upper"),
    "HalfSpace": ("normal", "bound"),
    "L1Ball": ("radius",),
    "NonNegative": (),
    "Simplex": ("total",),
    "Constant": ("value",),
    "InverseTime": ("scale", "offset"),
    "Power": ("scale", "exponent", "offset"),
    "Plan": ("step", "clip", "output", "rate"),
}

# Parameters. These defaults apply to a file even if the estimators' defaults change.

MEAN_PARAMETERS = {
    "delta": Optional(NUMBER, 0.01),
    "constraint": Optional(dict),
    "plan": Optional(dict),
    "total_rows": Optional(NUMBER),
    "n_jobs": Optional(NUMBER),
    "keep_rows": Optional(bool, False),
    "frequency_weights": Optional(bool, False),
    "half_life": Optional((float, int, dict)),
}
REGRESSION_PARAMETERS = {
    "fit_intercept": Optional(bool, True),
    "alpha": Optional(NUMBER, 0.0),
    "preconditioner": Optional(str, "auto"),
    "shuffle": Optional(bool, True),
    "categorical": Optional((list, str)),
    "interactions": Optional(list),
    "missing": Optional(str),
    **MEAN_PARAMETERS,
}
PARAMETERS = {
    "mean": MEAN_PARAMETERS,
    "linear": REGRESSION_PARAMETERS,
    "logistic": REGRESSION_PARAMETERS,
    "lad": REGRESSION_PARAMETERS,
    "quantile": {"quantile": Optional(NUMBER, 0.5), **REGRESSION_PARAMETERS},
    "huber": {"epsilon": Optional(NUMBER, 1.35), **REGRESSION_PARAMETERS},
    "tweedie": {"power": Optional(NUMBER, 1.5), **REGRESSION_PARAMETERS},
}

# States. The header gives the dimensions "terms" and "scores", and the arrays give the others.

# "coordinates" has, for each score, the dense columns, the intercept and the sparse columns, and
# then Huber's scale. "factored" is all of them, all but the levels of the largest category, or
# none in a matrix-free model.
GRAM = {
    "matrix": ArraySpec("float64", "coordinates", "factored"),
    "diagonal": ArraySpec("float64", "coordinates"),
    "small": ArraySpec("int64", "factored"),
}
QUADRATIC = {
    "point": ArraySpec("float64", "coordinates"),
    "gradient": ArraySpec("float64", "coordinates"),
    "curvature": GRAM,
}
SAMPLE = {
    "rows": ArraySpec("float64", "rows", "dense"),
    "entries": {
        "starts": ArraySpec("int64", "rows + 1"),
        "columns": ArraySpec("int32", "entries"),
        "values": ArraySpec("float64", "entries"),
    },
    "targets": ArraySpec("float64", "rows"),
    "weights": ArraySpec("float64", "rows"),
    "offsets": ArraySpec("float64", "rows"),
    "positions": ArraySpec("float64", "rows"),
    "clusters": ArraySpec("float64", "rows"),
    "times": ArraySpec("float64", "rows"),
    "chances": ArraySpec("float64", "rows"),
    "odds": ArraySpec("float64", "rows"),
    "scales": ArraySpec("float64", "rows"),
    "scores": ArraySpec("float64", "rows", "scores"),
}
FRAME = {
    "centre": ArraySpec("float64", "dense"),
    "scale": ArraySpec("float64", "columns"),
    "counts": ArraySpec("float64", "columns"),
    "origin": float,
    "unit": float,
    "log_link": bool,
    "usual_weight": float,
    "time": float,
}
SAMPLING_POLICY = {
    "metric": {
        "directions": ArraySpec("float64", "dense + 1", "sketch"),
        "inverse": ArraySpec("float64", "sparse"),
        "balance": ArraySpec("float64", "scores"),
    },
    "gains": ArraySpec("float64", 4),
    "bands": Optional(ArraySpec("float64", "columns")),
    "least_odds": float,
    "odds_per_chance": float,
    "pinned_for": int,
    "earlier_doubt": float,
}
READING = {
    "coef": ArraySpec("float64", "scores", "terms"),
    "intercept": ArraySpec("float64", "scores"),
    "errors": ArraySpec("float64", "scores", "parameters"),
    "reasons": ArraySpec("int64", "scores", "parameters"),  # keys of REASONS
    "open_sides": ArraySpec("int64", "scores", "parameters"),
    "centres": ArraySpec("float64", "scores", "parameters"),
    "freedom": float,
    "effective_rows": float,
    "positions": ArraySpec("int64", "influential rows"),
    "columns": ArraySpec("int64", "influential rows"),  # a term's index, or -1 for the target
    "influence": ArraySpec("float64", "influential rows"),
    "clipped": ArraySpec("bool", "influential rows"),
}
REASONS = {  # why a parameter has no interval
    0: "none",
    1: "not identified",
    2: "too few rows",
    3: "too few rows beyond the quantile",
    4: "tied targets",
    5: "too many columns",
    6: "too few clusters",
    7: "a few rows have all the weight",
    8: "far from the saved rows",
}
ARCHIVE = {
    "quadratic": QUADRATIC,
    "scatter": GRAM,
    "squares": ArraySpec("float64", "columns"),
    "counts": ArraySpec("float64", "columns"),
    "n_rows": int,
    "effective_rows": float,
    "n_clipped": int,
    "n_varied": float,
    "weight": float,
    "energy": float,
    "loss": float,
    "constant_loss": float,
    "surplus": float,
    "reading": Optional(READING),
}
FULL_STATE = {
    "columns": {
        "n_dense": int,
        "groups": ArraySpec("int64", "sparse"),
        "terms": ArraySpec("int64", "terms"),
        "gaps": ArraySpec("int64", "indicators", 2),
    },
    "sample": SAMPLE,
    "capacity": int,
    "n_rows": int,
    "n_offered": int,
    "clock": float,
    "weight": float,
    "target_total": float,
    "has_totals": bool,
    "frame": Optional(FRAME),
    "guide": Optional(SAMPLING_POLICY),
    "summary": Optional(QUADRATIC),
    "cluster_sums": Optional(ArraySpec("float64", "buckets", "coordinates")),
    "archive": Optional(ARCHIVE),
}

DIAGONAL_STATE = {
    "scaling": {
        "centre": ArraySpec("float64", "parameters"),
        "scale": ArraySpec("float64", "parameters"),
    },
    "totals": {
        "n_rows": int,
        "n_clipped": int,
        "weight": float,
        "weight_unit": float,
        "usual_weight": float,
        "energy": float,
        "allowance": float,
        "next_refresh": int,
    },
    "targets": {
        "slope_unit": float,
        "target_spread": float,
        "residual_scale": float,
        # A histogram. Node i is at (1 + i % 8 / 8) * 2 ** (i // 8 - 21).
        "residuals": Optional(ArraySpec("float64", 512)),
    },
    "running_loss": {
        "tested": float,
        "loss": float,
        "constant_loss": float,
        "constant": ArraySpec("float64", "scores"),
        "constant_curvature": float,
        "tests_first": bool,
    },
    "iterates": {
        "x": ArraySpec("float64", "scores", "parameters"),
        "total": ArraySpec("float64", "scores", "parameters"),
        "epoch_total": ArraySpec("float64", "scores", "parameters"),
        "average": ArraySpec("float64", "scores", "parameters"),
        "anchor": ArraySpec("float64", "scores", "parameters"),
        "drift": ArraySpec("float64", "scores", "parameters"),
        "path_mean": ArraySpec("float64", "scores", "parameters"),
        "path_spread": ArraySpec("float64", "scores", "parameters"),
    },
    "pace": {
        "step": float,
        "gain": float,
        "mixing": float,
        "usual_norm": float,
        "usual_curvature": float,
        "rows": float,
        "curvatures": float,
        "secants": float,
        "epoch_stride": float,
        "stride": float,
        "lag": float,
        "emphasis": float,
        "averaged": float,
        "path_weight": float,
        "next_epoch": int,
        "period": int,
    },
    "history": ArraySpec("float64", "epochs", 3),  # the latest is last
    "squares": ArraySpec("float64", "parameters"),
    "counts": ArraySpec("float64", "parameters"),
    "held": Optional(
        {
            "X": ArraySpec("float64", "pilot rows", "terms"),
            "y": ArraySpec("float64", "pilot rows"),
            "weights": ArraySpec("float64", "pilot rows"),
        }
    ),
}

MEAN_STATE = {
    "centre": ArraySpec("float64", "terms"),
    "scale": ArraySpec("float64", "terms"),
    "sums": ArraySpec("float64", "terms"),
    "cross": ArraySpec("float64", "terms"),
    "squares": ArraySpec("float64", "terms"),
    "excess": ArraySpec("float64", "terms"),
    "n_varied": ArraySpec("float64", "terms"),
    "precision": ArraySpec("float64", "terms"),
    "weight_scale": float,
    "weight": float,
    "weight_squares": float,
    "weight_limit": float,
    "log_weight": float,
    "n_rows": int,
    "n_given": int,
    "n_clipped": int,
    "next_refresh": int,
    "held": Optional(
        {
            "values": ArraySpec("float64", "entries"),
            "columns": ArraySpec("int32", "entries"),
            "starts": ArraySpec("int64", "rows + 1"),
            "weights": ArraySpec("float64", "rows"),
            "positions": ArraySpec("int64", "rows"),
            "clusters": Optional(ArraySpec("int64", "rows")),
        }
    ),
    "n_repeats": int,
    "scatter": Optional(
        {
            "origin": ArraySpec("float64", "terms"),
            "gram": ArraySpec("float64", "terms + 1", "terms + 1"),
            "is_clustered": bool,
            "n_closed": int,
            "keys": ArraySpec("int64", "clusters"),
            "sums": ArraySpec("float64", "clusters * (terms + 1)"),
        }
    ),
}

FORGETTING_MEAN_STATE = {
    "pools": {
        "copies": ArraySpec("float64", "pools"),
        "weights": ArraySpec("float64", "pools"),
        "means": ArraySpec("float64", "pools", "terms"),
        "deviations": ArraySpec("float64", "pools", "terms"),
        "error_copies": ArraySpec("float64", "pools"),
        "error_means": ArraySpec("float64", "pools", "terms"),
        "error_deviations": ArraySpec("float64", "pools", "terms"),
        "sizes": ArraySpec("int64", "pools"),
        "positions": ArraySpec("int64", "pools"),
    },
    "pooled_at": float,
    "rows": ArraySpec("float64", "rows", "terms"),
    "weights": ArraySpec("float64", "rows"),
    "times": ArraySpec("float64", "rows"),
    "positions": ArraySpec("int64", "rows"),
    "n_rows": int,
    "n_given": int,
    "n_clipped": int,
    "is_timed": bool,
}

PLANNED_STATE = {
    "n_rows": int,
    "n_clipped": int,
    "x": ArraySpec("float64", "parameters"),
    "total": ArraySpec("float64", "parameters"),
    "scale": float,
    "lag": float,
    "squared_norm": float,
}


class StateFormat(NamedTuple):
    method: str  # the header's "method"
    spec: Record
    width_key: str  # an array whose last axis has an element for each term


STATES = {
    "full": StateFormat("full", FULL_STATE, "columns.terms"),
    "diagonal": StateFormat("diagonal", DIAGONAL_STATE, "scaling.scale"),
    "mean": StateFormat("mean", MEAN_STATE, "scale"),
    "forgetting mean": StateFormat("mean", FORGETTING_MEAN_STATE, "rows"),
    "planned": StateFormat("planned", PLANNED_STATE, "x"),
}


def get_state_name(header: Record) -> str:
    """Return the key of STATES for a header with validated parameters."""
    method, parameters = header["method"], header["parameters"]
    if parameters["plan"] is not None:
        allowed = ["planned"]
    elif header["model"] == "mean":
        allowed = ["mean"]
    elif header["schema"]["encoding"] is not None or parameters["preconditioner"] == "full":
        allowed = ["full"]
    else:
        allowed = ["full", "diagonal"] if parameters["preconditioner"] == "auto" else ["diagonal"]
    if method not in allowed:
        raise ValueError(f"its method does not match its parameters: {method!r}, not {allowed}")
    return "forgetting mean" if method == "mean" and parameters["half_life"] else method


# Sizes that a file does not store. The full method's layout is stored only as the shapes of its
# matrices and of "cluster_sums", so the first two rules give it for a state that has only rows.


def infer_factored_count(size: int, level_count: int, preconditioner: str) -> int:
    """`size` counts the coordinates, and `level_count` those that may be eliminated."""
    count = size - level_count if level_count > 32 else size
    max_count = 8400 if preconditioner == "full" else 4200
    is_matrix_free = count > max_count or (count < size and count * size > 2**26)
    return 0 if is_matrix_free else count


def infer_bucket_count(size: int) -> int:
    return 2 ** min(max((2**25 // size).bit_length() - 1, 4), 16)


def infer_pilot_capacity(term_count: int) -> int:
    """The diagonal method starts to stream once it has this many rows."""
    return min(max(2**17 // term_count, 8), 256)
