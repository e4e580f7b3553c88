"""Format 2 files of the states that `test_format_2.py` has no fixture for.

`checkpoints/format-2-extended.zip` holds the files, and the JSON file beside it the results of the
models that wrote them. Running this file as a script with commit 8e9241c wrote both. Never write
them again.
"""

import json
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from test_format_2 import table

import clipcore
from clipcore import ClippedHuberRegression as Huber
from clipcore import ClippedLinearRegression as Linear
from clipcore import ClippedLogisticRegression as Logistic
from clipcore import ClippedMean as Mean
from clipcore import ClippedQuantileRegression as Quantile
from clipcore import ClippedTweedieRegression as Tweedie
from clipcore import schedules, sets, theory

FILES = Path(__file__).parent / "checkpoints" / "format-2-extended.zip"
RESULTS = FILES.with_suffix(".json")
OVER_CAPACITY = 16_500  # rows: a model then has a subsample and a quadratic approximation
EXTRA_ROW_COUNT = 1000
RECORDED_TERM_COUNT = 12

pytestmark = pytest.mark.filterwarnings("ignore:this model is too wide")


def make_table_rows(n, seed, features=("a", "größe"), target="y", **roles):
    rows = table(n, first=seed)
    arguments = {"X": rows[list(features)]} | {role: rows[name] for role, name in roles.items()}
    return arguments if target is None else arguments | {"y": rows[target]}


def make_csr_rows(n, seed, width, used_width):
    """Each row has two ones among the first `used_width` columns."""
    rng, half = np.random.RandomState(seed), used_width // 2
    columns = rng.randint(half, size=(n, 2)) + [0, half]
    X = sparse.csr_array((np.ones(2 * n), columns.ravel(), 2 * np.arange(n + 1)), (n, width))
    return {"X": X, "y": (columns % 3).sum(axis=1) + np.round(4 * rng.normal(size=n)) / 4}


def make_two_category_rows(n, seed, level_count=4210):
    rng = np.random.RandomState(seed)
    user = np.resize(rng.permutation(level_count), n)
    item = np.arange(n) % level_count
    X = pd.DataFrame({"user": pd.Categorical(user), "item": pd.Categorical(item)})
    return {"X": X, "y": user % 3 + item % 2 + rng.randint(2, size=n)}


def make_separated_rows(n, seed):
    """One level has only one class."""
    rows = table(n, first=seed)
    return {"X": rows[["a", "region"]], "y": (rows["sold"] | (rows["region"] == "west")) * 1}


def make_aliased_rows(n, seed):
    rows = table(n, first=seed)
    return {"X": rows[["a"]].assign(copy=rows["a"], b=rows["größe"]), "y": rows["y"]}


def make_mixed_type_rows(n, seed):
    """An identifier to leave out, a category of numerals, and rows without weight."""
    rows = table(n, first=seed)
    X = rows[["a"]].assign(id=[f"row{seed + i}" for i in range(n)], code="0" + rows["n"].map(str))
    return {"X": X, "y": rows["y"], "sample_weight": np.arange(n) % 5}


class Case(NamedTuple):
    template: Any
    make_rows: Callable = make_table_rows
    row_count: int = 200
    shard_count: int = 1
    is_resumed: bool = False  # saved without rows, loaded, and then given more rows


def select_columns(*features, **options):
    return partial(make_table_rows, features=features, **options)


def make_plan(step, output="last"):
    return theory.Plan(step, 20.0, output, 0.1)


WIDE_CSR = partial(make_csr_rows, width=5000, used_width=60)
CSR = partial(make_csr_rows, width=260, used_width=20)
USERS, NO_TARGET = select_columns("a", "user"), select_columns("a", "größe", target=None)
CASES = {
    "matrix-free-csr": Case(Linear(alpha=0.01), WIDE_CSR, 1000),
    "matrix-free-csr-rows": Case(Linear(alpha=0.01, keep_rows=True), WIDE_CSR, 1000),
    "matrix-free-categories": Case(Linear(alpha=0.01), make_two_category_rows, 4210),
    "matrix-free-categories-rows": Case(
        Linear(alpha=0.01, keep_rows=True), make_two_category_rows, 4210
    ),
    "sparse-columns": Case(Linear(alpha=0.01), CSR, 1000),
    "sparse-columns-rows": Case(Linear(alpha=0.01, keep_rows=True), CSR, 1000),
    "sparse-columns-summary": Case(Linear(alpha=0.01, keep_rows=True), CSR, OVER_CAPACITY),
    "dense-columns-from-csr": Case(Huber(alpha=0.01), partial(CSR, width=20), 1000),
    "eliminated-rows": Case(Linear(categorical=["user"], keep_rows=True), USERS, 1000),
    "eliminated-summary": Case(Linear(categorical=["user"], keep_rows=True), USERS, OVER_CAPACITY),
    "huber-summary": Case(Huber(keep_rows=True), select_columns("a"), OVER_CAPACITY),
    "softmax-summary": Case(
        Logistic(keep_rows=True), select_columns("a", target="animal"), OVER_CAPACITY
    ),
    "clusters-rows": Case(Linear(keep_rows=True), select_columns("a", cluster="user"), 400),
    "separated": Case(Logistic(), make_separated_rows),
    "separated-rows": Case(Logistic(keep_rows=True), make_separated_rows),
    "aliased": Case(Linear(), make_aliased_rows),
    "extreme-quantile": Case(Quantile(0.995)),
    "tied-targets": Case(Quantile(), select_columns("region", target="n")),
    "resumed-rows": Case(Huber(keep_rows=True), select_columns("a", "region"), is_resumed=True),
    "matrix-free-resumed-rows": Case(
        Linear(alpha=0.01, keep_rows=True), WIDE_CSR, 1000, is_resumed=True
    ),
    "mixed-types": Case(Linear(total_rows=10**4, n_jobs=2), make_mixed_type_rows, 1500),
    "preconditioner-full": Case(Quantile(0.3, preconditioner="full")),
    "counts": Case(
        Tweedie(1, frequency_weights=True),
        select_columns("a", target="claims", sample_weight="n"),
    ),
    "numpy-half-life": Case(
        Linear(half_life=np.timedelta64(10, "m")), select_columns("a", time="when")
    ),
    "merged": Case(Linear(), select_columns("a", "region"), shard_count=3),
    "merged-rows": Case(Linear(keep_rows=True), select_columns("a", "region"), shard_count=3),
    "merged-diagonal": Case(Linear(preconditioner="diagonal"), row_count=1000, shard_count=2),
    "merged-mean": Case(Mean(keep_rows=True), NO_TARGET, 700, shard_count=3),
    "mean-clusters-accumulated": Case(
        Mean(keep_rows=True), select_columns("a", "größe", target=None, cluster="user"), 1500
    ),
    "mean-counts-rows": Case(
        Mean(keep_rows=True, frequency_weights=True),
        select_columns("a", target=None, sample_weight="n"),
    ),
    "mean-forgetting-pools": Case(Mean(half_life=500, keep_rows=True), NO_TARGET, 1300),
    "set-affine": Case(Linear(constraint=sets.Affine([[1, 1]], [0.25]))),
    "set-ball": Case(Linear(constraint=sets.Ball(0.5, [0.25, 0]))),
    "set-box": Case(Linear(constraint=sets.Box([0, -np.inf], [0.5, 0]))),
    "set-half-space": Case(Linear(constraint=sets.HalfSpace([1, 0], 0.5))),
    "set-l1-ball": Case(Linear(constraint=sets.L1Ball(1))),
    "set-non-negative": Case(Linear(constraint=sets.NonNegative(), keep_rows=True)),
    "set-simplex": Case(Linear(constraint=sets.Simplex(2))),
    "schedule-constant": Case(Linear(plan=make_plan(schedules.Constant(0.01), "average"))),
    "schedule-inverse-time": Case(Mean(plan=make_plan(schedules.InverseTime(1, 3))), NO_TARGET),
    "schedule-power": Case(Linear(plan=make_plan(schedules.Power(0.1, -0.5, 2)))),
}


def fit_case(case, path):
    shards = [
        clone(case.template).partial_fit(**case.make_rows(case.row_count, seed))
        for seed in range(case.shard_count)
    ]
    model = clipcore.merge(shards) if case.shard_count > 1 else shards[0]
    if case.is_resumed:
        model.set_params(keep_rows=False).save(path)
        model = clipcore.load(path).set_params(keep_rows=True).partial_fit(**case.make_rows(200, 7))
    return model


def learn_extra_rows(model, case):
    return model.partial_fit(**case.make_rows(EXTRA_ROW_COUNT, case.row_count))


def get_results(model, case):
    terms = model.coef_table()
    results = {
        key: np.asarray(terms[key])[:RECORDED_TERM_COUNT]
        for key in ("term", "estimate", "std_error")
    }
    results |= {"n_rows": model.n_samples_seen_, "interval": model.conf_int()[..., :4, :]}
    if not isinstance(model, Mean):
        predict = getattr(model, "predict_proba", model.predict)
        results["prediction"] = predict(case.make_rows(200, 1)["X"])[:4]
    return results


def assert_results_match(model, case, expected, tolerance):
    """`tolerance` is in standard errors, which count as 0.1 where the model has none."""
    actual = get_results(model, case)
    assert (actual["term"].tolist(), actual["n_rows"]) == (expected["term"], expected["n_rows"])
    atol = 1e-9 + tolerance * np.nan_to_num(expected["std_error"], nan=0.1, posinf=0.1).max()
    assert_allclose(actual["std_error"], expected["std_error"], rtol=1e-6 + tolerance / 2)
    for key in expected.keys() & {"estimate", "interval", "prediction"}:
        assert_allclose(actual[key], expected[key], rtol=1e-8, atol=atol, err_msg=key)


def load_fixture(name, directory):
    with zipfile.ZipFile(FILES) as archive:
        model = clipcore.load(archive.extract(f"{name}.npz", directory))
    return model, json.loads(RESULTS.read_text())[name]


@pytest.mark.parametrize("name", CASES)
def test_file_loads_with_saved_results_and_resumes(name, tmp_path):
    (model, expected), case = load_fixture(name, tmp_path), CASES[name]
    assert type(model) is type(case.template)
    assert model.get_params() == case.template.get_params()
    assert_results_match(model, case, expected["saved"], 0.05 if model.keep_rows else 0)
    assert_results_match(learn_extra_rows(model, case), case, expected["continued"], 0.5)


if __name__ == "__main__":
    lines = []
    with zipfile.ZipFile(FILES, "x", zipfile.ZIP_DEFLATED) as archive, TemporaryDirectory() as work:
        path = Path(work, "model")
        for name, case in CASES.items():
            model = fit_case(case, path)
            model.save(path)
            archive.write(path, f"{name}.npz")
            results = {"saved": get_results(model, case)}
            results["continued"] = get_results(learn_extra_rows(clipcore.load(path), case), case)
            lines.append(f'"{name}": {json.dumps(results, default=np.ndarray.tolist)}')
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
