"""The estimators against independent batch fits."""

from contextlib import nullcontext

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import linear_model, metrics

import clipcore
from clipcore import ClippedSGD, oracles, sets, theory

SIZES = pytest.mark.parametrize("n", [500, 40_000])


def raw_table(n, seed=0):
    """Correlated columns of very different sizes, and a score of about unit size."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))
    return Z * [1e-3, 1, 50, 1e4] + [0, 3, 100, 0], Z @ [0.5, -0.4, 0.3, 0], rng


def allowed_gap(n):
    """In standard errors. While every row is held, the fit is exact."""
    return 1e-3 if n < 16_384 else 0.2


def assert_close_to(model, batch, share):
    """Within a share of a standard error of a statsmodels fit, whose intercept is last."""
    gap = np.append(model.coef_, model.intercept_) - batch.params
    assert np.abs(gap / batch.bse).max() < share


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


@SIZES
def test_mean(n):
    X, _, rng = raw_table(n)
    weights = rng.lognormal(size=n)
    assert_allclose(clipcore.ClippedMean().fit(X).mean_, X.mean(axis=0), rtol=1e-9)
    weighted = clipcore.ClippedMean().fit(X, sample_weight=weights)
    assert_allclose(weighted.mean_, np.average(X, axis=0, weights=weights), rtol=1e-9)


@pytest.mark.parametrize("zeros", [1000, 5000])
def test_mean_of_a_stream_that_starts_with_zeros(zeros):
    x = np.append(np.zeros(zeros), np.random.default_rng(0).normal(1e-7, 1e-8, 2000))
    assert_allclose(clipcore.ClippedMean().fit(x).mean_, x.mean(), rtol=1e-9)


def test_mean_takes_numbers_one_by_one():
    model = clipcore.ClippedMean()
    for number in [3, 4.0, np.float32(6), 11]:
        model.partial_fit(number)
    assert_allclose(model.mean_, [6])


def test_a_skewed_mean_stays_a_mean():
    rng = np.random.default_rng(0)
    claims = rng.lognormal(0, 1.5, (300, 5000)) * (rng.random((300, 5000)) < 0.1)
    ours = np.array([clipcore.ClippedMean().fit(row).mean_[0] for row in claims])
    truth = 0.1 * np.exp(1.5**2 / 2)
    assert ours.mean() == pytest.approx(claims.mean(), rel=0.025)
    assert np.linalg.norm(ours - truth) < np.linalg.norm(claims.mean(axis=1) - truth)


@SIZES
@pytest.mark.parametrize("order", ["given", "sorted by a column", "sorted by the target"])
def test_linear(n, order):
    X, score, rng = raw_table(n)
    y, weights = score + rng.normal(size=n), rng.uniform(0.1, 2, n)
    rows = {"given": np.arange(n), "sorted by a column": X[:, 1].argsort()}.get(order, y.argsort())
    model = clipcore.ClippedLinearRegression().partial_fit(X[rows], y[rows], weights[rows])
    batch = sm.WLS(y, with_ones(X), weights).fit(cov_type="HC0")
    assert_close_to(model, batch, 1e-6)


@SIZES
def test_no_intercept(n):
    X, score, rng = raw_table(n)
    y = score + rng.normal(size=n)
    model, batch = clipcore.ClippedLinearRegression(False).fit(X, y), sm.OLS(y, X).fit()
    assert model.intercept_ == 0
    assert np.abs((model.coef_ - batch.params) / batch.bse).max() < 1e-6
    assert model.conf_int().shape == (4, 2)


@SIZES
def test_logistic(n):
    X, score, rng = raw_table(n)
    y = rng.random(n) < expit(score - 2)
    batch = sm.Logit(y, with_ones(X)).fit(disp=False)
    assert_close_to(clipcore.ClippedLogisticRegression().fit(X, y), batch, allowed_gap(n))


def test_separable_classes_give_a_finite_fit():
    X, score, _ = raw_table(20_000)
    model = clipcore.ClippedLogisticRegression().fit(X, score > 0)
    assert model.score(X, score > 0) > 0.9999
    assert np.isfinite(model.coef_).all()
    assert (np.isinf(model.conf_int()).sum(axis=1) == 1).all()


@SIZES
def test_softmax(n):
    X, score, rng = raw_table(n)
    shares = softmax(np.column_stack([score, -score, X[:, 1] - 4, 0 * score]), axis=1)
    y = (rng.random((n, 1)) > shares.cumsum(axis=1)).sum(axis=1)
    batch = sm.MNLogit(y, with_ones(X)).fit(disp=False)
    model = clipcore.ClippedLogisticRegression().fit(X, y)
    contrasts = np.column_stack([model.coef_, model.intercept_])
    gaps = (contrasts[1:] - contrasts[0] - batch.params.T) / batch.bse.T
    assert np.abs(gaps).max() < allowed_gap(n)
    assert model.conf_int().shape == (4, 5, 2)


def test_extreme_scores_give_exact_probabilities():
    x = np.random.default_rng(0).normal(size=(3000, 1))
    model = clipcore.ClippedLogisticRegression().fit(x, np.digitize(x[:, 0], [-0.5, 0.5]))
    assert_array_equal(model.predict_proba([[-1e4], [1e4]]), [[1, 0, 0], [0, 0, 1]])
    assert np.isfinite(model.predict_log_proba([[-1e4]])).all()


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9, 0.99])
def test_quantile(quantile):
    X, score, rng = raw_table(60_000)
    y = score + rng.lognormal(size=len(X))
    ours = clipcore.ClippedQuantileRegression(quantile).fit(X, y).predict(X)
    truth = score + np.quantile(y - score, quantile)
    assert np.mean(y <= ours) == pytest.approx(quantile, abs=0.004)
    losses = [metrics.mean_pinball_loss(y, fit, alpha=quantile) for fit in (ours, truth)]
    assert losses[0] < 1.0005 * losses[1]


def test_lad_is_the_median_and_matches_the_exact_fit():
    X, score, rng = raw_table(1500)
    y = score + rng.standard_t(2, len(X))
    lad = clipcore.ClippedLADRegression().fit(X, y)
    assert_allclose(lad.coef_, clipcore.ClippedQuantileRegression().fit(X, y).coef_, rtol=1e-9)
    exact = linear_model.QuantileRegressor(alpha=0).fit(X, y)
    assert_allclose(lad.predict(X), exact.predict(X), atol=1e-6)


@SIZES
def test_huber(n):
    X, score, rng = raw_table(n)
    y, Z = score + rng.lognormal(size=n), (X - X.mean(axis=0)) / X.std(axis=0)
    batch = linear_model.HuberRegressor(alpha=0).fit(Z, y).predict(Z)
    assert_allclose(clipcore.ClippedHuberRegression().fit(X, y).predict(X), batch, atol=0.003)


@SIZES
@pytest.mark.parametrize("power", [1, 1.3, 1.5, 2])
def test_tweedie_with_exposure(n, power):
    X, score, rng = raw_table(n)
    exposure = rng.uniform(0.2, 1, n)
    y = rng.gamma(rng.poisson(3 * exposure * np.exp(score)) + (power == 2), 100) / exposure
    family = sm.families.Tweedie(var_power=power) if power > 1 else sm.families.Poisson()
    batch = sm.GLM(y, with_ones(X), family, var_weights=exposure).fit(cov_type="HC0")
    model = clipcore.ClippedTweedieRegression(power).fit(X, y, exposure)
    assert_close_to(model, batch, allowed_gap(n))


@pytest.mark.parametrize("power, bad", [(1, -1), (1.5, -1e-9), (2, 0)])
def test_a_target_outside_the_domain_is_named(power, bad):
    with pytest.raises(ValueError, match="at row 2"):
        clipcore.ClippedTweedieRegression(power).fit(np.eye(4), [1, 2, bad, 3])


def test_tweedie_predictions_never_overflow():
    model = clipcore.ClippedTweedieRegression().fit([[0], [1], [2]], [1, 3, 9])
    assert_allclose(model.predict([[3]]), 27, rtol=1e-3)
    assert np.isfinite(model.predict([[1e300]])).all()


@pytest.mark.parametrize("preconditioner, tolerance", [("full", 3e-4), ("diagonal", 0.03)])
@pytest.mark.parametrize("alpha", [0.1, 10])
def test_alpha_is_a_ridge_on_the_mean_loss(preconditioner, tolerance, alpha):
    X, score, rng = raw_table(40_000)
    y = score + rng.normal(size=len(X))
    model = clipcore.ClippedLinearRegression(alpha=alpha, preconditioner=preconditioner).fit(X, y)
    ridge = linear_model.Ridge(alpha * len(X)).fit(X, y)
    assert_allclose(model.coef_ * X.std(axis=0), ridge.coef_ * X.std(axis=0), atol=tolerance)
    model = clipcore.ClippedLogisticRegression(alpha=alpha, preconditioner=preconditioner)
    batch = linear_model.LogisticRegression(C=1 / (alpha * len(X)), solver="newton-cholesky")
    fits = [fit.fit(X, y > 0).coef_ * X.std(axis=0) for fit in (model, batch)]
    assert_allclose(*fits, atol=2 * tolerance)


@pytest.mark.parametrize("preconditioner", ["auto", "none"])
def test_wide_sparse_rows(preconditioner):
    rng = np.random.default_rng(0)
    n, d = 30_000, 20_000
    columns = (d * rng.random(10 * n) ** 4).astype(np.int32)
    X = sparse.csr_array(
        (np.ones(10 * n), columns, 10 * np.arange(n + 1, dtype=np.int32)), shape=(n, d)
    )
    y = X @ rng.normal(size=d) + rng.normal(size=n)
    model = clipcore.ClippedLinearRegression(preconditioner=preconditioner)
    with pytest.warns(UserWarning, match="overfits") if preconditioner == "auto" else nullcontext():
        model.fit(X[5000:], y[5000:])
    rival = linear_model.SGDRegressor(random_state=0).partial_fit(X[5000:], y[5000:])
    assert model.score(X[:5000], y[:5000]) > rival.score(X[:5000], y[:5000])


def categories(effects, n=40_000):
    rng = np.random.default_rng(0)
    levels = rng.integers(len(effects), size=n)
    X = sparse.csr_array((np.ones(n), (np.arange(n), levels)))
    return X, effects[levels], rng.normal(size=n)


@pytest.mark.parametrize("quantile", [0.01, 0.1, 0.9, 0.99])
def test_wide_quantiles(quantile):
    X, signal, noise = categories(np.random.default_rng(1).normal(0, 3, 400))
    y, levels = signal + noise, X.indices
    exact = [np.quantile(y[levels == k], quantile, method="inverted_cdf") for k in range(400)]
    ours = clipcore.ClippedQuantileRegression(quantile).fit(X, y).predict(X)
    losses = [metrics.mean_pinball_loss(y, fit, alpha=quantile) for fit in (ours, X @ exact)]
    assert losses[0] < 1.001 * losses[1]


@pytest.mark.parametrize("kind", [clipcore.ClippedLADRegression, clipcore.ClippedHuberRegression])
@pytest.mark.parametrize("corrupt", [0, 2000])
def test_wide_robust_fits_reach_large_effects_but_not_corrupt_targets(kind, corrupt):
    X, signal, noise = categories(np.random.default_rng(1).lognormal(0, 2, 400))
    noise[:corrupt] = 1e6
    assert np.abs(kind().fit(X, signal + noise).predict(X) - signal).mean() < 0.3


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_with_fewer_rows_than_columns_the_fit_is_the_shortest(method):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 100)), rng.normal(size=30)
    centers = X.mean(axis=0) if method == "fit" else np.sort(X, axis=0)[14]
    X /= np.linalg.norm(X - centers, axis=0)
    model = getattr(clipcore.ClippedLinearRegression(), method)(X, y)
    assert_allclose(model.coef_, linear_model.LinearRegression().fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("n", [12, 20, 40, 100])
def test_one_wild_target_among_few_rows(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    y = X @ [2, -1, 0] + 5 + 0.1 * rng.normal(size=n)
    y[3] = 1e9
    model = clipcore.ClippedLinearRegression().fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [2, -1, 0, 5], atol=0.3)


def test_the_users_own_column_of_ones():
    rng = np.random.default_rng(0)
    year = rng.integers(2000, 2025, 20_000)
    y, design = rng.random(len(year)) < expit(0.3 * (year - 2012)), with_ones(year)
    model = clipcore.ClippedLogisticRegression(fit_intercept=False).fit(design, y)
    batch = sm.Logit(y, design).fit(disp=False)
    assert_allclose(model.conf_int(), batch.conf_int(), rtol=0.003)


def test_the_full_matrix_is_refused_past_its_limit():
    with pytest.raises(ValueError, match="diagonal"):
        clipcore.ClippedLinearRegression(preconditioner="full").fit(np.ones((2, 10**5)), [1, 2])


PLAN = theory.lad(trace=5, op_norm=2, distance=3, horizon=1000)


@pytest.mark.parametrize(
    "estimator, oracle",
    [
        (clipcore.ClippedLinearRegression, oracles.Squared()),
        (clipcore.ClippedLogisticRegression, oracles.Logistic()),
        (clipcore.ClippedLADRegression, oracles.Absolute()),
    ],
)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_plan_gives_the_papers_algorithm(estimator, oracle, layout):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y, ball = 1.0 * (X[:, 0] > 0), sets.Ball(0.1)
    model = estimator(plan=PLAN, shuffle=False).fit(layout(X), y)
    engine = ClippedSGD(oracle, np.zeros(4), PLAN.step, PLAN.clip).update(with_ones(X), y)
    assert_allclose(np.append(model.coef_, model.intercept_), engine.average, rtol=1e-9)
    model = estimator(False, plan=PLAN, constraint=ball).partial_fit(layout(X), y)
    engine = ClippedSGD(oracle, np.zeros(3), PLAN.step, PLAN.clip, ball).update(X, y)
    assert_allclose(model.coef_.ravel(), engine.average, rtol=1e-9)
    assert "a plan gives no intervals" in model.summary()


def test_a_plan_for_the_mean():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    plan = theory.mean(trace=3, op_norm=1, distance=1, horizon=1000)
    engine = plan.start(oracles.Mean(), np.zeros(3)).update(X)
    assert_array_equal(clipcore.ClippedMean(plan=plan).fit(X).mean_, engine.last)


def test_hubers_scale_does_not_collapse_when_most_targets_are_zero():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(8000, 1))
    y = (rng.random(8000) > 0.6) * rng.lognormal(3 + 0.3 * X[:, 0])
    batch = linear_model.HuberRegressor(alpha=0).fit(X, y)
    model = clipcore.ClippedHuberRegression().fit(X, y)
    assert model.intercept_ == pytest.approx(batch.intercept_, rel=1e-3)
