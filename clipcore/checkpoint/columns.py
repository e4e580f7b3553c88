"""Conversion between a model's `Schema` and the header's "schema"."""

import math
from typing import Any

import numpy as np

from clipcore._checks import require
from clipcore.checkpoint.bindings import build_instance, get_stored_fields
from clipcore.checkpoint.encodings import decode_encoding, encode_encoding
from clipcore.checkpoint.tagged_values import encode_value
from clipcore.checkpoint.validation import Record
from clipcore.data.features import TableOptions
from clipcore.data.schema import Schema, numbered

LABEL_TYPES = {"str", "object", "bool"} | {np.dtype(code).name for code in "bhiqBHIQefd"}


def encode_schema(schema: Schema) -> Record:
    record = get_stored_fields(schema)
    return record | {
        "feature_names": encode_value("a feature name", record["feature_names"]),
        "classes": encode_classes(record["classes"]),
        "left_out": dict(record["left_out"]),
        "encoding": record["encoding"] and encode_encoding(record["encoding"]),
    }


def decode_schema(
    saved: Record, classifies: bool, options: TableOptions, has_intercept: bool
) -> Schema:
    """`saved` has been validated against the format's schema."""
    d, names, last_time = saved["n_features"], saved["feature_names"], saved["last_time"]
    require(d > 0 or d == 0 and saved["encoding"], f"n_features is {d!r}")
    require(names is None or len(names) == d, f"it does not have {d} feature names")
    require(last_time is None or math.isfinite(last_time), "its last time is not finite")
    left_out = {name: str(description) for name, description in saved["left_out"].items()}
    encoding = None
    if saved["encoding"] is not None:
        encoding = decode_encoding(saved["encoding"], left_out, options, has_intercept)
        found = list(encoding.features.kinds)
        require(len(found) == d and found == (names or numbered(d)), "its features do not match")
    else:
        require(not options.named() and options.missing != "indicator", "it lacks its encoding")
    decoded = {
        "feature_names": None if names is None else tuple(names),
        "classes": decode_classes(saved["classes"]) if classifies else None,
        "left_out": left_out,
        "encoding": encoding,
    }
    return build_instance(Schema, saved | decoded, skips_gaps=options.missing == "skip")


def encode_classes(classes: Any) -> Record | None:
    if classes is None:
        return None
    dtype = "str" if classes.dtype.kind == "U" else classes.dtype.name
    if dtype not in LABEL_TYPES:
        raise TypeError(f"cannot save labels of type {dtype}; use numbers or text, or pickle")
    return {"dtype": dtype, "values": encode_value("a label", classes)}


def decode_classes(saved: Record | None) -> Any:
    require(saved and saved["dtype"] in LABEL_TYPES, "its classes are missing or of unknown type")
    assert saved
    classes = np.array(saved["values"], saved["dtype"])
    require(
        classes.ndim == 1 and len(classes) > 1 and np.unique(classes).tolist() == saved["values"],
        "its classes are not two or more labels in rising order",
    )
    return classes
