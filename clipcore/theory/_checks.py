"""Checks of a problem's constants."""

from collections.abc import Callable
from functools import wraps
from math import inf
from typing import ParamSpec, TypeVar

import numpy as np

from clipcore._checks import number

ROUNDING = 1e-9  # the share by which a computed eigenvalue may pass its trace

P = ParamSpec("P")
R = TypeVar("R")


def require_positive(**values: float) -> None:
    for name, value in values.items():
        number(name, value, 0)


def require_ordered(**pair: float) -> None:
    require_positive(**pair)
    (small_name, small), (large_name, large) = pair.items()
    if small > large * (1 + ROUNDING):
        raise ValueError(f"{small_name} ({small:g}) cannot exceed {large_name} ({large:g})")


def representable(value: float) -> float:
    """Return a positive result, unless it overflowed or vanished. See `explains_overflow`."""
    if not 0 < value < inf:
        raise OverflowError
    return float(value)


def explains_overflow(formula: Callable[P, R]) -> Callable[P, R]:
    """Turn a failure of floating point into an error that says what to do."""

    @wraps(formula)
    def checked(*args: P.args, **constants: P.kwargs) -> R:
        try:
            with np.errstate(all="raise", under="ignore"):
                return formula(*args, **constants)
        except ArithmeticError:
            raise ValueError(
                f"{formula.__name__}: the inputs are too large or too small for floating point; "
                "rescale the problem"
            ) from None

    return checked
