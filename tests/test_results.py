"""Tests, contrasts, clusters, counts, repeated reading and influential rows."""

import copy
import json
import pickle
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import clipcore
import clipcore.dask
from clipcore import (
    ClippedLinearRegression,
    ClippedLogisticRegression,
    ClippedMean,
    ClippedTweedieRegression,
)
from clipcore.cli import main
from clipcore.data.clusters import cluster_keys
from clipcore.inference import sequential
from clipcore.inference.plot import plot
from clipcore.inference.results import Results
from clipcore.inference.summary import summarise
from clipcore.methods.estimate import Estimate
from clipcore.model import Model

N = 20_000
FEATURES = ["arm", "x"]
ORDER = ["arm[T.B]", "arm[T.C]", "x", "Intercept"]
SENTINEL_ROWS = np.arange(20) * 997 + 40


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    user = rng.integers(2000, size=N)
    arm, habit = np.array(list("ABC"))[user % 3], rng.normal(size=2000)[user]
    x = rng.normal(size=N)
    y = 0.05 * (arm == "B") + 0.3 * x + habit + rng.normal(size=N)
    count = rng.poisson(np.exp(0.3 * x + 0.1 * (arm == "B")))
    return pd.DataFrame({"user": user, "arm": arm, "x": x, "y": y, "count": count})


def clustered_errors(values, groups, weights=1.0):
    fit = sm.WLS(np.asarray(values), np.ones(len(values)), weights)
    return fit.fit(cov_type="cluster", cov_kwds={"groups": np.asarray(groups)}).bse


@pytest.mark.parametrize(
    ("model", "family", "target"),
    [
        (ClippedLinearRegression(), sm.families.Gaussian(), "y"),
        (ClippedTweedieRegression(1), sm.families.Poisson(), "count"),
        (ClippedLogisticRegression(), sm.families.Binomial(), "bought"),
    ],
)
def test_table_covariance_and_contrast(visits, model, family, target):
    visits = visits.assign(bought=(visits.y > 1).astype(int))
    truth = smf.glm(f"{target} ~ arm + x", visits, family=family).fit(cov_type="HC0")
    table = model.fit(visits[FEATURES], visits[target]).coef_table()
    assert list(table) == ["term", "estimate", "std_error", "p_value", "low", "high"]
    assert table["term"].tolist() == ["arm[B]", "arm[C]", "x", "intercept"]
    errors = truth.bse[ORDER].to_numpy()
    assert_allclose(table["std_error"], errors, rtol=0.03)
    assert_allclose(table["p_value"], truth.pvalues[ORDER], atol=0.03)
    assert_allclose(table["low"] / errors, truth.conf_int()[0][ORDER] / errors, atol=0.15)
    gaps = (model.covariance_ - truth.cov_params().loc[ORDER, ORDER]) / np.outer(errors, errors)
    assert_allclose(gaps, 0, atol=0.05)
    found, expected = model.contrast({"arm[B]": 1, "arm[C]": -1}), truth.t_test([0, 1, -1, 0])
    assert found.estimate == pytest.approx(expected.effect.item(), abs=0.1 * found.std_error)
    assert found.std_error == pytest.approx(expected.sd.item(), rel=0.03)
    assert found.p_value == pytest.approx(expected.pvalue, abs=0.03)


@pytest.mark.parametrize("sequential", [False, True])
@pytest.mark.parametrize("preconditioner", ["full", "diagonal"])
def test_an_interval_ends_at_zero_at_its_p_value(visits, preconditioner, sequential):
    X = np.column_stack([visits.x, np.arange(N) % 2 - 0.5])
    model = ClippedLinearRegression(preconditioner=preconditioner).fit(X, visits.y)
    table = model.coef_table()
    shift = np.ptp(model.conf_int(0.9, sequential)[1]) / 2 - table["estimate"][1]
    model.fit(X, visits.y + shift * X[:, 1])
    p_value = model.contrast({"x1": 1}, sequential=sequential).p_value
    low, high = model.conf_int(1 - p_value, sequential)[1]
    assert low == pytest.approx(0, abs=0.03 * high)


@pytest.mark.parametrize("rows_a_day", [100, 10_000, 10**6, 10**9])
def test_daily_reading(rows_a_day):
    days = np.arange(1, 15)
    z = np.random.default_rng(0).normal(size=(100_000, 14)).cumsum(axis=1) / np.sqrt(days)
    bounds = np.array([sequential.bound(0.95, rows_a_day * day) for day in days])
    assert (abs(z) > 1.96).any(axis=1).mean() > 0.2
    assert (abs(z) > bounds).any(axis=1).mean() < 0.05
    assert bounds.max() < 1.9 * 1.96


def test_sequential_intervals_of_a_mean(visits):
    model = ClippedMean().fit(visits[["y"]])
    assert 1.8 < np.ptp(model.conf_int(sequential=True)) / np.ptp(model.conf_int()) < 1.9
    assert "sequential" in model.summary(sequential=True)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("d", [1, 2, 8])
def test_the_covariance_of_means(d, weighted, tmp_path):
    rng = np.random.default_rng(d)
    X = 1e8 + rng.normal(size=(N, d)) @ rng.normal(size=(d, d))
    w = rng.uniform(1, 2, N) if weighted else np.ones(N)
    pulls = w[:, None] * (X - np.average(X, axis=0, weights=w))
    truth = pulls.T @ pulls / (w.sum() ** 2 - w @ w)
    parts = [(X[rows], None, w[rows] if weighted else None) for rows in np.split(np.arange(N), 2)]
    whole = ClippedMean().fit(X, sample_weight=w if weighted else None)
    ClippedMean().fit(*parts[0]).save(tmp_path / "half")
    resumed = clipcore.load(tmp_path / "half").partial_fit(*parts[1])
    for model in [whole, resumed, clipcore.merge(ClippedMean().fit(*part) for part in parts)]:
        assert_allclose(model.covariance_, truth, atol=1e-5 * truth.max())


def test_a_contrast_of_means_is_the_paired_test(visits):
    pairs = pd.DataFrame({"before": visits.y, "after": visits.y + 0.01 * visits.x})
    found = ClippedMean().fit(pairs).contrast({"after": 1, "before": -1})
    truth = scipy.stats.ttest_rel(pairs.after, pairs.before)
    assert_allclose(found[2:], [truth.pvalue, *truth.confidence_interval()], rtol=1e-6)


def test_wide_means_have_variances_only():
    model = ClippedMean().fit(np.random.default_rng(0).normal(size=(50, 9)))
    assert_allclose(np.diag(model.covariance_), model.standard_errors_**2)
    assert np.isnan(model.contrast({"x0": 1, "x1": 1})[1:]).all()
    with pytest.raises(ValueError, match="up to 4,096"):
        _ = ClippedMean().fit(np.eye(3, 5000)).covariance_


def test_a_cluster_has_one_key_in_every_form():
    values = [7, -3, 0, 2**53 + 1]
    texts = [str(value) for value in values]
    forms = [texts, np.array(texts), pd.Series(texts), pd.Categorical(values), pa.array(texts)]
    forms += [pl.Series(values), pl.Series(texts), pa.array(values), pd.array(values, "Int64")]
    keys = cluster_keys(np.array(values))
    for form in [values, *forms]:
        assert_array_equal(cluster_keys(form), keys)
    for dtype in (np.int8, np.float32):
        assert_array_equal(cluster_keys(np.array(values[:3], dtype)), keys[:3])
    assert keys[2] == np.uint64(0xE220A8397B1DCDAF).view(np.int64)  # SplitMix64's first number
    names = ["ann", "07", "7", "--7", "-0", "0", "é", "9" * 20, "a" * 8, "a" * 9, "a" * 40]
    assert len(set(cluster_keys(names))) == len(names)
    assert_array_equal(cluster_keys(names), [cluster_keys([name])[0] for name in names])


def fit_by(route, model, table, features, target, tmp_path):
    """Fit with clusters. The mean has no target."""

    def learn(model, part):
        return model.partial_fit(part[features], part.get(target), cluster=part.user)

    first, second = table[: N // 2], table[N // 2 :]
    if route == "fit":
        return model.fit(table[features], table.get(target), cluster=table.user)
    if route == "merge":
        return clipcore.merge(learn(copy.deepcopy(model), part) for part in (first, second))
    if route == "dask":
        frame = dd.from_pandas(table[[*features, "user", *filter(None, [target])]], npartitions=4)
        return clipcore.dask.fit(model, frame, target, cluster="user")
    first.to_csv(tmp_path / "first.csv")
    second.to_parquet(tmp_path / "second.parquet")
    model.set_params(keep_rows=True)
    model.fit_stream(tmp_path / "first.csv", target, features, cluster="user").save(tmp_path / "m")
    model = clipcore.load(tmp_path / "m")
    return (
        model.fit_stream(tmp_path / "second.parquet", target)
        if route == "files"
        else learn(model, second)
    )


ROUTES = pytest.mark.parametrize("route", ["fit", "merge", "dask", "files", "file, then frame"])


@ROUTES
def test_a_clustered_mean(visits, route, tmp_path):
    model = fit_by(route, ClippedMean(), visits, ["x", "y"], None, tmp_path)
    truth = [clustered_errors(visits[name], visits.user)[0] for name in "xy"]
    assert_allclose(model.standard_errors_, truth, rtol=1e-6)
    gap = clustered_errors(visits.x - visits.y, visits.user)
    assert_allclose(model.contrast({"x": 1, "y": -1}).std_error, gap, rtol=1e-6)


@ROUTES
def test_a_clustered_regression(visits, route, tmp_path):
    model = fit_by(route, ClippedLinearRegression(), visits, FEATURES, "y", tmp_path)
    truth = smf.ols("y ~ arm + x", visits).fit(cov_type="cluster", cov_kwds={"groups": visits.user})
    assert_allclose(model.standard_errors_, truth.bse[ORDER], rtol=0.03)


def test_a_clustered_mean_drops_sentinels_and_saves_no_cluster(visits):
    y, weights = visits.y.to_numpy(copy=True), 1 + visits["count"].to_numpy() % 3
    y[SENTINEL_ROWS] = 1e20
    model, real = ClippedMean().fit(y, sample_weight=weights, cluster=visits.user), y < 1e20
    truth = clustered_errors(y[real], visits.user[real], weights[real])
    assert_allclose(model.standard_errors_, truth, rtol=1e-6)
    saved = pickle.dumps(model)
    assert len(saved) < 5000
    assert_allclose(pickle.loads(saved).conf_int(), model.conf_int(), rtol=1e-12)


@pytest.mark.parametrize("kind", [ClippedMean, ClippedLinearRegression])
def test_bad_clusters_leave_the_model_as_it_was(visits, kind):
    X, y, user = visits[["x"]].to_numpy(), visits.y.to_numpy(), visits.user
    plain, clustered = kind().fit(X, y), kind().fit(X, y, cluster=user)
    before = plain.summary(), clustered.summary()
    for model, cluster, message in [
        (plain, user, "have no clusters"),
        (clustered, None, "need a cluster too"),
        (clustered, user[1:], "cluster has shape"),
        (clustered, user.mask(user.index == 5), "cluster is missing at row 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X, y, cluster=cluster)
    with pytest.raises(ValueError, match="cluster"):
        clipcore.merge([plain, clustered])
    assert (plain.summary(), clustered.summary()) == before
    assert np.isnan(kind().fit(X, y, cluster=np.zeros(N)).standard_errors_).all()


@pytest.mark.parametrize("most", [3, 90, 3000])
@pytest.mark.parametrize("size", [6, 3000])
def test_a_mean_of_counts_is_that_of_their_rows(size, most):
    rng = np.random.default_rng(size + most)
    X, counts = 1e6 + rng.lognormal(size=(size, 2)), rng.integers(1, most + 1, size)
    X[3, 0], counts[3] = 1e6 + 5000, 2
    model = ClippedMean(frequency_weights=True).fit(X, sample_weight=counts)
    rows = ClippedMean().fit(X.repeat(counts, axis=0))
    assert model.n_samples_seen_ == size
    assert_allclose(model.conf_int() - 1e6, rows.conf_int() - 1e6, rtol=1e-3)
    assert_allclose(model.covariance_, rows.covariance_, atol=1e-3 * rows.covariance_.max())
    with pytest.raises(ValueError, match="whole numbers"):
        model.partial_fit(X, sample_weight=counts + 0.5)


def test_a_regression_of_counts(visits):
    cells = visits.groupby(["arm", "count"]).size().reset_index(name="n")
    model = ClippedTweedieRegression(1, frequency_weights=True)
    model.fit(cells[["arm"]], cells["count"], cells.n)
    truth = smf.poisson("count ~ arm", visits).fit(cov_type="HC0", disp=False)
    assert_allclose(model.standard_errors_, np.roll(truth.bse, -1), rtol=0.03)
    assert f"{np.exp(model.coef_[0]):.4g}" in model.summary().splitlines()[2]
    assert "Predicted over actual: 1.000" in model.summary()


@pytest.mark.parametrize("route", ["fit", "rows", "files", "dask"])
@pytest.mark.parametrize(
    ("kind", "column", "unit"),
    [
        (ClippedMean, "y", 1),
        (ClippedMean, "y", 10_000),
        (ClippedLinearRegression, "x", 1),
        (ClippedLinearRegression, "y", 1),
    ],
)
def test_sentinels_are_named(visits, kind, column, unit, route, tmp_path):
    table, model = unit * visits[["x", "y"]].assign(w=1.0), kind()
    table.loc[SENTINEL_ROWS, column] = 999999999
    table.loc[[5, 6000], "w"] = 0
    features, target = (["x", "y"], None) if kind is ClippedMean else (["x"], "y")
    if route == "fit":
        model.fit(table[features], table.y, table.w)
    elif route == "rows":
        for k, part in enumerate(np.split(table.to_numpy(), 10)):
            X = part[:, : len(features)]
            model.partial_fit(X.tolist() if k % 4 == 0 else X, part[:, 1], part[:, 2])
        column = f"x{features.index(column)}" if column in features else column
    elif route == "dask":
        dd.from_pandas(table, npartitions=7).to_parquet(tmp_path, write_index=False)
        clipcore.dask.fit(model, dd.read_parquet(tmp_path), target, "w")
    else:
        table.loc[[9, 12_000], "x"] = np.nan
        paths = [tmp_path / f"{k}.csv" for k in range(4)]
        for k, path in enumerate(paths):
            table[k * N // 4 : (k + 1) * N // 4].to_csv(path)
        for some in (paths[:2], paths[2:]):
            with pytest.warns(UserWarning, match="skipped 1 row"):
                model.fit_stream(some, target, features, "w")
    found = model.influential_rows()
    assert_array_equal(np.sort(found["row"][:20]), SENTINEL_ROWS)
    assert set(found["column"][:20]) == {column}
    assert f"Influential rows: 20 in {column!r}" in model.summary()


def test_a_rows_influence_on_a_mean(visits):
    y = visits.y.to_numpy(copy=True)
    assert not len(ClippedMean().fit(y).influential_rows()["row"])
    y[17] = 5000
    model = ClippedMean().fit(y)
    found = model.influential_rows()
    assert (found["row"].tolist(), found["clipped"].tolist()) == ([17], [True])
    shift = y.mean() - np.delete(y, 17).mean()
    assert_allclose(found["influence"], shift / model.standard_errors_, rtol=0.01)


class OpenBelow(Estimate):
    freedom = np.inf

    def standard_errors(self):
        return np.ones((1, 3))

    def variance_of(self, weights):
        return float(np.square(weights).sum())

    def open_sides(self):
        return np.array([[-1, 0, 0]])

    def centres(self):
        return np.array([[-3.0, 1, 0]])


def test_an_open_side():
    estimate = OpenBelow(Model("linear").settings, np.array([[-20.0, 1]]), np.zeros(1), 100, 0)
    schema = SimpleNamespace(term_names=lambda *_: ["a", "b"], target=None, is_clustered=False)
    results, z = Results(estimate, schema), scipy.stats.norm.ppf(0.975)
    assert_allclose(results.intervals(0.95)[0, 0], [-np.inf, z - 3])
    expected = 21, np.inf, 2 * scipy.stats.norm.sf(4 / 2**0.5), 4 - z * 2**0.5, np.inf
    assert_allclose(results.contrast({"b": 1, "a": -1}, 0.95, False), expected)
    assert results.contrast({"a": 1, "b": 30}, 0.95, False).p_value == 1
    assert "no lower limit: a (a class is separated" in summarise("", results, 0.95, False, 9, "")
    ax = plot(results, 0.95, False, None, Figure().subplots())
    assert_allclose(ax.collections[0].get_segments()[1][:, 0], [1 - z, 1 + z])
    assert np.isfinite(ax.get_xlim()).all()


def test_bad_contrasts(visits):
    model = ClippedLinearRegression().fit(visits[FEATURES], visits.y)
    for weights, message in [
        ({"arm[A]": 1}, "first level"),
        ({"x": 0}, "not 0"),
        ({"x": np.nan}, "weight of 'x'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.contrast(weights)


def test_a_long_summary_and_its_html():
    names = ["<script>$^^$", *(f"c{j}" for j in range(99))]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 100)), columns=names)
    frame.iloc[3, 0] = 1e20
    model = ClippedMean().fit(frame)
    assert "50 more" in model.summary() and "c50" not in model.summary()
    assert "c50" in model.summary(max_terms=None)
    html = model.summary()._repr_html_()
    assert "<script>" not in html and html.count("&lt;script&gt;") == 2
    model.plot(terms=names[:2], ax=Figure().subplots()).figure.draw_without_rendering()


def test_the_command_line(visits, tmp_path, capsys):
    visits.to_csv(tmp_path / "visits.csv")
    arguments = ["fit", str(tmp_path / "visits.csv"), "--model", "mean", "--features", "x,y"]
    arguments += ["--cluster", "user", "--weight", "count", "--frequency-weights"]
    assert main([*arguments, "--contrast", "x=1,y=-1", "--sequential", "--json"]) == 0
    found, rows = (
        json.loads(capsys.readouterr().out),
        visits.loc[visits.index.repeat(visits["count"])],
    )
    truth = [clustered_errors(values, rows.user)[0] for values in (rows.x, rows.y, rows.x - rows.y)]
    contrast = found["contrasts"][0]
    assert_allclose([*found["coef_table"]["std_error"], contrast["std_error"]], truth, rtol=1e-3)
    assert_allclose(np.diag(found["covariance"]), np.square(truth[:2]), rtol=1e-3)
    assert 1.8 < (contrast["high"] - contrast["estimate"]) / (1.96 * truth[2]) < 1.9
    assert list(found["influential_rows"]) == ["row", "column", "influence", "clipped"]
