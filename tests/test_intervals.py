"""Standard errors, intervals and the summary."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import clipcore
from clipcore.methods.diagonal.estimate import pivot_sample


def table(n, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X.sum(axis=1) / np.sqrt(d) + 1, rng


def test_the_means_interval_is_students():
    x = np.random.default_rng(0).normal(size=30)
    expected = stats.t.interval(0.9, 29, x.mean(), stats.sem(x))
    assert_allclose(clipcore.ClippedMean().fit(x).conf_int(0.9), [expected])


@pytest.mark.parametrize("n", [900, 100_000])
@pytest.mark.parametrize("sort", [False, True])
def test_errors_match_statsmodels_robust_ones(n, sort):
    X, score, rng = table(n)
    y, b = score + rng.normal(size=n) * (1 + np.abs(X[:, 0])), rng.random(n) < expit(score)
    X = X * [1, 1e-3, 1e3] + 5
    rows, design = X[:, 0].argsort() if sort else np.arange(n), np.column_stack([X, np.ones(n)])
    model = clipcore.ClippedLinearRegression().partial_fit(X[rows], y[rows])
    assert_allclose(model.standard_errors_, sm.OLS(y, design).fit(cov_type="HC0").bse, rtol=0.06)
    model = clipcore.ClippedLogisticRegression().partial_fit(X[rows], b[rows])
    assert_allclose(model.standard_errors_, sm.Logit(b, design).fit(disp=False).bse, rtol=0.06)


@pytest.mark.parametrize(
    "make, d, n, trials",
    [
        (clipcore.ClippedLinearRegression, 10, 3000, 100),
        (clipcore.ClippedLADRegression, 10, 12_000, 60),
        (clipcore.ClippedHuberRegression, 10, 3000, 100),
        (clipcore.ClippedLinearRegression, 300, 20_000, 3),
        (partial(clipcore.ClippedLinearRegression, preconditioner="diagonal"), 300, 20_000, 3),
    ],
)
def test_coverage(make, d, n, trials):
    covered = []
    for seed in range(trials):
        X, score, rng = table(n, d, seed)
        low, high = make().fit(X, score + rng.standard_t(3, n)).conf_int().T
        truth = np.append(np.full(d, d**-0.5), 1)
        covered.append((low < truth) & (truth < high))
    assert 0.92 < np.mean(covered) < 0.98


def test_random_scaling_has_its_published_critical_value():
    plain_average_that_mixes_fast = np.tile([100.0, 100.0, 1e6], (200, 1))
    draws = pivot_sample(plain_average_that_mixes_fast)
    assert np.quantile(draws, 0.95) == pytest.approx(6.747, rel=0.03)


def test_unidentified_coefficients_have_no_interval():
    X, score, rng = table(3000)
    X = np.column_stack([X, 2 * X[:, 0], np.zeros(3000)])
    model = clipcore.ClippedLinearRegression().fit(X, score + rng.normal(size=3000))
    assert list(np.isnan(model.standard_errors_)) == [True, False, False, True, True, False]
    assert model.summary().count("not identified") == 3
    assert "nan" not in model.summary()
    assert "too few rows" in model.fit(X[:3], score[:3]).summary()


def test_summary():
    X, score, rng = table(5000)
    X, y = pd.DataFrame(X, columns=["age", "b", "c"]), score + rng.normal(size=len(X))
    y -= 0.56 * X.age  # so that its p-value is not tiny
    batch = sm.OLS(y, X.assign(one=1)).fit(cov_type="HC1")
    text = clipcore.ClippedLinearRegression().fit(X, y).summary(0.9)
    assert repr(text) == str(text)
    estimate, error, low, high, p_value = map(float, re.search("age (.*)", text)[1].split())
    assert estimate == pytest.approx(batch.params.age, rel=1e-5)
    assert (error, p_value) == pytest.approx((batch.bse.age, batch.pvalues.age), rel=0.02)
    assert_allclose([low, high], batch.conf_int(0.1).loc["age"], atol=0.02 * error)
    assert "Rows seen: 5,000\nClipped: 0 (0.000%)\n" in text
    losses = re.search(r"In-sample loss: (.*) \(constant model: (.*)\)", text).groups()
    assert_allclose(np.float64(losses), [np.var(batch.resid) / 2, np.var(y) / 2], rtol=1e-5)


@pytest.mark.parametrize("kind", [clipcore.ClippedMean, clipcore.ClippedLinearRegression])
@pytest.mark.parametrize("wild_rows", [[], [0], [7, 30_000, 49_999]])
def test_just_the_wild_rows_are_counted_as_clipped(kind, wild_rows):
    X, score, rng = table(50_000)
    y = score + rng.normal(size=len(X))
    y[wild_rows] = 10_000
    model = kind().fit(y if kind is clipcore.ClippedMean else X, y)
    assert model.n_clipped_ == len(wild_rows)
    assert f"Clipped: {len(wild_rows)} ({len(wild_rows) / 500:.3f}%)" in model.summary()


@pytest.mark.parametrize("level", [0, 1, 95, np.nan])
def test_a_bad_level(level):
    with pytest.raises(ValueError, match="level"):
        clipcore.ClippedMean().fit([1, 2, 4]).conf_int(level)


@pytest.mark.parametrize("row", [0, 1500])
def test_a_category_seen_once_is_as_uncertain_as_one_row(row):
    X, score, rng = table(2000)
    X[:, 0] = np.arange(2000) == row
    model = clipcore.ClippedLinearRegression().partial_fit(X, X[:, 1] + rng.normal(0, 3, 2000))
    assert model.standard_errors_[0] == pytest.approx(3, rel=0.1)


def test_wide_intervals_allow_for_correlated_columns():
    X, _, rng = table(10_000, 300)
    X += 3 * rng.normal(size=(len(X), 1))
    truth = rng.normal(0, 0.05, 300)
    model = clipcore.ClippedLinearRegression(preconditioner="diagonal").fit(
        X, X @ truth + rng.normal(size=len(X))
    )
    low, high = model.conf_int()[:-1].T
    assert 0.9 < np.mean((low < truth) & (truth < high)) < 1


def test_wide_columns_that_are_nearly_alike_get_no_interval():
    X, score, rng = table(2000, 300)
    model = clipcore.ClippedLinearRegression(preconditioner="diagonal").fit(
        X + 30 * rng.normal(size=(2000, 1)), score
    )
    assert np.isnan(model.conf_int()).all()
    assert "too correlated" in model.summary()


def test_hubers_errors_allow_for_its_threshold_under_skewed_noise():
    rng, estimates, errors = np.random.default_rng(0), [], []
    for _ in range(300):
        X = rng.normal(size=(1000, 1))
        model = clipcore.ClippedHuberRegression().fit(X, X[:, 0] + rng.lognormal(size=1000))
        estimates.append([*model.coef_, model.intercept_])
        errors.append(model.standard_errors_)
    assert np.std(estimates, axis=0) == pytest.approx(np.mean(errors, axis=0), rel=0.12)


@pytest.mark.parametrize("power", [1, 1.5])
@pytest.mark.parametrize("cell", [1e6, -1e9, 1e20])
def test_a_wild_cell_leaves_tweedies_errors_alone(power, cell):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 1))
    y = rng.poisson(np.exp(1 + 0.5 * X[:, 0]))
    clean = clipcore.ClippedTweedieRegression(power).fit(X, y).standard_errors_
    X[7, 0] = cell
    errors = clipcore.ClippedTweedieRegression(power).fit(X, y).standard_errors_
    assert_allclose(errors, clean, rtol=0.01)


def misses(fit, trials, truth=0):
    """The share of the intervals given that miss, and the share that are given."""
    low, high = np.transpose([fit(np.random.default_rng(k)).conf_int()[0] for k in range(trials)])
    given = ~np.isnan(low)
    return np.mean((low[given] > truth) | (high[given] < truth)) if given.any() else 0, given.mean()


def test_a_meaningless_thin_level():
    X, model = 1.0 * (np.arange(3000) < 30)[:, None], clipcore.ClippedTweedieRegression(1)
    missed, given = misses(lambda rng: model.fit(X, rng.poisson(0.07, 3000)), 300)
    assert missed < 0.08 and given == 1


def test_a_small_arm_of_skewed_revenue():
    X, ratios = 1.0 * (np.arange(4000) < 200)[:, None], []

    def fit(rng):
        y = rng.lognormal(0, 1.3, 4000) * (rng.random(4000) < 0.2)
        model = clipcore.ClippedLinearRegression().fit(X, y)
        ratios.append(
            model.standard_errors_[0] / np.sqrt(y[:200].var() / 200 + y[200:].var() / 3800)
        )
        return model

    assert misses(fit, 500)[0] < 0.08
    assert 1 <= np.median(ratios) < 1.3


def test_groups_of_unlike_spread_keep_their_own_errors():
    rng, group = np.random.default_rng(0), np.arange(6000) % 3
    X, spreads = np.eye(3)[group], np.array([1e-3, 1, 1e3])
    y = spreads[group] * rng.normal(size=6000)
    for kind, factor in [
        (clipcore.ClippedLinearRegression, 1),
        (clipcore.ClippedLADRegression, 1.25),
    ]:
        errors = kind(fit_intercept=False).fit(X, y).standard_errors_
        assert_allclose(errors, factor * spreads / np.sqrt(2000), rtol=0.2)


@pytest.mark.parametrize("n", [2000, 60_000])
@pytest.mark.parametrize("first", [False, True])
def test_a_level_without_events_has_one_limit(n, first):
    rng = np.random.default_rng(0)
    empty, x = np.arange(n) % (n // 400) == 0, rng.normal(size=n)
    X, y = np.column_stack([empty != first, x]), rng.poisson(1, n) * ~empty
    for model, target in [
        (clipcore.ClippedTweedieRegression(1), y),
        (clipcore.ClippedLogisticRegression(), y > 0),
    ]:
        effect, slope, intercept = model.fit(X, target).conf_int() * (-1 if first else 1)
        assert effect.min() == -np.inf and -6 < effect.max() < -2  # 400 rows, so about -4.7
        assert np.isfinite(slope).all() and np.isfinite(intercept).all() != first


@pytest.mark.parametrize("quantile, n, d", [(0.05, 200, 1), (0.99, 3000, 4)])
def test_far_quantiles_on_few_rows(quantile, n, d):
    def fit(rng):
        X = rng.uniform(0, 2, (n, d))
        return clipcore.ClippedQuantileRegression(quantile).fit(
            X, (1 + X[:, 0]) * rng.lognormal(size=n)
        )

    missed, given = misses(fit, 150, np.exp(stats.norm.ppf(quantile)))
    assert missed < 0.1 and given > 0.9


def test_a_quantile_says_why_it_has_no_interval():
    X, _, rng = table(200)
    model = clipcore.ClippedQuantileRegression(0.995).fit(X, rng.normal(size=200))
    assert model.summary().count("too few rows beyond the quantile") == 4
    model = clipcore.ClippedLADRegression().fit(X > 0, rng.poisson(1, 200))
    assert model.summary().count("tied targets") == 4


def test_very_unequal_weights():
    def fit(rng):
        X, y, weights = rng.normal(size=(500, 2)), rng.normal(size=500), rng.lognormal(0, 3, 500)
        return clipcore.ClippedLinearRegression().fit(X, y, weights)

    missed, given = misses(fit, 300)
    assert missed < 0.1 and given > 0.7
