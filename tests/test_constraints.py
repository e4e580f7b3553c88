"""Constrained estimators, on columns of unequal scales."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, lsq_linear, minimize
from scipy.special import expit, log_softmax
from sklearn import linear_model, metrics

import clipcore
from clipcore import sets

rng = np.random.default_rng(0)
X = (rng.normal(size=(12_000, 5)) + rng.normal(size=(12_000, 1))) * np.logspace(-2, 2, 5)
X -= X.mean(axis=0)
SCORE = X / X.std(axis=0) @ [1, -1, 0.5, -0.5, 1]
Y = SCORE + rng.normal(size=len(X))
GRAM, PULL, ONES = X.T @ X, X.T @ Y, np.ones(5)


def ball_optimum(radius):
    def ridge(log_penalty):
        return np.linalg.solve(GRAM + np.exp(log_penalty) * np.eye(5), PULL)

    return ridge(brentq(lambda t: np.linalg.norm(ridge(t)) - radius, -20, 40))


def plane_optimum(total):
    system = np.block([[GRAM, ONES[:, None]], [ONES, 0]])
    return np.linalg.solve(system, np.append(PULL, total))[:5]


def simplex_optimum():
    heavy = np.vstack([X, 1e6 * ONES]), np.append(Y, 1e6)
    return lsq_linear(*heavy, (0, np.inf), "bvls").x


LASSO = linear_model.Lasso(0.05, tol=1e-12, max_iter=10**5).fit(X, Y).coef_
OPTIMA = [
    (sets.NonNegative(), lsq_linear(X, Y, (0, np.inf), "bvls").x),
    (sets.Box(-0.1, 2), lsq_linear(X, Y, (-0.1, 2), "bvls").x),
    (sets.Ball(1), ball_optimum(1)),
    (sets.L1Ball(np.abs(LASSO).sum()), LASSO),
    (sets.Simplex(), simplex_optimum()),
    (sets.HalfSpace(ONES, -5), plane_optimum(-5)),
    (sets.Affine(ONES, 200), plane_optimum(200)),
]


@pytest.mark.parametrize("convex_set, optimum", OPTIMA, ids=lambda item: type(item).__name__)
@pytest.mark.parametrize("way", ["full", "function", "diagonal"])
def test_least_squares_reaches_the_optimum(convex_set, optimum, way):
    model = clipcore.ClippedLinearRegression(
        constraint=convex_set.project if way == "function" else convex_set,
        preconditioner="diagonal" if way == "diagonal" else "full",
    ).fit(X, Y + 100)
    assert_allclose(convex_set.project(model.coef_), model.coef_, atol=1e-12)
    ratio = np.var(Y - X @ model.coef_) / np.var(Y - X @ optimum)
    assert ratio < (1.01 if way == "diagonal" else 1.0001)
    assert model.intercept_ == pytest.approx(100, abs=0.1)


def test_non_negative_logistic():
    y, Z = rng.random(len(X)) < expit(SCORE), X / X.std(axis=0)
    best = minimize(
        lambda x: metrics.log_loss(y, expit(Z @ x[:5] + x[5])),
        np.zeros(6),
        bounds=[(0, None)] * 5 + [(None, None)],
    )
    model = clipcore.ClippedLogisticRegression(constraint=sets.NonNegative()).fit(X, y)
    assert model.coef_.min() == 0
    assert metrics.log_loss(y, model.predict_proba(X)) < 1.0005 * best.fun


def test_a_constraint_binds_each_class():
    model = clipcore.ClippedLogisticRegression(constraint=sets.Ball(0.5))
    rows, y, spreads = X[:2000], np.digitize(Y[:2000], [-1, 1]), X.std(axis=0)

    def loss(x):
        scores = rows @ (x[3:].reshape(3, 5) / spreads).T + x[:3]
        return -log_softmax(scores, axis=1)[np.arange(len(y)), y].mean()

    def room(x):
        return 0.25 - np.sum((x[3:].reshape(3, 5) / spreads) ** 2, axis=1)

    best = minimize(loss, np.zeros(18), constraints={"type": "ineq", "fun": room}, tol=1e-9)
    assert np.linalg.norm(model.fit(rows, y).coef_, axis=1).max() == pytest.approx(0.5)
    assert metrics.log_loss(y, model.predict_proba(rows)) == pytest.approx(best.fun, rel=1e-4)


def test_the_mean_is_projected():
    model = clipcore.ClippedMean(constraint=sets.NonNegative()).fit([[1, -3], [3, -1], [2, -2]])
    assert_allclose(model.mean_, [2, 0])


def test_only_pinned_coefficients_lose_their_interval():
    model = clipcore.ClippedLinearRegression(constraint=sets.NonNegative()).fit(X, Y)
    pinned = lsq_linear(X, Y, (0, np.inf), "bvls").active_mask != 0
    assert list(np.isnan(model.standard_errors_)) == [*pinned, False]
    assert model.summary().count("constraint active") == pinned.sum() > 0
    assert np.isfinite(model.set_params(constraint=sets.Ball(1e3)).fit(X, Y).conf_int()).all()
    assert np.isnan(model.set_params(constraint=sets.Ball(1)).fit(X, Y).conf_int()[1]).all()


def test_a_constraint_of_the_wrong_width():
    with pytest.raises(ValueError, match="2 coordinates"):
        clipcore.ClippedLinearRegression(constraint=sets.Box([0, 0], [1, 1])).fit(X, Y)


def test_a_failing_projection_keeps_the_rows_done():
    broken = []

    def project(x):
        if broken:
            raise KeyError("from the user")
        return np.maximum(x, 0)

    model = clipcore.ClippedLinearRegression(constraint=project).partial_fit(X[:2000], Y[:2000])
    broken.append(True)
    rows, y = np.tile(X, (2, 1)), np.tile(Y, 2)  # enough to fill the sample
    with pytest.raises(KeyError, match="from the user"):
        model.partial_fit(rows[2000:], y[2000:])
    broken.clear()
    done = model.n_samples_seen_
    whole = clipcore.ClippedLinearRegression(constraint=project).partial_fit(rows, y)
    assert 2000 < done < len(y)
    assert_allclose(model.partial_fit(rows[done:], y[done:]).coef_, whole.coef_, atol=1e-6)
