"""Values that JSON has no type for, stored as {"type", "arguments"}."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from clipcore import sets
from clipcore._checks import require
from clipcore.checkpoint.validation import look_up

# Stored name: the class, and its constructor's parameters in stored order. Each is an attribute.
Types = Mapping[str, tuple[type, tuple[str, ...]]]
SET_TYPES: Types = {
    "Affine": (sets.Affine, ("A", "b")),
    "Ball": (sets.Ball, ("radius", "center")),
    "Box": (sets.Box, ("lower", "upper")),
    "HalfSpace": (sets.HalfSpace, ("normal", "bound")),
    "L1Ball": (sets.L1Ball, ("radius",)),
    "NonNegative": (sets.NonNegative, ()),
    "Simplex": (sets.Simplex, ("total",)),
}
SCALAR_TYPES: dict[str, type] = {
    "float": float,
    "timedelta": timedelta,
    "timedelta64": np.timedelta64,
}


def encode_value(name: str, value: Any, types: Types = SET_TYPES) -> Any:
    """Return strict JSON, or raise a TypeError that mentions `name`."""
    if isinstance(value, timedelta):
        return {"type": "timedelta", "arguments": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, np.timedelta64):
        unit, step = np.datetime_data(value.dtype)
        return {"type": "timedelta64", "arguments": [int(value.astype(np.int64)) * step, unit]}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [encode_value(name, item, types) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "arguments": [str(value)]}
    if isinstance(value, str | int | float | None):
        return value
    for stored_name, (cls, attributes) in types.items():
        if type(value) is cls:
            arguments = [getattr(value, attribute) for attribute in attributes]
            return {"type": stored_name, "arguments": encode_value(name, arguments, types)}
    raise TypeError(
        f"cannot save {name}={value!r}: the file holds no code, only numbers, text and the "
        "built-in sets, schedules and plans; use pickle instead"
    )


def decode_value(value: Any, types: Types = SET_TYPES) -> Any:
    if isinstance(value, list):
        return [decode_value(item, types) for item in value]
    if not isinstance(value, dict):
        return value
    name, arguments = value["type"], decode_value(value["arguments"], types)
    if name in SCALAR_TYPES:
        return SCALAR_TYPES[name](*arguments)
    cls, attributes = look_up(types, name)
    require(len(arguments) == len(attributes), f"{name} must have {len(attributes)} arguments")
    return cls(**dict(zip(attributes, arguments, strict=True)))
