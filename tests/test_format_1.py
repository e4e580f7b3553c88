"""Files of format 1 open with the values that they were saved with, and go on learning.

`checkpoints/format-1.zip` holds the files, and `format-1.json` what clipcore 0.1.0 read from them.
Both were written by running this file as a script with that release. Never write them again.
"""

import json
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from numpy.testing import assert_allclose

import clipcore
from clipcore import sets, theory

FILES = Path(__file__).parent / "checkpoints" / "format-1.zip"
VALUES = FILES.with_suffix(".json")
IN_PILOT, PAST_PILOT, MORE = 100, 12_000, 20_000
PLAN = theory.strongly_convex(
    mu=1, smoothness=1, trace=2, op_norm=1, distance=5, horizon=10_000, delta=0.05
)
LOSSES = {
    "linear": (clipcore.ClippedLinearRegression, {}),
    "lad": (clipcore.ClippedLADRegression, {}),
    "quantile": (clipcore.ClippedQuantileRegression, {"quantile": 0.8}),
    "huber": (clipcore.ClippedHuberRegression, {}),
    "tweedie": (clipcore.ClippedTweedieRegression, {"power": 1.2}),
    "logistic": (clipcore.ClippedLogisticRegression, {}),
    "softmax": (clipcore.ClippedLogisticRegression, {}),
}
MODELS = {
    f"{loss}-{method}": (kind, options | {"preconditioner": method})
    for loss, (kind, options) in LOSSES.items()
    for method in ("full", "diagonal")
} | {
    "mean": (clipcore.ClippedMean, {}),
    "mean-constrained": (clipcore.ClippedMean, {"constraint": sets.Simplex(2)}),
    "mean-planned": (clipcore.ClippedMean, {"plan": PLAN}),
    "linear-planned": (
        clipcore.ClippedLinearRegression,
        {"plan": PLAN, "constraint": sets.Ball(9)},
    ),
    "linear-constrained": (clipcore.ClippedLinearRegression, {"constraint": sets.NonNegative()}),
    "linear-penalised": (clipcore.ClippedLinearRegression, {"alpha": 0.1, "fit_intercept": False}),
    "linear-raw-constrained": (
        clipcore.ClippedLinearRegression,
        {"preconditioner": "none", "constraint": sets.L1Ball(1)},
    ),
}
CASES = [(name, n) for name in MODELS for n in (IN_PILOT, PAST_PILOT)]
MODELS["linear-wide"] = (clipcore.ClippedLinearRegression, {})
CASES.append(("linear-wide", PAST_PILOT))


def rows(name, n, seed):
    rng = np.random.RandomState(seed)  # its stream is the same in every NumPy
    X = 1 + rng.normal(size=(n, 257 if name == "linear-wide" else 2))
    score = X[:, :2] @ [1, -0.5]
    if name.startswith(("logistic", "softmax")):
        cuts = [0] if name.startswith("logistic") else [0, 1]
        return X, np.array(["ant", "bee", "cat"])[np.digitize(score + rng.logistic(size=n), cuts)]
    if name.startswith("tweedie"):
        return X, rng.poisson(np.exp(score / 2))
    return X, score + 5 + rng.standard_t(3, n)


def readings(name, model):
    if name.startswith("mean"):
        return {"coef": model.mean_, "errors": model.standard_errors_}
    predict = getattr(model, "predict_proba", model.predict)
    return {
        "coef": model.coef_[..., :2],
        "intercept": model.intercept_,
        "errors": model.standard_errors_[..., :3],
        "predictions": predict(rows(name, 3, seed=2)[0]),
    }


@pytest.mark.parametrize(("name", "n"), CASES)
def test_a_file_opens_with_its_values_and_goes_on_learning(name, n, tmp_path):
    def assert_reads(expected, is_refitted):
        """A pilot's rows, and any more, are learnt by today's method: alike within the errors."""
        found, slack = readings(name, model), np.nanmax(np.append(expected["errors"], 0))
        if not is_refitted or "diagonal" in name or "planned" in name or "raw" in name:
            slack = 0
        for key, value in found.items():
            # On so few rows, a quantile's errors rest on a noisy estimate of the density.
            share = 1.5 if key == "errors" and n == IN_PILOT and name[:3] in ("lad", "qua") else 0.5
            assert_allclose(value, expected[key], rtol=1e-6, atol=1e-9 + slack * share, err_msg=key)

    stored = json.loads(VALUES.read_text())[f"{name}-{n}"]
    with zipfile.ZipFile(FILES) as archive:
        model = clipcore.load(archive.extract(f"{name}-{n}.npz", tmp_path))
    kind, options = MODELS[name]
    assert (type(model), model.n_samples_seen_) == (kind, n)
    assert model.get_params() == kind(**options).get_params()
    assert_reads(stored["saved"], is_refitted=n == IN_PILOT)
    assert model.partial_fit(*rows(name, MORE, seed=1)).n_samples_seen_ == n + MORE
    assert_reads(stored["continued"], is_refitted=True)


if __name__ == "__main__":
    lines = []
    with zipfile.ZipFile(FILES, "x", zipfile.ZIP_DEFLATED) as archive, TemporaryDirectory() as work:
        for name, n in CASES:
            kind, options = MODELS[name]
            model = kind(**options).partial_fit(*rows(name, n, seed=0))
            model.save(Path(work, "model"))
            archive.write(Path(work, "model"), f"{name}-{n}.npz")
            stored = {"saved": readings(name, model)}
            stored["continued"] = readings(name, model.partial_fit(*rows(name, MORE, seed=1)))
            lines.append(f'"{name}-{n}": {json.dumps(stored, default=np.ndarray.tolist)}')
    VALUES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
