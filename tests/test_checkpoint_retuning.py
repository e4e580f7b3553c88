"""Released files load, resume and merge under other tuning constants than they were saved with."""

import copy
import json
import pickle
import sys

import numpy as np
import pytest
import test_format_1
import test_format_2
import test_format_2_extended as extended
from damage import members, saved_models, write
from numpy.testing import assert_allclose
from sklearn.base import clone

import clipcore

# By package, since a name may have another meaning elsewhere.
TUNINGS = {
    "lower": {
        "choice": {"LARGEST_CONSTRAINED_SIZE": 1, "LARGEST_FULL_SIZE": 1},
        "full": {
            "MOST_FACTORED": 1,
            "MOST_IF_FORCED": 1,
            "MOST_CELLS": 64,
            "MOST_BUCKETS": 16,
            "DENSE_WIDTH": 1,
            "MOST_BYTES_IF_WIDE": 1 << 22,
        },
        "diagonal": {"MOST_ROWS": 64},
        "mean.held": {"MOST_ROWS": 64},
        "mean.scatter": {"PAIRED_WIDTH": 1},
        "mean.forgetting": {"MOST_LATEST": 64},
    },
    "lower but factored": {
        "full": {
            "FEW_LEVELS": 1,
            "MOST_BUCKETS": 1 << 10,
            "DENSE_WIDTH": 1,
            "LEAST_CAPACITY": 1 << 12,
            "CAPACITY_TO_FORGET": 1 << 12,
            "MOST_BYTES": 1 << 20,
        },
        "mean.held": {"MOST_CELLS": 64},
    },
    "higher": {
        "choice": {"LARGEST_CONSTRAINED_SIZE": 10**6, "LARGEST_FULL_SIZE": 10**6},
        "full": {
            "FEW_LEVELS": 10**6,
            "MOST_FACTORED": 10**6,
            "MOST_IF_FORCED": 10**6,
            "MOST_CELLS": 1 << 40,
            "MOST_BUCKETS": 1 << 17,
            "DENSE_WIDTH": 1000,
            "LEAST_CAPACITY": 1 << 16,
            "MOST_BYTES_IF_WIDE": 1 << 30,
        },
        "diagonal": {"MOST_ROWS": 512},
        "mean.held": {"MOST_ROWS": 4096},
        "mean.scatter": {"PAIRED_WIDTH": 100},
        "mean.forgetting": {"MOST_LATEST": 4096},
    },
}

pytestmark = pytest.mark.filterwarnings("ignore:this model is too wide")


def patch_constants(monkeypatch, tuning):
    """Patch each constant in every module of its package that defines or imports it."""
    for package, constants in tuning.items():
        prefix = f"clipcore.methods.{package}"
        modules = [module for name, module in sys.modules.items() if name.startswith(prefix)]
        for name, value in constants.items():
            users = [module for module in modules if hasattr(module, name)]
            assert users, name
            for module in users:
                monkeypatch.setattr(module, name, value)


@pytest.fixture
def load_file(tmp_path):
    def load(name):
        (tmp_path / "model").write_bytes(saved_models()[f"{name}.npz"])
        return clipcore.load(tmp_path / "model")

    return load


def assert_estimates_match(actual, expected, tolerance):
    """`tolerance` is in standard errors, which count as 0.1 where the model has none."""
    errors = np.nan_to_num(expected["std_error"], nan=0.1, posinf=0.1)
    assert (np.abs(actual["estimate"] - expected["estimate"]) <= 1e-8 + tolerance * errors).all()


def assert_tables_match(actual, expected, tolerance):
    assert_estimates_match(actual, expected, tolerance)
    assert_allclose(actual["std_error"], expected["std_error"], rtol=1e-6 + tolerance / 2)


def load_retuned(load_file, name, monkeypatch, tuning):
    """Load under `tuning`, and check that the model merges as under the default constants."""

    def merge_with_copy(model):
        return clipcore.merge([model, pickle.loads(pickle.dumps(model))]).coef_table()

    model = load_file(name)
    expected = merge_with_copy(model) if model.plan is None and not model.half_life else None
    patch_constants(monkeypatch, TUNINGS[tuning])
    model = load_file(name)
    if expected is not None:
        assert_estimates_match(merge_with_copy(model), expected, get_resume_tolerance(name))
    return model


def get_resume_tolerance(name):
    """Another pilot length sends averaged SGD along another path."""
    return 4 if name.endswith("diagonal-rows") else 0.5


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("name", test_format_2.CASES)
def test_format_2_file(name, tuning, load_file, monkeypatch):
    model = load_retuned(load_file, f"format-2/{name}", monkeypatch, tuning)
    expected = json.loads(test_format_2.VALUES.read_text())[name]
    test_format_2.assert_reads(model, expected["saved"], 0.05 if model.keep_rows else 0)
    model = test_format_2.resumed(model, test_format_2.CASES[name])
    expected = expected["continued"]
    if name.endswith("diagonal-rows"):  # its errors depend on the pilot length too
        expected = {"estimate": expected["estimates"], "std_error": expected["errors"]}
        assert_estimates_match(model.coef_table(), expected, get_resume_tolerance(name))
    else:
        test_format_2.assert_reads(model, expected, get_resume_tolerance(name))


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("name", extended.CASES)
def test_extended_format_2_file(name, tuning, load_file, monkeypatch, tmp_path):
    model = load_retuned(load_file, f"format-2-extended/{name}", monkeypatch, tuning)
    expected, case = json.loads(extended.RESULTS.read_text())[name], extended.CASES[name]
    extended.assert_results_match(model, case, expected["saved"], 0.05 if model.keep_rows else 0)
    model = extended.learn_extra_rows(copy.deepcopy(model), case)
    extended.assert_results_match(model, case, expected["continued"], 0.5)
    model.save(tmp_path / "resaved")
    assert_tables_match(clipcore.load(tmp_path / "resaved").coef_table(), model.coef_table(), 0)


@pytest.mark.parametrize(("name", "n"), test_format_1.CASES)
def test_format_1_file(name, n, load_file, monkeypatch):
    expected = load_file(f"format-1/{name}-{n}").coef_table()
    patch_constants(monkeypatch, TUNINGS["lower"])
    assert_tables_match(load_file(f"format-1/{name}-{n}").coef_table(), expected, 0)


@pytest.mark.parametrize(
    ("name", "constants"),
    [
        ("eliminated-summary", {"FEW_LEVELS": 100}),
        ("merged", {"FEW_LEVELS": 1}),
        ("eliminated-summary", {"MOST_FACTORED": 1}),
        ("sparse-columns", {"DENSE_WIDTH": 1000}),
        ("sparse-columns-summary", {"DENSE_WIDTH": 1000}),
        ("dense-columns-from-csr", {"DENSE_WIDTH": 1}),
        ("matrix-free-csr", {"MOST_FACTORED": 10**4, "DENSE_WIDTH": 10**4}),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_file_merges_with_a_shard_of_another_layout(name, constants, order, load_file, monkeypatch):
    case = extended.CASES[name]

    def merge_with_new_shard():
        shard = clone(case.template).partial_fit(**case.make_rows(1000, 3))
        merged = clipcore.merge([load_file(f"format-2-extended/{name}"), shard][::order])
        return merged.coef_table(), extended.learn_extra_rows(merged, case).coef_table()

    expected = merge_with_new_shard()
    patch_constants(monkeypatch, {"full": constants})
    for actual_table, expected_table in zip(merge_with_new_shard(), expected, strict=True):
        assert_tables_match(actual_table, expected_table, 0.1)


@pytest.mark.parametrize("bucket_count", [1 << 10, 1 << 17])
def test_file_merges_with_another_bucket_count(bucket_count, load_file, monkeypatch):
    def merge_with_new_shard():
        model, rows = load_file("format-2/linear-clusters-summary"), test_format_2.table(20_000, 5)
        shard = clone(model).partial_fit(rows[["a", "größe"]], rows["y"], cluster=rows["user"])
        return clipcore.merge([model, shard]).coef_table()

    expected = merge_with_new_shard()
    patch_constants(monkeypatch, {"full": {"MOST_BUCKETS": bucket_count}})
    assert_tables_match(merge_with_new_shard(), expected, 0.1)


def test_matrix_free_file_reports_no_errors_after_new_levels(load_file, monkeypatch):
    """Its file has only the diagonal of the Hessian, from which errors would be wrong."""
    patch_constants(monkeypatch, TUNINGS["higher"])
    model = load_file("format-2-extended/matrix-free-categories")
    model.partial_fit(**extended.make_two_category_rows(4300, 1, level_count=4300))
    assert np.isnan(model.standard_errors_).all()


def test_matrix_free_file_merges_with_a_factored_quadratic(load_file, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch_constants(patch, {"full": {"MOST_FACTORED": 1}})
        model = clipcore.ClippedLinearRegression(categorical=["user"])
        model.fit(**extended.USERS(1000, 3)).save(tmp_path / "matrix-free")
    shard = load_file("format-2-extended/eliminated-summary")
    merged = clipcore.merge([clipcore.load(tmp_path / "matrix-free"), shard])
    assert np.isnan(merged.standard_errors_).all()
    assert_allclose(merged.coef_, shard.coef_, atol=2 * shard.standard_errors_.max())


def test_file_keeps_its_diagonal_method(load_file):
    model = load_file("format-1/linear-wide-12000")  # "auto" now chooses the full method
    shard = clone(model).partial_fit(*test_format_1.rows("linear-wide", 1000, 3))
    with pytest.raises(ValueError, match="diagonal method and another the full method"):
        clipcore.merge([model, shard])


@pytest.mark.parametrize(
    ("name", "key", "resize"),
    [
        ("linear-diagonal", "history", lambda history: history[8:]),
        ("linear-diagonal", "history", lambda history: np.vstack([0 * history, history])),
        ("quantile-summary", "guide.metric.directions", lambda directions: directions[:, :3]),
        ("quantile-summary", "guide.metric.directions", lambda directions: np.tile(directions, 2)),
    ],
)
def test_file_with_other_compiled_sizes(name, key, resize, tmp_path):
    """These constants cannot be patched, so the file's array is resized instead."""
    header, arrays = members(saved_models()[f"format-2/{name}.npz"])
    model = clipcore.load(write(tmp_path / "model", header, arrays | {key: resize(arrays[key])}))
    expected, case = json.loads(test_format_2.VALUES.read_text())[name], test_format_2.CASES[name]
    test_format_2.assert_reads(model, expected["saved"], 0.05)
    test_format_2.assert_reads(test_format_2.resumed(model, case), expected["continued"], 0.5)
