"""Streaming means and regressions for heavy-tailed data, by clipped gradients."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clipcore import oracles, schedules, sets, theory
    from clipcore._core.kernels import instruction_set, instruction_sets, use_instruction_set
    from clipcore.engine.capi import _C_API as _C_API
    from clipcore.engine.sgd import ClippedSGD
    from clipcore.estimators import (
        ClippedHuberRegression,
        ClippedLADRegression,
        ClippedLinearRegression,
        ClippedLogisticRegression,
        ClippedMean,
        ClippedQuantileRegression,
        ClippedTweedieRegression,
        load,
        merge,
    )

__version__ = "0.1.0"
__all__ = [
    "ClippedHuberRegression",
    "ClippedLADRegression",
    "ClippedLinearRegression",
    "ClippedLogisticRegression",
    "ClippedMean",
    "ClippedQuantileRegression",
    "ClippedSGD",
    "ClippedTweedieRegression",
    "get_include",
    "instruction_set",
    "instruction_sets",
    "load",
    "merge",
    "oracles",
    "schedules",
    "sets",
    "theory",
    "use_instruction_set",
]
_MODULES = ["oracles", "schedules", "sets", "theory"]
_HOMES = {  # any other name is an estimator's
    "_C_API": "engine.capi",
    "ClippedSGD": "engine.sgd",
    "instruction_set": "_core.kernels",
    "instruction_sets": "_core.kernels",
    "use_instruction_set": "_core.kernels",
}


def get_include() -> str:
    """Return the directory of `clipcore.h` and `clipcore_api.pxd`, for building an extension."""
    return str(Path(__file__).parent / "include")


def __getattr__(name: str) -> Any:
    """Import on first use: scikit-learn is slow to load, and `__main__` must precede NumPy."""
    if name in _MODULES:
        return import_module(f"clipcore.{name}")
    if name not in __all__ and name not in _HOMES:
        raise AttributeError(f"module 'clipcore' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"clipcore.{_HOMES.get(name, 'estimators')}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
