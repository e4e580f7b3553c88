"""The oracles' gradients, against worked values and scikit-learn's losses."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, huber
from sklearn import metrics

from clipcore import ClippedSGD, oracles

LOSSES = {
    oracles.Squared(): lambda y, s: metrics.mean_squared_error([y], [s]) / 2,
    oracles.Logistic(): lambda y, s: metrics.log_loss([y], [expit(s)], labels=[0, 1]),
    oracles.Absolute(): lambda y, s: metrics.mean_absolute_error([y], [s]),
    oracles.Quantile(0.2): lambda y, s: metrics.mean_pinball_loss([y], [s], alpha=0.2),
    oracles.Huber(0.7): lambda y, s: huber(0.7, s - y),
    oracles.Tweedie(1.3): lambda y, s: (
        metrics.mean_tweedie_deviance([y], [np.exp(s)], power=1.3) / 2
    ),
}


@pytest.mark.parametrize(
    ("oracle", "sample", "gradient"),
    [
        (oracles.Mean(), [3, 5], [-2, -3]),
        (oracles.Squared(), ([3, 4], 1), [30, 40]),
        (oracles.Logistic(), ([2, -1], 1), [-1, 0.5]),
        (oracles.Logistic(), ([1e4, 0], 0), [1e4, 0]),
        (oracles.Logistic(), ([-1e4, 0], 0), [0, 0]),
        (oracles.Absolute(), ([3, 4], 12), [-3, -4]),
        (oracles.Absolute(), ([3, 4], 11), [0, 0]),
    ],
)
def test_worked_gradients(oracle, sample, gradient):
    assert_allclose(oracle([1, 2], sample), gradient)


@pytest.mark.parametrize("oracle", LOSSES, ids=repr)
@pytest.mark.parametrize("y", [0, 1])
def test_a_gradient_is_its_loss_s_and_the_engine_follows_it(oracle, y):
    for x, row in np.random.default_rng(0).normal(size=(6, 2, 3)):
        numeric = approx_fprime(x, lambda x, row=row: LOSSES[oracle](y, row @ x))
        assert_allclose(oracle(x, (row, y)), numeric, atol=1e-5)
        assert_allclose(
            x - ClippedSGD(oracle, x, 1, np.inf).update(row, y).last, numeric, atol=1e-5
        )


SMOOTH = [oracles.Squared(), oracles.Logistic(), *map(oracles.Tweedie, [1, 1.3, 2])]
H = 1e-5


def numerical(loss, scores, y, scale=1.0):
    """The value's gradient, and the trace of the slopes' Jacobian, by central differences."""
    pairs = [
        (loss._expansion(scores + step, y, scale), loss._expansion(scores - step, y, scale))
        for step in H * np.eye(len(scores))
    ]
    slopes = [(above[0] - below[0]) / (2 * H) for above, below in pairs]
    return slopes, np.trace([(above[1] - below[1]) / (2 * H) for above, below in pairs])


@pytest.mark.parametrize("loss", [*SMOOTH, oracles.Huber(0.7), oracles.Softmax(4)], ids=repr)
@pytest.mark.parametrize("scale", [1, 3])
def test_slopes_and_curvatures_are_the_value_s_derivatives(loss, scale):
    rng = np.random.default_rng(0)
    for scores in 2 * rng.normal(size=(40, loss.outputs)):
        y = rng.integers(4) if loss.outputs > 1 else rng.uniform(0.05, 1)
        _, slopes, curvature, _ = loss._expansion(scores, y, scale)
        expected = numerical(loss, scores, y, scale)
        assert_allclose(slopes, expected[0], rtol=1e-6, atol=1e-8)
        is_tapered = loss.scaled and 0.9 < abs(scores[0] - y) / (0.7 * scale) < 1.1
        assert is_tapered or curvature == pytest.approx(expected[1], rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_values_are_scikit_learn_s(loss):
    for score, y in [(-1.3, 0), (0.2, 1), (2.5, 1)]:
        assert loss._expansion([score], y)[0] == pytest.approx(LOSSES[loss](y, score))


@pytest.mark.parametrize("loss", [oracles.Quantile(0.2), oracles.Absolute(), oracles.Huber(0.7)])
def test_a_smoothed_curvature_adds_up_to_the_rise_in_slope(loss):
    scores, spacing = np.linspace(-3, 3, 3001, retstep=True)
    _, slopes, curvatures, _ = zip(*(loss._expansion([s], 0, 2) for s in scores), strict=True)
    assert_allclose(slopes[0], numerical(loss, scores[:1], 0, 2)[0], rtol=1e-6)
    assert_allclose(slopes[-1], numerical(loss, scores[-1:], 0, 2)[0], rtol=1e-6)
    assert sum(curvatures) * spacing == pytest.approx((slopes[-1] - slopes[0])[0], rel=1e-4)


@pytest.mark.parametrize("loss", [oracles.Squared(), oracles.Huber(0.7)], ids=repr)
def test_a_step_by_the_secant_does_not_pass_the_target(loss):
    for score in [-30, -0.8, 0.1, 5]:
        _, slopes, _, secant = loss._expansion([score], 0)
        assert 0 < slopes[0] / secant / score <= 1 + 1e-12


@pytest.mark.parametrize("oracle", [oracles.Mean(), *LOSSES], ids=repr)
def test_oracles_are_values(oracle):
    assert pickle.loads(pickle.dumps(oracle)) == oracle == eval(repr(oracle), vars(oracles))
    assert oracle != oracles.Quantile(0.9)


@pytest.mark.parametrize(
    "kind", [oracles.Mean, oracles.Squared, oracles.Logistic, oracles.Absolute]
)
def test_oracles_without_parameters_take_no_arguments(kind):
    with pytest.raises(TypeError, match="takes no arguments"):
        kind(0.3)
    with pytest.raises(TypeError):
        kind(quantile=0.3)


@pytest.mark.parametrize(
    ("match", "call"),
    [
        ("quantile", lambda: oracles.Quantile(1)),
        ("threshold", lambda: oracles.Huber(0)),
        ("power", lambda: oracles.Tweedie(3)),
        (r"\(row, y\)", lambda: oracles.Squared()([1, 2], [3, 4])),
        ("2 coordinates", lambda: oracles.Mean()([1, 2], [3, 4, 5])),
        ("NaN", lambda: oracles.Mean()([1, 2], [3, np.nan])),
    ],
)
def test_bad_values(match, call):
    with pytest.raises(ValueError, match=match):
        call()
