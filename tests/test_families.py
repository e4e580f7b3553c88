"""The slopes and curvatures that the default method uses, against numerical derivatives."""

import numpy as np
import pytest
import streams
from numpy.testing import assert_allclose

from clipcore import oracles
from clipcore.methods.full.family import Form, family_of

STEP, N = 1e-4, 300


def loss_of(oracle, outputs, y):
    if isinstance(oracle, oracles.Huber):
        scale, limit = outputs[1], oracle.threshold
        size = np.abs(outputs[0] - y) / scale
        return scale * (np.where(size < limit, size**2, limit * (2 * size - limit)) + 1) / 2
    factor = {oracles.Squared: 0.5, oracles.Absolute: 2}.get(type(oracle), 1)
    return factor * streams.row_losses(oracle, outputs.T, y)


def derivative(function, outputs):
    """By central differences, with a first axis for the output that moves."""
    steps = STEP * np.eye(len(outputs))[:, :, None]
    return np.array([function(outputs + s) - function(outputs - s) for s in steps]) / (2 * STEP)


def matrices(form, vectors):
    outer, diagonal = vectors * vectors[:, None], vectors * np.eye(len(vectors))[:, :, None]
    return {Form.PLAIN: diagonal, Form.SHARES: diagonal - outer, Form.OUTER: outer}[form]


@pytest.mark.parametrize("name", streams.LOSSES)
def test_slopes_and_curvatures(name):
    rng, oracle = np.random.default_rng(0), streams.LOSSES[name][1]
    family = family_of(oracle)
    outputs = rng.normal(0, 1.5, (family.n_outputs, N))
    y = streams.targets(rng, name, outputs[0], [], 1)
    y = y / y.mean() if name in ("tweedie", "gamma") else y
    if family.fits_scale:
        outputs[1] = 0.8
    slopes, curvatures, *_ = family.expand(outputs[: family.n_scores], y, 0.8)

    def numerical_slopes(at):
        return derivative(lambda moved: loss_of(oracle, moved, y), at)

    assert_allclose(slopes, numerical_slopes(outputs), rtol=1e-6, atol=1e-6)
    if not oracle.kinked:
        expected = derivative(numerical_slopes, outputs)
        assert_allclose(matrices(family.form, curvatures), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("oracle", [oracles.Absolute(), oracles.Quantile(0.9)], ids=repr)
def test_a_kink_s_curvature_adds_up_to_the_jump_in_its_slope(oracle):
    scores, spacing = np.linspace(-1, 1, 20_000, retstep=True)
    slopes, curvatures, *_ = family_of(oracle).expand(scores[None], 0 * scores, 0.3)
    assert curvatures.sum() * spacing == pytest.approx(slopes[0, -1] - slopes[0, 0], rel=1e-3)
