"""The command line."""

import bz2
import gzip
import io
import json
import lzma
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

import clipcore
from clipcore.cli import main

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "größe"])
FRAME["y"] = FRAME @ [2, -1] + 20 + 0.1 * rng.standard_t(3, 3000)
X = FRAME[["a", "größe"]]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)

    def run(command, status=0):
        try:
            code = main(shlex.split(command))
        except SystemExit as stop:
            code = stop.code
        output = capsys.readouterr()
        assert code == status, output.err
        return output

    return run


def test_the_summary(run):
    expected = clipcore.ClippedLinearRegression().partial_fit(X, FRAME["y"]).summary()
    assert run("fit data.csv") == (expected + "\n", "")


@pytest.mark.parametrize("model", ["linear", "lad", "quantile", "huber"])
def test_json_has_the_true_coefficients(run, model):
    result = json.loads(run(f"fit data.csv --model {model} --target y --json").out)
    assert result["coef"] == pytest.approx({"a": 2, "größe": -1}, abs=0.01)
    assert result["intercept"] == pytest.approx(20, abs=0.01)
    assert result["conf_int"]["a"][0] < result["coef"]["a"] < result["conf_int"]["a"][1]
    assert (result["n_samples_seen"], result["n_skipped"]) == (3000, 0)


def test_options_reach_the_estimator(run):
    command = "fit data.csv --model tweedie --power 1.1 --alpha 0.5 --no-intercept --features a"
    result = json.loads(run(f"{command} --json").out)
    expected = clipcore.ClippedTweedieRegression(1.1, fit_intercept=False, alpha=0.5)
    expected.partial_fit(X[["a"]], FRAME["y"])
    assert (result["coef"], result["intercept"]) == (pytest.approx({"a": expected.coef_[0]}), 0)


def test_the_mean_of_the_target_or_of_everything(run):
    Path("few.csv").write_text("a,y\n1,10\n3,30\n")
    assert json.loads(run("fit few.csv --model mean --target y --json").out)["coef"] == {"y": 20}
    assert json.loads(run("fit few.csv --model mean --json").out)["coef"] == {"a": 2, "y": 20}


def test_json_has_null_for_an_interval_that_does_not_exist(run):
    FRAME.assign(constant=1).to_csv("data.csv", index=False)
    assert json.loads(run("fit data.csv --json").out)["conf_int"]["constant"] == [None, None]


def test_save_and_resume(run):
    FRAME[:500].to_csv("first.csv", index=False)
    FRAME[500:].to_parquet("second.parquet")
    run("fit first.csv --model huber --keep-rows --save model")
    resumed = run("fit second.parquet --resume model --save model --json")
    assert resumed == run("fit first.csv second.parquet --model huber --json")
    assert clipcore.load("model").n_samples_seen_ == 3000


def test_predictions_stay_aligned_with_their_rows(run):
    run("fit data.csv --save model")
    Path("new.csv").write_text("id;größe;a\nu;1;1\nv;;1\nw;;\nx;0;0,5\n\n", "utf-8")
    out, err = run("predict model new.csv")
    assert_allclose(pd.read_csv(io.StringIO(out))["prediction"], [21, np.nan, np.nan, 21], 1e-3)
    assert "skipped 2 rows" in err


def test_a_row_of_empty_cells_keeps_its_line(run):
    run("fit data.csv --save model")
    Path("new.csv").write_text("a,größe\n1,1\n,\n\n0.5,0\n", "utf-8")
    predictions = pd.read_csv(io.StringIO(run("predict model new.csv").out))["prediction"]
    assert_allclose(predictions, [21, np.nan, 21], 1e-3)


def test_options_may_stand_between_files(run):
    assert json.loads(run("fit data.csv --json data.csv --save m").out)["n_samples_seen"] == 6000
    assert run("predict m --encoding utf-8 data.csv").out == run("predict m data.csv").out
    assert "--jsno" in run("fit data.csv --jsno", status=2).err


@pytest.mark.parametrize("labels", [["no", 'yes, "sir"'], [3, 20, 100]])
def test_classes_and_probabilities(run, labels):
    y = np.array(labels)[
        np.digitize(X["a"] + rng.logistic(size=3000) / 4, [-0.5, 0.5][: len(labels) - 1])
    ]
    X.assign(y=y).to_csv("data.csv", index=False)
    result = json.loads(run("fit data.csv --model logistic --save model --json").out)
    assert result["classes"] == labels
    assert (result["coef"] if len(labels) == 2 else result["coef"]["100"])["a"] > 2
    table = pd.read_csv(io.StringIO(run("predict model data.csv --proba").out))
    assert list(table) == ["prediction", *(f"p({label})" for label in labels)]
    assert np.mean(table["prediction"] == y) > 0.7
    assert_allclose(table.iloc[:, 1:], clipcore.load("model").predict_proba(X))


def test_classes_can_be_listed(run):
    Path("few.csv").write_text("a,y\n1,1\n2,2\n")
    result = json.loads(run("fit few.csv --model logistic --classes 2,1,7 --json").out)
    assert result["classes"] == [1, 2, 7]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("fit absent.csv", "absent.csv: No such file"),
        ("fit data.csv --target z", "no column 'z'"),
        ("fit text.csv", "text.csv, row 2, column 'city'"),
        ("fit data.csv --quantile 0.9", "linear model has no parameter quantile"),
        ("fit data.csv --model quantile --quantile 9", "quantile must be in"),
        ("fit data.csv --encoding runes", "unknown encoding"),
        ("fit data.csv --classes a,b", "only for --model logistic"),
        ("fit data.csv --save nowhere/model", "nowhere: No such file"),
        ("fit data.csv --save data.csv", "would overwrite"),
        ("fit data.csv --resume model --model lad", "holds a linear model"),
        ("fit data.csv --resume model --alpha 1", "cannot change"),
        ("fit data.csv --model cubic", "invalid choice"),
        ("predict data.csv data.csv", "not a saved model"),
        ("predict model text.csv", "no column 'a'"),
        ("predict model data.csv --proba", "needs a logistic model"),
        ("", "required"),
    ],
)
def test_an_error_is_one_line(run, command, complaint):
    Path("text.csv").write_text("city,y\n$1,1\n")
    run("fit data.csv --save model")
    out, err = run(command, 2 if complaint in ("invalid choice", "required") else 1)
    assert out == "" and err.count("\n") == 1 and complaint in err


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "%|" in run("fit data.csv").err


def test_keep_rows_may_change_on_resuming(run):
    run("fit data.csv --save model")
    run("fit data.csv --resume model --keep-rows --save model")
    assert clipcore.load("model").keep_rows is True


@pytest.mark.parametrize("command", ["fit", "fit --model logistic", "predict model --proba"])
def test_no_heavy_library_is_imported(run, command):
    FRAME.assign(y=np.where(X["a"] + FRAME.index % 3 > 1, "yes", "no")).to_csv(
        "data.csv", index=False
    )
    run("fit data.csv --model logistic --save model")
    if command == "fit":
        FRAME.to_csv("data.csv", index=False)
    python = [sys.executable, "-X", "importtime", "-m", "clipcore"]
    child = subprocess.run([*python, *command.split(), "data.csv"], capture_output=True, check=True)
    imported = {line.split()[-1] for line in child.stderr.decode().splitlines()}
    heavy = "sklearn", "joblib", "pandas.", "scipy.optimize", "scipy.sparse", "scipy.stats"
    blas = subprocess.run([*python[:3], "-c", "import scipy.linalg"], capture_output=True)
    imported -= set(blas.stderr.decode().split())  # in SciPy 1.15, that loads scipy.sparse
    assert "clipcore.model" in imported
    assert not [name for name in imported if name.startswith(heavy)]


def test_standard_input_in_a_real_process():
    text = "Title\r\n" + FRAME.to_csv(index=False, sep=";", decimal=",") + "1;;2\n"
    command = [sys.executable, "-m", "clipcore", "fit", "--json"]
    child = subprocess.run(command, input=gzip.compress(text.encode()), capture_output=True)
    result = json.loads(child.stdout)
    assert result["coef"] == pytest.approx({"a": 2, "größe": -1}, abs=0.01)
    assert (child.returncode, result["n_skipped"], child.stderr.count(b"\n")) == (0, 1, 1)


@pytest.mark.parametrize("reads", ["--target z", "--features a"])
def test_an_error_ends_the_process_while_its_input_stays_open(reads):
    command = [sys.executable, "-m", "clipcore", "fit", *reads.split()]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as child:
        with suppress(BrokenPipeError):
            child.stdin.write(b"a,y\n1,inf\n" + b"1.00000,2.00000\n" * 1_200_000)
        assert child.wait(timeout=60) == 1
        assert child.stderr.read().count(b"\n") == 1


def test_resuming_remembers_the_columns_roles(run):
    FRAME.rename(columns={"y": "cost"}).assign(w=np.arange(3000) % 2).to_csv(
        "data.csv", index=False
    )
    run("fit data.csv --target cost --weight w --save model")
    assert json.loads(run("fit data.csv --resume model --json").out)["n_samples_seen"] == 3000
    unweighted = run("fit data.csv --resume model --weight '' --json")
    assert json.loads(unweighted.out)["n_samples_seen"] == 4500


def test_kept_columns_stay_as_they_were(run):
    run("fit data.csv --save model")
    Path("new.csv").write_text('id,a,größe\n007,1.50,1\nNA,,1\n"b, ""c""",-1,0\n', "utf-8")
    run("predict model new.csv --keep id,a --output out.csv")
    run("predict model new.csv --keep id,a --output out.parquet")
    as_text = pd.read_csv(
        "out.csv", dtype={"a": str}, keep_default_na=False, na_values={"prediction": ""}
    )
    for table in as_text, pd.read_parquet("out.parquet"):
        assert list(table) == ["id", "a", "prediction"]
        assert table.id.tolist() == ["007", "NA", 'b, "c"']
        assert table.a.tolist() == ["1.50", "", "-1"]
        assert_allclose(table.prediction, [22, np.nan, 18], 1e-3)
    assert "would overwrite" in run("predict model new.csv --output new.csv", 1).err
    run("predict model new.csv --keep absent --output out.csv", 1)
    assert len(pd.read_csv("out.csv")) == 3


def test_kept_columns_of_parquet_keep_their_types(run):
    run("fit data.csv --save model")
    table = X.assign(day=pd.Timestamp("2024-03-01"), n=2**60 + 1)
    table.to_parquet("new.parquet")
    run("predict model new.parquet --keep day,n,a --output out.parquet")
    assert pd.read_parquet("out.parquet")[["day", "n", "a"]].equals(table[["day", "n", "a"]])


def test_csv_output_holds_no_formula(run):
    Path("few.csv").write_text("a,y,@id\n1,=1+1,-5\n1,=1+1,-A1\n9,plain,+x\n9,plain,b\n")
    run("fit few.csv --model logistic --features a --save model")
    lines = run("predict model few.csv --keep @id").out.splitlines()
    assert lines == ["'@id,prediction", "-5,'=1+1", "'-A1,'=1+1", "'+x,plain", "b,plain"]


def test_an_unseen_level_gets_a_warning(run):
    Path("few.csv").write_text("city,y\nOslo,1\nRome,3\n")
    Path("new.csv").write_text("city\noslo\n")
    assert run("fit few.csv --save model") and run("predict model few.csv").err == ""
    out, err = run("predict model new.csv")
    assert float(out.split()[1]) == pytest.approx(2) and "'city', such as 'oslo'" in err


def write_two_files(run, first, second):
    run("fit data.csv --save model")
    for name, cells in ("1.parquet", first), ("2.parquet", second):
        FRAME[:1].assign(id=cells).to_parquet(name)


@pytest.mark.parametrize("first, second", [(1, "007"), (np.float32(1), 2**24 + 1.25), (None, "a")])
def test_a_kept_cell_is_never_changed_to_fit_the_first_files_type(run, first, second):
    write_two_files(run, first, second)
    error = run("predict model 1.parquet 2.parquet --keep id --output o.parquet", 1).err
    assert "column 'id'" in error


def test_a_kept_cell_that_fits_the_first_files_type(run):
    write_two_files(run, 1.5, 2)
    run("predict model 1.parquet 2.parquet --keep id --output o.parquet")
    assert pd.read_parquet("o.parquet")["id"].tolist() == [1.5, 2]


def test_kept_durations_are_written_in_seconds(run):
    write_two_files(run, np.timedelta64(5, "s"), np.timedelta64(5500, "ms"))
    text = run("predict model 1.parquet 2.parquet --keep id").out
    assert pd.read_csv(io.StringIO(text))["id"].tolist() == [5, 5.5]


@pytest.mark.parametrize("suffix", ["gz", "GZ", "bz2", "xz", "zst"])
def test_output_is_compressed_as_its_name_says(run, suffix):
    run("fit data.csv --save model")
    run(f"predict model data.csv data.csv --output out.csv.{suffix}")
    unpack = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open, "zst": pa.input_stream}
    with unpack[suffix.lower()](f"out.csv.{suffix}") as file:
        assert file.read().decode() == run("predict model data.csv data.csv").out


@pytest.mark.parametrize("cell", [[1, 2], {"k": 1}, b"\xff"])
def test_a_kept_column_that_csv_cannot_hold(run, cell):
    write_two_files(run, [cell], None)
    out, err = run("predict model 1.parquet --keep id", 1)
    assert out == "" and "column 'id' holds" in err and ".parquet" in err
    run("predict model 1.parquet --keep id --output o.parquet")
    assert parquet.read_table("o.parquet")["id"].to_pylist() == [cell]


def test_kept_bytes_that_are_text_hold_no_formula(run):
    write_two_files(run, b"=1+1", None)
    lines = run("predict model 1.parquet 2.parquet --keep id").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["id", "'=1+1", ""]
