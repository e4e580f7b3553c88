"""Regressions with a half-life, and predictions from earlier rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import streams
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import clipcore
from clipcore import oracles
from clipcore.methods.full import method
from clipcore.reference.regression import clipped_regression

Linear, Huber = clipcore.ClippedLinearRegression, clipcore.ClippedHuberRegression
Quantile, Logistic = clipcore.ClippedQuantileRegression, clipcore.ClippedLogisticRegression
Tweedie = clipcore.ClippedTweedieRegression
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def halving(ages, half_life):
    return np.exp2(-np.asarray(ages, float) / half_life)


def drifting(rng, n, d):
    X = rng.standard_t(5, (n, d))
    slopes = 1 + 0.003 * rng.normal(size=(n, d)).cumsum(axis=0)
    return X, (X * slopes).sum(axis=1) + rng.standard_t(3, n)


def recursive_least_squares(X, y, half_life):
    rows, keep = np.column_stack([X, np.ones(len(y))]), halving(1, half_life or np.inf)
    inverse, x, predictions = 1e6 * np.eye(rows.shape[1]), np.zeros(rows.shape[1]), []
    for row, target in zip(rows, y, strict=True):
        predictions.append(row @ x)
        pulled = inverse @ row
        gain = pulled / (keep + row @ pulled)
        x = x + gain * (target - predictions[-1])
        inverse = inverse - np.outer(gain, pulled)
        inverse = (inverse + inverse.T) / (2 * keep)
    return np.array(predictions)


def assert_near(model, reference, share):
    gaps = np.append(model.coef_ - reference.coef, model.intercept_ - reference.intercept)
    assert np.all(np.abs(gaps) <= share * model.standard_errors_)


@pytest.mark.parametrize("half_life", [100, 1000, 20_000])
@pytest.mark.parametrize("kind", [Linear, Huber, Tweedie, Logistic])
def test_the_estimate_is_the_definitions_with_weights_that_halve(rng, kind, half_life):
    n = 70_000
    X = rng.normal(size=(n, 2))
    score = X[:, 0] * np.linspace(0, 1, n)
    y = rng.gamma(2, np.exp(score) / 2)
    y = y > 1 if kind is Logistic else y
    model = kind(half_life=half_life).fit(X, y)
    oracle = {
        Linear: oracles.Squared(),
        Huber: oracles.Huber(),
        Tweedie: oracles.Tweedie(getattr(model, "power", 1)),
        Logistic: oracles.Logistic(),
    }[kind]
    recent = slice(-25 * half_life, None)
    decay = halving(np.arange(n)[::-1], half_life)[recent]
    reference = clipped_regression(oracle, X[recent], 1.0 * y[recent], decay=decay)
    assert_near(model, reference, 0.01 if half_life <= 2000 else 0.5)  # until then, all are held


def test_a_quantile_is_that_of_the_weighted_rows(rng):
    y = rng.lognormal(np.linspace(0, 3, 60_000))
    model = Quantile(0.9, fit_intercept=False, half_life=500).fit(np.ones((len(y), 1)), y)
    weights = halving(np.arange(len(y))[::-1], 500)
    below = np.cumsum(weights[y.argsort()])
    exact = np.sort(y)[np.searchsorted(below, 0.9 * below[-1])]
    assert model.coef_[0] == pytest.approx(exact)


def test_errors_go_by_the_effective_number_of_rows(rng):
    X = rng.normal(size=(100_000, 1))
    model = Linear(half_life=2000).fit(X, X[:, 0] + rng.normal(size=len(X)))
    effective = 2 * 2000 / np.log(2)
    assert_allclose(model.standard_errors_, effective**-0.5, rtol=0.08)


@pytest.mark.parametrize("kind", [Linear, Huber, Quantile])
def test_a_lasting_jump_is_followed_and_a_wild_tick_is_not(rng, kind):
    X = rng.normal(size=(20_000, 1))
    y = X[:, 0] + rng.normal(size=len(X))
    model = kind(half_life=500).partial_fit(X, y)
    model.partial_fit([[1e9]], [0]).partial_fit([[1]], [1e9])
    assert model.coef_[0] == pytest.approx(1, abs=0.2)
    assert model.partial_fit(X[:5000], 30 * y[:5000]).coef_[0] == pytest.approx(30, rel=0.1)


@pytest.mark.parametrize("kind", [Linear, Huber, Quantile])
def test_after_a_long_gap_only_the_new_rows_count(rng, kind):
    X, y = drifting(rng, 3000, 2)
    time = np.arange(3000.0)
    model = kind(half_life=100).partial_fit(X, 1e6 * y, time=time)
    model.partial_fit(X, y, time=time + 1e12)
    fresh = kind(half_life=100).fit(X, y, time=time)
    assert_allclose(model.coef_, fresh.coef_, rtol=1e-5)
    assert_allclose(model.standard_errors_, fresh.standard_errors_, rtol=1e-3)


def test_shards_merge_by_their_clocks(rng):
    X, y = drifting(rng, 6000, 2)
    time = np.arange(6000.0)
    parts = slice(4000, None), slice(0, 4000, 2), slice(1, 4000, 2)
    shards = [Linear(half_life=1000).partial_fit(X[s], y[s], time=time[s]) for s in parts]
    reference = clipped_regression(oracles.Squared(), X, y, decay=halving(time[::-1], 1000))
    assert_near(clipcore.merge(shards), reference, 0.01)


def test_a_level_that_goes_quiet_keeps_its_last_value(rng):
    keys = np.append(rng.choice(["a", "b", "c"], 3000), rng.choice(["a", "b"], 70_000))
    y = rng.normal(size=len(keys)) + 10 * (keys == "c")
    model = Linear(half_life=300).fit(pd.DataFrame({"key": keys}), y)
    assert_allclose(model.predict(pd.DataFrame({"key": ["a", "b", "c"]})), [0, 0, 10], atol=0.3)


@pytest.mark.parametrize(("d", "half_life", "jump"), [(5, None, 1), (5, 100, 30), (20, 1000, 30)])
def test_predictions_are_as_good_as_recursive_least_squares(rng, d, half_life, jump):
    X, y = drifting(rng, 10_000, d)
    y[5000:] *= jump
    best, scored = recursive_least_squares(X, y, half_life), np.arange(len(y)) > 3 * d
    dirty_X, dirty_y = X.copy(), y.copy()
    dirty_X[2000::3000, 0], dirty_y[2500::3000], scored[2000::3000] = 1e9, 1e9, False
    for rows, targets, most in (X, y, 1.02), (dirty_X, dirty_y, 1.05):
        ours = Linear(half_life=half_life).predict_and_learn(rows, targets)
        assert np.mean((ours - y)[scored] ** 2) <= most * np.mean((best - y)[scored] ** 2)


@pytest.mark.parametrize("kind", [Linear, Huber, Quantile, Tweedie])
def test_a_prediction_sees_neither_its_own_target_nor_a_later_one(rng, kind):
    X = rng.normal(size=(2000, 2))
    y = rng.gamma(2, np.exp(X[:, 0] / 2))
    changed = np.append(y[:1500], y[1500:] + 5)
    first, second = (kind(half_life=300).predict_and_learn(X, t) for t in (y, changed))
    assert_array_equal(first[:1501], second[:1501])
    assert second[-100:].mean() > first[-100:].mean() + 1


@pytest.mark.parametrize("kind", [Huber, Quantile])
@pytest.mark.parametrize("noise", [0, 1])
def test_predictions_of_a_bounded_slope_follow_a_jump(rng, kind, noise):
    X, y = (
        rng.normal(size=(7200, 1)),
        np.append(noise * rng.normal(size=6000), rng.normal(100, 1, 1200)),
    )
    whole, model = kind(half_life=200).predict_and_learn(X, y), kind(half_life=200)
    assert whole[-100:].mean() == pytest.approx(100, abs=0.5)
    parts = [model.predict_and_learn(X[i : i + 50], y[i : i + 50]) for i in range(0, len(y), 50)]
    assert_allclose(np.concatenate(parts), whole, atol=1e-6)


def test_a_log_links_predictions_are_near_those_of_exact_refits():
    table = streams.draw(3, 8000, "poisson", "time", ["shift"])
    X, y, exact = table.X, table.y, []
    model = Tweedie(1, half_life=1000).partial_fit(X[:2000], y[:2000])
    for start in range(2000, 8000, 100):
        exact.append(model.predict(X[start : start + 100]))
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    ours = Tweedie(1, half_life=1000).predict_and_learn(X, y)[2000:]
    ours, exact = (
        streams.row_losses(table.oracle, np.log(p)[:, None], y[2000:]).mean()
        for p in (ours, np.concatenate(exact))
    )
    assert ours <= 1.02 * exact


def test_one_row_at_a_time_predicts_well_and_ends_at_the_exact_fit(rng):
    X, y = drifting(rng, 1500, 3)
    model, ours = Linear(half_life=200).partial_fit(X[:20], y[:20]), []
    for row, target in zip(X[20:, None], y[20:, None], strict=True):
        ours.append(model.predict(row)[0])
        model.partial_fit(row, target)
    best = recursive_least_squares(X, y, 200)[20:]
    assert np.mean((ours - y[20:]) ** 2) <= 1.02 * np.mean((best - y[20:]) ** 2)
    assert_allclose(model.coef_, Linear(half_life=200).fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("kind", [Tweedie, Logistic])
def test_one_rows_forecast_goes_through_the_link(rng, kind):
    X = rng.normal(size=(2010, 1))
    y = 1.0 * (X[:, 0] + rng.logistic(size=len(X)) > 0)
    model = kind().fit(X[:2000], y[:2000])
    predict = getattr(model, "predict_proba", model.predict)
    for i in range(2000, 2010):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
        forecast = predict(X[:1])
    assert_allclose(forecast, predict(X)[:1], atol=0.01)


def test_one_sparse_row_at_a_time_needs_no_solve(rng, monkeypatch):
    n, d = 600, 100_000
    keys = rng.integers(5, size=n)
    X = sparse.csr_array((np.ones(n), keys * 1000, np.arange(n + 1)), shape=(n, d))
    y, solves, fit = keys + rng.normal(size=n) / 10, [], method.fit
    monkeypatch.setattr(method, "fit", lambda *a, **k: solves.append(1) or fit(*a, **k))
    model, errors = Linear().partial_fit(X[:50], y[:50]), []
    for i in range(50, n):
        errors.append(model.predict(X[i : i + 1])[0] - y[i])
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert np.std(errors) < 0.15
    assert len(solves) < 10


@pytest.mark.parametrize("kind", [Linear, Huber, Quantile, Tweedie])
def test_saved_rows_are_forgotten_after_a_long_pause(rng, kind):
    X, y = rng.normal(size=(4000, 1)), rng.gamma(5, np.repeat([1, 30], 2000))
    times = np.arange(4000) + np.repeat([0, 1e9], 2000)
    model = kind(half_life=500).fit(X[:2000], y[:2000], time=times[:2000])
    resumed = pickle.loads(pickle.dumps(model)).partial_fit(X[2000:], y[2000:], time=times[2000:])
    fresh = kind(half_life=500).fit(X[2000:], y[2000:], time=times[2000:])
    assert_allclose(resumed.conf_int(), fresh.conf_int(), atol=0.5 * fresh.standard_errors_.min())
