"""Rows' times: float64 in a column's own units, or NumPy's timestamps or durations."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array, refuse_masked
from clipcore.data.labels import is_missing

EPOCH, SECOND = np.datetime64(0, "s"), np.timedelta64(1, "s")
NEEDS_DURATION = "timestamps need a duration as the half_life, such as timedelta(hours=1), or 1h"
NEEDS_NUMBER = "numbers need a number as the half_life, in their own units"


def read_times(values: Any) -> NDArray[Any]:
    """From one value, a list, an array, or a column of pandas, polars or Arrow."""
    refuse_masked("time", values)
    if hasattr(values, "iloc") and getattr(values.dtype, "kind", "") == "M":
        return values.to_numpy("M8[ns]", na_value=np.datetime64("NaT", "ns"))  # zones become UTC
    times = np.asarray(values)
    if times.dtype.kind == "O":
        times = from_objects(times.ravel().tolist()).reshape(times.shape)
    if times.dtype.kind not in "iufMm":
        raise ValueError("time must hold numbers, timestamps or durations; parse any text first")
    return times if times.dtype.kind in "Mm" else times.astype(np.float64, copy=False)


def from_objects(values: list[Any]) -> NDArray[Any]:
    values = [None if is_missing(value) else in_utc(value) for value in values]
    first = next((value for value in values if value is not None), None)
    if isinstance(first, date):
        return np.array(values, "M8[us]")
    if isinstance(first, timedelta):
        return np.array(values, "m8[us]")
    return np.array(values, str if isinstance(first, str) else float)


def in_utc(value: Any) -> Any:
    has_zone = isinstance(value, datetime) and value.tzinfo is not None
    return value.astimezone(UTC).replace(tzinfo=None) if has_zone else value


def in_units(times: NDArray[Any], half_life_is_duration: bool) -> Array:
    """The times in the half-life's units, which for a duration are seconds."""
    if times.dtype.kind == "f":
        if half_life_is_duration:
            raise ValueError(f"half_life is a duration, but time holds numbers; {NEEDS_NUMBER}")
        return np.ascontiguousarray(times)
    if not half_life_is_duration:
        raise ValueError(f"half_life is a number, but time is not; {NEEDS_DURATION}")
    return (times - EPOCH if times.dtype.kind == "M" else times) / SECOND
