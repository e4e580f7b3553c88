"""The mean with a half-life, against its definition and against plain weighted averages."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import clipcore
from clipcore import ClippedMean
from clipcore.reference.mean import clipped_mean

N, CHANGE = 12_000, 4000
LATER = np.arange(N) >= CHANGE
STREAMS = {
    "normal": lambda rng: 1.7e9 + rng.normal(size=N),
    "pareto": lambda rng: rng.pareto(1.5, N),
    "ties": lambda rng: 1.0 * rng.poisson(0.7, N),
    "rare": lambda rng: rng.lognormal(0, 1.5, N) * (rng.random(N) < 0.002),
    "thirtyfold": lambda rng: rng.lognormal(size=N) * np.where(LATER, 30, 1),
    "thirtieth": lambda rng: rng.lognormal(size=N) * np.where(LATER, 1, 30),
    "far shift": lambda rng: rng.normal(size=N) + 1e4 * LATER,
    "ticks": lambda rng: rng.normal(size=N) + 1e3 * (np.arange(N) % 700 == 600),
    "sentinels": lambda rng: rng.normal(size=N) + 1e20 * (np.arange(N) % 100 == 50),
}


def ages(n, half_life):
    return np.arange(n)[::-1] / half_life


@pytest.mark.parametrize("half_life", [30, 500, 5000])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("names", [[name] for name in STREAMS] + [list(STREAMS)], ids="+".join)
def test_it_solves_its_equation_all_along(names, weighted, half_life):
    rng = np.random.default_rng(0)
    X = np.column_stack([STREAMS[name](rng) for name in names])
    w = rng.lognormal(size=N) if weighted else np.ones(N)
    mean = ClippedMean(half_life=half_life)
    for end in range(800, N + 1, 800):
        mean.partial_fit(X[end - 800 : end], sample_weight=w[end - 800 : end])
        truth = clipped_mean(X[:end], w[:end], ages=ages(end, half_life))
        assert np.all(np.abs(mean.mean_ - truth.mean) <= truth.errors / 2 + 1e-12), end
        assert_allclose(mean.standard_errors_, truth.errors, rtol=0.25, atol=1e-12)


def test_without_outliers_it_is_the_weighted_average():
    X, d = np.random.default_rng(0).normal(size=(N, 3)), 2 ** -ages(N, 500)
    mean, truth = ClippedMean(half_life=500).fit(X), np.average(X, axis=0, weights=d)
    assert_allclose(mean.mean_, truth, rtol=1e-9)
    errors = np.sqrt(d**2 @ (X - truth) ** 2 / (d.sum() ** 2 - d @ d))
    assert_allclose(mean.standard_errors_, errors, rtol=1e-9)


@pytest.mark.parametrize("tick", [1e4, 1e9, 1e300])
def test_a_jump_is_followed_and_a_tick_never_is(tick):
    x = np.random.default_rng(0).normal(10, 1, N) * np.where(LATER, 30, 1)
    x[1500] = tick
    mean = ClippedMean(half_life=200).fit(x[:1501])
    assert mean.influential_rows()["row"].tolist() == [1500]
    for rows in np.array_split(x[1501:CHANGE], 50):
        assert mean.partial_fit(rows).mean_[0] == pytest.approx(10, abs=0.3)
    assert mean.partial_fit(x[CHANGE:]).mean_[0] == pytest.approx(300, abs=5)


def test_a_lone_event_stays_data_as_it_ages():
    x = np.zeros(3000)
    x[2500] = 7
    truth = np.average(x, weights=2 ** -ages(3000, 100))
    assert ClippedMean(half_life=100).fit(x).mean_[0] == pytest.approx(truth)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(scale):
    x = np.random.default_rng(0).standard_cauchy(N)
    plain, scaled = (ClippedMean(half_life=500).fit(x * s, None, np.full(N, s)) for s in (1, scale))
    assert_allclose(scaled.conf_int() / scale, plain.conf_int(), rtol=1e-3)


def test_a_long_gap_leaves_only_the_new_rows():
    old, new = np.random.default_rng(0).normal([[1e6], [0]], 1, (2, 3000))
    mean = ClippedMean(half_life=100).fit(old, time=np.arange(3000))
    assert mean.partial_fit(new[:1], time=[1e12]).mean_[0] == new[0]
    assert np.isnan(mean.conf_int()).all()
    mean.partial_fit(new[1:], time=1e12 + np.arange(1, 3000))
    assert_allclose(mean.conf_int(), ClippedMean(half_life=100).fit(new).conf_int())


def test_a_constant_never_drifts():
    assert ClippedMean(half_life=1e4).fit(np.full(200_000, 0.1)).mean_[0] == 0.1


def test_calls_and_layout_change_nothing():
    X = np.random.default_rng(0).pareto(1.5, (2500, 2))
    whole, by_row = ClippedMean(half_life=300).fit(X), ClippedMean(half_life=300)
    for row in X:
        by_row.partial_fit(row[None])
    assert_array_equal(by_row.conf_int(), whole.conf_int())
    assert_array_equal(ClippedMean(half_life=300).fit(sparse.csr_array(X)).mean_, whole.mean_)
    with pytest.raises(ValueError, match="NaN"):
        whole.partial_fit(np.vstack([X, [[0, np.nan]]]))
    assert_array_equal(by_row.conf_int(), whole.conf_int())


def test_timed_shards_merge_by_their_clocks():
    x, time = STREAMS["thirtyfold"](np.random.default_rng(0)), np.arange(N)
    parts = [slice(5000, N, 2), slice(5000), slice(5001, N, 2)]
    whole = clipcore.merge([ClippedMean(half_life=2000).fit(x[p], time=time[p]) for p in parts])
    truth = clipped_mean(x[:, None], ages=ages(N, 2000))
    assert abs(whole.mean_ - truth.mean) < truth.errors / 10
    with pytest.raises(ValueError, match="time"):
        clipcore.merge([ClippedMean(half_life=2000).fit(x[p]) for p in parts])


@pytest.mark.parametrize("keep_rows", [False, True])
def test_saving(tmp_path, keep_rows):
    X = np.random.default_rng(0).pareto(2.1, (3000, 2))
    X[2000] = 123456.789
    mean = ClippedMean(half_life=500, keep_rows=keep_rows).fit(X[:2500])
    mean.save(tmp_path / "mean")
    assert (X[2499, 0].tobytes() in pickle.dumps(mean)) == keep_rows
    later = copy.deepcopy(mean).partial_fit(X[2500:])
    for loaded in clipcore.load(tmp_path / "mean"), pickle.loads(pickle.dumps(mean)):
        assert_array_equal(loaded.mean_, mean.mean_)
        assert_allclose(loaded.conf_int(), mean.conf_int())
        assert loaded.n_clipped_ == mean.n_clipped_ > 0
        gaps = np.abs(loaded.partial_fit(X[2500:]).mean_ - later.mean_)
        assert np.all(gaps <= (0 if keep_rows else later.standard_errors_ / 2))
        assert "Mean" in str(loaded.summary())


def test_an_impossible_state_is_refused():
    method = ClippedMean(half_life=50).fit(np.arange(1500.0))._model.method
    state, settings = method.state(True), method.estimate().settings
    for change in [
        {"rows": np.zeros((5000, 1))},
        {"times": state.times[1:]},
        {"weights": -state.weights},
        {"pools": replace(state.pools, means=state.pools.means[1:])},
    ]:
        with pytest.raises(ValueError, match="state"):
            method.from_state(1, settings, replace(state, **change))


def test_frequency_weights_are_rows_of_one_time():
    rng = np.random.default_rng(0)
    x, counts, time = rng.pareto(1.5, 3000), rng.integers(0, 5, 3000), np.arange(3000)
    counted = ClippedMean(half_life=400, frequency_weights=True).fit(x, None, counts, time=time)
    repeated = ClippedMean(half_life=400).fit(x.repeat(counts), time=time.repeat(counts))
    assert_allclose(counted.conf_int(), repeated.conf_int(), rtol=0.01)


def test_clusters_are_refused():
    with pytest.raises(ValueError, match="cluster"):
        ClippedMean(half_life=10).fit([1, 2, 3], cluster=[0, 0, 1])


def test_a_trillion_earlier_rows_change_nothing():
    x = np.random.default_rng(0).pareto(1.5, N)
    method = ClippedMean(half_life=50).fit(x[:10])._model.method
    state, settings = method.state(True), method.estimate().settings
    late = replace(state, n_rows=10**12 + 10, times=state.times + 10**12)
    later = method.from_state(1, settings, late)
    for each in method, later:
        each.update(x[:, None])
    assert_array_equal(later.estimate().intervals(0.95), method.estimate().intervals(0.95))
