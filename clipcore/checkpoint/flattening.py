"""Conversion between a state's nested records and the dotted keys of a file."""

import numpy as np

from clipcore._checks import require
from clipcore.checkpoint.tagged_values import decode_value, encode_value
from clipcore.checkpoint.validation import Record


def flatten_state(state: Record, prefix: str = "") -> tuple[Record, Record]:
    """Return the scalars, as strict JSON, and the arrays."""
    scalars: Record = {}
    arrays: Record = {}
    for key, value in state.items():
        if isinstance(value, dict):
            inner_scalars, inner_arrays = flatten_state(value, f"{prefix}{key}.")
            scalars |= inner_scalars
            arrays |= inner_arrays
        elif isinstance(value, np.ndarray):
            arrays[prefix + key] = value
        else:
            scalars[prefix + key] = encode_value(prefix + key, value)
    return scalars, arrays


def unflatten_state(scalars: Record, arrays: Record) -> Record:
    state: Record = {}
    decoded = [(path, decode_value(value)) for path, value in scalars.items()]
    for path, value in [*decoded, *arrays.items()]:
        *parents, key = path.split(".")
        record = state
        for parent in parents:
            record = record.setdefault(parent, {})
            require(type(record) is dict, f"its state has both {parent!r} and {path!r}")
        require(key not in record, f"its state has {path!r} twice")
        record[key] = value
    return state
