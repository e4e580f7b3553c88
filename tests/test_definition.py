"""The default regressions against their definition, on random unfriendly tables.

`bench/unfriendly.py` is the long run of the same comparison.
"""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
import streams
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from clipcore import oracles
from clipcore.reference.regression import clipped_regression

pytestmark = pytest.mark.filterwarnings("error")
LOSSES = list(streams.LOSSES)
STREAMED = 40_000  # rows: more than the sample holds


def has_every_class(table):
    return not table.oracle.classifies or len(set(table.y)) == max(table.oracle.outputs, 2)


def test_the_reference_is_the_batch_fit_on_tame_rows():
    rng = np.random.default_rng(0)
    X, weights, offset = rng.normal(size=(800, 2)), rng.uniform(1, 2, 800), rng.normal(size=800) / 9
    y, design = rng.poisson(np.exp(1 + X @ [0.3, -0.2])), sm.add_constant(X, prepend=False)

    def ours(loss, y, **options):
        fit = clipped_regression(loss, X, y, weights, **options)
        return np.append(fit.coef, fit.intercept)

    for loss, family, target in [
        (oracles.Squared(), sm.families.Gaussian(), y),
        (oracles.Tweedie(1), sm.families.Poisson(), y),
        (oracles.Tweedie(1.5), sm.families.Tweedie(var_power=1.5), y),
        (oracles.Logistic(), sm.families.Binomial(), 1 * (y > 2)),
    ]:
        batch = sm.GLM(target, design, family, offset, var_weights=weights).fit(tol=1e-13)
        assert_allclose(ours(loss, target, offset=offset), batch.params, atol=1e-6)
    y = y + rng.normal(size=800)
    for loss, batch in [
        (oracles.Quantile(0.8), linear_model.QuantileRegressor(quantile=0.8, alpha=0)),
        (oracles.Huber(), linear_model.HuberRegressor(alpha=0, tol=1e-10)),
    ]:
        batch.fit(X, y, weights)
        assert_allclose(ours(loss, y), [*batch.coef_, batch.intercept_], atol=1e-4)


@settings(max_examples=225, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 5, 40, 300, 2000]),
    st.sampled_from(["fit", "stream", "merge"]),
)
def test_held_rows_give_the_reference(seed, n, interface):
    table = streams.draw(seed, n)
    if not has_every_class(table):
        return
    # With a penalty, the reference's Huber iteration stalls when so few rows shrink the scale.
    assume(not (n <= 5 and isinstance(table.oracle, oracles.Huber) and "alpha" in table.label))
    with warnings.catch_warnings():
        if n <= 5 and interface != "fit":  # see the next test; the loss is still checked
            warnings.simplefilter("ignore", ConvergenceWarning)
        model = streams.learn(table, interface)
    gap, loss = streams.compare(table, model, table.reference())
    if table.oracle.kinked:  # the reference caps targets, so a fit through a huge one can beat it
        loss = max(loss, 1)
    assert loss == pytest.approx(1, abs=1e-6 if np.isfinite(model.conf_int()).all() else 0.01)
    if n >= 300 and not table.oracle.kinked:  # whose minimum may be a whole face
        assert gap < 1e-3


@pytest.mark.xfail(raises=ConvergenceWarning, strict=True, reason="the stream's solver stalls")
def test_stream_of_five_tweedie_rows_converges():
    assert streams.learn(streams.draw(524288, 5), "stream").n_samples_seen_ == 5


@pytest.mark.parametrize("seed", range(30))
def test_any_order_through_any_interface(seed):
    loss, order = LOSSES[seed % len(LOSSES)], streams.ORDERS[1 + seed % 6]
    table = streams.draw(seed, STREAMED, loss, order)
    reference = table.reference()
    model = streams.learn(table, streams.REREAD[seed // 2 % len(streams.REREAD)])
    assert streams.compare(table, model, reference)[0] < (1 if table.oracle.kinked else 0.5), (
        table.label
    )
    gap, loss = streams.compare(
        table, streams.learn(table, streams.ONE_PASS[seed // 10 % 2]), reference
    )
    assert loss < 1.01 and gap < 4, table.label


@pytest.mark.parametrize("loss", LOSSES)
def test_shuffled_rows_take_one_pass(loss):
    table = streams.draw(1, 2 * STREAMED, loss, "shuffled", traits=[])
    model = streams.learn(table, "stream")
    assert model.n_passes_ == 1
    assert streams.compare(table, model, table.reference())[0] < (1 if table.oracle.kinked else 0.2)
