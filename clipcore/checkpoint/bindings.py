"""The mapping from what format 2 stores to the objects in memory.

In each table the left side is stored and never changes. A rename changes only the right side.
"""

from typing import Any

from clipcore import schedules
from clipcore.checkpoint.tagged_values import SET_TYPES, Types
from clipcore.checkpoint.validation import Record
from clipcore.data import features
from clipcore.data.encoding import Presence
from clipcore.data.levels import Levels
from clipcore.data.schema import Schema
from clipcore.methods.columns import Columns, Entries
from clipcore.methods.diagonal import state as diagonal
from clipcore.methods.diagonal.method import DiagonalMethod
from clipcore.methods.full import state as full
from clipcore.methods.full.estimate import Reason
from clipcore.methods.full.frame import Frame
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.method import FullMethod
from clipcore.methods.full.sample import Sample
from clipcore.methods.mean import state as mean
from clipcore.methods.mean.forgetting.method import ForgettingMean, ForgettingState
from clipcore.methods.mean.forgetting.pools import Pools
from clipcore.methods.mean.method import MeanMethod
from clipcore.methods.mean.scatter import Scatter
from clipcore.methods.method import Method
from clipcore.methods.planned.method import PlannedMethod, PlannedState
from clipcore.theory import Plan

MODELS = {
    "mean": "mean",
    "linear": "linear",
    "logistic": "logistic",
    "lad": "lad",
    "quantile": "quantile",
    "huber": "huber",
    "tweedie": "tweedie",
}  # to keys of `parameters.KINDS`
PARAMETERS = {
    "quantile": "quantile",
    "fit_intercept": "fit_intercept",
    "alpha": "alpha",
    "preconditioner": "preconditioner",
    "shuffle": "shuffle",
    "delta": "delta",
    "constraint": "constraint",
    "plan": "plan",
    "total_rows": "total_rows",
    "n_jobs": "n_jobs",
    "keep_rows": "keep_rows",
    "categorical": "categorical",
    "interactions": "interactions",
    "missing": "missing",
    "frequency_weights": "frequency_weights",
    "half_life": "half_life",
    "epsilon": "epsilon",
    "power": "power",
}
TAGGED_TYPES: Types = {
    **SET_TYPES,
    "Constant": (schedules.Constant, ("value",)),
    "InverseTime": (schedules.InverseTime, ("scale", "offset")),
    "Power": (schedules.Power, ("scale", "exponent", "offset")),
    "Plan": (Plan, ("step", "clip", "output", "rate")),
}
FEATURE_KINDS = {
    "number": features.NUMBER,
    "category": features.CATEGORY,
    "numerals": features.NUMERALS,
}
METHODS: dict[str, type[Method]] = {
    "full": FullMethod,
    "diagonal": DiagonalMethod,
    "mean": MeanMethod,
    "forgetting mean": ForgettingMean,
    "planned": PlannedMethod,
}
REASONS = {
    0: Reason.NONE,
    1: Reason.NOT_IDENTIFIED,
    2: Reason.TOO_FEW_ROWS,
    3: Reason.TOO_FEW_ROWS_BEYOND_THE_QUANTILE,
    4: Reason.TIED_TARGETS,
    5: Reason.TOO_MANY_COLUMNS,
    6: Reason.TOO_FEW_CLUSTERS,
    7: Reason.A_FEW_ROWS_HAVE_ALL_THE_WEIGHT,
    8: Reason.FAR_FROM_THE_SAVED_ROWS,
}
# For each dataclass, from stored keys to fields. A nested record has the class of its field.
FIELDS: dict[type, dict[str, str]] = {
    Schema: {
        "n_features": "n_features",
        "feature_names": "feature_names",
        "classes": "classes",
        "target": "target",
        "weight": "weight",
        "offset": "offset",
        "cluster": "cluster",
        "time": "time",
        "is_clustered": "is_clustered",
        "last_time": "last_time",
        "left_out": "left_out",
        "encoding": "encoding",
    },
    Levels: {"labels": "labels", "ranks": "ranks", "counts": "counts"},
    Presence: {"n_missing": "n_missing", "n_present": "n_present", "mean": "mean"},
    full.FullState: {
        "columns": "columns",
        "sample": "sample",
        "capacity": "capacity",
        "n_rows": "n_rows",
        "n_offered": "n_offered",
        "clock": "clock",
        "weight": "weight",
        "target_total": "target_total",
        "has_totals": "has_totals",
        "frame": "frame",
        "guide": "guide",
        "summary": "summary",
        "cluster_sums": "cluster_sums",
        "archive": "archive",
    },
    Columns: {"n_dense": "n_dense", "groups": "groups", "terms": "terms", "gaps": "gaps"},
    Sample: {
        "rows": "rows",
        "entries": "entries",
        "targets": "targets",
        "weights": "weights",
        "offsets": "offsets",
        "positions": "positions",
        "clusters": "clusters",
        "times": "times",
        "chances": "chances",
        "odds": "odds",
        "scales": "scales",
        "scores": "scores",
    },
    Entries: {"starts": "starts", "columns": "columns", "values": "values"},
    Frame: {
        "centre": "centre",
        "scale": "scale",
        "counts": "counts",
        "origin": "origin",
        "unit": "unit",
        "log_link": "log_link",
        "usual_weight": "usual_weight",
        "time": "time",
    },
    Gram: {"matrix": "matrix", "diagonal": "diagonal", "small": "small"},
    full.Guide: {
        "metric": "metric",
        "gains": "gains",
        "bands": "bands",
        "least_odds": "least_odds",
        "odds_per_chance": "odds_per_chance",
        "pinned_for": "pinned_for",
        "earlier_doubt": "earlier_doubt",
    },
    full.Metric: {"directions": "directions", "inverse": "inverse", "balance": "balance"},
    full.Quadratic: {"point": "point", "gradient": "gradient", "curvature": "curvature"},
    full.Archive: {
        "quadratic": "quadratic",
        "scatter": "scatter",
        "squares": "squares",
        "counts": "counts",
        "n_rows": "n_rows",
        "effective_rows": "effective_rows",
        "n_clipped": "n_clipped",
        "n_varied": "n_varied",
        "weight": "weight",
        "energy": "energy",
        "loss": "loss",
        "constant_loss": "constant_loss",
        "surplus": "surplus",
        "reading": "reading",
    },
    full.Reading: {
        "coef": "coef",
        "intercept": "intercept",
        "errors": "errors",
        "reasons": "reasons",
        "open_sides": "open_sides",
        "centres": "centres",
        "freedom": "freedom",
        "effective_rows": "effective_rows",
        "positions": "positions",
        "columns": "columns",
        "influence": "influence",
        "clipped": "clipped",
    },
    diagonal.DiagonalState: {
        "scaling": "scaling",
        "totals": "totals",
        "targets": "targets",
        "running_loss": "running_loss",
        "iterates": "iterates",
        "pace": "pace",
        "history": "history",
        "squares": "squares",
        "counts": "counts",
        "held": "held",
    },
    diagonal.Scaling: {"centre": "centre", "scale": "scale"},
    diagonal.Totals: {
        "n_rows": "n_rows",
        "n_clipped": "n_clipped",
        "weight": "weight",
        "weight_unit": "weight_unit",
        "usual_weight": "usual_weight",
        "energy": "energy",
        "allowance": "allowance",
        "next_refresh": "next_refresh",
    },
    diagonal.TargetScales: {
        "slope_unit": "slope_unit",
        "target_spread": "target_spread",
        "residual_scale": "residual_scale",
        "residuals": "residuals",
    },
    diagonal.RunningLoss: {
        "tested": "tested",
        "loss": "loss",
        "constant_loss": "constant_loss",
        "constant": "constant",
        "constant_curvature": "constant_curvature",
        "tests_first": "tests_first",
    },
    diagonal.Iterates: {
        "x": "x",
        "total": "total",
        "epoch_total": "epoch_total",
        "average": "average",
        "anchor": "anchor",
        "drift": "drift",
        "path_mean": "path_mean",
        "path_spread": "path_spread",
    },
    diagonal.Pace: {
        "step": "step",
        "gain": "gain",
        "mixing": "mixing",
        "usual_norm": "usual_norm",
        "usual_curvature": "usual_curvature",
        "rows": "rows",
        "curvatures": "curvatures",
        "secants": "secants",
        "epoch_stride": "epoch_stride",
        "stride": "stride",
        "lag": "lag",
        "emphasis": "emphasis",
        "averaged": "averaged",
        "path_weight": "path_weight",
        "next_epoch": "next_epoch",
        "period": "period",
    },
    diagonal.HeldRows: {"X": "X", "y": "y", "weights": "weights"},
    mean.MeanState: {
        "centre": "centre",
        "scale": "scale",
        "sums": "sums",
        "cross": "cross",
        "squares": "squares",
        "excess": "excess",
        "n_varied": "n_varied",
        "precision": "precision",
        "weight_scale": "weight_scale",
        "weight": "weight",
        "weight_squares": "weight_squares",
        "weight_limit": "weight_limit",
        "log_weight": "log_weight",
        "n_rows": "n_rows",
        "n_given": "n_given",
        "n_clipped": "n_clipped",
        "next_refresh": "next_refresh",
        "held": "held",
        "n_repeats": "n_repeats",
        "scatter": "scatter",
    },
    mean.HeldRows: {
        "values": "values",
        "columns": "columns",
        "starts": "starts",
        "weights": "weights",
        "positions": "positions",
        "clusters": "clusters",
    },
    Scatter: {
        "origin": "origin",
        "gram": "gram",
        "is_clustered": "is_clustered",
        "n_closed": "n_closed",
        "keys": "keys",
        "sums": "sums",
    },
    ForgettingState: {
        "pools": "pools",
        "pooled_at": "pooled_at",
        "rows": "rows",
        "weights": "weights",
        "times": "times",
        "positions": "positions",
        "n_rows": "n_rows",
        "n_given": "n_given",
        "n_clipped": "n_clipped",
        "is_timed": "is_timed",
    },
    Pools: {
        "copies": "copies",
        "weights": "weights",
        "means": "means",
        "deviations": "deviations",
        "error_copies": "error_copies",
        "error_means": "error_means",
        "error_deviations": "error_deviations",
        "sizes": "sizes",
        "positions": "positions",
    },
    PlannedState: {
        "n_rows": "n_rows",
        "n_clipped": "n_clipped",
        "x": "x",
        "total": "total",
        "scale": "scale",
        "lag": "lag",
        "squared_norm": "squared_norm",
    },
}
# Arrays of enumeration codes, by class and stored key.
CODES: dict[tuple[type, str], dict[int, Any]] = {(full.Reading, "reasons"): REASONS}


def get_stored_fields(instance: Any) -> Record:
    """Return the values of a dataclass under their stored keys."""
    return {key: getattr(instance, name) for key, name in FIELDS[type(instance)].items()}


def build_instance(cls: type, record: Record, **unstored_fields: Any) -> Any:
    return cls(**{name: record[key] for key, name in FIELDS[cls].items()}, **unstored_fields)


def invert_mapping(mapping: dict[Any, Any]) -> dict[Any, Any]:
    return {value: key for key, value in mapping.items()}
