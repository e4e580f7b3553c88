"""Odd arrays, CSR structure, saved states and files. .ci/sanitize runs these at length."""

import contextlib
import os
from random import Random

import damage
import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import clipcore
from clipcore import ClippedSGD, oracles, sets
from clipcore.data import records

EXAMPLES = int(os.environ.get("CLIPCORE_FUZZ_EXAMPLES", 100))
fuzz = settings(max_examples=EXAMPLES, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)
widths = st.integers(1, 20) | st.sampled_from([31, 32, 33, 65, 257])
heights = st.integers(0, 10) | st.sampled_from([63, 255, 257])
SETS = [None, None, sets.Ball(0.5), sets.L1Ball(1), sets.Simplex(), sets.Box(-0.1, 0.2)]
recipes = st.tuples(
    st.sampled_from([oracles.Mean(), oracles.Squared(), oracles.Logistic()]),
    st.sampled_from(SETS),
    st.sampled_from(["fused", "blas"]),
    st.sampled_from(clipcore.instruction_sets()),
)


def build(recipe, d, backend=None):
    oracle, constraint, own_backend, instruction_set = recipe
    usual = clipcore.instruction_set()
    clipcore.use_instruction_set(instruction_set)
    try:
        return ClippedSGD(oracle, np.zeros(d), 0.1 / d, 2, constraint, backend or own_backend)
    finally:
        clipcore.use_instruction_set(usual)


def targets(recipe, n):
    return np.linspace(0, 1, n) if recipe[0].needs_target else None


def assert_matches_numpy(recipe, X, dense):
    n, d = dense.shape
    sgd = build(recipe, d).update(X, targets(recipe, n))
    expected = build(recipe, d, "numpy").update(np.array(dense, float), targets(recipe, n))
    assert sgd.n_steps == n
    assert_allclose([sgd.last, sgd.average], [expected.last, expected.average], atol=1e-9)


@fuzz
@given(
    recipes,
    heights,
    widths,
    st.tuples(*2 * [st.sampled_from([1, 1, -1, 2, -3, 0])]),
    st.sampled_from(["f8", "f8", "f4", ">f8", "f2", "i2", "?"]),
    st.sampled_from("CF"),
    st.sampled_from([0, 0, 1, 4]),
    seeds,
)
def test_any_layout(recipe, n, d, steps, dtype, order, misalignment, seed):
    # The view ends where its allocation does, so that a sanitizer sees any read past it.
    shape = [max(size - 1, 0) * abs(step) + 1 for size, step in zip((n, d), steps, strict=True)]
    memory = np.empty(misalignment + shape[0] * shape[1] * np.dtype(dtype).itemsize, np.uint8)
    base = memory[misalignment:].view(dtype).reshape(shape, order=order)
    base[...] = np.random.default_rng(seed).normal(size=shape)
    X = np.broadcast_to(base[:: steps[0] or 1, :: steps[1] or 1][:n], (n, d))
    assert_matches_numpy(recipe, X, X)


@st.composite
def csr_matrices(draw):
    """Valid, but with empty rows, stored zeros, and repeated or unsorted columns."""
    d = draw(widths)
    rows = draw(st.lists(st.lists(st.integers(0, d - 1), max_size=12), min_size=1, max_size=12))
    if draw(st.booleans()):
        rows = [sorted(set(row)) for row in rows]
    X = sparse.csr_array((len(rows), d))
    index_types = st.sampled_from([np.int32, np.int64])
    X.indices = np.array(sum(rows, []), draw(index_types))
    X.indptr = np.cumsum([0, *map(len, rows)], dtype=draw(index_types))
    values = np.random.default_rng(draw(seeds)).integers(-4, 5, len(X.indices)) / 2
    X.data = values.astype(draw(st.sampled_from(["f8", "f4"])))
    return X


def densified(X):
    """The matrix that the three arrays describe, or None if they describe none."""
    (n, d), starts = X.shape, X.indptr.tolist()
    if len(starts) != n + 1 or starts[0] != 0 or starts != sorted(starts):
        return None
    columns = X.indices[: starts[-1]]
    if starts[-1] > min(len(X.data), len(X.indices)) or not all(0 <= j < d for j in columns):
        return None
    dense = np.zeros((n, d))
    np.add.at(dense, (np.repeat(np.arange(n), np.diff(starts)), columns), X.data[: starts[-1]])
    return dense


@fuzz
@given(recipes, csr_matrices())
def test_any_csr_structure(recipe, X):
    assert_matches_numpy(recipe, X, densified(X))


@fuzz
@given(recipes, csr_matrices(), st.sampled_from(["indices", "indptr", "data"]), st.data())
def test_damaged_csr_is_refused(recipe, X, name, data):
    array = getattr(X, name)
    place = data.draw(st.integers(0, len(array)))
    if name == "data" or place == len(array):
        setattr(X, name, array[: data.draw(st.integers(0, place))].copy())
    else:
        limits = np.iinfo(array.dtype)
        array[place] = data.draw(st.integers(-2, 40) | st.sampled_from([limits.min, limits.max]))
    if (dense := densified(X)) is not None:
        assert_matches_numpy(recipe, X, dense)
        return
    sgd = build(recipe, X.shape[1])
    with pytest.raises(ValueError, match="malformed CSR"):
        sgd.update(X, targets(recipe, X.shape[0]))
    assert sgd.n_steps == 0


junk = st.one_of(
    st.none(),
    st.text(max_size=2),
    st.floats(),
    st.integers(-(2**65), 2**65),
    st.sampled_from([2**62 - 1, 2**63 - 1]),
    st.lists(st.floats(), max_size=5).map(np.array),
)


@fuzz
@given(recipes, st.sampled_from([None, "numpy"]), st.integers(1, 5), st.data())
def test_damaged_state_is_refused_or_usable(recipe, backend, d, data):
    X, y = np.random.default_rng(d).normal(size=(9, d)), targets(recipe, 9)
    state = build(recipe, d, backend).update(sparse.csr_array(X), y).__reduce__()[2]
    key = data.draw(st.sampled_from(sorted(state)))
    state[key] = data.draw(junk)
    if state[key] is None:
        del state[key]
    sgd = build(recipe, d, backend)
    try:
        sgd.__setstate__(state)
    except (ValueError, TypeError, KeyError, OverflowError):
        return  # unpickling fails, and gives no model
    with contextlib.suppress(ValueError, OverflowError), np.errstate(all="ignore"):
        sgd.update(sparse.csr_array(X), y).update(X, y)
    with np.errstate(all="ignore"):
        assert sgd.last.shape == sgd.average.shape == (d,)


def test_columns_that_were_repeated_in_place_are_summed():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 300), density=0.05, format="csr", rng=rng)
    assert X.has_canonical_format  # which SciPy now remembers
    X.indices[X.indptr[:-1] + 1] = X.indices[X.indptr[:-1]]
    clean, y = sparse.csr_array(densified(X)), rng.normal(size=3000)
    found, expected = (clipcore.ClippedLinearRegression().fit(rows, y) for rows in (X, clean))
    assert_allclose(found.coef_, expected.coef_, rtol=1e-9)
    assert_allclose(found.standard_errors_, expected.standard_errors_, rtol=1e-9)


@pytest.mark.filterwarnings("ignore")
@settings(fuzz, max_examples=2 * EXAMPLES)
@given(seeds, st.sampled_from([300, 300, 300, 20_000]))
def test_a_damaged_checkpoint_is_refused_or_usable(tmp_path_factory, seed, n_rows):
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    note(repr(damage.write_damaged_model(Random(seed), path)))
    try:
        model = clipcore.load(path)
    except ValueError as error:
        assert str(error).startswith("cannot load")
        assert not isinstance(error.__cause__, MemoryError)
        return
    assert np.isfinite(model.coef_table()["estimate"]).all()
    for use in damage.uses(model, path, n_rows):
        with contextlib.suppress(ValueError):
            use()


@pytest.mark.filterwarnings("ignore")
@settings(fuzz, max_examples=2 * EXAMPLES)
@given(
    seeds,
    st.sampled_from([16, 64, records.BLOCK]),
    st.sampled_from(["ClippedMean", "ClippedLinearRegression", "ClippedLogisticRegression"]),
)
def test_a_damaged_csv_file_is_refused_in_our_words_or_read(tmp_path_factory, seed, block, kind):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(damage.damaged_csv(Random(seed)))
    note(repr(path.read_bytes()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "BLOCK", block)
        try:
            model = getattr(clipcore, kind)().fit_stream(path)
        except ValueError as error:
            assert type(error).__module__.startswith(("builtins", "clipcore"))
            assert not str(error).removeprefix(f"{path}: ").startswith(("CSV", "In CSV"))
        else:
            assert np.isfinite(model.coef_table()["estimate"]).all()
