"""Projections: worked values, independent formulas, and the properties that define them."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from reference import SET_NAMES, sets_and_projections
from scipy.optimize import minimize

from clipcore import sets

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
numbers = st.floats(-1, 1) | st.floats(-100, 100) | st.integers(-2, 2).map(float)
pairs = st.integers(1, 12).flatmap(lambda d: arrays(float, (2, d), elements=numbers))


@pytest.mark.parametrize(
    ("convex_set", "x", "nearest"),
    [
        (sets.Ball(1), [3, 4], [0.6, 0.8]),
        (sets.Ball(1), [3e200, 4e200], [0.6, 0.8]),
        (sets.Ball(1e-200), [3e-200, 4e-200], [0.6e-200, 0.8e-200]),
        (sets.Ball(0, [1, 2]), [3, 4], [1, 2]),
        (sets.Ball(0), [0, 0], [0, 0]),
        (sets.Ball(np.inf), [3e200, 4], [3e200, 4]),
        (sets.L1Ball(1), [1, -0.5, 0.1], [0.75, -0.25, 0]),
        (sets.L1Ball(1), [1e308, -1e308, 5], [0.5, -0.5, 0]),
        (sets.L1Ball(0), [1, -2], [0, 0]),
        (sets.Simplex(), [0, 0, 0, 0], [0.25] * 4),
        (sets.Simplex(), [0.9, 0.8, 0], [0.55, 0.45, 0]),
        (sets.Simplex(2), [1e308, -1e308], [2, 0]),
        (sets.Box([0, -np.inf], 1), [-3, -4], [0, -4]),
        (sets.NonNegative(), [-1, 2], [0, 2]),
        (sets.HalfSpace([1e200, 1e200], 2e200), [3, 1], [2, 0]),
        (sets.Affine([1, 1], 2), [0, 0], [1, 1]),
        (sets.Affine([[1, 1], [2, 2], [0, 0]], [2, 4, 0]), [3, 1], [2, 0]),
        (sets.Affine([[1e-20, 0], [0, 1e20]], [1e-20, 2e20]), [0, 0], [1, 2]),
        (sets.Affine([[0, 0]], [0]), [3, 1], [3, 1]),
    ],
)
def test_worked_projections(convex_set, x, nearest):
    assert_allclose(convex_set.project(x), nearest, rtol=0, atol=1e-14 * np.abs(nearest).max())


def constraints_of(convex_set):
    """Functions that are all non-negative exactly on the set."""
    s = convex_set
    return {
        sets.Ball: lambda x: s.radius**2 - np.sum((x - (0 if s.center is None else s.center)) ** 2),
        sets.L1Ball: lambda x: (
            s.radius - (2 * np.indices([2] * len(x)).T - 1).reshape(-1, len(x)) @ x
        ),
        sets.Box: lambda x: np.r_[x - s.lower, np.minimum(s.upper, 1e3) - x],
        sets.NonNegative: lambda x: x,
        sets.Simplex: lambda x: np.r_[x, x.sum() - s.total, s.total - x.sum()],
        sets.HalfSpace: lambda x: s.bound - s.normal @ x,
        sets.Affine: lambda x: np.r_[s.A @ x - s.b, s.b - s.A @ x],
    }[type(s)]


def assert_nearest(convex_set, x, nearest, other, metric=1):
    """Feasible, and no feasible point lies downhill: the optimality conditions."""
    assert np.min(constraints_of(convex_set)(nearest)) > -1e-9
    pull = metric * (x - nearest)
    for feasible in (convex_set.project(other), convex_set.project(nearest + pull)):
        assert pull @ (feasible - nearest) <= 1e-9 * (1 + pull @ pull)


@pytest.mark.parametrize("name", SET_NAMES)
@quick
@given(pair=pairs)
def test_feasible_idempotent_and_nearest(name, pair):
    x, other = pair
    convex_set, reference = sets_and_projections(len(x))[name]
    nearest = convex_set.project(x)
    assert_nearest(convex_set, x, nearest, other)
    assert_allclose(convex_set.project(nearest), nearest, atol=1e-11)
    assert_allclose(nearest, reference(x), atol=1e-11)


@pytest.mark.parametrize("name", SET_NAMES)
@quick
@given(pair=pairs, seed=st.integers(0, 99))
def test_weighted_projections_are_optimal(name, pair, seed):
    x, other = pair
    ease = 10 ** np.random.default_rng(seed).uniform(-3, 3, len(x))
    convex_set, _ = sets_and_projections(len(x))[name]
    assert_nearest(convex_set, x, convex_set.projector(ease)(x), other, 1 / ease)


@pytest.mark.parametrize("name", SET_NAMES)
def test_weighted_projections_match_a_general_solver(name):
    x, ease = np.array([0.9, -1.3, 0.2, 2.0]), np.array([1, 0.2, 5, 2])
    convex_set, _ = sets_and_projections(4)[name]
    solved = minimize(
        lambda z: np.sum((z - x) ** 2 / ease),
        convex_set.project(x),
        method="SLSQP",
        constraints={"type": "ineq", "fun": constraints_of(convex_set)},
        tol=1e-12,
    )
    assert_allclose(convex_set.projector(ease)(x), solved.x, atol=1e-5)


@pytest.mark.parametrize("name", ["simplex", "l1 ball"])
@pytest.mark.parametrize("scale", [1e-4, 1e-2, 1])
def test_long_vectors(name, scale):
    x = scale * np.random.default_rng(0).standard_t(3, 20_000)
    convex_set, reference = sets_and_projections(1)[name]
    assert_allclose(convex_set.project(x), reference(x), atol=1e-12)


@pytest.mark.parametrize("name", SET_NAMES)
def test_sets_are_values_and_leave_their_input_alone(name):
    convex_set, _ = sets_and_projections(3)[name]
    twin, x = pickle.loads(pickle.dumps(convex_set)), np.array([5.0, -7, 1])
    assert twin == convex_set != sets.Ball(123)
    assert_allclose(twin.project(x), convex_set.project(x))
    assert list(x) == [5, -7, 1]


@pytest.mark.parametrize(
    ("match", "make"),
    [
        ("radius", lambda: sets.Ball(-1)),
        ("radius", lambda: sets.L1Ball(np.nan)),
        ("center", lambda: sets.Ball(1, [np.inf])),
        ("total", lambda: sets.Simplex(0)),
        ("at most upper", lambda: sets.Box(1, 0)),
        ("NaN", lambda: sets.Box(np.nan, 0)),
        ("one length", lambda: sets.Box([0, 0], [1, 1, 1])),
        ("normal", lambda: sets.HalfSpace([0, 0], 1)),
        ("bound", lambda: sets.HalfSpace([1, 0], np.nan)),
        ("no solution", lambda: sets.Affine([[1, 1], [1, 1]], [0, 1])),
        ("b has 2", lambda: sets.Affine([[1, 1]], [0, 1])),
        ("2 coordinates", lambda: sets.Box([0, 0], 1).project([1, 2, 3])),
        ("NaN", lambda: sets.Simplex().project([1, np.nan])),
        ("non-empty", lambda: sets.Simplex().project([])),
    ],
)
def test_bad_values(match, make):
    with pytest.raises(ValueError, match=match):
        make()


def test_a_set_without_parameters_takes_no_arguments():
    with pytest.raises(TypeError, match="takes no arguments"):
        sets.NonNegative(3)
