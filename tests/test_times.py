"""What the methods are told of half-lives, times and scores, from every edge."""

import copy
from datetime import UTC, datetime, timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import clipcore
import clipcore.dask
from clipcore import ClippedLinearRegression as Linear
from clipcore import ClippedLogisticRegression, ClippedMean, ClippedTweedieRegression
from clipcore.cli import main
from clipcore.methods.full.method import FullMethod

HOUR = timedelta(hours=1)
STAMPS = pd.Series(pd.date_range("2024-01-01", periods=40, freq="min"))
SECONDS = datetime(2024, 1, 1, tzinfo=UTC).timestamp() + 60.0 * np.arange(40)
X = np.random.default_rng(0).normal(size=(40, 2))
Y = X @ [1, 2]
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y, "t": STAMPS})


@pytest.fixture
def told(monkeypatch):
    """Each update's `scramble` and `extras`."""
    calls, update = [], FullMethod.update

    def spy(self, X, y=None, weights=None, scramble=False, share=None, extras=None):
        calls.append((scramble, extras))
        update(self, X, y, weights, scramble, share, extras)

    monkeypatch.setattr(FullMethod, "update", spy)
    return calls


ZONED = STAMPS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")


@pytest.mark.parametrize(
    "time",
    [STAMPS, ZONED, list(ZONED), STAMPS.to_numpy("M8[m]"), pl.Series(ZONED), pa.array(ZONED)],
)
def test_timestamps_become_seconds_in_the_rows_order(told, time):
    model = Linear(half_life=HOUR).partial_fit(X, Y, time=time)
    scramble, extras = told[0]
    assert not scramble and model._model.settings.half_life == 3600
    assert extras.times.tolist() == SECONDS.tolist()


@pytest.mark.parametrize("stamps", [STAMPS, ZONED])
@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_a_files_timestamps(told, tmp_path, stamps, write):
    getattr(TABLE.assign(t=stamps), write)(tmp_path / "a", index=False)
    Linear(half_life=HOUR).fit_stream(tmp_path / "a", time="t")
    assert [t for _, extras in told for t in extras.times] == SECONDS.tolist()
    with pytest.raises(ValueError, match="timestamps need a duration"):
        Linear(half_life=5).fit_stream(tmp_path / "a", time="t")


def test_the_command_line_and_dask_take_times(told, tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    assert main(["fit", str(tmp_path / "a.csv"), "--time", "t", "--half-life", "1h"]) == 0
    assert [t for _, extras in told for t in extras.times] == SECONDS.tolist()
    model = clipcore.dask.fit(Linear(half_life=HOUR), dd.from_pandas(TABLE, 2), "y", time="t")
    assert model._model.schema.last_time == SECONDS[-1]
    assert sorted(t for _, extras in told[1:] for t in extras.times) == SECONDS.tolist()
    with pytest.raises(ValueError, match="clocks"):
        clipcore.dask.fit(Linear(half_life=5), dd.from_pandas(TABLE, 2), "y")


@pytest.mark.parametrize(
    ("parameters", "time", "complaint"),
    [
        ({}, SECONDS, "give it a half_life"),
        ({"half_life": HOUR}, None, "need a time"),
        ({"half_life": HOUR}, SECONDS, "need a number"),
        ({"half_life": 5}, STAMPS, "need a duration"),
        ({"half_life": 5}, np.r_[SECONDS[:39], np.nan], "row 39: time is nan"),
        ({"half_life": 5}, np.r_[SECONDS[:39], 0], "row 39: time runs backwards"),
        ({"half_life": 0}, None, "half_life must be in"),
        ({"half_life": 5, "preconditioner": "diagonal"}, None, "half_life needs"),
    ],
)
def test_refusals(parameters, time, complaint):
    with pytest.raises(ValueError, match=complaint):
        Linear(**parameters).fit(X, Y, time=time)


@pytest.mark.parametrize("hour", [HOUR, pd.Timedelta("1h"), np.timedelta64(60, "m")])
def test_the_clock_outlives_a_checkpoint(tmp_path, hour):
    ClippedMean(half_life=hour).fit(X, time=STAMPS).save(tmp_path / "m")
    model = clipcore.load(tmp_path / "m")
    assert model.half_life == HOUR
    with pytest.raises(ValueError, match="row 0: time runs backwards"):
        model.partial_fit(X[:1], time=STAMPS[38])
    with pytest.raises(ValueError, match="need a time"):
        model.partial_fit(X)
    assert model.partial_fit(X[:1], time=STAMPS[39]).n_samples_seen_ == 41


def test_a_row_without_weight_needs_no_time(told):
    weights, time = [0, 1, 0, 1, 1], [np.nan, 2, 99, 3, 4]
    Linear(half_life=5).partial_fit(X[:5], Y[:5], weights, time=time)
    assert told[0][1].times.tolist() == [2, 2, 2, 3, 4]
    actual = Linear(half_life=5).fit(X[:5, :1], Y[:5], weights, time=time)
    expected = Linear(half_life=5).fit(X[[1, 3, 4], :1], Y[[1, 3, 4]], time=[2, 3, 4])
    assert actual.coef_ == pytest.approx(expected.coef_)


def test_shards_without_clocks_are_refused():
    shard = Linear(half_life=5).fit(X, Y)
    with pytest.raises(ValueError, match="clocks"):
        clipcore.merge([shard, copy.deepcopy(shard)])
    with pytest.raises(ValueError, match="fit afresh"):
        shard.partial_fit(X, Y, time=SECONDS)


def test_scores_become_predictions(monkeypatch):
    update = FullMethod.update

    def fill(self, X, y=None, weights=None, scramble=False, share=None, extras=None):
        update(self, X, y, weights, scramble, share, extras)
        extras.scores[:, 0] = X[:, 0]

    monkeypatch.setattr(FullMethod, "update", fill)
    counts, labels = ClippedTweedieRegression(1), ClippedLogisticRegression()
    for _ in range(2):  # the second call takes the fast path
        assert counts.predict_and_learn(X, abs(Y)) == pytest.approx(np.exp(X[:, 0]))
        found = labels.predict_and_learn(X, np.where(Y > 0, "b", "a"))
        assert found.tolist() == np.where(X[:, 0] > 0, "b", "a").tolist()
    with pytest.raises(ValueError, match="predict_and_learn needs"):
        Linear(preconditioner="diagonal").fit(X, Y).predict_and_learn(X, Y)


def test_one_row_is_forecast():
    linear, counts = Linear().fit(X, Y), ClippedTweedieRegression(1).fit(X, abs(Y))
    labels = ClippedLogisticRegression().fit(X, Y > 0)
    for model in linear, counts, labels:
        model._model.method.forecast = lambda X: np.array([[2.0]])
    assert linear.predict(X[:1]).tolist() == labels.decision_function(X[:1]).tolist() == [2]
    assert counts.predict(X[:1]) == pytest.approx([np.exp(2)])
