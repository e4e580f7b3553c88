"""The state survives failing callbacks, Ctrl-C, pickling and threads, and does not grow."""

import _thread
import copy
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from clipcore import ClippedSGD, oracles, schedules, sets

X = np.random.default_rng(0).normal(size=(40, 3))
y = X @ [1, 2, 3]
CALLBACKS = {
    "oracle": lambda x, sample: (sample[0] @ x - sample[1]) * sample[0],
    "step": lambda t: 1 / (t + 5),
    "clip": lambda t: 2.0,
    "constraint": lambda x: np.minimum(x, 0.5),
}


@pytest.fixture(params=["fused", "blas", "numpy"])
def backend(request):
    return request.param


def model(**changes):
    step = schedules.InverseTime(1, 5)
    defaults = {"oracle": oracles.Squared(), "x0": np.zeros(3), "step": step, "clip": 2}
    return ClippedSGD(**defaults | changes)


def assert_same(a, b):
    assert (a.n_steps, a.n_clipped) == (b.n_steps, b.n_clipped)
    assert_allclose([a.last, a.average], [b.last, b.average], rtol=1e-9)


@pytest.mark.parametrize("part", CALLBACKS)
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failing_callback_keeps_the_steps_before_it(backend, part, error):
    failures = [error("mine")]

    def fails_once(*arguments):
        if sgd.n_steps == 10 and failures:
            raise failures.pop()
        return CALLBACKS[part](*arguments)

    sgd, sound = model(backend=backend, **{part: fails_once}), model(**{part: CALLBACKS[part]})
    with pytest.raises(error, match="mine"):
        sgd.update(X, y)
    assert_same(sgd, sound.update(X[:10], y[:10]))
    assert_same(sgd.update(X[10:], y[10:]), sound.update(X[10:], y[10:]))


@pytest.mark.parametrize(
    ("part", "result"),
    [
        *[(part, value) for part in ("step", "clip") for value in (-1, np.nan, None)],
        *[(part, x) for part in ("oracle", "constraint") for x in ([1], [1, 1, np.nan], None)],
    ],
)
def test_a_bad_result_names_its_callback(backend, part, result):
    sgd = model(backend=backend, **{part: lambda *_: result})
    with pytest.raises((TypeError, ValueError), match=part):
        sgd.update(X, y)
    assert_same(sgd, model())


def test_a_callback_cannot_update_its_own_model(backend):
    sgd = model(backend=backend, step=lambda t: sgd.update(X, y))
    with pytest.raises(RuntimeError, match="callback may not update"):
        sgd.update(X, y)


def test_ctrl_c_leaves_a_whole_number_of_steps(backend):
    # Each step adds (1, 0) exactly. The thread can only run if the loop lets go of the GIL.
    sgd = ClippedSGD(oracles.Mean(), [0, 0], 1, 1, backend=backend)
    endless = np.broadcast_to([2.0**100, 0], (10**6 if backend == "numpy" else 10**10, 2))

    def interrupt():
        while not sgd.n_steps:
            pass
        _thread.interrupt_main()

    thread = threading.Thread(target=interrupt, daemon=True)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        sgd.update(endless)
    thread.join()
    n = sgd.n_steps
    assert 0 < n == sgd.n_clipped < len(endless)
    assert_array_equal([sgd.last, sgd.average], [[n, 0], [(n - 1) / 2, 0]])
    assert sgd.update(endless[0]).n_steps == n + 1


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("constraint", [None, sets.Ball(0.5), sets.Box([0, 0, 0], 1)])
def test_copies_continue_exactly(backend, layout, constraint, tmp_path):
    sgd = model(constraint=constraint, backend=backend).update(layout(X), y)
    joblib.dump(sgd, tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(sgd)), copy.deepcopy(sgd), copy.copy(sgd)]
    copies.append(joblib.load(tmp_path / "model", mmap_mode="r"))
    sgd.update(layout(X), y)
    for other in copies:
        other.update(layout(X), y)
        assert_array_equal([other.last, other.average], [sgd.last, sgd.average])
        assert (repr(other), other.n_clipped) == (repr(sgd), sgd.n_clipped)


def test_a_state_of_another_width_is_refused(backend):
    state = model(x0=[0, 0], backend=backend).__reduce__()[2]
    with pytest.raises(ValueError, match="shape"):
        model(backend=backend).__setstate__(state)


def test_threads_take_turns(backend):
    rows = np.tile(X, (1 if backend == "numpy" else 200, 1))
    targets = np.resize(y, len(rows))
    shared, alone = model(backend=backend), model(backend=backend)
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: shared.update(rows, targets).average, range(24)))
    for _ in seen:
        alone.update(rows, targets)
    assert_same(shared, alone)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.float32, sparse.csr_array])
def test_memory_does_not_grow_with_the_rows(layout):
    rows, targets = layout(np.tile(X, (5000, 1))), np.tile(y, 5000)
    sgd = model().update(rows, targets)
    tracemalloc.start()
    sgd.update(rows, targets)
    for _ in range(2000):
        sgd.update(X[0], 1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000  # the rows take 4.8 MB
