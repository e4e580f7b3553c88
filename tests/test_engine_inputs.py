"""Extreme input gives the right step. Bad input gives a clear error and changes nothing."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from clipcore import ClippedSGD, oracles, schedules, sets

LAYOUTS = [np.asarray, np.asfortranarray, np.float32, sparse.csr_array]


@pytest.fixture(params=["fused", "blas", "numpy"])
def backend(request):
    return request.param


def model(**changes):
    defaults = {"oracle": oracles.Squared(), "x0": [0, 0], "step": 0.01, "clip": 5}
    return ClippedSGD(**defaults | changes)


def base(n=2000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, X @ [2, -1] + 0.1 * rng.normal(size=n)


def assert_refused(sgd, match, *arguments):
    before = pickle.dumps(sgd)
    with pytest.raises(ValueError, match=match):
        sgd.update(*arguments)
    assert pickle.dumps(sgd) == before


@pytest.mark.parametrize("size", [1e-300, 1e-200, 1e-150, 1e100, 1e150, 1e200, 4e307])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_gradients_whose_squares_overflow_or_vanish(backend, size, layout):
    row, level = layout([[3 * size, 4 * size]]), min(size, 1)
    for oracle, y in [
        (oracles.Mean(), None),
        (oracles.Squared(), [1]),
        (oracles.Logistic(), [1]),
        (oracles.Absolute(), [1]),
        (lambda x, sample: -sample, None),
    ]:
        sgd = model(oracle=oracle, step=1, clip=level, backend=backend).update(row, y)
        assert_allclose(sgd.last, [0.6 * level, 0.8 * level], rtol=1e-12)
        assert sgd.n_clipped == 1


@pytest.mark.parametrize("position", [0, 1, 6, 7, 199])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("constraint", [None, sets.Ball(2)])
def test_a_row_of_1e300_is_clipped_like_one_of_1e30(backend, position, layout, constraint):
    X, y = base(200)
    fits = []
    for size in (1e30, 1e300):
        X[position] = size, -2 * size
        sgd = model(x0=[1, 1], constraint=constraint, backend=backend).update(layout(X), y)
        fits.append([*sgd.last, *sgd.average, sgd.n_clipped])
    assert_allclose(*fits, rtol=1e-9)


@pytest.mark.parametrize("wild", [1e9, 1e300])
def test_one_wild_target_has_bounded_influence(backend, wild):
    X, y = base()
    y[1000] = wild
    assert_allclose(model(backend=backend).update(X, y).last, [2, -1], atol=0.03)


def test_a_zero_gradient_moves_nothing(backend):
    for oracle, y in [(oracles.Mean(), None), (oracles.Absolute(), [5] * 9)]:
        sgd = model(oracle=oracle, x0=[1, 2], backend=backend).update([[1, 2]] * 9, y)
        assert_array_equal([sgd.last, sgd.average], [[1, 2], [1, 2]])
        assert (sgd.n_steps, sgd.n_clipped) == (9, 0)


@pytest.mark.parametrize("step", [10, 1e200, 1e308])
@pytest.mark.parametrize("oracle", [oracles.Mean(), oracles.Squared()])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_divergence_raises_and_leaves_finite_numbers(backend, step, oracle, layout):
    X, y = base()
    sgd = model(oracle=oracle, step=step, clip=np.inf, backend=backend)
    with pytest.raises(OverflowError, match="lower the step"):
        sgd.update(layout(X), y if oracle.needs_target else None)
    assert np.isfinite([sgd.last, sgd.average]).all()


@pytest.mark.parametrize("n", [9, 5000])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "inf")])
def test_nan_and_inf_are_located(backend, n, layout, value, word):
    X, y = base(n)
    y = 1.0 * (y > 0)
    bad = X.copy()
    bad[n - 3, 1] = value
    for oracle in (oracles.Mean(), oracles.Squared(), oracles.Logistic(), oracles.Absolute()):
        for constraint in (None, sets.Ball(0.01), sets.Simplex()):
            targets = y if oracle.needs_target else None
            sgd = model(oracle=oracle, constraint=constraint, backend=backend)
            sgd.update(layout(X[:9]), None if targets is None else y[:9])
            assert_refused(sgd, f"X contains {word} at row {n - 3}, column 1", layout(bad), targets)
    y[4] = value
    assert_refused(sgd, f"y contains {word} at row 4", layout(X), y)


@pytest.mark.parametrize(
    ("match", "X", "y"),
    [
        (r"shape \(n, 2\)", np.ones((3, 3)), np.ones(3)),
        (r"shape \(n, 2\)", np.ones((1, 1, 2)), 1),
        (r"shape \(n, 2\)", 1.0, 1),
        (r"shape \(n, 2\)", None, 1),
        (r"shape \(n, 2\)", sparse.eye_array(3), np.ones(3)),
        ("one number for each of the 3 rows", np.ones((3, 2)), np.ones(2)),
        ("one number for each of the 3 rows", np.ones((3, 2)), 1.0),
        ("needs a target", [1, 2], None),
        ("real numbers", [1j, 2], 1),
        ("real numbers", ["1", "2"], 1),
        ("real numbers", [1, 2], "1"),
        ("masked", np.ma.array([1, 2], mask=[0, 1]), 1),
        ("NaN at row 0, column 1", [1, None], 1),
        ("NaN at row 0", [1, 2], np.nan),
    ],
)
def test_bad_chunks(backend, match, X, y):
    assert_refused(model(backend=backend).update([1, 1], 1), match, X, y)


def test_targets_must_suit_the_oracle():
    assert_refused(model(oracle=oracles.Mean()), "takes no y", [1, 2], 1)
    assert_refused(model(oracle=oracles.Logistic()), "got -1.0 at row 1", np.eye(2), [1, -1])


@pytest.mark.parametrize("X", [np.empty((0, 2)), sparse.csr_array((0, 2)), []])
def test_an_empty_chunk_changes_nothing(backend, X):
    sgd = model(backend=backend).update([1, 1], 1)
    before = pickle.dumps(sgd)
    assert pickle.dumps(sgd.update(X, [])) == before


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("indices", "indptr"),
    [
        ([0, 1, 0, 2], [0, 2, 4]),
        ([0, 1, -1, 1], [0, 2, 4]),
        ([2, 1, 0, 1], [0, 2, 4]),
        ([-1, 1, 0, 1], [0, 2, 4]),
        ([0, 2**31 - 1, 0, 1], [0, 3, 4]),
        ([0, -(2**31), 0, 1], [0, 3, 4]),
        ([0, 1, 0, 1], [0, 2, 5]),
        ([0, 1, 0, 1], [0, 3, 2]),
        ([0, 1, 0, 1], [0, -1, 4]),
        ([0, 1, 0, 1], [1, 2, 4]),
        ([0, 1, 0, 1], [0, 4]),
        ([0, 1], [0, 2, 4]),
    ],
)
def test_malformed_csr(dtype, indices, indptr):
    X = sparse.csr_array(np.ones((2, 2)))
    X.indices, X.indptr = np.array(indices, dtype), np.array(indptr, dtype)
    assert_refused(model(), "malformed CSR", X, [1, 1])


@pytest.mark.parametrize("row", [0, 15, 16, 39])
def test_a_single_duplicate_is_summed(row):
    X, y = base(40)
    X = sparse.csr_array(X)
    X.indices[2 * row] = 1
    dense, indices = X.toarray(), X.indices.copy()
    assert_allclose(model(clip=0.1).update(X, y).last, model(clip=0.1).update(dense, y).last)
    assert_array_equal(X.indices, indices)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("step", value) for value in (0, -1, np.nan, np.inf, schedules.Constant(np.inf))],
        *[("clip", value) for value in (0, -1, np.nan)],
        *[("x0", value) for value in ([], [[0, 0]], 0, [0, np.nan])],
        ("constraint", sets.Ball(1, [0, 0, 0])),
        ("backend", "gpu"),
    ],
)
def test_bad_values_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        model(**{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("oracle", oracles.Squared),
        ("oracle", None),
        ("step", "0.1"),
        ("clip", None),
        ("constraint", sets.NonNegative),
        ("constraint", 1.0),
    ],
)
def test_bad_types_are_named(name, value):
    with pytest.raises(TypeError, match=name):
        model(**{name: value})


def test_softmax_is_for_estimators(backend):
    with pytest.raises(TypeError, match="only the estimators"):
        model(oracle=oracles.Softmax(3), backend=backend)


@pytest.mark.parametrize(
    "part",
    [
        {"oracle": oracles.Oracle()},
        {"oracle": oracles.Loss()},
        {"step": schedules.Schedule()},
        {"constraint": sets.ConvexSet()},
    ],
)
def test_abstract_parts_are_refused(backend, part):
    with pytest.raises(TypeError, match="abstract"):
        model(backend=backend, **part).update([1, 2], 1 if "Oracle" not in repr(part) else None)


def test_arrays_are_not_shared_with_the_caller(backend):
    x0 = np.ones(2)
    sgd = model(x0=x0, backend=backend)
    x0[:] = sgd.last[:] = sgd.average[:] = 7
    assert_array_equal([sgd.last, sgd.average], np.ones((2, 2)))
