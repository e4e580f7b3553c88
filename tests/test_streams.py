"""`fit_stream`: every kind of source gives what `partial_fit` gives on the same rows."""

import decimal
import sys
import threading
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import clipcore
from clipcore import ClippedLinearRegression, ClippedLogisticRegression, ClippedMean
from clipcore.data import records, tables
from clipcore.opening import open_source

N = 6000
rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": rng.normal(size=N), "b": rng.integers(0, 9, N)})
FRAME["y"] = 2 * FRAME["a"] - FRAME["b"] + 5 + 0.1 * rng.standard_t(3, N)
X, Y = FRAME[["a", "b"]], FRAME["y"]
POSITIVE = X["a"].to_numpy() + rng.logistic(size=N) > 0


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(records, "BLOCK", 1 << 14)
    monkeypatch.setattr(tables, "CELLS", 1500)
    monkeypatch.setattr("clipcore.data.classes.HEAD", 2000)
    monkeypatch.chdir(tmp_path)


def written(frame, name):
    getattr(frame, f"to_{name.split('.')[1]}")(name, index=False)
    return name


def pieces(frame):
    return (frame[start : start + 700] for start in range(0, len(frame), 700))


SOURCES = {
    "csv": lambda: written(FRAME, "all.csv"),
    "gzip": lambda: written(FRAME, "all.csv.gz"),
    "parquet": lambda: written(FRAME, "all.parquet"),
    "files with columns reordered": lambda: [
        written(FRAME[:2500], "first.csv"),
        written(FRAME[2500:][["y", "b", "a"]], "second.parquet"),
    ],
    "pyarrow reader": lambda: pa.table(FRAME).to_reader(999),
    "pandas with an index": lambda: FRAME.set_axis(rng.permutation(N)),
    "polars": lambda: pl.from_pandas(FRAME),
    "duckdb": lambda: duckdb.connect().from_parquet(written(FRAME, "all.parquet")),
    "frames": lambda: pieces(FRAME),
    "batches": lambda: pa.table(FRAME).to_batches(999),
    "dictionaries": lambda: (piece.to_dict("list") for piece in pieces(FRAME)),
    "pairs": lambda: zip(pieces(X), pieces(Y), strict=True),
}


@pytest.mark.parametrize("name", SOURCES)
def test_each_source_gives_the_fit_of_its_rows(name):
    model = ClippedLinearRegression().fit_stream(SOURCES[name](), target="y")
    assert_allclose(model.coef_, [2, -1], atol=0.01)
    assert_allclose(model.predict(X), ClippedLinearRegression().partial_fit(X, Y).predict(X), 1e-7)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert (model.n_samples_seen_, model.n_skipped_) == (N, 0)


@pytest.mark.parametrize("name", [name for name in clipcore.__all__ if "Regression" in name])
def test_every_regression_with_chosen_features_and_weights(name):
    frame = FRAME.assign(y=POSITIVE * 1, w=np.arange(N) % 3, note="text")
    template = getattr(clipcore, name)()
    model = clone(template).fit_stream(written(frame, "all.csv"), "y", ["b", "a"], "w")
    expected = template.partial_fit(frame[["b", "a"]], frame["y"], sample_weight=frame["w"])
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    assert model.n_samples_seen_ == 4000


def test_the_mean_takes_every_column_or_the_target():
    table = {"a": [1, 2, 6], "y": [10, 20, 60]}
    assert_allclose(ClippedMean().fit_stream(table).mean_, [3, 30])
    assert_allclose(ClippedMean().fit_stream(table, target="y").mean_, [30])
    assert_allclose(ClippedMean().fit_stream(table, weight="a").mean_, [410 / 9])
    assert_allclose(ClippedMean().fit_stream([np.array([1, 2]), np.array([6])]).mean_, [3])
    assert_allclose(ClippedMean().fit_stream([sparse.csr_array([[1.0], [5.0]])]).mean_, [3])


def test_a_stream_continues_from_a_checkpoint_by_its_feature_names():
    ClippedLinearRegression().fit_stream(FRAME[:500]).save("model")
    model = clipcore.load("model").fit_stream(FRAME[500:][["y", "b", "a"]].assign(more="text"))
    assert_allclose(model.coef_, ClippedLinearRegression().partial_fit(X, Y).coef_, 1e-9)
    with pytest.raises(ValueError, match="the model's features are"):
        model.fit_stream(FRAME, features=["a"])
    with pytest.raises(ValueError, match="out of place"):
        model.partial_fit(X[["b", "a"]], Y)
    with pytest.raises(ValueError, match="alpha .* changed"):
        model.set_params(alpha=1).fit_stream(FRAME)


def test_arrow_types_and_nulls():
    table = pa.table(
        {
            "flag": [True, False, None, True],
            "money": [decimal.Decimal("1.5"), decimal.Decimal("2.5"), 0, 0],
            "large": [2**60 + 1] * 4,
            "single": pa.array([1, 3, 0, np.nan], pa.float32()),
            "coded": pa.array([4, 6, 0, 0]).dictionary_encode(),
        }
    )
    with pytest.warns(UserWarning, match="skipped 2 rows .* row 3, column 'flag'"):
        assert_allclose(ClippedMean().fit_stream(table).mean_, [0.5, 2, 2**60, 2, 5])
    with pytest.raises(ValueError, match="row 1, column 'city': 'Oslo' is not a number"):
        ClippedMean().fit_stream(pl.DataFrame({"a": [1], "city": ["Oslo"]}))


@pytest.mark.parametrize(
    ("labels", "in_csv"),
    [
        (["no", "yes"], ["no", "yes"]),
        ([2, 10], [2, 10]),
        ([-1.0, 1.0], [-1, 1]),
        (["01", "02"], ["01", "02"]),
        ([False, True], ["False", "True"]),
    ],
)
def test_labels(labels, in_csv):
    frame = X.assign(y=np.array(labels)[POSITIVE * 1])
    path, expected = written(frame, "all.csv"), ClippedLogisticRegression().partial_fit(X, POSITIVE)
    for source, classes in [(path, in_csv), (pl.from_pandas(frame), labels)]:
        model = ClippedLogisticRegression().fit_stream(source)
        assert model.classes_.tolist() == classes
        assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert model.fit_stream(path).n_samples_seen_ == 2 * N


def test_categorical_labels_with_a_gap():
    frame = pl.DataFrame({"a": [1, 2, 3], "y": ["u", None, "v"]}).cast({"y": pl.Categorical})
    with pytest.warns(UserWarning, match="row 2, column 'y'"):
        assert ClippedLogisticRegression().fit_stream(frame).classes_.tolist() == ["u", "v"]


@pytest.mark.parametrize("early", [["no", "yes"], ["no", "no"]])
def test_a_class_that_first_appears_late(early):
    y = np.array(early, object)[POSITIVE * 1]
    y[5000::7] = "late"
    frame, classes = X.assign(y=y), sorted(set(y))
    expected = ClippedLogisticRegression().partial_fit(X, y, classes=classes)
    for source, given in [(written(frame, "all.csv"), None), (pieces(frame), classes)]:
        model = ClippedLogisticRegression().fit_stream(source, classes=given)
        assert (model.classes_.tolist(), model.n_samples_seen_) == (classes, N)
        assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    with pytest.raises(ValueError, match="(row 5001: the label 'late'|only the class).*classes="):
        ClippedLogisticRegression().fit_stream(pieces(frame))


def test_labels_that_differ_only_in_case_get_a_warning():
    with pytest.warns(UserWarning, match="differ only in case"):
        model = ClippedLogisticRegression().fit_stream({"a": [1, 2, 3], "y": ["no", "No", "yes"]})
    assert len(model.classes_) == 3


def test_targets_that_are_not_classes():
    with pytest.raises(ValueError, match="only one class"):
        ClippedLogisticRegression().fit_stream(written(X.assign(y="no"), "all.csv"))
    with pytest.raises(ValueError, match="over 1,000 different values"):
        ClippedLogisticRegression().fit_stream(written(FRAME, "all.csv"))
    with pytest.raises(ValueError, match="no rows"):
        ClippedLogisticRegression().fit_stream(written(FRAME[:0], "all.csv"))


def test_a_failed_stream_says_what_the_model_holds():
    frame, model = FRAME.assign(w=np.where(np.arange(N) == 1500, -1, 1)), ClippedLinearRegression()
    with pytest.raises(ValueError, match="row 1501, column 'w': must be finite") as caught:
        model.fit_stream(pieces(frame), weight="w")
    n = model.n_samples_seen_
    assert 0 < n <= 1500
    assert f"keeps the first {n:,} rows" in caught.value.__notes__[0]
    assert_allclose(model.coef_, ClippedLinearRegression().partial_fit(X[:n], Y[:n]).coef_, 1e-9)
    with pytest.raises(ValueError, match="no column 'z'") as caught:
        model.fit_stream(FRAME, target="z")
    assert caught.value.__notes__ == ["The model is as it was."]
    with pytest.raises(FileNotFoundError):
        model.fit_stream([written(FRAME, "all.csv"), "absent.csv"])
    assert model.n_samples_seen_ == n


def test_a_generator_may_reuse_its_buffer():
    def refill(buffer):
        for value in range(1, 10):
            buffer[:] = value
            yield {"a": buffer}

    assert_allclose(ClippedMean().fit_stream(refill(np.empty(10))).mean_, [5])


def test_an_arrow_stream_is_read_in_another_thread_and_not_far_ahead():
    model, batch, leads, threads = ClippedMean(), pa.record_batch({"a": [1.0]}), [], set()

    def batches():
        for count in range(50):
            leads.append(count - getattr(model, "n_samples_seen_", 0))
            threads.add(threading.current_thread())
            yield batch

    model.fit_stream(pa.RecordBatchReader.from_batches(batch.schema, batches()))
    assert threading.current_thread() not in threads
    assert max(leads) <= 4 and model.n_samples_seen_ == 50


@pytest.mark.parametrize("source", [np.ones((3, 2)), 7, None, [1, 2], [[1.0, 2.0]]])
def test_other_things_are_not_sources(source):
    with pytest.raises(TypeError, match="must be a"):
        ClippedMean().fit_stream(source)


def test_without_pyarrow_arrays_work_and_files_say_how_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("clipcore.data.table")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert ClippedMean().fit_stream([np.array([[1.0], [3.0]])]).mean_ == 2
    with pytest.raises(ImportError, match=r'pip install ".\[arrow\]"'):
        ClippedMean().fit_stream("all.csv")


def partitioned(form):
    ds.write_dataset(
        pa.table(FRAME), "all", format=form, partitioning=["b"], partitioning_flavor="hive"
    )
    Path("all/_SUCCESS").touch()
    return "all"


READ_AGAIN = {
    "hive of parquet": lambda: partitioned("parquet"),
    "hive of csv": lambda: partitioned("csv"),
    "hive of feather": lambda: partitioned("feather"),
    "glob": lambda: partitioned("parquet") + "/*/*.parquet",
    "data set": lambda: ds.dataset(partitioned("parquet"), partitioning="hive"),
    "lazy frame": lambda: pl.scan_parquet(written(FRAME, "all.parquet")),
}


@pytest.mark.parametrize("name", READ_AGAIN)
def test_sources_that_can_be_read_again(name):
    source = READ_AGAIN[name]()
    model = ClippedLinearRegression().fit_stream(source)
    assert list(model.feature_names_in_) == ["a", "b"] and model.n_samples_seen_ == N
    assert_allclose(model.coef_, ClippedLinearRegression().fit(X, Y).coef_, atol=1e-4)
    with closing(open_source(model._model, source)) as rows:
        assert rows.repeatable
        assert [sum(batch.y.sum() for batch in rows) for _ in "12"] == [pytest.approx(Y.sum())] * 2


def test_a_folder_is_read_in_the_order_of_its_numbers_with_its_keys():
    for k, shop in [(2, "007"), (10, "New%20York"), (11, "__HIVE_DEFAULT_PARTITION__")]:
        Path(f"all/t={k}/shop={shop}").mkdir(parents=True)
        pd.DataFrame({"y": [k, k]}).to_parquet(f"all/t={k}/shop={shop}/part")
    model = ClippedLinearRegression(half_life=99, categorical=["shop"]).fit_stream("all", time="t")
    assert model.term_names_.tolist() == ["shop[New York]", "shop[missing]"]
    with pytest.raises(FileNotFoundError, match="no files in"):
        model.fit_stream("all/*.csv")


def test_a_refused_stream_frees_its_connection():
    connection = duckdb.connect()
    query = connection.sql("select random() a, 'inf'::double y from range(5000000)")
    with pytest.raises(ValueError, match="not a finite number") as caught:
        ClippedLinearRegression().fit_stream(query)
    assert caught.traceback and connection.sql("select 1").fetchall() == [(1,)]


@pytest.mark.parametrize("form", [pd.DataFrame, dict])
def test_a_column_of_mixed_types(form):
    table = form({"a": [1, 2, 6, 3], "y": [1, 2, 3, 5], "mixed": ["u", 1, "u", None]})
    assert ClippedMean().fit_stream(table, features=["a"]).mean_ == pytest.approx([3])
    model = ClippedLinearRegression(categorical=["mixed"]).fit_stream(table, features=["mixed"])
    assert model.term_names_.tolist() == ["mixed[u]", "mixed[missing]"]


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_a_series_is_a_table_of_one_column(series):
    assert ClippedMean().fit_stream(series([1, 2, 6])).mean_ == pytest.approx([3])


def test_decimal_labels_can_be_saved():
    table = {"a": [1, 2, 3], "y": [decimal.Decimal(k) for k in ("1.0", "2.0", "1.0")]}
    ClippedLogisticRegression().fit_stream(table).save("model")
    assert clipcore.load("model").classes_.tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["string", object])
def test_pandas_na_among_labels_is_named(dtype):
    y = pd.Series(["u", "v", pd.NA], dtype=dtype)
    for model in ClippedLogisticRegression(), ClippedLogisticRegression().fit(X[:2], y[:2]):
        with pytest.raises(ValueError, match="NaN at row 2"):
            model.partial_fit(X[:3], y)
        assert model.partial_fit(X[:3], y, sample_weight=[1, 1, 0]).classes_.tolist() == ["u", "v"]


def test_classes_come_third_as_in_scikit_learn():
    assert (
        len(ClippedLogisticRegression().partial_fit(np.eye(3), [0, 1, 1], [0, 1, 2]).classes_) == 3
    )
    model = ClippedLogisticRegression().fit(np.eye(3), [0, 1, 1])
    with pytest.raises(ValueError, match="give weights as sample_weight="):
        model.partial_fit(np.eye(3), np.array([0, 1, 1]), np.array([1.0, 0.0, 1.0]))


def test_a_terminal_gets_a_bar_only_for_long_work(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for long, has_bar in [(1e9, False), (0, True)]:
        monkeypatch.setattr("clipcore.data.progress.LONG", long)
        ClippedMean().fit_stream(written(FRAME, "all.csv"))
        assert ("%|" in capsys.readouterr().err) == has_bar
