"""Checks of users' parameters. Each error names the parameter."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def number(name: str, value: Any, low: float, high: float = math.inf, ends: str = "()") -> float:
    """Return `value` as a float if it lies in the interval, whose brackets are `ends`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, float | int | Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    value = float(value)
    above = value >= low if ends[0] == "[" else value > low
    below = value <= high if ends[1] == "]" else value < high
    if not (above and below):
        raise ValueError(f"{name} must be in {ends[0]}{low:g}, {high:g}{ends[1]}, got {value!r}")
    return value


def refuse_masked(name: str, value: Any) -> None:
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; drop or fill them")


def real_array(name: str, value: Any) -> NDArray[Any]:
    """Return `value` as an aligned float32 or float64 array, copying only if it is neither."""
    refuse_masked(name, value)
    array = np.asarray(value)
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}")
    return np.require(array, np.float32 if array.dtype == np.float32 else np.float64, "A")


def finite_array(name: str, value: Any, ndim: int = 1) -> Array:
    """Return a float64 copy of a finite array that has `ndim` axes and is not empty."""
    array = np.array(real_array(name, value), dtype=np.float64, order="C")
    if array.ndim != ndim or array.size == 0:
        raise ValueError(f"{name} must be a non-empty {ndim}-D array, got shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or inf")
    return array
