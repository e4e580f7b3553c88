"""Files of format 2 open with the values that they were saved with, and go on learning.

`checkpoints/format-2.zip` holds the files, and `format-2.json` what was read from the models that
wrote them. Running this file as a script wrote both, when the format was frozen. Never write them
again.
"""

import json
import zipfile
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import clipcore
from clipcore import (
    ClippedHuberRegression,
    ClippedLADRegression,
    ClippedLinearRegression,
    ClippedLogisticRegression,
    ClippedMean,
    ClippedQuantileRegression,
    ClippedTweedieRegression,
    sets,
    theory,
)

FILES = Path(__file__).parent / "checkpoints" / "format-2.zip"
VALUES = FILES.with_suffix(".json")
FEW, MANY, MORE = 150, 20_000, 3000  # MANY rows are more than a model holds
PLAN = theory.strongly_convex(
    mu=1, smoothness=1, trace=2, op_norm=1, distance=5, horizon=10_000, delta=0.05
)
WIDE = [f"x{j}" for j in range(40)]
HOUR = timedelta(hours=1)
TABLE = {
    "categorical": ["size"],
    "interactions": [["a", "größe"], ["region", "a"], ["region", "size"]],
    "missing": "indicator",
}
TABLE_COLUMNS = ["a", "größe", "gappy", "region", "size"]


class Case(NamedTuple):
    template: Any
    n_rows: int = MANY
    target: str | None = "y"
    features: list[str] = ["a", "größe"]
    roles: dict[str, str] = {}


CASES = {
    "mean": Case(ClippedMean(), target=None),
    "mean-rows": Case(ClippedMean(keep_rows=True), FEW, None),
    "mean-wide": Case(ClippedMean(), 2000, None, WIDE),
    "mean-constrained": Case(ClippedMean(constraint=sets.Simplex(2)), target=None),
    "mean-counts": Case(ClippedMean(frequency_weights=True), target=None, roles={"weight": "n"}),
    "mean-clusters": Case(ClippedMean(keep_rows=True), FEW, None, roles={"cluster": "user"}),
    "mean-planned": Case(ClippedMean(plan=PLAN), FEW, None),
    "mean-forgetting": Case(ClippedMean(half_life=2000), target=None),
    "mean-forgetting-rows": Case(
        ClippedMean(half_life=HOUR, keep_rows=True), FEW, None, roles={"time": "when"}
    ),
    "linear": Case(ClippedLinearRegression(), roles={"weight": "n", "offset": "exposure"}),
    "linear-rows": Case(ClippedLinearRegression(keep_rows=True), FEW),
    "linear-penalised": Case(ClippedLinearRegression(alpha=0.1, fit_intercept=False)),
    "linear-constrained": Case(ClippedLinearRegression(constraint=sets.Box(0, np.inf))),
    "linear-planned": Case(ClippedLinearRegression(plan=PLAN, constraint=sets.Ball(9)), FEW),
    "linear-forgetting": Case(ClippedLinearRegression(half_life=HOUR), roles={"time": "when"}),
    "linear-forgetting-rows": Case(ClippedLinearRegression(half_life=100, keep_rows=True), 6000),
    "linear-clusters": Case(ClippedLinearRegression(), roles={"cluster": "user"}),
    "linear-clusters-summary": Case(
        ClippedLinearRegression(keep_rows=True), roles={"cluster": "user"}
    ),
    "linear-table": Case(ClippedLinearRegression(**TABLE), features=TABLE_COLUMNS),
    "linear-table-rows": Case(
        ClippedLinearRegression(keep_rows=True, **TABLE), 3 * FEW, features=TABLE_COLUMNS
    ),
    "linear-levels": Case(ClippedLinearRegression(categorical=["user"]), features=["a", "user"]),
    "linear-skipping": Case(ClippedLinearRegression(missing="skip"), features=["a", "gappy"]),
    "linear-diagonal": Case(ClippedLinearRegression(preconditioner="diagonal")),
    "linear-raw": Case(ClippedLinearRegression(preconditioner="none", constraint=sets.L1Ball(1))),
    "huber": Case(ClippedHuberRegression(2.0)),
    "huber-diagonal-rows": Case(
        ClippedHuberRegression(preconditioner="diagonal", keep_rows=True), FEW
    ),
    "lad": Case(ClippedLADRegression()),
    "quantile": Case(ClippedQuantileRegression(0.8), features=["a", "region"]),
    "quantile-rows": Case(ClippedQuantileRegression(0.8, keep_rows=True), FEW + 1),
    "quantile-forgetting-rows": Case(
        ClippedQuantileRegression(half_life=2000, keep_rows=True), 6000
    ),
    "quantile-summary": Case(ClippedQuantileRegression(0.8, keep_rows=True), features=["a"]),
    "tweedie": Case(ClippedTweedieRegression(1.2), target="claims", roles={"offset": "exposure"}),
    "logistic": Case(ClippedLogisticRegression(), target="sold"),
    "softmax": Case(ClippedLogisticRegression(), target="animal", features=["a", "region"]),
    "softmax-diagonal": Case(ClippedLogisticRegression(preconditioner="diagonal"), target="animal"),
}


def table(n, first=0):
    rng = np.random.RandomState(first)  # its stream is the same in every NumPy
    rows = pd.DataFrame(1 + rng.normal(size=(n, 3)), columns=["a", "größe", "gappy"])
    score = rows["a"] - rows["größe"] / 2
    rows = rows.assign(
        gappy=rows["gappy"].mask(rng.uniform(size=n) < 0.1),
        region=rng.choice(["north", "Süd", "west"], n),
        size=rng.choice([2, 10], n),
        user=rng.randint(60, size=n),
        n=rng.randint(1, 4, n),
        exposure=rng.uniform(-0.5, 0.5, n),
        when=pd.Timestamp("2024-01-01") + pd.to_timedelta(first + np.arange(n), "s"),
        y=score + 5 + rng.standard_t(3, n),
        claims=rng.poisson(np.exp(score / 2)),
        sold=score + rng.logistic(size=n) > 0,
        animal=np.array(["ant", "bee", "cat"])[np.digitize(score + rng.logistic(size=n), [0, 1])],
    )
    rows.loc[n // 2, "y"] = 1e4  # a row to clip
    wide = pd.DataFrame(rng.normal(size=(n, len(WIDE))), columns=WIDE)
    floats = rows.join(wide).select_dtypes(float)
    return rows.assign(**(floats * 16).round() / 16)  # short fractions keep the files small


def resumed(model, case):
    """No column is named: the file must remember their roles."""
    return model.fit_stream(table(MORE, first=case.n_rows))


def readings(model):
    terms = model.coef_table()
    found = {
        "terms": terms["term"],
        "estimates": terms["estimate"],
        "errors": terms["std_error"],
        "n_rows": model.n_samples_seen_,
        "n_clipped": model.n_clipped_,
    }
    if not isinstance(model, ClippedMean):
        X = table(20, first=1)[list(model.feature_names_in_)]
        found["scores"] = getattr(model, "decision_function", model.predict)(X)[:4]
    return found


def assert_reads(model, expected, share):
    """Estimates may differ by rounding, and by this share of their errors."""
    found, errors = readings(model), np.nan_to_num(expected["errors"], posinf=0)
    assert (found["terms"].tolist(), found["n_rows"]) == (expected["terms"], expected["n_rows"])
    gaps = np.abs(found["estimates"] - expected["estimates"])
    assert (gaps <= 1e-8 + share * errors).all(), gaps / errors
    assert_allclose(found["errors"], expected["errors"], rtol=1e-6 + share / 2)
    if "scores" in expected:
        assert_allclose(found["scores"], expected["scores"], 1e-8, 4 * share * errors.max())


@pytest.fixture
def opened(name, tmp_path):
    with zipfile.ZipFile(FILES) as archive:
        model = clipcore.load(archive.extract(f"{name}.npz", tmp_path))
    return model, json.loads(VALUES.read_text())[name]


@pytest.mark.parametrize("name", CASES)
def test_a_file_opens_whole(opened, name):
    (model, stored), template = opened, CASES[name].template
    assert type(model) is type(template)
    assert model.get_params() == template.get_params()
    assert list(model.feature_names_in_) == CASES[name].features
    assert model.n_clipped_ == stored["saved"]["n_clipped"]
    # A fit to held rows is solved afresh, as closely as today's solver cares to.
    assert_reads(model, stored["saved"], share=0.05 if template.keep_rows else 0)


@pytest.mark.parametrize("name", CASES)
def test_a_file_goes_on_learning(opened, name):
    model, stored = opened
    assert_reads(resumed(model, CASES[name]), stored["continued"], share=0.5)


if __name__ == "__main__":
    lines = []
    with zipfile.ZipFile(FILES, "x", zipfile.ZIP_DEFLATED) as archive, TemporaryDirectory() as work:
        for name, case in CASES.items():
            model = clone(case.template)
            model.fit_stream(table(case.n_rows), case.target, case.features, **case.roles)
            model.save(Path(work, "model"))
            archive.write(Path(work, "model"), f"{name}.npz")
            stored = {"saved": readings(model)}
            stored["continued"] = readings(resumed(clipcore.load(Path(work, "model")), case))
            lines.append(f'"{name}": {json.dumps(stored, default=np.ndarray.tolist)}')
    VALUES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
