"""Merging shards, and fitting in threads."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.base import clone

import clipcore

N = 200_000
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 3))
SCORE = X @ [0.5, -0.3, 0.2]
X = X * [1, 1e-3, 1e4] + [0, 5, 0]
REAL = SCORE + rng.lognormal(size=N)
PROBLEMS = [
    (clipcore.ClippedMean(), REAL),
    (clipcore.ClippedLinearRegression(), REAL),
    (clipcore.ClippedLinearRegression(alpha=0.1), REAL),
    (clipcore.ClippedLADRegression(), REAL),
    (clipcore.ClippedHuberRegression(), REAL),
    (clipcore.ClippedTweedieRegression(), rng.poisson(np.exp(SCORE))),
    (clipcore.ClippedLogisticRegression(), rng.random(N) < expit(SCORE)),
    (clipcore.ClippedLogisticRegression(), np.digitize(SCORE + rng.logistic(size=N), [-1, 1])),
]
EACH = pytest.mark.parametrize("model, y", PROBLEMS, ids=[repr(model) for model, _ in PROBLEMS])


def shards(model, y, order, count, weights=None):
    return [
        clone(model)
        .set_params(total_rows=N)
        .fit(X[i], y[i], None if weights is None else weights[i])
        for i in np.array_split(order, count)
    ]


def assert_alike(model, whole, share=0.35):
    gap = (model.conf_int() - whole.conf_int()).mean(axis=-1) / whole.standard_errors_
    assert np.abs(gap).max() < share
    assert_allclose(model.standard_errors_, whole.standard_errors_, rtol=0.1)
    assert model.n_samples_seen_ == whole.n_samples_seen_


@EACH
@pytest.mark.parametrize("count", [16, 256])
@pytest.mark.parametrize("order", [np.arange(N), X[:, 0].argsort()], ids=["given", "sorted"])
def test_merged_shards_match_one_stream(model, y, order, count):
    assert_alike(clipcore.merge(shards(model, y, order, count)), clone(model).fit(X, y))


@EACH
def test_a_merged_model_goes_on_learning_and_leaves_its_shards_alone(model, y):
    weights = np.repeat([1e-3, 2e-3, 5e-4, 1e-3], N // 4)
    parts = shards(model, y, np.arange(N // 2), 4, weights)
    before = pickle.dumps(parts)
    merged = clipcore.merge([clipcore.merge(parts[:2]), *parts[2:], clone(model)])
    merged.partial_fit(X[N // 2 :], y[N // 2 :], sample_weight=weights[N // 2 :])
    assert_alike(merged, clone(model).fit(X, y, weights))
    assert pickle.dumps(parts) == before


@pytest.mark.parametrize("order", [np.arange(N), REAL.argsort()], ids=["given", "by target"])
def test_merged_means_and_least_squares_are_exact(order):
    y = np.minimum(REAL, 8)  # so that nothing is clipped
    mean = clipcore.merge(shards(clipcore.ClippedMean(), y, order, 7))
    assert_allclose(mean.mean_, X.mean(axis=0), rtol=1e-9)
    assert_allclose(mean.standard_errors_, stats.sem(X), rtol=1e-6)
    linear = clipcore.merge(shards(clipcore.ClippedLinearRegression(), y, order, 7))
    batch = sm.OLS(y, np.column_stack([X, np.ones(N)])).fit()
    assert_allclose([*linear.coef_, linear.intercept_], batch.params, rtol=1e-6)


def test_a_column_that_is_constant_within_each_shard():
    group = np.repeat([0.0, 1e-6], N // 2)
    rows, y = np.column_stack([X, group]), REAL + 3e6 * group
    halves = [slice(N // 2), slice(N // 2, N)]
    for make in (clipcore.ClippedLinearRegression, clipcore.ClippedMean):
        merged = clipcore.merge(make(total_rows=N).fit(rows[i], y[i]) for i in halves)
        assert_alike(merged, make().fit(rows, y))


def test_wide_models_merge_approximately():
    model = clipcore.ClippedLinearRegression(preconditioner="diagonal")
    merged, whole = clipcore.merge(shards(model, REAL, np.arange(N), 8)), clone(model).fit(X, REAL)
    assert_allclose(merged.predict(X[:100]), whole.predict(X[:100]), atol=0.05)
    assert_allclose(merged.partial_fit(X, REAL).predict(X[:100]), whole.predict(X[:100]), atol=0.05)
    assert np.isfinite(merged.conf_int()).all()


def test_shards_that_disagree_are_refused():
    def fit(model, columns=3):
        return model.fit(X[:50, :columns], REAL[:50])

    first = fit(clipcore.ClippedLinearRegression())
    for other, cause in [
        (fit(clipcore.ClippedLADRegression()), "ClippedLADRegression"),
        (fit(clipcore.ClippedLinearRegression(alpha=1)), "alpha"),
        (fit(clipcore.ClippedLinearRegression(), 2), "n_features_in_"),
    ]:
        with pytest.raises(ValueError, match=cause):
            clipcore.merge([first, other])
    with pytest.raises(ValueError, match="at least one"):
        clipcore.merge([])


@EACH
@pytest.mark.parametrize("shuffle", [True, False])
def test_threads_are_reproducible(model, y, shuffle):
    model = clone(model)
    model.shuffle = shuffle
    first, second = (model.set_params(n_jobs=3).fit(X[1:], y[1:]).conf_int() for _ in range(2))
    assert_array_equal(first, second)
    assert_alike(model, clone(model).set_params(n_jobs=None).fit(X[1:], y[1:]))


def test_threads_name_a_bad_row():
    broken = X.copy()
    broken[150_000, 2] = np.nan
    model = clipcore.ClippedLinearRegression(n_jobs=2)
    with pytest.raises(ValueError, match="row 150000, column 2"):
        model.fit(broken, REAL)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("seed", range(4))
def test_merged_huber_errors_allow_for_the_threshold(seed):
    y = SCORE + np.random.default_rng(seed).lognormal(0, 1.5, N)
    model = clipcore.ClippedHuberRegression()
    merged = clipcore.merge(shards(model, y, np.arange(N), 4))
    assert_allclose(merged.standard_errors_, model.fit(X, y).standard_errors_, rtol=0.1)
