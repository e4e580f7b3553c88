"""Conversion between a method's state and its stored records."""

from typing import Any, get_args, get_type_hints

import numpy as np

from clipcore._checks import Indices
from clipcore.checkpoint.bindings import (
    CODES,
    FIELDS,
    build_instance,
    get_stored_fields,
    invert_mapping,
)
from clipcore.checkpoint.validation import Optional, Record, look_up


def encode_state(state: Any, spec: Record) -> Record:
    record = get_stored_fields(state)
    for key, value in record.items():
        item_spec = spec[key].spec if isinstance(spec[key], Optional) else spec[key]
        if isinstance(item_spec, type):
            record[key] = item_spec(value)  # a field may hold a NumPy scalar
        elif isinstance(item_spec, dict) and value is not None:
            record[key] = encode_state(value, item_spec)
        elif codes := CODES.get((type(state), key)):
            record[key] = translate_codes(value, invert_mapping(codes))
    return record


def decode_state(cls: type, record: Record) -> Any:
    """Build a dataclass from a validated record."""
    values = dict(record)
    for key, value in record.items():
        if isinstance(value, dict):
            values[key] = decode_state(get_nested_class(cls, key), value)
        elif codes := CODES.get((cls, key)):
            values[key] = translate_codes(value, codes)
    return build_instance(cls, values)


def get_nested_class(cls: type, key: str) -> type:
    annotation = get_type_hints(cls)[FIELDS[cls][key]]
    return next(option for option in (annotation, *get_args(annotation)) if option in FIELDS)


def translate_codes(codes: Indices, table: dict[int, int]) -> Indices:
    translated = np.empty(codes.shape, np.int64)
    for code in np.unique(codes).tolist():
        translated[codes == code] = look_up(table, code)
    return translated
