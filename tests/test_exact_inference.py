"""The standard errors, losses and totals that a model reports after `fit`."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import streams
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import lsqr
from sklearn import metrics

import clipcore

pytestmark = pytest.mark.filterwarnings("error")
ROW_COUNTS = [2000, 200_000]  # all rows are retained, or a sample of them
PRINTED_PRECISION = 6e-6  # relative, for six significant digits
FAMILIES = {
    "linear": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def parse_losses(model):
    match = re.search(r"In-sample loss: (\S+) \(constant model: (\S+)\)", str(model.summary()))
    return float(match[1]), float(match[2])


def compute_loss(loss, y, predictions, weights):
    if loss in ("logistic", "softmax"):
        return metrics.log_loss(y, predictions, sample_weight=weights)
    if loss == "p90":
        return metrics.mean_pinball_loss(y, predictions, sample_weight=weights, alpha=0.9)
    power = {"linear": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}[loss]
    return metrics.mean_tweedie_deviance(y, predictions, sample_weight=weights, power=power) / 2


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize(
    "loss", ["linear", "p90", "poisson", "tweedie", "gamma", "logistic", "softmax"]
)
def test_summary_losses_are_exact(rng, loss, row_count):
    model, X, y = streams.generate_problem(rng, loss, row_count, 4)
    weights = rng.lognormal(size=row_count) * (rng.random(row_count) < 0.9)
    model.fit(X, y, weights)
    predictions, constant = model.predict(X), np.average(y, weights=weights)
    if loss in ("logistic", "softmax"):
        predictions = model.predict_proba(X)
        constant = np.bincount(y.astype(int), weights) / weights.sum()
    elif loss == "p90":
        constant = np.quantile(y, 0.9, weights=weights, method="inverted_cdf")
    constants = np.broadcast_to(constant, predictions.shape)
    expected = [compute_loss(loss, y, values, weights) for values in (predictions, constants)]
    assert_allclose(parse_losses(model), expected, rtol=PRINTED_PRECISION)


def test_summary_loss_is_precise_enough_for_a_deviance_test(rng):
    X = rng.normal(size=(70_000, 4))
    y = rng.logistic(2, size=len(X)) < 0.3 * X[:, 0]
    model = clipcore.ClippedLogisticRegression().fit(X, y)
    expected_total = metrics.log_loss(y, model.predict_proba(X), normalize=False)
    assert parse_losses(model)[0] * len(y) == pytest.approx(expected_total, abs=0.1)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
def test_summary_includes_clipped_rows_in_full(rng, row_count):
    model, X, y = streams.generate_problem(rng, "tweedie", row_count, 4)
    weights, offset = rng.uniform(1, 2, row_count), rng.normal(0, 0.2, row_count)
    y[-5] = y.sum() / 5
    predictions = model.fit(X, y, weights, offset=offset).predict(X, offset)
    assert model.n_clipped_ >= 1
    totals = re.search(r"Predicted over actual: \S+ \((\S+) / (\S+)\)", str(model.summary()))
    expected = [weights @ predictions, weights @ y]
    assert_allclose([float(totals[1]), float(totals[2])], expected, rtol=PRINTED_PRECISION)
    exposure = np.exp(offset)
    null_predictions = exposure * (weights @ (y / exposure**0.5)) / (weights @ exposure**0.5)
    expected = [compute_loss("tweedie", y, p, weights) for p in (predictions, null_predictions)]
    assert_allclose(parse_losses(model), expected, rtol=PRINTED_PRECISION)


@pytest.mark.parametrize("is_clustered", [False, True])
@pytest.mark.parametrize("row_count", [3000, 80_000])
@pytest.mark.parametrize("loss", FAMILIES)
def test_standard_errors_match_statsmodels(rng, loss, row_count, is_clustered):
    model, X, y = streams.generate_problem(rng, loss, row_count, 14)
    clusters = None
    options = {"cov_type": "HC0"}
    if is_clustered:  # each row appears twice in its cluster
        X, y = X[::2].repeat(2, axis=0), y[::2].repeat(2)
        clusters = np.arange(row_count) // 4
        options = {"cov_type": "cluster", "cov_kwds": {"groups": clusters}}
    expected = sm.GLM(y, sm.add_constant(X, prepend=False), FAMILIES[loss]).fit(**options)
    model.fit(X, y, cluster=clusters)
    assert_allclose(model.standard_errors_, expected.bse, rtol=0.15 if is_clustered else 0.05)
    assert np.abs((streams.get_parameters(model) - expected.params) / expected.bse).max() < 0.01


def generate_panel(rng, row_count, worker_count, firm_count):
    """Return a frame and its targets. Even and odd workers have no firm in common."""
    workers = rng.permutation(row_count) % worker_count
    firms = 2 * rng.integers(firm_count // 2, size=row_count) + workers % 2
    frame = pd.DataFrame({"x": rng.normal(size=row_count), "worker": workers, "firm": firms})
    effects = rng.normal(size=worker_count)[workers] + rng.normal(size=firm_count)[firms]
    return frame, frame.x.to_numpy() + effects + rng.normal(size=row_count)


@pytest.fixture(scope="module")
def panel():
    """A fitted model, its rows, and their design matrix with a column for every level."""
    frame, y = generate_panel(np.random.default_rng(0), 60_000, 5000, 4400)
    model = clipcore.ClippedLinearRegression(categorical=["worker", "firm"]).fit(frame, y)
    indicators = [
        sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), frame[name])))
        for name in ("worker", "firm")
    ]
    return model, frame, y, sparse.hstack([frame[["x"]].to_numpy(), *indicators], "csr")


def test_two_way_fixed_effects_match_lsqr(panel):
    model, frame, y, design = panel
    expected = lsqr(design, y, atol=1e-12, btol=1e-12)[0]
    assert model.coef_[0] == pytest.approx(expected[0], abs=0.01 * model.standard_errors_[0])
    assert_allclose(model.predict(frame), design @ expected, atol=0.01)


def test_two_way_fixed_effects_contrast_has_a_standard_error(panel):
    model, _, _, design = panel
    contrast = np.zeros(design.shape[1])
    contrast[[1 + 2, 1 + 4]] = 1, -1
    # With unit noise, the error is the norm of the shortest u with design.T @ u = contrast.
    expected = np.linalg.norm(lsqr(design.T, contrast, atol=1e-10, btol=1e-10)[0])
    actual = model.contrast({"worker[2]": 1, "worker[4]": -1}).std_error
    assert actual == pytest.approx(expected, rel=0.35)  # a sandwich on 24 rows is noisy
    assert model.contrast({"x": 2}).std_error == pytest.approx(2 * model.standard_errors_[0])


def test_contrast_between_disconnected_workers_is_not_estimable(panel):
    assert np.isnan(panel[0].contrast({"worker[2]": 1, "worker[3]": -1}).std_error)


def test_slope_standard_error_beside_26000_fixed_effects(rng):
    frame, y = generate_panel(rng, 200_000, 20_000, 6000)
    model = clipcore.ClippedLinearRegression(categorical=["worker", "firm"]).fit(frame, y)
    assert model.standard_errors_[0] == pytest.approx((200_000 - 26_000) ** -0.5, rel=0.05)
