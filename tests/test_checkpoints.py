"""Saved models. Release 0.1.0 wrote `checkpoints/v1-*.npz` from `SAVED`."""

import pickle
import signal
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from damage import members, write
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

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
from clipcore.checkpoint.format import VERSION
from clipcore.estimators.base import fitted_model

FIXTURES = Path(__file__).parent / "checkpoints"
COEF, CLASS_COEF = np.array([2.0, -1.0]), np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]])
PLAN = theory.strongly_convex(
    mu=1, smoothness=1, trace=2, op_norm=1, distance=5, horizon=10_000, delta=0.05
)
# name: estimator, rows learnt, the true coefficients or mean, tolerance
SAVED = {
    "mean": (ClippedMean(), 3000, [1, 1], 0.06),
    "full": (ClippedLinearRegression(), 3000, COEF, 0.02),
    "wide": (ClippedLinearRegression(preconditioner="diagonal"), 3000, COEF, 0.05),
    "softmax": (ClippedLogisticRegression(), 12_000, CLASS_COEF, 0.1),
    "pilot": (
        ClippedHuberRegression(constraint=sets.Box(-np.inf, 3), keep_rows=True),
        100,
        COEF,
        0.05,
    ),
}


def rows(estimator, n, seed=0):
    rng = np.random.RandomState(seed)  # its stream is the same in every NumPy
    X = pd.DataFrame(1 + rng.normal(size=(n, 2)), columns=["größe", "b"])
    if isinstance(estimator, ClippedLogisticRegression):
        bounds = softmax(X.to_numpy() @ CLASS_COEF.T, axis=1).cumsum(axis=1)
        return X, np.array(["ant", "bee", "cat"])[(rng.uniform(size=(n, 1)) > bounds).sum(axis=1)]
    y = X.to_numpy() @ COEF + 5 + 0.1 * rng.standard_t(3, n)
    return X, np.exp(y / 5) if isinstance(estimator, ClippedTweedieRegression) else y


def values(estimator):
    return estimator.mean_ if isinstance(estimator, ClippedMean) else estimator.coef_


def fitted(name):
    estimator, n, _, _ = SAVED[name]
    return clone(estimator).partial_fit(*rows(estimator, n))


def state_of(estimator):
    return asdict(fitted_model(estimator).method.state(True))


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    path, saved = tmp_path_factory.mktemp("saved") / "model", {}
    planned = ClippedLinearRegression(plan=PLAN, constraint=sets.Ball(9))
    others = {
        "planned": planned.fit(*rows(planned, 50)),
        "softmax pilot": ClippedLogisticRegression(preconditioner="diagonal", keep_rows=True).fit(
            *rows(SAVED["softmax"][0], 50)
        ),
    }
    for name, estimator in ({name: fitted(name) for name in SAVED} | others).items():
        estimator.save(path)
        saved[name] = path.read_bytes()
    return saved | {f"v1 {name}": (FIXTURES / f"v1-{name}.npz").read_bytes() for name in SAVED}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("version", ["v1 ", ""], ids=["format 1", "current"])
def test_files_of_every_version_load_and_go_on_learning(contents, tmp_path, version, name):
    template, n, truth, tolerance = SAVED[name]
    (tmp_path / "model").write_bytes(contents[version + name])
    estimator = clipcore.load(tmp_path / "model")
    assert type(estimator) is type(template)
    assert estimator.n_samples_seen_ == n
    assert list(estimator.feature_names_in_) == ["größe", "b"]
    assert_allclose(values(estimator), truth, atol=tolerance)
    estimator.partial_fit(*rows(template, 60_000, seed=1))
    assert estimator.n_samples_seen_ == n + 60_000
    assert_allclose(values(estimator), truth, atol=tolerance / 2)


@pytest.mark.parametrize("cut", [40, 11_000])
@pytest.mark.parametrize(
    "template",
    [
        ClippedMean(constraint=sets.Simplex(2)),
        ClippedMean(plan=PLAN),
        ClippedLinearRegression(alpha=0.1, fit_intercept=False, total_rows=np.int64(10**6)),
        ClippedLinearRegression(plan=PLAN, constraint=sets.Ball(2, [1, 0])),
        ClippedLinearRegression(preconditioner="none", constraint=sets.L1Ball(2)),
        ClippedLogisticRegression(),
        ClippedLogisticRegression(preconditioner="diagonal"),
        ClippedLADRegression(constraint=sets.Affine([[1, 1]], [1])),
        ClippedQuantileRegression(0.8, constraint=sets.Box([0, -np.inf], [np.inf, 0])),
        ClippedHuberRegression(2, constraint=sets.NonNegative()),
        ClippedTweedieRegression(1.2, constraint=sets.HalfSpace([1, 0], 0.3)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_resuming_gives_the_uninterrupted_result(template, cut, tmp_path):
    X, y = rows(template, 13_000)
    straight = clone(template).set_params(keep_rows=True).partial_fit(X[:cut], y[:cut])
    straight.save(tmp_path / "model")
    resumed = clipcore.load(tmp_path / "model")
    assert resumed.get_params() == straight.get_params()
    for estimator in (straight, resumed):
        estimator.partial_fit(X[cut:], y[cut:])
    assert_array_equal(values(resumed), values(straight))
    assert resumed.summary() == straight.summary()


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-3, 2**62]),
        np.array([1, 2], np.float32),
        np.array(["007", 'ü,"\n']),
        np.array(["NaN", "no"], object),
    ],
)
def test_labels_keep_their_values_and_type(labels, tmp_path):
    X = np.arange(20.0)[:, None]
    ClippedLogisticRegression().fit(X, labels.repeat(10)).save(tmp_path / "model")
    predicted = clipcore.load(tmp_path / "model").predict(X[[0, -1]])
    assert (predicted.tolist(), predicted.dtype) == (labels.tolist(), labels.dtype)


@pytest.mark.parametrize("preconditioner", ["full", "diagonal"])
@pytest.mark.parametrize("kind", [ClippedLinearRegression, ClippedLADRegression])
@pytest.mark.parametrize("wild", ["cell", "target", "every target", "every cell", "no spread"])
def test_extreme_data_can_be_saved(kind, preconditioner, wild, tmp_path):
    X, y = (np.array(part) for part in rows(None, 12_000))
    X[[5, 11_000], 0] *= 1e300 if wild == "cell" else 1
    y[[5, 11_000]] *= 1e300 if wild == "target" else 1
    X *= {"every cell": 1e-200, "no spread": 0}.get(wild, 1)
    y *= {"every target": 1e200, "no spread": 0}.get(wild, 1)
    if wild == "every cell":
        y *= 1e-100
    estimator = kind(preconditioner=preconditioner, keep_rows=True).partial_fit(X, y)
    estimator.save(tmp_path / "model")
    np.testing.assert_equal(state_of(clipcore.load(tmp_path / "model")), state_of(estimator))


@pytest.mark.parametrize("n", [1, 40, 255])
@pytest.mark.parametrize("kind", [ClippedHuberRegression, ClippedLogisticRegression])
def test_the_diagonal_pilot_is_written_only_on_request(kind, n, tmp_path):
    X, y = rows(kind(), 20_000)
    options = {"classes": np.unique(y)} if kind is ClippedLogisticRegression else {}
    estimator = kind(preconditioner="diagonal").partial_fit(X[:n], y[:n], **options)
    estimator.save(tmp_path / "model")
    for other in (clipcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(estimator))):
        assert state_of(other)["held"] is None
        assert_array_equal(other.coef_, estimator.coef_)
        assert other.partial_fit(X[n:], y[n:]).n_samples_seen_ == len(y)
        if n > 1:  # one row is too poor a pilot
            assert_allclose(other.coef_, CLASS_COEF if options else COEF, atol=0.15)
    estimator.keep_rows = True  # in mid-stream
    estimator.save(tmp_path / "model")
    for other in (clipcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(estimator))):
        assert_array_equal(state_of(other)["held"]["X"], X[:n])


def test_a_parameter_that_a_file_lacks_takes_its_default(contents, tmp_path):
    header, arrays = members(contents["wide"])
    del header["parameters"]["delta"], header["parameters"]["keep_rows"]
    estimator = clipcore.load(write(tmp_path / "model", header, arrays))
    assert estimator.get_params() == SAVED["wide"][0].get_params()


def test_what_cannot_be_saved_is_refused_and_leaves_the_old_file(tmp_path):
    class Mine(ClippedMean):
        pass

    path = tmp_path / "model"
    ClippedMean().fit([1, 3]).save(path)
    with pytest.raises(TypeError, match="cannot save constraint=.*use pickle"):
        ClippedMean(constraint=lambda x: x).fit([1, 2]).save(path)
    with pytest.raises(TypeError, match="Mine"):
        Mine().fit([1, 2]).save(path)
    with pytest.raises(ValueError, match="delta .* changed since the fit"):
        ClippedMean().fit([1, 2]).set_params(delta=0.1).save(path)
    with pytest.raises(NotFittedError):
        ClippedMean().save(path)
    with pytest.raises(FileNotFoundError, match="nowhere.model"):
        ClippedMean().fit([1, 2]).save(tmp_path / "nowhere" / "model")
    assert clipcore.load(path).mean_ == 2
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_during_a_save_leaves_the_old_file(tmp_path):
    ClippedMean().fit([1, 3]).save(tmp_path / "model")
    script = (
        "import signal, sys, numpy, clipcore\n"
        "numpy.save = lambda *_: signal.raise_signal(signal.SIGKILL)\n"
        "clipcore.ClippedMean().fit([7, 9]).save(sys.argv[1])"
    )
    child = subprocess.run([sys.executable, "-c", script, tmp_path / "model"])
    assert child.returncode == -signal.SIGKILL
    assert clipcore.load(tmp_path / "model").mean_ == 2


@pytest.mark.parametrize(
    ("name", "where", "key", "value", "complaint"),
    [
        ("full", "header", "version", VERSION + 1, "newer clipcore"),
        ("full", "header", "model", "os.system", "not one of"),
        ("full", "header", "method", "mean", "method does not match"),
        ("full", "schema", "feature_names", ["a"], "2 feature names"),
        ("full", "parameters", "constraint", {"type": "eval", "arguments": ["1"]}, "not one of"),
        ("full", "parameters", "delta", 7, "delta"),
        ("full", "parameters", "surplus", 7, "no parameter surplus"),
        ("mean", "state", "n_given", 2**63 - 1, "'n_given' is too large"),
        ("wide", "state", "totals.n_rows", -1, "n_rows"),
        ("wide", "state", "totals.n_rows", 3.5, "n_rows"),
        ("wide", "state", "totals.n_clipped", 10**9, "counts of rows"),
        ("wide", "state", "totals.weight", 0.0, "weight"),
        ("wide", "arrays", "iterates.x", np.zeros(99), "'x' must have shape"),
        ("wide", "arrays", "iterates.x", np.full((1, 3), np.nan), "'x' has an impossible value"),
        ("wide", "arrays", "iterates.x", np.zeros((1, 3), np.int64), "float64"),
        ("wide", "arrays", "iterates.x", np.zeros((1, 3), object), "x.npy"),
        ("wide", "arrays", "surplus", np.zeros(3), "surplus"),
        ("wide", "arrays", "scaling.scale", np.zeros(3), "scale"),
        ("planned", "arrays", "x", np.zeros(99), "must have shape"),
        ("planned", "state", "scale", 0.0, "impossible value"),
        ("softmax", "schema", "classes", {"dtype": "str", "values": ["b", "a", "c"]}, "rising"),
        ("softmax", "schema", "classes", {"dtype": "str", "values": ["a", "b"]}, "must have shape"),
        ("softmax pilot", "state", "totals.n_rows", 51, "pilot"),
        ("softmax pilot", "arrays", "held.y", np.full(50, 1e6), "outside the loss's domain"),
        ("softmax pilot", "arrays", "held.X", np.full((50, 2), np.nan), "NaN"),
        ("softmax pilot", "arrays", "held.weights", np.zeros(50), "bad value"),
        ("v1 full", "header", "estimator", "os.system", "not one of"),
        ("v1 full", "header", "method", "mean", "method does not match"),
        ("v1 full", "numbers", "n_rows", 3.5, "n_rows"),
        ("v1 full", "arrays", "x", np.zeros(99), "'x' must have shape"),
        ("v1 full", "arrays", "x", np.full(3, np.nan), "has an impossible value"),
        ("v1 mean", "arrays", "scale", np.zeros(2), "scale"),
        ("v1 pilot", "numbers", "n_rows", 101, "pilot"),
        ("v1 pilot", "arrays", "pilot_targets", np.full(100, np.inf), "y contains inf"),
    ],
)
def test_an_inconsistent_file_is_refused(contents, tmp_path, name, where, key, value, complaint):
    header, arrays = members(contents[name])
    (header | {"header": header, "arrays": arrays})[where][key] = value
    with pytest.raises(ValueError, match=f"cannot load .*{complaint}"):
        clipcore.load(write(tmp_path / "model", header, arrays))


@pytest.mark.parametrize("version", ["v1 ", ""], ids=["format 1", "current"])
@pytest.mark.parametrize(("name", "d"), [("wide", 2 * 10**9), ("full", 8000)])
def test_a_declared_width_allocates_nothing(contents, tmp_path, version, name, d):
    header, arrays = members(contents[version + name])
    header.get("schema", header).update(n_features=d, feature_names=None)
    header["parameters"]["preconditioner"] = "full" if name == "full" else "auto"
    padded = next(key for key in sorted(arrays) if arrays[key].dtype == float)
    path = write(tmp_path / "model", header, arrays | {padded: np.zeros(10_000)})
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"too small for {d} features"):
        clipcore.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * path.stat().st_size


def test_truncated_compressed_and_foreign_files_are_refused(contents, tmp_path):
    path, content = tmp_path / "model.npz", contents["full"]
    for length in [*range(0, len(content), 211), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            clipcore.load(path)
    with pytest.raises(ValueError, match="compressed"):
        clipcore.load(write(path, *members(content), zipfile.ZIP_DEFLATED))
    np.savez(path, x=[1.0])
    with pytest.raises(ValueError, match="not a saved model"):
        clipcore.load(path)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(data=st.data())
def test_a_changed_byte_is_refused_or_harmless(contents, tmp_path_factory, data):
    path, content = tmp_path_factory.getbasetemp() / "changed", bytearray(contents["mean"])
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        estimator = clipcore.load(path)
    except ValueError as error:
        assert str(error).startswith("cannot load")
    else:
        np.testing.assert_equal(
            state_of(estimator), state_of(clipcore.load(write(path, *members(contents["mean"]))))
        )
