"""Files, the command line and Dask, by the wall clock, with both sides free to use every core.

The rows have 16 features and a target, written to six digits. It needs Linux, and 4 GB of
temporary space.
"""

import compileall
import pickle
import shutil
import subprocess
import sys
from time import perf_counter

import dask.array as da
import numpy as np
import pyarrow as pa
import pytest
from accuracy import estimator
from distributed import Client, LocalCluster
from pyarrow import csv, parquet

import clipcore
import clipcore.dask

pytestmark = pytest.mark.benchmark(timer=perf_counter)
D, ROWS = 16, 100_000
NAMES = [*(f"x{j}" for j in range(D)), "y"]
PEAK_MEMORY = """
import re, sys, clipcore
model = clipcore.ClippedLinearRegression()
{}
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
WIDE_CHUNKS = """
import numpy as np, scipy.sparse
model.set_params(preconditioner="diagonal")
rng, d = np.random.default_rng(0), int(sys.argv[1])
for _ in range(50):
    X = scipy.sparse.random_array((10_000, d), density=30 / d, format="csr", rng=rng)
    model.partial_fit(X, X.sum(axis=1))
model.coef_
"""
POLARS_PREDICTS = """
import sys, polars as pl
rows = pl.read_csv(sys.argv[1], columns=["id", "a", "b"])
rows.select("id", prediction=pl.col("a") / 3 + pl.col("b") / 7 + 0.1).write_csv(sys.argv[2])
"""


def block(labels=False):
    rng = np.random.default_rng(0)
    X = rng.standard_t(3, (ROWS, D))
    y = X @ rng.normal(size=D) + rng.standard_t(3, ROWS)
    return np.column_stack([X, y > 0 if labels else y])


def write(path, megabytes, labels=False):
    """Repeat one block until the file has this size, and return its number of rows."""
    rows, repeats = block(labels), 0
    if path.suffix == ".parquet":
        table = pa.table(list(rows.T), NAMES)
        with parquet.ParquetWriter(path, table.schema) as writer:
            while path.stat().st_size < megabytes * 1e6:
                writer.write_table(table)
                repeats += 1
        return repeats * ROWS
    text = "".join(",".join(f"{value:.6g}" for value in row) + "\n" for row in rows).encode()
    repeats = max(1, round(megabytes * 1e6 / len(text)))
    with open(path, "wb") as file:
        file.writelines([",".join(NAMES).encode() + b"\n"] + [text] * repeats)
    return repeats * ROWS


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def peak_memory(work, argument):
    return f"{int(python('-c', PEAK_MEMORY.format(work), argument)) * 1024 / 1e6:,.0f} MB"


@pytest.fixture(autouse=True, scope="module")
def bytecode():
    """An installed package has it, as the peers do. A checkout may not."""
    compileall.compile_dir(clipcore.__path__[0], quiet=1)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # pytest would keep the gigabytes


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_memory(tables, folder, suffix):
    path, row = folder / f"data.{suffix}", {"file": suffix}
    for megabytes in (200, 2000):
        write(path, megabytes)
        row[f"{megabytes} MB"] = peak_memory("model.fit_stream(sys.argv[1])", path)
    tables["Peak memory"].append(row)


def test_memory_of_the_diagonal_method(tables):
    row = {f"d = {d:,}": peak_memory(WIDE_CHUNKS, str(d)) for d in (10**6, 10**7)}
    tables["Peak memory of the diagonal method"].append(row)


def test_state_size(tables):
    rows, model, row = block(), clipcore.ClippedLinearRegression(), {}
    for blocks in (10, 990):
        model.fit_stream([(rows[:, :D], rows[:, D])] * blocks)
        row[f"{model.n_samples_seen_:,} rows"] = f"{len(pickle.dumps(model)):,} bytes"
    tables["Size of a pickled model"].append(row)


READERS = {
    "csv": (csv.open_csv, csv.read_csv),
    "parquet": (lambda path: parquet.ParquetFile(path).iter_batches(), parquet.read_table),
}


@pytest.mark.parametrize("job", ["linear", "logistic"])
@pytest.mark.parametrize("suffix", READERS)
def test_against_reading(race, folder, suffix, job):
    path = folder / f"data.{suffix}"
    n, (batches, whole) = write(path, 400, labels=job == "logistic"), READERS[suffix]
    rivals = {
        "pyarrow in batches": ((lambda: sum(map(len, batches(path))), n), 1 / 1.3),
        "pyarrow at once": ((lambda: whole(path), n), None),
    }
    race("Files", f"{suffix}, {job}", (lambda: estimator(job).fit_stream(path), n), rivals, 3)


@pytest.mark.parametrize("megabytes", [15, 150, 1500])
def test_against_vowpal_wabbit(race, folder, megabytes):
    ours, theirs = folder / "data.csv", folder / "data.vw"
    lines = (f"{y:.6g} | " + " ".join(f"{j}:{v:.6g}" for j, v in enumerate(x)) for *x, y in block())
    n = write(ours, megabytes)
    with open(theirs, "wb") as file:
        file.writelines(["\n".join([*lines, ""]).encode()] * (n // ROWS))
    peer = lambda: python("-m", "vowpalwabbit", "--quiet", "-d", theirs), n
    mine = lambda: python("-m", "clipcore", "fit", ours), n
    race("Command line", f"{n:,} rows", mine, {"Vowpal Wabbit": (peer, 2)}, 2)


def test_predict_against_polars(race, folder):
    data, model, output = folder / "data.csv", folder / "model", folder / "output.csv"
    n, rng = 2_000_000, np.random.default_rng(0)
    columns = {name: rng.normal(size=n).round(5) for name in "aby"}
    csv.write_csv(pa.table({"id": np.arange(n), **columns}), data)
    clipcore.ClippedLinearRegression().fit_stream(data, "y", ["a", "b"]).save(model)
    command = "predict", model, data, "--keep", "id", "--output", output
    mine = lambda: python("-m", "clipcore", *command), n
    peer = lambda: python("-c", POLARS_PREDICTS, data, output), n
    race("Command line", f"predict, {n:,} rows", mine, {"polars": (peer, 1 / 2)}, 3)


@pytest.mark.parametrize("partitions", [10, 1000])
def test_dask(race, folder, partitions):
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", local_directory=folder, **loopback
    )
    with cluster, Client(cluster):
        n, model = 10**7, clipcore.ClippedLinearRegression()
        rows = da.random.default_rng(0).standard_t(3, (n, D + 1), (n // partitions, -1))
        X, y = rows[:, :D].persist(), (rows[:, D] + rows[:, 0]).persist()
        rivals = {"Dask's column sums": ((X.sum(axis=0).compute, n), None)}
        mine = lambda: clipcore.dask.fit(model, X, y), n
        race("Dask, ten million rows", f"{partitions:,} partitions", mine, rivals, 3)
