"""Users' C functions as gradients, slopes, projections and schedules."""

import copy
import ctypes
import math
import pickle
from ctypes import CFUNCTYPE, POINTER, c_double, c_float, c_int, c_size_t, c_ssize_t, c_void_p

import cffi
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable, sparse

from clipcore import ClippedSGD, oracles, sets

VECTOR = POINTER(c_double)
Slope = CFUNCTYPE(c_double, c_double, c_double)
Gradient = CFUNCTYPE(c_int, c_ssize_t, VECTOR, VECTOR, c_double, VECTOR)
Projection = CFUNCTYPE(c_int, c_ssize_t, VECTOR)
Schedule = CFUNCTYPE(c_double, c_double)

rng = np.random.default_rng(0)
X = rng.standard_t(3, (50, 3))
Y = X @ [1, -2, 3] + rng.standard_t(2, 50)
on_each_backend = pytest.mark.parametrize("backend", ["fused", "blas", "numpy"])


def model(oracle=None, **options):
    options = {"step": 0.05, "clip": 3} | options
    return ClippedSGD(oracles.Squared() if oracle is None else oracle, np.zeros(3), **options)


def assert_least_squares(sgd, rows=50, project=lambda x: x, step=lambda t: 0.05):
    path = [np.zeros(3)]
    for t, (row, y) in enumerate(zip(X[:rows], Y, strict=False), 1):
        gradient = (row @ path[-1] - y) * row
        path.append(project(path[-1] - step(t) * min(1, 3 / np.linalg.norm(gradient)) * gradient))
    assert sgd.n_steps == rows
    assert_allclose(sgd.last, path[-1], atol=1e-12)
    assert_allclose(sgd.average, np.mean(path[:-1], axis=0), atol=1e-12)


def slope(score, y, *user_data):
    return score - y


def gradient(d, x, row, y, out, *user_data):
    residual = sum(x[j] * row[j] for j in range(d)) - y
    for j in range(d):
        out[j] = residual * row[j]
    return 0


def non_negative(d, x, *user_data):
    for j in range(d):
        x[j] = max(x[j], 0)
    return 0


@on_each_backend
@pytest.mark.parametrize(
    "source", ["ctypes", "cffi", "numba", "LowLevelCallable", "LowLevelCallable of cffi", "capsule"]
)
def test_slope_from_each_source(source, backend):
    if source == "numba":
        function = pytest.importorskip("numba").cfunc("f8(f8, f8)")(lambda score, y: score - y)
    elif "cffi" in source:
        function = cffi.FFI().callback("double(double, double)", slope)
    else:
        function = Slope(slope)
    if source.startswith("LowLevelCallable"):
        function = LowLevelCallable(function)
    if source == "capsule":
        function = tuple.__getitem__(LowLevelCallable(function), 0)
    assert_least_squares(model(function, backend=backend).update(X, Y))


@on_each_backend
@pytest.mark.parametrize("result", [c_int, None])
@pytest.mark.parametrize("size", [c_int, c_ssize_t, c_size_t])
@pytest.mark.parametrize("extra", [(), (c_void_p,)])
def test_every_signature(result, size, extra, backend):
    oracle = CFUNCTYPE(result, size, VECTOR, VECTOR, c_double, VECTOR, *extra)(gradient)
    constraint = CFUNCTYPE(result, size, VECTOR, *extra)(non_negative)
    sgd = model(oracle, constraint=constraint, backend=backend).update(X, Y)
    assert_least_squares(sgd, project=lambda x: np.maximum(x, 0))


def test_cffi_with_const_and_intptr():
    signature = "int(intptr_t, const double *, const double *, double, double *, void *)"
    assert_least_squares(model(cffi.FFI().callback(signature, gradient)).update(X, Y))


@on_each_backend
def test_slope_on_sparse_rows_in_a_ball(backend):
    sgd = model(Slope(slope), constraint=sets.Ball(1), backend=backend)
    sgd.update(sparse.csr_array(X), Y)
    assert_least_squares(sgd, project=lambda x: x / max(1, np.linalg.norm(x)))


@on_each_backend
def test_schedule(backend):
    sgd = model(step=Schedule(lambda t: 1 / t), clip=Schedule(lambda t: 3), backend=backend)
    assert_least_squares(sgd.update(X, Y), step=lambda t: 1 / t)
    with pytest.raises(ValueError, match=r"clip\(1\) must be in \(0, inf\], got 0"):
        model(clip=Schedule(lambda t: 0), backend=backend).update(X, Y)


def test_user_data_arrives():
    shift = c_double(10)
    function = CFUNCTYPE(c_double, c_double, c_double, c_void_p)(
        lambda score, y, data: score - y + c_double.from_address(data).value
    )
    oracle = LowLevelCallable(function, c_void_p(ctypes.addressof(shift)))
    assert_least_squares(model(oracle).update(X, Y + 10))


@pytest.mark.parametrize("backend", ["fused", "blas"])
def test_the_gil_is_released(backend):
    numba = pytest.importorskip("numba")
    holds_gil = CFUNCTYPE(c_int)(ctypes.cast(ctypes.pythonapi.PyGILState_Check, c_void_p).value)
    signature = "intc(intp, CPointer(f8))"
    fails_with_gil = numba.cfunc(signature)(lambda d, x: holds_gil())
    sgd = model(oracles.Mean(), constraint=fails_with_gil, backend=backend)
    assert sgd.update(np.ones((5000, 3))).n_steps == 5000
    with pytest.raises(RuntimeError, match="code 1"):  # one row is not worth releasing it
        sgd.update(np.ones(3))


def failing_after(calls, function, failure):
    answers = iter([function] * calls)
    return lambda *arguments: next(answers, failure)(*arguments)


def overflow(d, x):
    x[1] = math.inf
    return 0


@on_each_backend
@pytest.mark.parametrize(
    "role, failure, error, message",
    [
        ("gradient", lambda *_: 7, RuntimeError, "gradient failed with code 7"),
        ("gradient", lambda *_: 0, ValueError, "not all written"),
        ("projection", lambda *_: -1, RuntimeError, "projection failed with code -1"),
        ("projection", overflow, ValueError, "projection contains NaN or inf"),
    ],
)
def test_failure_keeps_the_steps_before_it(role, failure, error, message, backend):
    if role == "gradient":
        sgd = model(Gradient(failing_after(9, gradient, failure)), backend=backend)
    else:
        sgd = model(constraint=Projection(failing_after(9, lambda *_: 0, failure)), backend=backend)
    with pytest.raises(error, match=message):
        sgd.update(X, Y)
    assert_least_squares(sgd, rows=9)


@on_each_backend
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_slope_that_is_not_finite(bad, backend):
    sgd = model(Slope(lambda score, y: bad if y == Y[9] else score - y), backend=backend)
    with pytest.raises(ValueError, match="slope is NaN"):
        sgd.update(X, Y)
    assert_least_squares(sgd, rows=9)


@on_each_backend
@pytest.mark.parametrize("oracle", [Slope(slope), Gradient(gradient)], ids=["slope", "gradient"])
def test_bad_row_changes_nothing(oracle, backend):
    rows = np.ones((1000, 3))
    rows[900, 2] = np.nan
    sgd = model(oracle, backend=backend).update(X, Y)
    with pytest.raises(ValueError, match="NaN at row 900, column 2"):
        sgd.update(rows, np.ones(1000))
    assert_least_squares(sgd)


@pytest.mark.parametrize(
    "options, message",
    [
        (
            {"oracle": CFUNCTYPE(c_float, c_float, c_float)(slope)},
            r"(?s)int gradient.*double slope",
        ),
        ({"oracle": Projection(non_negative)}, "oracle has the C signature 'int "),
        ({"oracle": cffi.FFI().callback("double(double *, double)", slope)}, "double slope"),
        ({"constraint": Slope(slope)}, r"int project\(intptr_t d, double \*x\)"),
        ({"step": Slope(slope)}, r"double schedule\(double t\)"),
        ({"oracle": Slope()}, "must point to a C function"),
        ({"oracle": cffi.FFI().new("double *")}, r"C signature 'double \*'"),
        ({"oracle": ctypes.PYFUNCTYPE(c_double, c_double, c_double)(slope)}, "needs the GIL"),
        ({"oracle": np.random.PCG64().capsule}, "C signature 'BitGenerator'"),
    ],
)
def test_wrong_function_is_refused(options, message):
    with pytest.raises(TypeError, match=message):
        model(**options)


def test_copies_but_does_not_pickle():
    sgd = model(Slope(slope)).update(X[:20], Y[:20])
    before = sgd.last
    assert_least_squares(copy.deepcopy(sgd).update(X[20:], Y[20:]))
    assert_array_equal(sgd.last, before)
    with pytest.raises(TypeError, match="compiled slope cannot be pickled"):
        pickle.dumps(sgd)
