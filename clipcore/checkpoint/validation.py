"""The notation of a format's schema, and the validation of stored values against it.

A spec is one of:

- a type, or a tuple of types: a JSON value of exactly that type;
- ``[spec]``: a list of such values;
- ``{key: spec}``: a record with those keys and no others;
- an `ArraySpec` or an `Optional`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clipcore._checks import require

Record = dict[str, Any]
Value = TypeVar("Value")
MAX_INTEGER = 2**62  # exclusive, so that compiled code can add to a count without overflow


class ArraySpec:
    """Each dimension is a length or a name. Dimensions of one name have the same length."""

    def __init__(self, dtype: str, *dimensions: int | str) -> None:
        self.dtype, self.dimensions = dtype, dimensions


class Optional(NamedTuple):
    """A key that takes `default` if it is absent. It may be null only if that is its default."""

    spec: Any
    default: Any = None


def validate_record(
    spec: Record, record: Any, path: str, lengths: dict[str, int] | None = None, noun: str = "key"
) -> Record:
    """Return a copy with defaults for absent keys, or raise ValueError.

    `lengths` maps dimension names to lengths. The first array that uses a new name adds it.
    """
    require(type(record) is dict, f"{path} must be a record, got {type(record).__name__}")
    if unknown := record.keys() - spec.keys():
        raise ValueError(f"the format has no {noun} {min(unknown)} in {path}")
    validated, lengths = {}, {} if lengths is None else lengths
    for key, item_spec in spec.items():
        value = record.get(key)
        if isinstance(item_spec, Optional):
            item_spec, default = item_spec
            if key not in record or value is default is None:
                validated[key] = default
                continue
        require(key in record, f"{path} lacks {key!r}")
        validated[key] = validate_value(item_spec, value, path, key, lengths)
    return validated


def validate_value(spec: Any, value: Any, path: str, key: str, lengths: dict[str, int]) -> Any:
    subject = f"in {path}, {key!r}"
    if isinstance(spec, dict):
        return validate_record(spec, value, f"{path}.{key}", lengths)
    if isinstance(spec, ArraySpec):
        check_array(spec, value, subject, lengths)
    elif isinstance(spec, list):
        check_types(list, [value], subject)
        if isinstance(spec[0], dict | list):
            return [validate_value(spec[0], item, path, key, lengths) for item in value]
        check_types(spec[0], value, f"{subject}: each item")
    else:
        check_types(spec, [value], subject)
        require(spec is not int or abs(value) < MAX_INTEGER, f"{subject} is too large")
    return value


def check_types(spec: type | tuple[type, ...], values: list[Any], subject: str) -> None:
    allowed = spec if isinstance(spec, tuple) else (spec,)
    if unexpected := set(map(type, values)).difference(allowed):
        names = " or ".join(option.__name__ for option in allowed)
        raise ValueError(f"{subject} must have type {names}, got {unexpected.pop().__name__}")


def check_array(spec: ArraySpec, value: Any, subject: str, lengths: dict[str, int]) -> None:
    has_dtype = isinstance(value, np.ndarray) and value.dtype == spec.dtype
    require(has_dtype, f"{subject} must be an array of {spec.dtype}")
    if value.ndim == len(spec.dimensions):
        for dimension, length in zip(spec.dimensions, value.shape, strict=True):
            if isinstance(dimension, str):
                lengths.setdefault(dimension, length)
    expected = tuple(lengths.get(str(dimension), dimension) for dimension in spec.dimensions)
    require(value.shape == expected, f"{subject} must have shape {expected}, got {value.shape}")


def look_up(table: Mapping[Any, Value], key: Any) -> Value:
    if key not in table:
        raise ValueError(f"{key!r} is not one of {', '.join(map(str, table))}")
    return table[key]
