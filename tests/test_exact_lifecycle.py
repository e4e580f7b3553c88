"""The memory, threads and signals of `fit`, and what a model can do after it."""

import copy
import gc
import pickle
import signal
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
import streams
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import clipcore

pytestmark = pytest.mark.filterwarnings("error")
LOSSES = ["linear", "p90", "huber", "poisson", "logistic", "softmax"]
SHAPES = {"all rows": (3000, 3), "sample": (80_000, 14)}  # by what `fit` retains
CONTAINERS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "pandas with a category": lambda X: (
        pd.DataFrame(X).add_prefix("x").assign(key=pd.Categorical(np.arange(len(X)) % 5))
    ),
    "polars": lambda X: pl.DataFrame(X).rechunk(),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compute_distance(model, expected):
    """Return the largest difference in a parameter, in the standard errors of `expected`."""
    differences = streams.get_parameters(model) - streams.get_parameters(expected)
    return np.abs(differences / expected.standard_errors_).max()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("loss", ["linear", "logistic"])
def test_large_table_is_neither_copied_nor_retained(rng, loss, container):
    model, X, y = streams.generate_problem(rng, loss, 200_000, 24)
    float32_bytes, X = X.size * 4, CONTAINERS[container](X)
    clone(model).fit(X[:100], y[:100])  # so that imports are not traced
    tracemalloc.start()
    try:
        model.fit(X, y)
        retained_bytes, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < float32_bytes / 2
    assert retained_bytes < float32_bytes / 4


@pytest.mark.parametrize(
    "shape, has_all_rows", [((16_000, 80), True), ((60_000, 14), True), ((80_000, 14), False)]
)
def test_all_rows_are_retained_only_within_the_capacity_or_8_megabytes(rng, shape, has_all_rows):
    model, X, y = streams.generate_problem(rng, "linear", *shape)
    clone(model).fit(X[:100], y[:100])
    tracemalloc.start()
    try:
        model.fit(X, y)
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert retained_bytes >= X.nbytes if has_all_rows else retained_bytes < X.nbytes / 3


@pytest.mark.parametrize("container", ["C", "Fortran", "frame", "CSR"])
@pytest.mark.parametrize("retained", SHAPES)
def test_model_keeps_no_reference_to_the_arrays(rng, retained, container):
    model, X, y = streams.generate_problem(rng, "poisson", *SHAPES[retained])
    values = np.asarray(X, order="C" if container == "C" else "F")
    if container == "CSR":
        X = sparse.csr_array(X * (X > 0.5))
        values = X.data
    else:
        X = pd.DataFrame(values, copy=False) if container == "frame" else values
    weights, offset = rng.uniform(1, 2, len(y)), rng.normal(0, 0.1, len(y))
    clusters = np.arange(len(y)) // 3
    expected = clone(model).fit(
        X.copy(), y.copy(), weights.copy(), offset=offset.copy(), cluster=clusters.copy()
    )
    expected_errors, expected_summary = expected.standard_errors_, str(expected.summary())
    model.fit(X, y, weights, offset=offset, cluster=clusters)
    arrays = [values, y, weights, offset, clusters]
    for index in range(len(arrays)):
        arrays[index][...] = 7
    assert_allclose(model.standard_errors_, expected_errors, rtol=1e-6)
    assert str(model.summary()) == expected_summary
    references = list(map(weakref.ref, arrays))
    del X, values, y, weights, offset, clusters, arrays
    gc.collect(1)
    assert all(reference() is None for reference in references)


@pytest.mark.parametrize("retained", SHAPES)
@pytest.mark.parametrize("loss", LOSSES)
def test_model_is_saved_updated_and_merged_after_fit(rng, tmp_path, loss, retained):
    row_count, column_count = SHAPES[retained]
    model, X, y = streams.generate_problem(rng, loss, row_count * 5 // 4, column_count)
    new_rows, expected = (X[row_count:], y[row_count:]), clone(model).fit(X, y)
    model.fit(X[:row_count], y[:row_count]).save(tmp_path / "model")
    loaded, unpickled = clipcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for restored in loaded, unpickled:
        assert_array_equal(streams.get_parameters(restored), streams.get_parameters(model))
        assert_array_equal(restored.conf_int(), model.conf_int())
    merged = clipcore.merge([copy.deepcopy(model), clone(model).fit(*new_rows)])
    # Ignoring the new rows would leave each parameter about 0.5 standard errors away.
    approximate_tolerance = 0.6 if loss == "p90" else 0.15
    tolerance = 0.01 if retained == "all rows" else approximate_tolerance
    for updated in model.partial_fit(*new_rows), merged:
        assert updated.n_samples_seen_ == len(y)
        assert compute_distance(updated, expected) < tolerance
    assert loaded.partial_fit(*new_rows).n_samples_seen_ == len(y)
    assert compute_distance(loaded, expected) < approximate_tolerance


@pytest.mark.parametrize("loss", LOSSES)
def test_threads_give_the_same_fit(rng, loss):
    model, X, y = streams.generate_problem(rng, loss, 100_000)
    frame = pd.DataFrame(X).add_prefix("x").assign(key=pd.Categorical(np.arange(len(y)) % 7))
    if loss in ("linear", "poisson"):
        y[[10, 90_000]] = 1e5
    expected = clone(model).fit(frame, y)
    assert compute_distance(model.set_params(n_jobs=2).fit(frame, y), expected) < 0.01
    assert model.n_clipped_ == expected.n_clipped_


class SignalReceivedError(Exception):
    pass


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("loss", ["softmax", "lad"])
def test_signal_handler_runs_inside_the_compiled_solver(rng, loss, n_jobs):
    """A solver that never checked for signals would run the handler only once for each call."""
    model, X, y = streams.generate_problem(rng, "lad", 40_000, 150)
    if loss == "softmax":  # with enough classes that a complete fit would take seconds
        model, y = clipcore.ClippedLogisticRegression(), y.argsort().argsort() // 200
    call_counts = {}

    def raise_on_third_signal_in_one_call(signal_number, frame):
        if frame.f_code.co_name in ("solve_smooth", "run_interior_point"):
            call_site = frame, frame.f_lasti
            call_counts[call_site] = call_counts.get(call_site, 0) + 1
            if call_counts[call_site] == 3:
                raise SignalReceivedError

    previous = signal.signal(signal.SIGVTALRM, raise_on_third_signal_in_one_call)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        with pytest.raises(SignalReceivedError):
            model.set_params(n_jobs=n_jobs).fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert not hasattr(model, "coef_")
    X, y = X[:999, :2], y[:999] > np.median(y)
    assert_allclose(model.fit(X, y).coef_, clone(model).fit(X, y).coef_)
