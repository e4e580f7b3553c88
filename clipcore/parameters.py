"""The kinds of model, their parameters by name, and the checks that turn those into Settings."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np

from clipcore import oracles
from clipcore._checks import number
from clipcore.data.features import TableOptions
from clipcore.data.times import SECOND
from clipcore.engine.callbacks import as_set
from clipcore.methods.settings import Settings
from clipcore.theory import Plan

Parameters = Mapping[str, Any]
HalfLife = float | timedelta | np.timedelta64 | None

PRECONDITIONERS = ("auto", "full", "diagonal", "none")
COMMON = {
    "delta": 0.01,
    "constraint": None,
    "plan": None,
    "total_rows": None,
    "n_jobs": None,
    "keep_rows": False,
}
MISSING_RULES = (None, "skip", "indicator")
LINEAR = {
    "fit_intercept": True,
    "alpha": 0.0,
    "preconditioner": "auto",
    "shuffle": True,
    **COMMON,
    "categorical": None,
    "interactions": None,
    "missing": None,
    "frequency_weights": False,
    "half_life": None,
}
MEAN = {**COMMON, "frequency_weights": False, "half_life": None}


@dataclass(frozen=True)
class Kind:
    name: str  # on the command line
    title: str  # its estimator's name
    defaults: Parameters
    oracle: Callable[[Parameters, int], oracles.Oracle]  # of the parameters and the classes' count
    supervised: bool = True
    classifies: bool = False

    def complete(self, parameters: Parameters) -> dict[str, Any]:
        """Add the default of each parameter that is not given."""
        if unknown := parameters.keys() - self.defaults.keys():
            raise ValueError(f"the {self.name} model has no parameter {min(unknown)}")
        return {**self.defaults, **parameters}

    def settings(self, parameters: Parameters, classes: Any = None) -> Settings:
        """Check every parameter. Until its classes are known, a classifier is taken for binary."""
        plan, total_rows = parameters["plan"], parameters["total_rows"]
        if not isinstance(plan, Plan | None):
            raise TypeError(f"plan must come from clipcore.theory, got {plan!r}")
        count_jobs(parameters["n_jobs"])
        return Settings(
            self.oracle(parameters, 2 if classes is None else len(classes)),
            number("delta", parameters["delta"], 0, 0.5),
            as_set(parameters["constraint"]),
            plan,
            None if total_rows is None else number("total_rows", total_rows, 1, 2**62, "[]"),
            frequency_weights=flag(parameters, "frequency_weights"),
            half_life=half_life_in_units(parameters),
            keep_rows=flag(parameters, "keep_rows"),
            **(linear_settings(parameters) if self.supervised else {}),
        )

    def table_options(self, parameters: Parameters) -> TableOptions:
        is_duration = isinstance(parameters["half_life"], timedelta | np.timedelta64)
        if not self.supervised:
            return TableOptions(half_life_is_duration=is_duration)
        missing = parameters["missing"]
        if not isinstance(missing, str | None) or missing not in MISSING_RULES:
            raise ValueError(f"missing must be one of {MISSING_RULES}, got {missing!r}")
        categorical = frozenset(column_names("categorical", parameters["categorical"]))
        interactions = column_pairs(parameters["interactions"])
        return TableOptions(categorical, interactions, missing, True, is_duration)


def half_life_in_units(parameters: Parameters) -> float | None:
    """A duration is counted in seconds."""
    half_life = parameters["half_life"]
    if half_life is None:
        return None
    if parameters["plan"] is not None:
        raise ValueError("a plan weighs all rows alike, so it takes no half_life")
    if isinstance(half_life, timedelta):
        half_life = half_life.total_seconds()
    elif isinstance(half_life, np.timedelta64):
        if np.datetime_data(half_life.dtype)[0] in ("Y", "M", "generic"):
            raise ValueError(f"half_life needs a unit of fixed length, got {half_life!r}")
        half_life = half_life / SECOND
    elif isinstance(half_life, bool | str):
        raise TypeError(f"half_life must be a number or a timedelta, got {half_life!r}")
    return number("half_life", half_life, 0)


def as_list(name: str, values: Any) -> list[Any]:
    if values is None:
        return []
    if not isinstance(values, Collection):
        raise TypeError(f"{name} must be a list, got {values!r}")
    return [values] if isinstance(values, str) else list(values)


def column_names(name: str, columns: Any) -> list[str]:
    """A column that has no name is given by its position."""
    columns = as_list(name, columns)
    for column in columns:
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise TypeError(f"{name} takes columns' names or positions, got {column!r}")
    return [str(column) if isinstance(column, str) else f"x{column}" for column in columns]


def column_pairs(interactions: Any) -> tuple[tuple[str, str], ...]:
    pairs: list[tuple[str, str]] = []
    for pair in as_list("interactions", interactions):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f'interactions is a list of pairs, like [("a", "b")], got {pair!r}')
        first, second = column_names("interactions", pair)
        if (first, second) in pairs or (second, first) in pairs:
            raise ValueError(f"interactions has {first!r} and {second!r} twice")
        pairs.append((first, second))
    return tuple(pairs)


def linear_settings(parameters: Parameters) -> dict[str, Any]:
    flag(parameters, "shuffle")
    preconditioner = parameters["preconditioner"]
    if preconditioner not in PRECONDITIONERS:
        raise ValueError(f"preconditioner must be one of {PRECONDITIONERS}, got {preconditioner!r}")
    return {
        "intercept": flag(parameters, "fit_intercept"),
        "alpha": number("alpha", parameters["alpha"], 0, ends="[)"),
        "preconditioner": preconditioner,
    }


def flag(parameters: Parameters, name: str) -> bool:
    if not isinstance(parameters[name], bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {parameters[name]!r}")
    return bool(parameters[name])


def count_jobs(n_jobs: Any) -> int:
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}")
    if int(n_jobs) > 0:
        return int(n_jobs)
    from joblib import cpu_count

    return max(cpu_count() + 1 + int(n_jobs), 1)


def logistic_or_softmax(parameters: Parameters, n_classes: int) -> oracles.Oracle:
    if n_classes > 2 and parameters["plan"] is not None:
        raise ValueError("a plan allows only two classes")
    return oracles.Logistic() if n_classes == 2 else oracles.Softmax(n_classes)


KINDS = {
    kind.name: kind
    for kind in [
        Kind("mean", "ClippedMean", MEAN, lambda *_: oracles.Mean(), supervised=False),
        Kind("linear", "ClippedLinearRegression", LINEAR, lambda *_: oracles.Squared()),
        Kind("logistic", "ClippedLogisticRegression", LINEAR, logistic_or_softmax, classifies=True),
        Kind("lad", "ClippedLADRegression", LINEAR, lambda *_: oracles.Absolute()),
        Kind(
            "quantile",
            "ClippedQuantileRegression",
            {"quantile": 0.5, **LINEAR},
            lambda given, _: oracles.Quantile(given["quantile"]),
        ),
        Kind(
            "huber",
            "ClippedHuberRegression",
            {"epsilon": 1.35, **LINEAR},
            lambda given, _: oracles.Huber(number("epsilon", given["epsilon"], 1)),
        ),
        Kind(
            "tweedie",
            "ClippedTweedieRegression",
            {"power": 1.5, **LINEAR},
            lambda given, _: oracles.Tweedie(given["power"]),
        ),
    ]
}
