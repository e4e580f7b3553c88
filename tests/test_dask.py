"""`clipcore.dask.fit`, on local threads and on a real cluster."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import clipcore.dask
from clipcore import (
    ClippedHuberRegression,
    ClippedLinearRegression,
    ClippedLogisticRegression,
    ClippedMean,
    theory,
)

N = 120_000
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 3))
Y = X @ [2, -1, 0] + 5 + rng.standard_t(3, N)
LABELS = np.array(["a", "b", "c"])[(X + rng.gumbel(size=(N, 3))).argmax(axis=1)]


def assert_close_to_one_stream(model, *rows):
    single = clone(model).fit(*rows)
    assert model.n_samples_seen_ == single.n_samples_seen_
    gaps = model.conf_int().mean(axis=-1) - single.conf_int().mean(axis=-1)
    assert np.abs(gaps / single.standard_errors_).max() < 0.5
    assert_allclose(model.standard_errors_, single.standard_errors_, rtol=0.15)


@pytest.mark.parametrize("rows", [500, 17_000, N])
@pytest.mark.parametrize(
    ("kind", "y"),
    [(ClippedMean, None), (ClippedLinearRegression, Y), (ClippedLogisticRegression, LABELS)],
    ids=["mean", "linear", "softmax"],
)
def test_arrays_give_the_one_stream_fit(kind, y, rows):
    n = min(N, 60 * rows)
    lazy = None if y is None else da.from_array(y[:n], 7777)
    model = clipcore.dask.fit(kind(), da.from_array(X[:n], (rows, 2)), lazy)
    assert_close_to_one_stream(model, X[:n], None if y is None else y[:n])


def test_shards_clip_at_the_whole_data_level():
    skewed = np.random.default_rng(1).lognormal(sigma=1.5, size=400_000)
    model = clipcore.dask.fit(ClippedMean(), da.from_array(skewed, 17_000))
    assert_close_to_one_stream(model, skewed)
    assert model.total_rows is None
    assert model.partial_fit([1.0]).n_samples_seen_ == 400_001


def test_a_frame_with_named_columns_weights_and_empty_partitions():
    frame = pd.DataFrame(X, columns=["u", "v", "t"]).assign(y=Y, w=np.arange(N) % 3)
    frame.loc[:29_999, "w"] = 0
    lazy = dd.from_pandas(frame.assign(row=frame.index), npartitions=8)
    lazy, frame = lazy[lazy["row"] < 100_000].drop(columns="row"), frame[:100_000]
    model = clipcore.dask.fit(ClippedHuberRegression(), lazy, "y", "w")
    assert list(model.feature_names_in_) == ["u", "v", "t"]
    assert_close_to_one_stream(model, frame[["u", "v", "t"]], frame["y"], frame["w"])
    series = clipcore.dask.fit(clone(model), lazy[["u", "v", "t"]], lazy["y"], lazy["w"])
    assert_array_equal(series.coef_, model.coef_)


def test_columns_of_parquet_files_stay_together(tmp_path):
    frame = pd.DataFrame(X, columns=["u", "v", "t"]).assign(y=Y)
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    for rows, y in [(lazy, "y"), (lazy[["u", "v", "t"]], lazy["y"])]:
        model = clipcore.dask.fit(ClippedLinearRegression(), rows, y)
        assert_close_to_one_stream(model, X, Y)
    assert_close_to_one_stream(clipcore.dask.fit(ClippedMean(), lazy["y"]), Y)
    model = clipcore.dask.fit(ClippedLinearRegression(), lazy.values[:, :3], lazy.values[:, 3])
    assert_close_to_one_stream(model, X, Y)


def test_a_class_that_only_one_partition_has():
    frame = pd.DataFrame(X[:4000], columns=["u", "v", "t"]).assign(y=LABELS[:4000])
    frame.loc[3990:, "y"] = "rare"
    model = clipcore.dask.fit(ClippedLogisticRegression(), dd.from_pandas(frame, 4), "y")
    assert model.classes_.tolist() == ["a", "b", "c", "rare"]


@pytest.mark.filterwarnings("error")
def test_partitions_split_by_label():
    rows = np.argsort(LABELS, kind="stable")
    lazy = da.from_array(X[rows], (20_000, 3)), da.from_array(LABELS[rows], 20_000)
    assert_close_to_one_stream(clipcore.dask.fit(ClippedLogisticRegression(), *lazy), X, LABELS)


def test_bad_input_leaves_the_estimator_as_it_was():
    model, rows, y = ClippedLinearRegression().fit(X[:9], Y[:9]), da.from_array(X[:99], 33), Y[:99]
    with pytest.raises(ValueError, match="partition 1: y contains NaN at row 7"):
        clipcore.dask.fit(model, rows, da.from_array(np.where(np.arange(99) == 40, np.nan, y)))
    with pytest.raises(ValueError, match="X has 99 rows, but y has 98"):
        clipcore.dask.fit(model, rows, da.from_array(y[1:]))
    with pytest.raises(ValueError, match="needs a target"):
        clipcore.dask.fit(model, rows)
    with pytest.raises(ValueError, match="not a column"):
        clipcore.dask.fit(model, rows, "y")
    with pytest.raises(ValueError, match="no rows"):
        clipcore.dask.fit(model, rows[:0], da.from_array(y)[:0])
    with pytest.raises(TypeError, match="y must be a Dask"):
        clipcore.dask.fit(model, rows, y)
    assert model.n_samples_seen_ == 9
    plan = theory.smooth_convex(smoothness=1, trace=1, op_norm=1, distance=1, horizon=99, delta=0.1)
    with pytest.raises(ValueError, match="plan"):
        clipcore.dask.fit(ClippedMean(plan=plan), rows)


FRAME = pd.DataFrame(X[:8000], columns=["u", "v", "t"]).assign(
    y=Y[:8000], k=rng.integers(0, 99, 8000)
)
LOOKUP = pd.DataFrame({"k": range(99), "z": 1.0})
REORDERINGS = {
    "shuffle": lambda rows: rows.shuffle("k"),
    "merge": lambda rows: rows.merge(dd.from_pandas(LOOKUP, 4), on="k").drop(columns="z"),
    "set_index": lambda rows: rows.set_index("k", drop=False),
    "sort_values": lambda rows: rows.sort_values("k"),
}


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize("name", REORDERINGS)
def test_reordered_rows_keep_their_targets_or_are_refused(name, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        rows, features = REORDERINGS[name](dd.from_pandas(FRAME, 4)), ["u", "v", "t"]
        table = rows[[*features, "y"]].values
        for paired in [
            (rows[[*features, "y"]], "y"),
            (rows[features], rows.y),
            (rows.drop(columns=["y", "k"]), rows.y),
            (table[:, :3], table[:, 3]),
        ]:
            model = clipcore.dask.fit(ClippedLinearRegression(), *paired)
            assert_allclose(model.coef_, [2, -1, 0], atol=0.06)
        for apart in [(rows[features].values, rows.y), (rows[features], rows.y + 1)]:
            with pytest.raises(ValueError, match="pass the target by name"):
                clipcore.dask.fit(ClippedLinearRegression(), *apart)


def test_indexes_that_differ_are_refused():
    rows = dd.from_pandas(FRAME, 4)
    y = rows.y.map_partitions(lambda part: part.iloc[::-1])
    with pytest.raises(ValueError, match="indexes of X and y differ"):
        clipcore.dask.fit(ClippedLinearRegression(), rows[["u"]], y)


def test_what_a_partition_sends_on_is_bounded_by_its_sample():
    sizes = []

    def measure(key, result, *_):
        if str(key).startswith(("fit_partition", "merge_some")):
            sizes.append(len(pickle.dumps(result)))

    data = da.random.default_rng(0).standard_t(3, (3_000_000, 4), chunks=(1_000_000, 4))
    with Callback(posttask=measure):
        clipcore.dask.fit(ClippedLinearRegression(), data[:, :3], data[:, 3])
    most_rows, numbers_in_a_row = 16_384, 16
    assert sizes and max(sizes) < 8 * most_rows * numbers_in_a_row < data.blocks[0].nbytes / 15


def test_a_cluster_that_loses_a_worker_gives_the_same_fit(tmp_path):
    def load(block_id=None):
        """Make a partition. The first worker to make the fifth dies."""
        if block_id[0] == 4 and deadly.exists():
            deadly.unlink()
            os._exit(1)
        return np.random.default_rng(block_id[0]).standard_t(3, (40_000, 4))

    deadly = tmp_path / "deadly"
    data = da.map_blocks(load, chunks=((40_000,) * 12, (4,)), meta=np.empty((0, 0)))
    rows, y = data[:, :3], data[:, 3] + 2 * data[:, 0]
    expected = clipcore.dask.fit(ClippedLinearRegression(), rows, y)
    deadly.touch()
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        local_directory=tmp_path,
    )
    with cluster, Client(cluster) as client:
        model = clipcore.dask.fit(ClippedLinearRegression(), rows, y)
        client.wait_for_workers(2)  # so that the cluster does not close in mid-restart
    assert not deadly.exists()
    assert model.n_samples_seen_ == 480_000
    assert_allclose(model.coef_, [2, 0, 0], atol=0.01)
    assert_allclose(model.coef_, expected.coef_, atol=1e-12)


def test_small_partitions_share_a_task_and_keep_their_rows_places():
    lengths, y, tasks = (1000,) * 30 + (0, 50_000) + (4000,) * 10, Y.copy(), []
    y[[1500, 60_000, 118_000]] = 1e9
    with Callback(pretask=lambda key, *_: tasks.append(str(key))):
        lazy = da.from_array(X, (lengths, 3)), da.from_array(y, (lengths,))
        model = clipcore.dask.fit(ClippedLinearRegression(), *lazy)
    assert sum(key.startswith("fit_partitions") for key in tasks) == 3 * model.n_passes_
    assert sorted(model.influential_rows()["row"][:3]) == [1500, 60_000, 118_000]
    assert_close_to_one_stream(model, X, y)
