"""Every back end gives Algorithm 1's iterates, for every oracle, set, layout and order."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import GRADIENTS, SET_NAMES, clipped_sgd, onto_ball, sets_and_projections
from scipy import sparse

import clipcore
from clipcore import ClippedSGD, oracles, schedules, sets
from clipcore._core.column_list import ColumnList

STEP, LEVEL = schedules.InverseTime(2, 20), schedules.Power(0.6, 0.25)


def with_long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def shuffled_with_duplicates(X):
    X = sparse.csr_array(X[:, ::-1])
    columns = np.repeat(X.shape[1] - 1 - X.indices, 2)
    return sparse.csr_array((np.repeat(X.data / 2, 2), columns, 2 * X.indptr), shape=X.shape)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "Fortran float32": lambda X: np.asfortranarray(X, np.float32),
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "rows reversed": lambda X: X[::-1].copy()[::-1],
    "both reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda X: np.frombuffer(X.tobytes()).reshape(X.shape),
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    "big-endian": lambda X: X.astype(">f8"),
    "columns apart": lambda X: ColumnList(X.T),
    "lists": lambda X: X.tolist(),
    "CSR": sparse.csr_array,
    "CSR matrix, float32": lambda X: sparse.csr_matrix(X, dtype=np.float32),
    "CSR, int64": with_long_indices,
    "CSR, unsorted with duplicates": shuffled_with_duplicates,
    "CSC": sparse.csc_array,
    "COO": sparse.coo_array,
}


@pytest.fixture(params=["numpy", "blas", *clipcore.instruction_sets()])
def backend(request):
    if request.param in ("numpy", "blas"):
        yield request.param
        return
    before = clipcore.instruction_set()
    clipcore.use_instruction_set(request.param)
    yield "fused"
    clipcore.use_instruction_set(before)


def problem(oracle, n, d, seed=0):
    """Heavy-tailed rows with many zeros, some empty, that float32 holds exactly."""
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2.5, (n, d)) * (rng.random((n, d)) < 0.7) / np.sqrt(d)
    X[5::23] = 0
    y = X @ rng.normal(size=d) + rng.standard_t(2, n)
    y = {oracles.Mean: None, oracles.Logistic: 1.0 * (y > 0)}.get(oracle, y)
    return X.astype(np.float32).astype(float), y, rng.normal(size=d)


def expected(oracle, x0, X, y, project=None):
    step, level = lambda t: 2 / (t + 20), lambda t: 0.6 * t**0.25
    return clipped_sgd(GRADIENTS[oracle], x0, step, level, X, y, project)


def assert_matches(sgd, truth, message=""):
    assert_allclose(sgd.last, truth[0], rtol=0, atol=1e-9, err_msg=message)
    assert_allclose(sgd.average, truth[1], rtol=0, atol=1e-9, err_msg=message)
    assert sgd.n_clipped == truth[2], message


def test_steps_worked_by_hand(backend):
    sgd = ClippedSGD(oracles.Squared(), [0, 0], 0.5, 10, backend=backend)
    assert_array_equal(sgd.average, [0, 0])
    sgd.update([3, 4], 10)  # the gradient (-30, -40) is clipped to (-6, -8)
    sgd.update([1, 0], 1)  # the gradient is (2, 0)
    assert_allclose([sgd.last, sgd.average], [[2, 4], [1.5, 2]])
    assert (sgd.n_steps, sgd.n_clipped, sgd.backend) == (2, 1, backend)


def test_a_step_of_one_over_t_gives_the_sample_mean(backend):
    X = np.random.default_rng(0).normal(size=(500, 3)) + 1e9
    sgd = ClippedSGD(oracles.Mean(), np.zeros(3), schedules.InverseTime(1), np.inf, None, backend)
    assert_allclose(sgd.update(X).last, X.mean(axis=0), rtol=1e-14)


@pytest.mark.parametrize("oracle", GRADIENTS)
def test_every_width(backend, oracle):
    for d in [*range(1, 19), 31, 64, 257, 700]:
        X, y, x0 = problem(oracle, 43, d)
        sgd = ClippedSGD(oracle(), x0, STEP, LEVEL, backend=backend).update(X, y)
        assert_matches(sgd, expected(oracle, x0, X, y), f"d = {d}")


@pytest.mark.parametrize("oracle", GRADIENTS)
def test_every_set_and_layout(backend, oracle):
    X, y, x0 = problem(oracle, 30, 11)
    inputs = {name: convert(X) for name, convert in LAYOUTS.items()}
    for constraint, project in [(None, None), *sets_and_projections(11).values()]:
        truth = expected(oracle, x0, X, y, project)
        assert constraint or 0 < truth[2] < len(X)
        for name, rows in inputs.items():
            sgd = ClippedSGD(oracle(), x0, STEP, LEVEL, constraint, backend).update(rows, y)
            assert_matches(sgd, truth, f"{name}, {constraint}")


@pytest.mark.parametrize(("n", "d"), [(1100, 1), (1100, 3), (600, 8), (300, 70), (70, 9000)])
def test_layouts_longer_than_the_buffer(n, d):
    X, y, x0 = problem(oracles.Squared, n, d)
    truth = expected(oracles.Squared, x0, X, y)
    for name, convert in LAYOUTS.items():
        sgd = ClippedSGD(oracles.Squared(), x0, STEP, LEVEL).update(convert(X), y)
        assert_matches(sgd, truth, name)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, bool, np.float16, object])
def test_other_dtypes(dtype):
    X, y = np.random.default_rng(0).integers(2, size=(2, 20, 20))
    sgd = ClippedSGD(oracles.Squared(), np.zeros(20), STEP, LEVEL)
    sgd.update(X.astype(dtype), y[0].astype(dtype))
    assert_matches(sgd, expected(oracles.Squared, np.zeros(20), X, y[0]))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    oracle=st.sampled_from(list(GRADIENTS)),
    set_name=st.sampled_from([None, "ball"]) | st.sampled_from(SET_NAMES),
    d=st.integers(1, 20),
    chunks=st.lists(st.tuples(st.integers(1, 30), st.sampled_from(list(LAYOUTS))), min_size=1),
)
def test_chunks_of_mixed_layouts(oracle, set_name, d, chunks):
    X, y, x0 = problem(oracle, sum(size for size, _ in chunks), d)
    constraint, project = sets_and_projections(d).get(set_name, (None, None))
    sgd = ClippedSGD(oracle(), x0, STEP, LEVEL, constraint)
    for size, layout in chunks:
        rows = slice(sgd.n_steps, sgd.n_steps + size)
        sgd.update(LAYOUTS[layout](X[rows]), None if y is None else y[rows])
    assert_matches(sgd, expected(oracle, x0, X, y, project))


@pytest.mark.parametrize("oracle", GRADIENTS)
def test_one_sample_at_a_time(backend, oracle):
    X, y, x0 = problem(oracle, 30, 5)
    sgd = ClippedSGD(oracle(), x0, STEP, LEVEL, backend=backend)
    for i, row in enumerate(X):
        assert sgd.update(row, None if y is None else y[i]) is sgd
    assert_matches(sgd, expected(oracle, x0, X, y))


@pytest.mark.parametrize("oracle", [oracles.Mean, oracles.Squared])
@pytest.mark.parametrize("layout", ["C", "CSR"])
@pytest.mark.parametrize("part", ["oracle", "step", "clip", "constraint"])
def test_python_callables(backend, oracle, layout, part):
    X, y, x0 = problem(oracle, 30, 5)
    parts = {"oracle": oracle(), "step": STEP, "clip": LEVEL, "constraint": sets.Ball(0.4)}
    parts[part] = {
        "oracle": lambda x, sample: x - sample if y is None else GRADIENTS[oracle](x, *sample),
        "step": lambda t: 2 / (t + 20),
        "clip": lambda t: 0.6 * t**0.25,
        "constraint": lambda x: onto_ball(x, 0.4),
    }[part]
    sgd = ClippedSGD(x0=x0, backend=backend, **parts).update(LAYOUTS[layout](X), y)
    assert_matches(sgd, expected(oracle, x0, X, y, lambda x: onto_ball(x, 0.4)))


@pytest.mark.parametrize("radius", [1e-200, 1e-9, 1e-3, 0.3, 50, np.inf])
def test_the_lazy_ball_keeps_its_digits(radius):
    X, y, x0 = problem(oracles.Squared, 3000, 6)
    project = None if radius == np.inf else lambda x: onto_ball(x, radius)
    sgd = ClippedSGD(oracles.Squared(), 0 * x0, STEP, LEVEL, sets.Ball(radius))
    sgd.update(sparse.csr_array(X), y)
    truth = expected(oracles.Squared, 0 * x0, X, y, project)
    assert_allclose([sgd.last, sgd.average], truth[:2], rtol=0, atol=1e-9 * min(radius, 1))


@pytest.mark.parametrize("oracle", [oracles.Mean, oracles.Squared])
@pytest.mark.parametrize("name", SET_NAMES)
def test_every_set_at_several_widths(backend, oracle, name):
    for d in (3, 8, 16, 37):
        X, y, x0 = problem(oracle, 120, d)
        constraint, project = sets_and_projections(d)[name]
        sgd = ClippedSGD(oracle(), x0, STEP, LEVEL, constraint, backend).update(X, y)
        assert_matches(sgd, expected(oracle, x0, X, y, project), f"d = {d}")


@pytest.mark.parametrize("size", [1e-200, 1e-9, 1e9])
@pytest.mark.parametrize("name", ["ball", "simplex"])
def test_sets_far_smaller_or_larger_than_a_step(name, size):
    X, y, x0 = problem(oracles.Squared, 200, 6)
    constraint = sets.Ball(size) if name == "ball" else sets.Simplex(size)
    sgd = ClippedSGD(oracles.Squared(), x0, STEP, LEVEL, constraint).update(X, y)
    measured = np.linalg.norm(sgd.last / size) if name == "ball" else sgd.last.sum() / size
    assert measured <= 1 + 1e-13
    assert name == "ball" or measured >= 1 - 1e-13
    truth = expected(oracles.Squared, x0, X, y, constraint.project)
    assert_allclose(sgd.last, truth[0], rtol=0, atol=1e-9 * size)


@pytest.mark.parametrize("constraint", [None, sets.Ball(2)])
def test_sparse_rows_of_a_million_columns(constraint):
    X, y, _ = problem(oracles.Squared, 2000, 5)
    narrow, d = sparse.csr_array(X), 1_000_000
    wide = sparse.csr_array((narrow.data, narrow.indices * 200_000, narrow.indptr), (len(X), d))
    sgd = ClippedSGD(oracles.Squared(), np.zeros(d), STEP, LEVEL, constraint).update(wide, y)
    truth = expected(oracles.Squared, np.zeros(5), X, y, constraint and (lambda x: onto_ball(x, 2)))
    assert_allclose([sgd.last[::200_000], sgd.average[::200_000]], truth[:2], rtol=0, atol=1e-9)


@pytest.mark.parametrize("n", [1, 15, 16, 17, 257, 1000])
@pytest.mark.parametrize("d", [3, 20])
@pytest.mark.parametrize("dropped", [False, True])
def test_the_scrambled_order_visits_each_row_once_in_any_layout(n, d, dropped):
    X, y, x0 = problem(oracles.Squared, n, d)
    weights = 1.0 * (np.arange(n) % 3 != 1) if dropped else None
    order = []
    spy = ClippedSGD(lambda x, sample: order.append(int(sample[1])) or x, x0, 1, 1)
    spy._method.feed(X, np.arange(n), weights, scramble=True)
    assert sorted(order) == [i for i in range(n) if not dropped or weights[i]]
    assert n < 100 or order != sorted(order)
    truth = expected(oracles.Squared, x0, X[order], y[order])
    for name, convert in LAYOUTS.items():
        sgd = ClippedSGD(oracles.Squared(), x0, STEP, LEVEL)
        sgd._method.feed(convert(X), y, weights, scramble=True)
        assert_matches(sgd, truth, name)


def test_choice_of_instruction_set():
    assert clipcore.instruction_sets()[-1] == "baseline"
    assert clipcore.instruction_set() in clipcore.instruction_sets()
    assert ClippedSGD(oracles.Mean(), [0], 1, 1).backend == "fused"
    with pytest.raises(ValueError, match="instruction set must be one of"):
        clipcore.use_instruction_set("mmx")
