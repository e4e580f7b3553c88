"""The theorems' formulas, against worked values, and their plans, against simulations."""

import inspect
import pickle
from math import e, exp, log

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit

from clipcore import oracles, theory

RUN = {"horizon": 100_000, "delta": 0.01, "distance": 3}
NOISE = {"trace": 20, "op_norm": 2}
GROWTH = {"alpha": 24, "beta": 2, "d_eff": 10}
CONSTANTS = {
    theory.strongly_convex: {"mu": 0.5, "smoothness": 2, **NOISE, **RUN},
    theory.quadratic_growth: {"mu": 0.5, "smoothness": 2, **GROWTH, **RUN},
    theory.smooth_convex: {"smoothness": 2, **NOISE, **RUN},
    theory.lipschitz_convex: {"lipschitz": 4, **NOISE, **RUN},
    theory.mean: NOISE | RUN,
    theory.linear: {"min_eigenvalue": 0.5, "noise_variance": 1, "kurtosis": 2, **NOISE, **RUN},
    theory.logistic: NOISE | RUN,
    theory.lad: NOISE | RUN,
    theory.martingale_radius: {"bound": 5, "horizon": 100, "dimension": 9, "delta": 0.01, **NOISE},
    theory.clipping_bounds: {"mean_norm": 1, "clip": 10, **NOISE},
}
PLANNERS = [f for f in CONSTANTS if inspect.signature(f).return_annotation is theory.Plan]


def call(formula, **changes):
    return formula(**CONSTANTS[formula] | changes)


@pytest.mark.parametrize(
    ("theorem", "gamma", "clip"),
    [
        (theory.strongly_convex, 198.73333, 363.38302),
        (theory.quadratic_growth, 2139.8168, 583.36737),
    ],
)
def test_worked_values_of_theorems_1_and_2(theorem, gamma, clip):
    plan = call(theorem)
    assert (plan.step(7), plan.clip) == approx((8 / (7 + gamma), clip), rel=1e-7)
    noise = 20 + 40**0.5 * 7.0486405  # the same in both
    rate = 3 * gamma / (1e5 + gamma) + 2 * (noise / (1e5 + gamma)) ** 0.5
    assert (plan.output, plan.rate) == ("last", approx(rate, rel=1e-7))


@pytest.mark.parametrize(
    ("theorem", "step", "clip"),
    [
        (theory.smooth_convex, 4.5325299e-4, 458.37661),
        (theory.lipschitz_convex, 5.0111421e-4, 412.28855),
    ],
)
def test_worked_values_of_theorems_3_and_4(theorem, step, clip):
    plan = call(theorem)
    assert (plan.step(1), plan.step(999), plan.clip) == approx((step, step, clip), rel=1e-7)
    assert plan.output == "average"


def test_the_rates_of_theorems_7_and_8_term_by_term():
    # The log factor is 4, and L D = G = 4.
    known = {"trace": 9, "op_norm": 4, "distance": 2, "horizon": 100, "delta": log(100) / exp(4)}
    shared = 2 * 0.65**0.5 + 0.32 * 2.5 + 32 * 0.008 * (25 / 64) ** 0.25
    assert theory.smooth_convex(smoothness=2, **known).rate == approx(0.08 + shared)
    assert theory.lipschitz_convex(lipschitz=4, **known).rate == approx(0.8 + shared)


def test_the_proof_s_floor_on_the_offset():
    assert call(theory.mean, horizon=1, delta=0.4).step.offset == 7


def test_corollaries_apply_their_theorems():
    assert call(theory.mean) == call(theory.strongly_convex, mu=1, smoothness=1)
    assert call(theory.linear) == call(theory.quadratic_growth)
    assert call(theory.logistic) == call(theory.smooth_convex, trace=40, op_norm=4)
    assert call(theory.lad) == call(theory.lipschitz_convex, lipschitz=20**0.5)


@pytest.mark.parametrize("planner", PLANNERS)
def test_sample_size_is_where_the_rate_meets_the_error(planner):
    constants = {name: value for name, value in CONSTANTS[planner].items() if name != "horizon"}
    n = theory.sample_size(planner, 0.05, **constants)
    assert call(planner, horizon=n).rate <= 0.05 < call(planner, horizon=n - 1).rate
    with pytest.raises(ValueError, match="no horizon"):
        theory.sample_size(planner, 1e-30, **constants)


def test_theorem_5_by_hand_and_on_a_random_walk():
    known = {"trace": 4, "op_norm": 1, "horizon": 100, "delta": 0.01}
    radius = theory.martingale_radius(bound=2, dimension=4, **known)
    assert radius == approx(20 + 50 + 2 * log(100 * (log(log(11 * log(5))) + 1)))
    walks = np.random.default_rng(0).choice([-1, 1], (1000, 100, 4)).cumsum(axis=1)
    assert np.quantile(np.linalg.norm(walks, axis=2).max(axis=1), 0.99) < radius
    tiny = theory.martingale_radius(bound=1e6, dimension=1, **known | {"delta": 1 / e})
    assert tiny == approx(1e6 + 20)  # K stays at 1 where ln ln would be negative or undefined


def test_lemma_4_by_hand():
    bounds = theory.clipping_bounds(mean_norm=4, trace=9, op_norm=4, clip=10)
    assert bounds == approx((1.4 + 1, 4 + 4, 9))
    assert theory.clipping_bounds(mean_norm=4, trace=9, op_norm=4, clip=np.inf) == (0, 4, 9)


@pytest.mark.parametrize("clip", [0.5, 3, 20])
def test_lemma_4_holds_for_a_skewed_sample(clip):
    Z = np.random.default_rng(0).pareto(2.2, (5000, 3))
    clipped = Z * np.minimum(1, clip / np.linalg.norm(Z, axis=1, keepdims=True))
    before, after = (np.linalg.eigvalsh(np.cov(A.T, bias=True)) for A in (Z, clipped))
    bounds = theory.clipping_bounds(
        mean_norm=np.linalg.norm(Z.mean(axis=0)), trace=before.sum(), op_norm=before[-1], clip=clip
    )
    assert np.linalg.norm((clipped - Z).mean(axis=0)) <= bounds.bias
    assert after[-1] <= bounds.op_norm and after.sum() <= bounds.trace


def simulate(problem, n):
    rng, truth = np.random.default_rng(0), np.array([1, -0.5, 0.25])
    X, noise = rng.normal(size=(n, 3)) * [1, 1, 2], rng.standard_t(3, n)
    if problem == "mean":
        return oracles.Mean(), truth + rng.standard_t(3, (n, 3)), None, truth
    if problem == "logistic":
        return oracles.Logistic(), X, 1.0 * (rng.random(n) < expit(X @ truth)), truth
    return (
        oracles.Squared() if problem == "linear" else oracles.Absolute(),
        X,
        X @ truth + noise,
        truth,
    )


@pytest.mark.parametrize("problem", ["mean", "linear", "logistic", "lad"])
def test_a_pilot_s_plan_meets_its_rate(problem):
    oracle, X, y, truth = simulate(problem, 200_000)
    plan = theory.from_pilot(problem, X[:1000], None if y is None else y[:1000], horizon=len(X))
    sgd = pickle.loads(pickle.dumps(plan)).start(oracle, np.zeros(3)).update(X, y)
    assert np.array_equal(plan.estimate(sgd), getattr(sgd, plan.output))
    if plan.output == "last":
        assert np.linalg.norm(sgd.last - truth) < plan.rate
    else:
        scores = np.array([truth, sgd.average, 0 * truth]) @ X.T
        losses = np.abs(scores - y) if problem == "lad" else np.logaddexp(0, scores) - y * scores
        best, reached, at_start = losses.mean(axis=1)
        assert reached - best < min(plan.rate, (at_start - best) / 5)


def test_a_large_pilot_recovers_the_constants():
    _, X, _, truth = simulate("linear", 100_000)
    y = X @ truth + np.resize([-2, 2], len(X))
    plan = theory.from_pilot("linear", X, y, horizon=1e6)
    constants = {"min_eigenvalue": 1, "trace": 6, "op_norm": 4, "noise_variance": 4, "kurtosis": 3}
    exact = theory.linear(**constants, distance=np.linalg.norm(truth), horizon=1e6)
    assert (plan.step(1), plan.clip) == approx((exact.step(1), exact.clip), rel=0.05)


@pytest.mark.parametrize(
    ("match", "arguments"),
    [
        ("problem", ("median", np.eye(3))),
        ("no spread", ("mean", np.ones((5, 2)))),
        ("takes no y", ("mean", np.eye(3), [1, 2, 3])),
        ("NaN", ("mean", [[1], [np.nan]])),
        ("rescale", ("mean", [[1e300], [-1e300]])),
        ("y must have", ("lad", np.eye(3))),
        ("between 0 and 1", ("logistic", np.eye(3), [-1, 1, 1])),
        ("dependent", ("linear", np.ones((5, 2)), np.arange(5))),
    ],
)
def test_bad_pilots(match, arguments):
    with pytest.raises(ValueError, match=match):
        theory.from_pilot(*arguments, horizon=1000)


@pytest.mark.parametrize("formula", CONSTANTS)
def test_bad_constants_are_named(formula):
    for name in CONSTANTS[formula]:
        for value in (-1, np.nan, "1"):
            with pytest.raises((TypeError, ValueError), match=name):
                call(formula, **{name: value})


@pytest.mark.parametrize("bad", [{"delta": 0.5}, {"op_norm": 21}, {"mu": 3}, {"horizon": 0}])
def test_constants_outside_the_theorem(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        call(theory.strongly_convex, **bad)


@pytest.mark.parametrize("formula", CONSTANTS)
@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(data=st.data(), kind=st.sampled_from([float, np.float64]))
def test_absurd_magnitudes_give_finite_results_or_a_clear_error(formula, data, kind):
    names = st.sampled_from(list(CONSTANTS[formula]))
    powers = st.sampled_from([-320, -200, -100, 100, 200, 308])
    changes = data.draw(st.dictionaries(names, powers.map(lambda p: kind(10.0**p))))
    try:
        result = call(formula, **changes)
    except ValueError as error:
        assert any(word in str(error) for word in ["rescale", *changes])
    else:
        numbers = (result.step(1), result.clip, result.rate) if formula in PLANNERS else result
        assert np.isfinite(numbers).all()
