"""clipcore as a guest: its C API, its imports, and its use from threads."""

import importlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable

import clipcore
from clipcore import ClippedSGD, oracles, sets

rng = np.random.default_rng(0)
X = rng.standard_t(3, (1001, 5))
Y = X.sum(axis=1) + rng.standard_t(2, 1001)


def model(oracle=None, d=5, **options):
    return ClippedSGD(oracle or oracles.Squared(), np.zeros(d), step=0.05, clip=3, **options)


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    """Builds examples/extension away from the checkout, and gives a function to import from it."""
    folder = tmp_path_factory.mktemp("outside") / "extension"
    shutil.copytree(Path(__file__).parents[1] / "examples" / "extension", folder)
    command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, check=True, env={"CFLAGS": "-O0", **os.environ})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module


@pytest.mark.parametrize("backend", ["fused", "blas", "numpy"])
def test_c_extension_finds_its_line(extension, backend):
    sgd = model(d=2, backend=backend)
    assert_allclose(extension("in_c").fit_line(sgd, 1000), (2, 3))
    assert sgd.n_steps == 1000


@pytest.mark.parametrize("backend", ["fused", "blas", "numpy"])
@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("oracle, y", [(oracles.Squared(), Y), (oracles.Mean(), None)])
@pytest.mark.parametrize("constraint", [None, sets.Ball(1)])
def test_pushing_matches_update(extension, backend, every, oracle, y, constraint):
    y = None if y is None else y[::every].copy()
    pushed = model(oracle, constraint=constraint, backend=backend)
    updated = model(oracle, constraint=constraint, backend="numpy").update(X[::every], y)
    assert_allclose(extension("in_cython").feed(pushed, X, y, every), updated.average)
    assert_allclose(pushed.last, updated.last)
    assert (pushed.n_steps, pushed.n_clipped) == (updated.n_steps, updated.n_clipped)


@pytest.mark.parametrize(
    "oracle, rows, y, message",
    [
        (oracles.Squared(), np.where(X[700, 1] == X, np.nan, X), Y, "NaN at row 700, column 1"),
        (oracles.Squared(), X, np.where(Y[5] == Y, np.inf, Y), "y contains inf at row 5"),
        (oracles.Squared(), X, None, "needs a target"),
        (oracles.Squared(), X[:, :4].copy(), Y, "5 coordinates, but d is 4"),
        (oracles.Logistic(), X, Y, "between 0 and 1"),
        (oracles.Mean(), X, Y, "takes no y"),
    ],
)
def test_refused_push_changes_nothing_and_unlocks(extension, oracle, rows, y, message):
    sgd = model(oracle)
    with pytest.raises(ValueError, match=message):
        extension("in_cython").feed(sgd, rows, y)
    assert sgd.n_steps == 0 and not sgd.last.any()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(sgd.update, X[0], 1.0 if oracle.takes_target else None).result().n_steps


def test_errors_reach_c(extension):
    fit_line = extension("in_c").fit_line
    with pytest.raises(TypeError, match="must be a ClippedSGD"):
        fit_line("model", 1)
    with pytest.raises(ValueError, match="5 coordinates"):
        fit_line(model(), 1)
    sgd = model(lambda x, sample: fit_line(sgd, 1), d=2)
    with pytest.raises(RuntimeError, match="already updating"):
        fit_line(sgd, 1)


def test_callbacks_from_cython(extension):
    slope = LowLevelCallable.from_cython(extension("in_cython"), "log_cosh_slope")
    project = LowLevelCallable.from_cython(extension("in_cython"), "equal_pair")
    in_python = model(
        lambda x, sample: np.tanh(sample[0] @ x - sample[1]) * sample[0],
        constraint=lambda x: np.r_[x[:2].mean(), x[:2].mean(), x[2:]],
    )
    compiled = model(slope, constraint=project)
    assert_allclose(compiled.update(X, Y).last, in_python.update(X, Y).last)
    with pytest.raises(ValueError, match="equal_pair needs two coordinates"):
        model(slope, d=1, constraint=project).update(np.ones((2000, 1)), np.ones(2000))


USE_THE_ENGINE = """
import clipcore
for backend in "fused", "blas", "numpy":
    sgd = clipcore.ClippedSGD(clipcore.oracles.Mean(), [0, 0], 0.1, 1, backend=backend)
    sgd.update(numpy.ones((2000, 2)))
"""

WATCH_IMPORTS = f"""
import sys, numpy, scipy.linalg
before = set(sys.modules)
{USE_THE_ENGINE}
loaded = {{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names
print(sorted(name for name in loaded - {{"numpy", "scipy"}} if "cython" not in name))
"""

# NumPy and SciPy come first, since their BLAS libraries start threads of their own.
WATCH_STATE = f"""
import glob, logging, os, random, signal, sys, threading, warnings
import numpy, scipy.linalg, threadpoolctl

def state():
    return {{
        "threads": (threading.active_count(), sorted(glob.glob("/proc/self/task/*"))),
        "BLAS threads": sorted(map(str, threadpoolctl.threadpool_info())),
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "Ctrl-C": signal.getsignal(signal.SIGINT),
        "imports": (list(sys.path), list(sys.meta_path)),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "subnormals": repr(sys.float_info.min / 2),
    }}

before = state()
{USE_THE_ENGINE}
print([name for name, value in state().items() if value != before[name]])
"""


def output_of(script, folder):
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).strip()


def test_engine_loads_only_numpy_and_scipy(tmp_path):
    assert output_of(WATCH_IMPORTS, tmp_path) == "['clipcore']"


def test_engine_starts_no_threads_and_changes_no_global_state(tmp_path):
    assert output_of(WATCH_STATE, tmp_path) == "[]"


@pytest.mark.parametrize("backend", ["fused", "blas"])
def test_models_in_parallel_threads(backend):
    def fit(shift):
        sgd = model(constraint=sets.L1Ball(4), backend=backend)
        for _ in range(20):
            sgd.update(X, Y + shift)
        return sgd.average

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit, range(8))), list(map(fit, range(8))))


def test_types_and_headers_ship():
    package = Path(clipcore.__file__).parent
    public = [path for path in package.iterdir() if path.name.endswith(tuple(EXTENSION_SUFFIXES))]
    assert public and (package / "py.typed").exists()
    assert all((package / f"{path.name.partition('.')[0]}.pyi").exists() for path in public)
    assert {"clipcore.h", "clipcore_api.pxd"} <= set(os.listdir(clipcore.get_include()))
