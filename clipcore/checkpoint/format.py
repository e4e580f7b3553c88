"""Saving and loading: the kind of model, its parameters, its schema and its method's state."""

import os
from dataclasses import astuple
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from clipcore._checks import require
from clipcore.checkpoint import archive, bindings, format2
from clipcore.checkpoint.bindings import invert_mapping
from clipcore.checkpoint.columns import decode_schema, encode_schema
from clipcore.checkpoint.flattening import flatten_state, unflatten_state
from clipcore.checkpoint.format2 import VERSION
from clipcore.checkpoint.migrations import migrate_checkpoint
from clipcore.checkpoint.resizing import resize_state
from clipcore.checkpoint.states import decode_state, encode_state
from clipcore.checkpoint.tagged_values import decode_value, encode_value
from clipcore.checkpoint.validation import Record, look_up, validate_record
from clipcore.data.schema import Schema
from clipcore.methods.method import Method
from clipcore.methods.settings import Settings
from clipcore.parameters import KINDS, Kind, Parameters

Loaded = tuple[Kind, Parameters, Schema, Method, int]  # the last counts rows read but not used


def save(
    path: str | os.PathLike[str],
    kind: Kind,
    parameters: Parameters,
    schema: Schema,
    state: Any,
    unused_row_count: int,
) -> None:
    state_names = {method.State: name for name, method in bindings.METHODS.items()}
    method_name, spec, _ = format2.STATES[state_names[type(state)]]
    scalars, arrays = flatten_state(validate_record(spec, encode_state(state, spec), "state"))
    stored_names = invert_mapping(bindings.PARAMETERS)
    header = {
        "format": "clipcore",
        "version": VERSION,
        "model": invert_mapping(bindings.MODELS)[kind.name],
        "parameters": {
            stored_names[name]: encode_value(name, value, bindings.TAGGED_TYPES)
            for name, value in parameters.items()
        },
        "schema": encode_schema(schema),
        "n_unlearnt": unused_row_count,
        "method": method_name,
        "state": scalars,
    }
    archive.write(path, header, arrays)


def load(path: str | os.PathLike[str]) -> Loaded:
    """Raise ValueError for a file that is damaged, inconsistent or too new."""
    content = Path(path).read_bytes()
    try:
        header, arrays = archive.read(content)
        require(header["format"] == "clipcore", "it is not a saved model")
        header, arrays = migrate_checkpoint(header, arrays)
        return decode_model(validate_header(header), arrays)
    except Exception as error:  # zipfile, json and NumPy each have several for a damaged file
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"cannot load {os.fspath(path)}: {reason}") from error


def validate_header(header: Record) -> Record:
    require(
        header["version"] == VERSION,
        f"it has format version {header['version']!r}, and this clipcore reads up to version "
        f"{VERSION}; a newer file needs a newer clipcore",
    )
    header = validate_record(format2.HEADER, header, "header")
    require(header["n_unlearnt"] >= 0, "in header, 'n_unlearnt' is negative")
    spec = look_up(format2.PARAMETERS, header["model"])
    parameters = validate_record(spec, header["parameters"], "parameters", noun="parameter")
    return header | {"parameters": parameters}


def decode_model(header: Record, arrays: Record) -> Loaded:
    kind = KINDS[bindings.MODELS[header["model"]]]
    parameters = kind.complete(
        {
            bindings.PARAMETERS[key]: decode_value(value, bindings.TAGGED_TYPES)
            for key, value in header["parameters"].items()
        }
    )
    options, has_intercept = kind.table_options(parameters), kind.settings(parameters).intercept
    schema = decode_schema(header["schema"], kind.classifies, options, has_intercept)
    settings = kind.settings(parameters, schema.classes)
    has_no_clock = schema.time is None and not schema.is_timed
    require(has_no_clock or settings.half_life, "it has times, but no half_life")
    method = decode_method(header, arrays, schema, settings)
    require(method.n_rows > 0, "the state's counts of rows are wrong")
    require(np.isfinite(method.estimate().parameters()).all(), "its values give no finite estimate")
    return kind, parameters, schema, method, header["n_unlearnt"]


def decode_method(header: Record, arrays: Record, schema: Schema, settings: Settings) -> Method:
    name, d = format2.get_state_name(header), schema.n_terms
    method_type, (_, spec, width_key) = bindings.METHODS[name], format2.STATES[name]
    require(arrays[width_key].shape[-1:] >= (d,), f"{width_key!r} is too small for {d} features")
    lengths = {"terms": d, "scores": getattr(settings.oracle, "outputs", 1)}
    record = validate_record(spec, unflatten_state(header["state"], arrays), "state", lengths)
    state = decode_state(method_type.State, record)
    if schema.encoding is not None:
        columns = zip(astuple(state.columns), astuple(schema.encoding.columns), strict=True)
        require(all(starmap(np.array_equal, columns)), "its levels do not match its state")
    elif settings.constraint is not None:
        settings.constraint.check_width(d)
    return method_type.from_state(d, settings, resize_state(state, d, settings))
