"""The schema of format 2 against the fixtures, the bindings and the migration from format 1."""

import copy
import json
from dataclasses import dataclass, fields

import numpy as np
import pytest
from damage import members, saved_models, write

import clipcore
from clipcore import schedules, sets
from clipcore.checkpoint import archive, bindings, format2, states
from clipcore.checkpoint.flattening import unflatten_state
from clipcore.checkpoint.format import validate_header
from clipcore.checkpoint.migrations import migrate_checkpoint
from clipcore.checkpoint.tagged_values import SCALAR_TYPES
from clipcore.checkpoint.validation import ArraySpec, Optional, validate_record
from clipcore.data.encoding import Presence
from clipcore.data.levels import Levels
from clipcore.data.schema import Schema
from clipcore.methods.columns import Columns
from clipcore.methods.full.estimate import Reason
from clipcore.methods.planned.method import PlannedState
from clipcore.parameters import KINDS
from clipcore.theory import Plan

FORMAT_2 = sorted(name for name in saved_models() if name.startswith("format-2"))
FORMAT_1 = sorted(saved_models().keys() - set(FORMAT_2))
UNSTORED_FIELDS = {
    Schema: {"skips_gaps", "codes", "takes_arrays", "learns_arrays"},
    Levels: {"ids", "alphabet"},
    Columns: {"stored_layout"},
}

pytestmark = pytest.mark.filterwarnings("ignore:this model is too wide")


def unwrap_spec(spec):
    while isinstance(spec, Optional | list):
        spec = spec[0]
    return spec


def list_paths(spec, prefix):
    for key, item_spec in spec.items():
        yield f"{prefix}.{key}"
        if isinstance(inner := unwrap_spec(item_spec), dict):
            yield from list_paths(inner, f"{prefix}.{key}")


def list_used_paths(value, prefix):
    """Yield the paths that have a value other than null or an empty container."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from list_used_paths(item, f"{prefix}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_used_paths(item, prefix)
    is_empty = isinstance(value, dict | list | np.ndarray) and not len(value)
    if value is not None and not is_empty:
        yield prefix


def test_every_key_of_the_schema_has_a_value_in_some_fixture():
    expected = set(list_paths(format2.HEADER, "header"))
    for name, state_format in format2.STATES.items():
        expected.update(list_paths(state_format.spec, name))
    for spec in format2.PARAMETERS.values():
        expected.update(list_paths(spec, "header.parameters"))
    for name in FORMAT_2:
        header, arrays = members(saved_models()[name])
        state = unflatten_state(header["state"], arrays)
        expected.difference_update(list_used_paths(header, "header"))
        expected.difference_update(list_used_paths(state, format2.get_state_name(header)))
    assert not expected


def test_every_stored_name_occurs_in_some_fixture():
    text = json.dumps([members(saved_models()[name])[0] for name in FORMAT_2])
    expected = [f'"type": "{name}"' for name in format2.TAGGED_TYPES]
    expected += [f'"model": "{name}"' for name in format2.PARAMETERS]
    expected += [f': "{kind}"' for kind in format2.FEATURE_KINDS]
    assert [fragment for fragment in expected if fragment not in text] == []


@pytest.mark.parametrize("cls", bindings.FIELDS, ids=lambda cls: cls.__name__)
def test_every_field_has_one_stored_key(cls):
    expected = {field.name for field in fields(cls)} - UNSTORED_FIELDS.get(cls, set())
    assert sorted(bindings.FIELDS[cls].values()) == sorted(expected)


def test_every_stored_key_has_a_field():
    def assert_keys_match(cls, spec):
        assert bindings.FIELDS[cls].keys() == spec.keys(), cls
        for key, item_spec in spec.items():
            if isinstance(inner := unwrap_spec(item_spec), dict):
                assert_keys_match(states.get_nested_class(cls, key), inner)

    assert bindings.METHODS.keys() == format2.STATES.keys()
    for name, method_type in bindings.METHODS.items():
        assert_keys_match(method_type.State, format2.STATES[name].spec)
    schema = format2.HEADER["schema"]
    assert bindings.FIELDS[Schema].keys() == schema.keys()
    assert bindings.FIELDS[Levels].keys() == schema["encoding"].spec["levels"][0].keys()
    assert bindings.FIELDS[Presence].keys() == set(format2.PRESENCE)


def test_every_model_and_parameter_has_a_stored_name():
    assert sorted(bindings.MODELS.values()) == sorted(KINDS)
    for model, spec in format2.PARAMETERS.items():
        expected = KINDS[bindings.MODELS[model]].defaults
        assert sorted(bindings.PARAMETERS[key] for key in spec) == sorted(expected)


def test_every_code_has_a_stored_value():
    assert bindings.REASONS.keys() == format2.REASONS.keys()
    assert sorted(bindings.REASONS.values()) == sorted(Reason)
    assert bindings.FEATURE_KINDS.keys() == set(format2.FEATURE_KINDS)


def test_every_set_schedule_and_plan_field_has_a_stored_name():
    types = bindings.TAGGED_TYPES
    assert types.keys() | SCALAR_TYPES.keys() == format2.TAGGED_TYPES.keys()
    public = {getattr(module, name) for module in (sets, schedules) for name in module.__all__}
    expected = public - {sets.ConvexSet, schedules.Schedule} | {Plan}
    assert {cls for cls, _ in types.values()} == expected
    assert sorted(types["Plan"][1]) == sorted(field.name for field in fields(Plan))
    for name, (cls, attributes) in types.items():
        assert len(attributes) == len(format2.TAGGED_TYPES[name])
        assert cls is Plan or all(hasattr(cls, attribute) for attribute in attributes)


@pytest.mark.parametrize("name", FORMAT_2)
def test_saving_a_loaded_fixture_writes_the_same_content(name, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(saved_models()[name])
    clipcore.load(path).save(path)
    (header, arrays), expected = members(path.read_bytes()), members(saved_models()[name])
    if header["method"] == "mean" and not header["parameters"]["keep_rows"]:  # it solves again
        assert (header["state"].keys(), arrays.keys()) == (
            expected[0]["state"].keys(),
            expected[1].keys(),
        )
    else:
        np.testing.assert_equal((header, arrays), expected)


def test_renamed_field_keeps_its_stored_key(monkeypatch):
    @dataclass
    class Renamed:
        row_count: int

    monkeypatch.setitem(bindings.FIELDS, Renamed, {"n_rows": "row_count"})
    assert states.encode_state(Renamed(np.int64(3)), {"n_rows": int}) == {"n_rows": 3}
    assert states.decode_state(Renamed, {"n_rows": 3}) == Renamed(3)


def test_renumbered_codes_keep_their_stored_values(monkeypatch):
    monkeypatch.setitem(bindings.CODES, (PlannedState, "x"), {0: 7, 1: 5})
    record = dict.fromkeys(format2.PLANNED_STATE, 0) | {"x": np.array([[1, 0]])}
    state = states.decode_state(PlannedState, record)
    assert state.x.tolist() == [[5, 7]]
    assert states.encode_state(state, format2.PLANNED_STATE)["x"].tolist() == [[1, 0]]


def test_absent_parameter_takes_the_default_of_the_format(monkeypatch, tmp_path):
    monkeypatch.setitem(KINDS["linear"].defaults, "alpha", 5.0)
    header, arrays = members(saved_models()["format-2/linear.npz"])
    del header["parameters"]["alpha"]
    assert clipcore.load(write(tmp_path / "model", header, arrays)).alpha == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"count": None}, "'count' must have type int, got NoneType"),
        ({"count": True}, "'count' must have type int, got bool"),
        ({"inner": {}}, "state.inner lacks 'b'"),
        ({"inner": 3}, "state.inner must be a record"),
        ({"inner": {"b": np.zeros((3, 2))}}, r"'b' must have shape \(2, 2\), got \(3, 2\)"),
        ({"a": np.zeros(2)}, "'a' must be an array of int32"),
        ({"labels": ["a", 1]}, "each item must have type str, got int"),
        ({"extra": 1}, "no key extra in state"),
    ],
)
def test_validation_names_the_invalid_key(change, message):
    spec = {
        "a": ArraySpec("int32", "n"),
        "count": Optional(int, 0),
        "inner": Optional({"b": ArraySpec("float64", "n", 2)}),
        "labels": [str],
    }
    record = {"a": np.zeros(2, np.int32), "labels": []}
    assert validate_record(spec, record, "state")["count"] == 0
    with pytest.raises(ValueError, match=message):
        validate_record(spec, record | change, "state")


@pytest.mark.parametrize("name", FORMAT_1)
def test_migration_is_pure_and_returns_a_format_2_file(name, tmp_path):
    original = members(saved_models()[name])
    arguments = copy.deepcopy(original)
    migrated = migrate_checkpoint(*arguments)
    np.testing.assert_equal(arguments, original)
    archive.write(tmp_path / "model", *migrated)
    header, arrays = archive.read((tmp_path / "model").read_bytes())
    spec = format2.STATES[format2.get_state_name(validate_header(header))].spec
    validate_record(spec, unflatten_state(header["state"], arrays), "state")
