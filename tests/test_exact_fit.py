"""The coefficients of `fit`, against `clipcore.reference` and other batch solvers."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import streams
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import datasets, linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVR

import clipcore
from clipcore import oracles, sets
from clipcore.reference.regression import clipped_regression
from clipcore.solvers import constraints
from clipcore.solvers.newton import quantile as quantile_module
from clipcore.solvers.newton._compiled import NewtonSolver, Penalty, Problem, create_loss
from clipcore.solvers.newton.options import Quadratic, SolverOptions
from clipcore.solvers.newton.rows import Features, Rows
from clipcore.solvers.newton.standardization import Standardization, TargetStatistics

Linear, Logistic = clipcore.ClippedLinearRegression, clipcore.ClippedLogisticRegression
Quantile, Tweedie = clipcore.ClippedQuantileRegression, clipcore.ClippedTweedieRegression
pytestmark = pytest.mark.filterwarnings("error", "ignore:'C' was deprecated:FutureWarning")

LOSSES = list(streams.LOSSES)
SMOOTH_LOSSES = [loss for loss in LOSSES if loss not in ("lad", "p90", "p99")]
SINGLE_OUTPUT_LOSSES = [loss for loss in LOSSES if loss != "softmax"]
MAX_TIGHT_ROWS = 16_384
RELATIVE_TOLERANCE = 1e-9  # up to MAX_TIGHT_ROWS
STANDARD_ERROR_TOLERANCE = 0.01  # at any size


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_matches_reference(model, loss, X, y, weights=None, **options):
    """`X` has a column for each term. A quantile's minimizer is not unique, so compare its loss."""
    oracle = streams.LOSSES[loss][1]
    reference = clipped_regression(oracle, X, y, weights, **options)
    actual = streams.get_parameters(model)
    expected = np.column_stack([reference.coef, reference.intercept])
    if isinstance(oracle, oracles.Quantile):
        is_kept = reference.factors > 0
        weights = reference.factors * (1 if weights is None else weights) * options.get("decay", 1)
        design, y = np.column_stack([X, np.ones(len(y))])[is_kept], y - options.get("offset", 0)
        actual_loss, expected_loss = (
            weights[is_kept] @ streams.row_losses(oracle, design @ parameters.T, y[is_kept])
            for parameters in (actual, expected)
        )
        assert actual_loss == pytest.approx(expected_loss, rel=RELATIVE_TOLERANCE, abs=1e-9)
    elif len(y) <= MAX_TIGHT_ROWS:
        assert_allclose(actual, expected, 0, RELATIVE_TOLERANCE * np.abs(expected).max())
    else:
        distances = np.abs(actual - expected) / model.standard_errors_
        assert distances.max() < STANDARD_ERROR_TOLERANCE


# Losses, sizes and row orders


@pytest.mark.parametrize("row_count", [60, 2000, MAX_TIGHT_ROWS, 20_000])
@pytest.mark.parametrize("loss", LOSSES)
def test_fit_matches_reference(rng, loss, row_count):
    model, X, y = streams.generate_problem(rng, loss, row_count)
    assert_matches_reference(model.fit(X, y), loss, X, y)
    assert model.n_passes_ == 1 and model.n_samples_seen_ == row_count


@pytest.mark.parametrize("seed", range(10))
def test_large_ordered_table_matches_reference(seed):
    loss, order = LOSSES[seed % len(LOSSES)], streams.ORDERS[1 + seed % 6]
    table = streams.draw(seed, 20_000, loss, order)
    distance, loss_ratio = streams.compare(table, streams.learn(table, "fit"), table.reference())
    if isinstance(table.oracle, oracles.Quantile):
        assert loss_ratio == pytest.approx(1, abs=1e-8), table.label
    else:
        assert distance < STANDARD_ERROR_TOLERANCE, table.label


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    loss=st.sampled_from(LOSSES),
    row_count=st.integers(300, 1200),
    column_count=st.integers(1, 18),
    memory_order=st.sampled_from("CF"),
    dtype=st.sampled_from([np.float64, np.float32]),
    is_weighted=st.booleans(),
)
def test_any_shape_matches_reference(
    seed, loss, row_count, column_count, memory_order, dtype, is_weighted
):
    rng = np.random.default_rng(seed)
    model, X, y = streams.generate_problem(rng, loss, row_count, column_count)
    assume(len(np.unique(y)) >= max(streams.LOSSES[loss][1].outputs, 2))
    X = np.asarray(X * 10.0 ** rng.integers(-2, 3, column_count), dtype, memory_order)
    weights = rng.lognormal(0, 0.5, row_count) if is_weighted else None
    assert_matches_reference(model.fit(X, y, weights), loss, X, y, weights)


@pytest.fixture(params=clipcore.instruction_sets())
def instruction_set(request):
    previous = clipcore.instruction_set()
    clipcore.use_instruction_set(request.param)
    yield request.param
    clipcore.use_instruction_set(previous)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_instruction_set_matches_reference(rng, instruction_set, loss):
    model, X, y = streams.generate_problem(rng, loss, 1003, 11)
    codes, weights = rng.integers(5, size=len(y)), rng.uniform(0.5, 2, len(y))
    model.fit(pd.DataFrame(X).add_prefix("x").assign(key=pd.Categorical(codes)), y, weights)
    assert_matches_reference(model, loss, np.column_stack([X, np.eye(5)[codes, 1:]]), y, weights)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_rare_events_in_the_last_rows(rng, loss):
    model, X, _ = streams.generate_problem(rng, loss, 60_000)
    y = 1.0 * (np.arange(len(X)) >= len(X) - 15)
    assert_matches_reference(model.fit(X, y), loss, X, y)


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (3, 2), (5, 40), (30, 300)])
@pytest.mark.parametrize("loss", ["linear", "lad", "huber", "gamma"])
def test_no_more_rows_than_coefficients_are_interpolated(rng, loss, shape):
    model, X, y = streams.generate_problem(rng, loss, *shape)
    assert_allclose(model.fit(X, y).predict(X), y, rtol=1e-6, atol=1e-6)


# Weights, offsets and decay


@pytest.mark.parametrize("row_count", [1500, 24_000])
@pytest.mark.parametrize("loss", LOSSES)
def test_rows_of_zero_weight_are_ignored(rng, loss, row_count):
    model, X, y = streams.generate_problem(rng, loss, row_count)
    is_kept = rng.random(row_count) < 0.8
    weights = rng.lognormal(size=row_count) * is_kept
    X[~is_kept] = 1e30
    model.fit(X, y, weights)
    assert_matches_reference(model, loss, X[is_kept], y[is_kept], weights[is_kept])
    assert model.n_samples_seen_ == is_kept.sum()


@pytest.mark.parametrize("loss", SINGLE_OUTPUT_LOSSES)
def test_offsets(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 1500)
    offset = rng.normal(1, 0.3, len(y))
    assert_matches_reference(model.fit(X, y, offset=offset), loss, X, y, offset=offset)


@pytest.mark.parametrize("loss", LOSSES)
def test_frequency_weights_equal_repeated_rows(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 600)
    counts = rng.integers(4, size=len(y))
    model.set_params(frequency_weights=True).fit(X, y, counts)
    assert_matches_reference(model, loss, X.repeat(counts, axis=0), y.repeat(counts))


@pytest.mark.parametrize("has_timestamps", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_half_life(rng, loss, has_timestamps):
    model, X, y = streams.generate_problem(rng, loss, 1500)
    times = np.arange(len(y))
    if has_timestamps:
        times = np.sort(rng.integers(1500, size=len(y)))
        model.set_params(half_life=timedelta(seconds=400))
        model.fit(X, y, time=pd.to_datetime(1_700_000_000 + times, unit="s"))
    else:
        model.set_params(half_life=400).fit(X, y)
    assert_matches_reference(model, loss, X, y, decay=0.5 ** ((times[-1] - times) / 400))


# Columns


@pytest.mark.parametrize("loss", LOSSES)
def test_categories_and_interactions_equal_their_dense_columns(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 3000, 2)
    shop, day = rng.integers(3, size=len(y)), np.sort(rng.integers(12, size=len(y)))
    frame = pd.DataFrame(X, columns=["a", "b"])
    frame = frame.assign(shop=pd.Categorical(shop), day=pd.Categorical(day))
    model.set_params(interactions=[("shop", "a"), ("a", "b")]).fit(frame, y)
    shops, days = np.eye(3)[shop, 1:], np.eye(12)[day, 1:]
    design = np.column_stack([X, shops, days, shops * X[:, :1], X.prod(axis=1)])
    assert_matches_reference(model, loss, design, y)


def test_interaction_with_epoch_seconds(rng):
    seconds, is_second_arm = rng.normal(0, 100, 10_000).round(3), rng.random(10_000) < 0.5
    frame = pd.DataFrame({"time": 1.7e9 + seconds, "arm": np.where(is_second_arm, "b", "a")})
    y = seconds * (0.01 + 0.01 * is_second_arm) + rng.normal(size=len(frame))
    model = Linear(interactions=[("arm", "time")]).fit(frame, y)
    design = np.column_stack([seconds, is_second_arm, seconds * is_second_arm, np.ones(len(y))])
    expected = sm.OLS(y, design).fit(cov_type="HC1")
    assert_allclose(model.coef_[[0, 2]], expected.params[[0, 2]], rtol=1e-6)
    assert_allclose(model.standard_errors_[[0, 2]], expected.bse[[0, 2]], rtol=0.02)
    assert_allclose(model.predict(frame), expected.fittedvalues, atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_rows(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 2000, 12)
    X[:, 1:] *= rng.random((len(y), 11)) < 0.2
    assert_matches_reference(model.fit(sparse.csr_array(X), y), loss, X, y)


@pytest.mark.parametrize("loss", LOSSES)
def test_missing_indicator(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 2000, 2)
    is_missing = rng.random(len(y)) < 0.2
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(is_missing, np.nan, X[:, 1])})
    model.set_params(missing="indicator").fit(frame, y)
    assert_matches_reference(model, loss, np.column_stack([frame.fillna(0), is_missing]), y)


# Penalties and constraints


@pytest.mark.parametrize("alpha", [1e-4, 1])
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_ridge_penalty(rng, loss, alpha):
    model, X, y = streams.generate_problem(rng, loss, 1500)
    X *= [0.1, 1, 30]
    assert_matches_reference(model.set_params(alpha=alpha).fit(X, y), loss, X, y, alpha=alpha)


def test_penalized_median_matches_support_vector_regression(rng):
    _, X, y = streams.generate_problem(rng, "lad", 301)
    # The pinball loss at 0.5 is half of the absolute loss.
    expected = SVR(kernel="linear", C=0.5 / (0.1 * len(y)), epsilon=0, tol=1e-9).fit(X, y)
    assert_allclose(Quantile(0.5, alpha=0.1).fit(X, y).coef_, expected.coef_[0], atol=1e-5)


def test_huber_with_small_alpha_and_little_noise():
    X, y = datasets.make_regression(1000, 5, noise=1, random_state=0)
    model = clipcore.ClippedHuberRegression(alpha=0.01).fit(X, y)
    assert model.score(X, y) > 0.999
    assert_matches_reference(model, "huber", X, y, alpha=0.01)


@pytest.mark.parametrize("row_count", [500, 30_000])
def test_box_constraint_matches_bounded_least_squares(rng, row_count):
    X = rng.normal(size=(row_count, 4)) + rng.normal(size=(row_count, 1))
    y = X @ [1, -1, 0.2, 0] + rng.normal(size=row_count)
    expected = optimize.lsq_linear(X - X.mean(axis=0), y - y.mean(), (-0.5, 0.5), "bvls").x
    assert_allclose(Linear(constraint=sets.Box(-0.5, 0.5)).fit(X, y).coef_, expected, atol=1e-5)


@pytest.mark.parametrize("loss", SINGLE_OUTPUT_LOSSES)
def test_active_constraint_equals_omitting_the_column(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 4000, 2)
    X[:, 1] *= -1
    expected = clone(model).fit(X[:, :1], y)
    model.set_params(constraint=sets.NonNegative()).fit(X, y)
    assert_allclose(np.ravel(model.coef_), [expected.coef_.item(), 0], atol=1e-3)


# Quantiles


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.99])
def test_quantile_of_one_category_is_a_weighted_selection(rng, quantile):
    codes, weights = rng.integers(300, size=20_000), rng.lognormal(size=20_000)
    y = rng.lognormal(size=len(codes)) * (1 + codes % 7)
    model = Quantile(quantile).fit(pd.DataFrame({"key": pd.Categorical(codes)}), y, weights)
    expected = [
        np.quantile(y[codes == k], quantile, weights=weights[codes == k], method="inverted_cdf")
        for k in range(300)
    ]
    assert_allclose(model.intercept_ + np.append(0, model.coef_), expected, rtol=1e-12)
    assert model.n_iter_ == 1


@pytest.mark.parametrize("is_sorted", [False, True])
def test_large_quantile_fit_solves_only_small_subproblems(rng, monkeypatch, is_sorted):
    row_counts, create_solver = [], quantile_module.InteriorPointSolver

    def record_row_count(problem, *arguments):
        row_counts.append(problem.rows.count)
        return create_solver(problem, *arguments)

    monkeypatch.setattr(quantile_module, "InteriorPointSolver", record_row_count)
    model, X, y = streams.generate_problem(rng, "p90", 40_000)
    order = y.argsort() if is_sorted else np.arange(len(y))
    assert_matches_reference(model.fit(X[order], y[order]), "p90", X, y)
    assert 0 < max(row_counts) < len(y) / 4


@pytest.mark.parametrize("row_count", [2000, 50_000])
def test_median_of_tied_counts_is_an_integer(rng, row_count):
    arm = rng.integers(2, size=row_count)
    y = rng.poisson(np.where(arm, 2.5, 1.8))
    expected = [np.median(y[arm == 0]), np.median(y[arm == 1])]
    assert_allclose(Quantile().fit(arm[:, None], y).predict([[0], [1]]), expected, rtol=1e-12)


# Rows that the pilot subsample does not include


@pytest.mark.parametrize("row", [77_777, 99_999])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("loss", ["linear", "logistic", "huber", "p90"])
def test_late_nonfinite_feature_is_reported(rng, loss, value, row):
    model, X, y = streams.generate_problem(rng, loss, 100_000)
    X[row, 1] = value
    with pytest.raises(ValueError, match=f"{row}|{row:,}"):
        model.fit(X, y)


@pytest.mark.parametrize("value", [5e3, 1e12, -1e300])
@pytest.mark.parametrize("loss", ["linear", "logistic", "poisson"])
def test_late_feature_outlier_is_dropped(rng, loss, value):
    model, X, y = streams.generate_problem(rng, loss, 100_000)
    expected = streams.get_parameters(
        clone(model).fit(np.delete(X, 77_777, 0), np.delete(y, 77_777))
    )
    X[77_777, 1] = value
    distances = np.abs(streams.get_parameters(model.fit(X, y)) - expected) / model.standard_errors_
    assert distances.max() < 2 * STANDARD_ERROR_TOLERANCE
    assert 77_777 in model.influential_rows()["row"]


@pytest.mark.parametrize("loss", ["linear", "poisson"])
def test_late_target_outlier_is_clipped(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 100_000)
    y[77_777] = 1e5
    assert_matches_reference(model.fit(X, y), loss, X, y)
    assert model.n_clipped_ >= 1


# Matrix-free fits


@pytest.mark.parametrize("loss", ["linear", "logistic"])
def test_600_dense_columns(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 6000, 600)
    peer = linear_model.Ridge(0)
    if loss == "logistic":
        peer = linear_model.LogisticRegression(C=1e12, tol=1e-9, solver="newton-cholesky")
    differences = streams.get_parameters(model.fit(X, y)) - streams.get_parameters(peer.fit(X, y))
    assert np.abs(differences / model.standard_errors_).max() < STANDARD_ERROR_TOLERANCE


def test_60_classes(rng):
    X = rng.normal(size=(4000, 10))
    y = (X @ rng.normal(0, 0.3, (10, 60)) + rng.gumbel(size=(len(X), 60))).argmax(axis=1)
    model = Logistic().fit(X, y)
    peer = linear_model.LogisticRegression(C=1e12, tol=1e-9, max_iter=1000).fit(X, y)
    differences = streams.get_parameters(model) - streams.get_parameters(peer)
    assert np.abs(differences / model.standard_errors_).max() < STANDARD_ERROR_TOLERANCE


# Convergence


@pytest.mark.parametrize("loss", LOSSES)
def test_iteration_count_is_reported(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 1000)
    assert not hasattr(model, "n_iter_")
    assert isinstance(model.fit(X, y).n_iter_, int)
    assert (1 if loss == "linear" else 2) <= model.n_iter_ < 100


def test_nonconvergence_warns(rng, monkeypatch):
    monkeypatch.setattr(constraints, "MOST_TURNS", 3)
    X = rng.normal(size=(500, 5)) + 3 * rng.normal(size=(500, 1))
    with pytest.warns(ConvergenceWarning):
        Linear(constraint=sets.NonNegative()).fit(X, X @ [1, -1, 1, -1, 1])


# The solver's optional quadratic


def solve_least_squares(X, y, quadratic=None):
    """Return the solver and its coefficients, in unstandardized units."""
    row_count, dense_count = X.shape
    rows = Rows(Features(row_count, X, np.ones(dense_count + 1, bool)), y)
    units = Standardization(np.zeros(dense_count), np.ones(dense_count + 1))
    problem = Problem(rows, units, create_loss(oracles.Squared()))
    solver = NewtonSolver(
        problem,
        Penalty(problem, np.zeros(dense_count + 1), quadratic),
        TargetStatistics(row_count, row_count, row_count, 1e-20),
        SolverOptions(is_clipped=False, is_direct=True, is_tight=True),
    )
    coef, is_converged = solver.solve(np.zeros(dense_count + 1))
    assert is_converged
    return solver, coef


@pytest.mark.parametrize("is_at_minimum", [True, False])
def test_quadratic_replaces_rows_in_least_squares(rng, is_at_minimum):
    _, X, y = streams.generate_problem(rng, "linear", 900)
    y[400:] += 2 * X[400:, 0] + 1
    design = np.column_stack([X, np.ones(len(y))])
    solver, point = solve_least_squares(X[400:], y[400:])
    point = point if is_at_minimum else rng.normal(size=4)
    gradient = (design[400:] @ point - y[400:]) @ design[400:]
    quadratic = Quadratic(point, gradient, solver.get_hessian()[0])
    actual = solve_least_squares(X[:400], y[:400], quadratic)[1]
    assert_allclose(actual, np.linalg.lstsq(design, y)[0], rtol=RELATIVE_TOLERANCE)


def test_cubic_in_calendar_year_equals_the_centered_cubic():
    rng = np.random.default_rng(0)
    years = rng.uniform(1990, 2025, (30_000, 1))
    y = rng.poisson(np.exp(np.sin(years[:, 0] / 8)))
    raw, centered = years ** [1, 2, 3], (years - 2007) ** [1, 2, 3]
    expected = Tweedie(1).fit(centered, y).predict(centered)
    predictions = Tweedie(1).fit(raw, y).predict(raw)
    assert_allclose(predictions, expected, rtol=1e-3)


@pytest.mark.parametrize("estimator", ["ClippedHuberRegression", "ClippedLADRegression"])
def test_start_and_end_timestamps_give_the_effect_of_duration(estimator):
    rng = np.random.default_rng(0)
    starts, durations = 1.7e9 + 3e7 * rng.random(5000), rng.exponential(30, 5000)
    y = durations / 60 + rng.standard_t(3, 5000)
    expected = getattr(clipcore, estimator)().fit(np.c_[starts, durations], y).coef_[1]
    model = getattr(clipcore, estimator)().fit(np.c_[starts, starts + durations], y)
    assert model.coef_[1] == pytest.approx(expected, rel=0.02)


def test_slopes_of_small_levels_do_not_trigger_a_restart():
    rng = np.random.default_rng(5)
    x = rng.normal(size=1500)
    X = pd.DataFrame({"x": x, "g": pd.Categorical(np.minimum(rng.zipf(1.5, 1500), 60))})
    y = rng.poisson(np.exp(0.3 * x + 0.4))
    model = Tweedie(1, interactions=[("g", "x")]).fit(X, y)
    assert model.predict(X).max() <= y.max()


@pytest.mark.parametrize("seed", [3, 71])
def test_cauchy_feature_reaches_the_root_of_the_reference(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.standard_cauchy(3000), rng.normal(size=3000)]
    y = np.random.default_rng(1).gamma(2, np.exp(0.3 * X[:, 1] - 2 * np.tanh(X[:, 0] / 3)) / 2)
    expected = clipped_regression(oracles.Tweedie(2), X, y).coef[0]
    model = Tweedie(2).fit(X, y)
    assert_allclose(model.coef_, expected, rtol=1e-4)


def test_constrained_start_is_near_in_standardized_units():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(3000, 4))
    y = rng.poisson(np.exp(X @ [0.5, -0.3, 0.2, 0]))
    model = Tweedie(1, constraint=sets.Simplex())
    assert model.fit(X * [1e-3, 1e3, 1, 1], y).n_iter_ < 20


def test_last_step_does_not_undo_a_separation():
    table = streams.draw(307, 5)
    probabilities = streams.learn(table, "fit").predict_proba(table.X)
    assert_allclose(probabilities, np.eye(3)[table.y.astype(int)], atol=1e-6)
