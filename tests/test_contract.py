"""One contract for every estimator: hard inputs give the right result, or a clear error."""

import copy
import pickle
import re
import threading
from dataclasses import dataclass
from functools import cache, partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import clipcore

ROWS = 20_000  # more than the sample holds


@dataclass(frozen=True)
class Case:
    """An estimator, and data whose coefficients, or means, are 2 and -1."""

    name: str
    make: object
    target: str

    @cache  # noqa: B019
    def data(self, n=ROWS):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, 2))
        score = X @ [2, -1]
        if self.target == "none":
            return X + [2, -1], np.zeros(n)
        if self.target == "real":
            return X, score + 5 + 0.1 * rng.normal(size=n)
        if self.target == "positive":
            return X, np.exp(score + 1) * rng.gamma(100, 0.01, n)
        if self.target == "binary":
            return X, (rng.random(n) < expit(score)).astype(int)
        shares = softmax(np.column_stack([0 * score, score, -score]), axis=1)
        return X, (rng.random((n, 1)) > shares.cumsum(axis=1)).sum(axis=1)

    @property
    def is_diagonal(self):
        return self.name.startswith("diagonal")

    @cache  # noqa: B019
    def batch_log_loss(self, n):
        X, y = self.data(n)
        batch = LogisticRegression(C=1e12, tol=1e-8).fit(X, y)
        return log_loss(y, batch.predict_proba(X))

    def assert_fits(self, model, n=ROWS, widen=np.asarray, diagonal_excess=30):
        """That the model has learnt `data(n)`, whose rows it was given through `widen`."""
        X, y = self.data(n)
        if self.target == "none":
            assert_allclose(model.mean_, X.mean(axis=0), atol=5 / np.sqrt(n))
        elif self.target in ("binary", "classes"):
            # In all rows' log loss. The true coefficients' own excess is about half their number.
            excess = n * (log_loss(y, model.predict_proba(widen(X))) - self.batch_log_loss(n))
            assert excess < (diagonal_excess if self.is_diagonal else 0.05)
        else:
            scores = model.predict(widen(np.array([[0.0, 0], [1, 0], [0, 1]])))
            scores = np.log(scores) if self.target == "positive" else scores
            assert_allclose(scores[1:] - scores[0], [2, -1], atol=0.02)

    def stream(self, X, y, cuts=(), weights=None, model=None):
        model = self.make() if model is None else model
        classes = {"classes": [0, 1, 2]} if self.target == "classes" else {}
        for start, stop in zip([0, *cuts], [*cuts, X.shape[0]], strict=True):
            chunk_weights = None if weights is None else weights[start:stop]
            model.partial_fit(X[start:stop], y[start:stop], sample_weight=chunk_weights, **classes)
            classes = {}
        return model


MODELS = [
    ("linear", clipcore.ClippedLinearRegression, "real"),
    ("lad", clipcore.ClippedLADRegression, "real"),
    ("quantile", partial(clipcore.ClippedQuantileRegression, 0.8), "real"),
    ("huber", clipcore.ClippedHuberRegression, "real"),
    ("tweedie", clipcore.ClippedTweedieRegression, "positive"),
    ("logistic", clipcore.ClippedLogisticRegression, "binary"),
    ("softmax", clipcore.ClippedLogisticRegression, "classes"),
]
REGRESSIONS = [Case(*model) for model in MODELS] + [
    Case(f"diagonal-{name}", partial(make, preconditioner="diagonal"), target)
    for name, make, target in MODELS
]
CASES = [Case("mean", clipcore.ClippedMean, "none"), *REGRESSIONS]
REAL = [case for case in REGRESSIONS if case.target == "real"]
NUMERIC = [case for case in REGRESSIONS if case.target in ("real", "positive")]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def values(model):
    if isinstance(model, clipcore.ClippedMean):
        return model.mean_
    return np.append(model.coef_, model.intercept_)


def assert_same(model, other, tolerance=1e-7):
    assert_allclose(values(model), values(other), rtol=tolerance, atol=tolerance)
    assert model.n_samples_seen_ == other.n_samples_seen_


@each(CASES)
@pytest.mark.parametrize("n", [2000, 12_000])
def test_recovers_the_truth(case, n):
    X, y = case.data(n)
    for model in (case.make().fit(X, y), case.stream(X, y)):
        case.assert_fits(model, n)
        assert model.n_samples_seen_ == n
        assert np.isfinite(model.conf_int()).all()


@each(CASES)
@pytest.mark.parametrize("factor", [1e-100, 1e-9, 1e3, 1e9, 1e100])
def test_a_columns_units_do_not_matter(case, factor):
    X, y = case.data()
    base, model = case.make().fit(X, y), case.make().fit(X * [factor, 1], y)
    if case.target == "none":
        assert_allclose(model.mean_ / [factor, 1], base.mean_, rtol=1e-9)
    else:
        assert_allclose(model.coef_ * [factor, 1], base.coef_, rtol=1e-6, atol=1e-8)
    assert_allclose(model.standard_errors_[..., 0] / base.standard_errors_[..., 0],
                    factor if case.target == "none" else 1 / factor, rtol=1e-4)  # fmt: skip


@each(NUMERIC)
@pytest.mark.parametrize("factor", [1e-60, 1e-9, 1e9, 1e60])
def test_the_targets_units_do_not_matter(case, factor):
    X, y = case.data()
    expected = case.make().fit(X, y).predict(X[:9])
    assert_allclose(case.make().fit(X, y * factor).predict(X[:9]) / factor, expected, rtol=1e-5)


@each(REGRESSIONS)
def test_unix_times(case):
    X, y = case.data()
    model = case.make().fit(X * [1e5, 1] + [1.7e9, 0], y)
    assert_allclose(model.coef_ * [1e5, 1], case.make().fit(X, y).coef_, rtol=1e-4, atol=1e-6)


@each(CASES)
@pytest.mark.parametrize("n, row", [(2000, 0), (2000, 1500), (ROWS, 1), (ROWS, ROWS - 1)])
@pytest.mark.parametrize("wild", [(1e20, 0), (0, -1e4), (1e300, 1e300), (-1.7e308, 1e300)])
def test_one_wild_row(case, n, row, wild):
    X, y = case.data(n)
    X = X.copy()
    X[row] += wild
    model = case.stream(X, y)
    case.assert_fits(model, n)
    assert np.isfinite(model.standard_errors_).all()


@each(NUMERIC)
@pytest.mark.parametrize("row", [0, 1500, ROWS - 1])
@pytest.mark.parametrize("wild", [1e9, 1e300])
def test_one_wild_target(case, row, wild):
    X, y = case.data()
    expected, y = case.stream(X, y).predict([[1, 1]]), y.copy()
    y[row] = wild
    assert case.stream(X, y).predict([[1, 1]]) == pytest.approx(expected, rel=0.03)


@each(REAL[:4])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_rare_late_dummy(case, unit):
    X, y = case.data(120_000)
    dummy = np.isin(np.arange(len(y)), 50_000 + 4000 * np.arange(16))
    model = case.stream(np.column_stack([X, unit * dummy]), y + 3 * dummy)
    assert_allclose(model.coef_ * [1, 1, unit], [2, -1, 3], atol=0.12)


@each(REGRESSIONS)
def test_redundant_columns(case):
    def widen(X):
        levels = np.arange(len(X))[:, None] % 3 == np.arange(3)
        return np.column_stack([X, X[:, 0], np.full(len(X), 7), levels])

    X, y = case.data()
    case.assert_fits(case.stream(widen(X), y), widen=widen)


@each(REAL)
def test_targets_without_noise(case):
    X, _ = case.data()
    tolerance = 1e-2 if case.is_diagonal else 1e-5
    assert_allclose(values(case.stream(X, X @ [2, -1] + 5)), [2, -1, 5], atol=tolerance)
    assert_allclose(values(case.stream(X, np.zeros(ROWS))), 0, atol=1e-12)


@each(NUMERIC)
@pytest.mark.parametrize("zeros", [1000, 9000])
def test_a_stream_that_starts_with_zeros(case, zeros):
    X, y = case.data(120_000)
    late = case.stream(X, np.where(np.arange(len(y)) < zeros, 0, y))
    share = late.predict([[1, 1]]) / case.stream(X, y).predict([[1, 1]])
    is_a_mean = case.name in ("linear", "tweedie")  # the diagonal method leaves early rows behind
    assert share == pytest.approx(1 - zeros / len(y) if is_a_mean else 1, abs=0.005)


@each(CASES)
@pytest.mark.parametrize("seen", [0, 100, 10_000])
@pytest.mark.parametrize("n, bad, word", [(5, np.nan, "NaN"), (120_000, -np.inf, "inf")])
def test_nan_is_named_and_changes_nothing(case, seen, n, bad, word):
    X, y = case.data(120_000)
    model = case.stream(X[:seen], y[:seen]) if seen else case.make()
    before, broken = pickle.dumps(model), X[:n].copy()
    broken[n - 2, 1] = bad
    for rows in (broken, sparse.csr_array(broken), np.asfortranarray(broken, np.float32)):
        with pytest.raises(ValueError, match=f"{word} at row {n - 2}, column 1"):
            case.stream(rows, y[:n], model=model)
        assert pickle.dumps(model) == before


@each(REGRESSIONS)
def test_a_refused_fit_keeps_the_old_one(case):
    X, y = case.data(2000)
    model = case.make().fit(X, y)
    before = values(model)
    with pytest.raises(ValueError, match="y contains NaN at row 7"):
        model.fit(X[:, :1], np.where(np.arange(2000) == 7, np.nan, y))
    assert model.n_features_in_ == 2
    assert_array_equal(values(model), before)


@each(CASES)
@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_parameters_are_named(case, bad):
    X, y = case.data(2000)
    with pytest.raises(ValueError, match="sample_weight.*row 3"):
        case.make().fit(X, y, np.where(np.arange(2000) == 3, bad, 1))
    for name in {"delta", "alpha", "total_rows", "n_jobs"} & set(case.make().get_params()):
        with pytest.raises(ValueError, match=name):
            case.make(**{name: 0 if name == "n_jobs" else bad}).fit(X, y)


@each(CASES)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(cuts=st.lists(st.integers(1, ROWS), max_size=20).map(sorted))
def test_chunks_do_not_matter(case, cuts):
    X, y = case.data()
    model, whole = case.stream(X, y, [2, *(cut for cut in cuts if cut >= 2)]), case.stream(X, y)
    assert_same(model, whole)
    assert_allclose(model.standard_errors_, whole.standard_errors_, rtol=1e-5)


@each(CASES)
def test_row_by_row_with_a_valid_estimate_throughout(case):
    X, y = case.data()
    model = case.stream(X[:1], y[:1])
    for i in range(1, ROWS):
        if i < 40 or i % 1000 == 0:
            assert np.isfinite(values(model)).all()
            assert re.search("Rows seen: (.*)", model.summary())[1] == f"{i:,}"
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert_same(model, case.stream(X, y))


@each(CASES)
def test_an_empty_chunk_changes_nothing(case):
    X, y = case.data()
    assert_same(case.stream(X, y, [0, 0, 5000, 5000, ROWS]), case.stream(X, y))


def unsorted_with_duplicates(X):
    n = len(X)
    halves = np.column_stack([X[:, 1] / 2, X[:, 0], X[:, 1] / 2]).ravel()
    return sparse.csr_array((halves, np.tile([1, 0, 1], n), 3 * np.arange(n + 1)), shape=X.shape)


def long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = [
    sparse.csr_matrix, sparse.csc_array, sparse.coo_array, long_indices, unsorted_with_duplicates,
    np.asfortranarray, read_only, np.int32, np.float32, pd.DataFrame, pl.DataFrame,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2], lambda X: X[::-1].copy()[::-1],
    lambda X: X.astype(">f8"), lambda X: X.tolist(),
]  # fmt: skip


@each(CASES)
def test_layouts_do_not_matter(case):
    X, y = case.data()
    X = np.round(3 * X) * [1, 1] * (np.arange(ROWS)[:, None] % [1, 3] == 0) + [4, 0]
    expected = case.make().fit(X, y)
    for layout in LAYOUTS:
        assert_same(case.make().fit(layout(X), y), expected)
    assert_same(case.make().fit(X > 0, y), case.make().fit(1.0 * (X > 0), y))
    mixed = case.stream(X[:5000].astype(np.float32), y[:5000])
    assert_same(mixed.partial_fit(X[5000:], y[5000:]), case.stream(X, y))


@each(CASES)
def test_a_csr_index_out_of_range(case):
    X, y = case.data(2000)
    model, broken = case.make().fit(X, y), sparse.csr_array(X)
    broken.indices[11] = 2**30
    with pytest.raises(ValueError, match="out of range"):
        model.partial_fit(broken, y)
    if case.target != "none":
        with pytest.raises(ValueError, match="out of range"):
            model.predict(broken)


@each(CASES)
def test_weights_are_relative_and_zero_means_absent(case):
    X, y = case.data()
    for weight in (1e-3, 1e3, 1e200):
        assert_same(case.make().fit(X, y, np.full(ROWS, weight)), case.make().fit(X, y))
    weights = np.arange(ROWS) % 7 * 1.0
    kept, junk = weights > 0, np.where(weights[:, None] > 0, X, np.nan)
    assert_same(case.make().fit(junk, y, weights), case.make().fit(X[kept], y[kept], weights[kept]))


@each(CASES)
@pytest.mark.parametrize("seen", [100, 10_000])
def test_copies_go_on_learning(case, seen, tmp_path):
    X, y = case.data()
    model = case.stream(X[:seen], y[:seen])
    copies = [copy.deepcopy(model)]
    joblib.dump(model.set_params(keep_rows=True), tmp_path / "model")
    copies.append(joblib.load(tmp_path / "model", mmap_mode="r"))
    model.partial_fit(X[seen:], y[seen:])
    for other in copies:
        assert_array_equal(values(other.partial_fit(X[seen:], y[seen:])), values(model))


@each(REAL)
def test_predictions_are_not_clamped(case):
    assert case.make().fit(*case.data()).predict([[100, 0]]) == pytest.approx(205, abs=1)


@each([case for case in CASES if case.target in ("binary", "classes")])
def test_rows_sorted_by_label(case):
    X, y = case.data()
    order = np.argsort(y, kind="stable")
    model = case.make().fit(X[order], y[order])
    case.assert_fits(model, diagonal_excess=0.01 * ROWS)
    shares = model.predict_proba(X).mean(axis=0)
    assert_allclose(shares, np.bincount(y) / ROWS, atol=0.02 if case.is_diagonal else 1e-4)


@each(CASES)
@pytest.mark.filterwarnings("error")
def test_rows_in_random_order_get_no_warning(case):
    assert case.stream(*case.data()).n_samples_seen_ == ROWS


@each(CASES)
def test_a_parameter_assigned_in_mid_stream_is_refused(case):
    X, y = case.data(100)
    model = case.stream(X, y)
    model.delta = 0.1
    with pytest.raises(ValueError, match="delta"):
        model.partial_fit(X, y)


@each(CASES)
def test_reordered_columns_are_named(case):
    X, y = case.data(2000)
    frame = pd.DataFrame(X, columns=["height", "weight"])
    with pytest.raises(ValueError, match="weight.*height"):
        case.stream(frame, y).partial_fit(frame[["weight", "height"]], y)


@each(CASES)
def test_two_threads_are_serialised(case):
    X, y = case.data(500)
    X, y = np.tile(X, (ROWS // 500, 1)), np.tile(y, ROWS // 500)  # so that every order is alike
    model, cuts = case.make(), range(500, ROWS, 500)
    threads = [
        threading.Thread(target=case.stream, args=(X, y, cuts, None, model)) for _ in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(model, case.stream(X, y, model=case.stream(X, y)))


@each(CASES)
def test_the_state_does_not_grow(case):
    X, y = case.data(120_000)
    model = case.stream(X[:ROWS], y[:ROWS])
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(model.partial_fit(X, y))) <= size + 3000  # influential rows
    assert len(pickle.dumps(model.set_params(keep_rows=True))) < X.nbytes
