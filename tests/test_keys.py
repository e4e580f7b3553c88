"""A mean or a p99 for each of many keys, whose scales differ a thousandfold, against groupby."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from clipcore import ClippedLinearRegression, ClippedQuantileRegression

SCALES = np.geomspace(1, 1000, 2000)
EACH = pd.DataFrame({"key": pd.Categorical(range(len(SCALES)))})


def rows(n):
    rng = np.random.default_rng(0)
    keys = rng.integers(len(SCALES), size=n)
    return EACH.iloc[keys], SCALES[keys] * rng.lognormal(size=n), keys


def test_means():
    X, y, keys = rows(500_000)
    found = ClippedLinearRegression().partial_fit(X, y).predict(EACH)
    assert_allclose(found, pd.Series(y).groupby(keys).mean(), rtol=1e-4)


def test_means_that_forget():
    X, y, keys = rows(500_000)
    found = ClippedLinearRegression(half_life=1e5).fit(X, y).predict(EACH)
    d = 2 ** (-np.arange(len(y))[::-1] / 1e5)
    assert_allclose(found, np.bincount(keys, d * y) / np.bincount(keys, d), rtol=0.01)


def test_p99s():
    X, y, keys = rows(300_000)
    found = ClippedQuantileRegression(0.99).fit(X, y).predict(EACH)
    low, high = (pd.Series(y).groupby(keys).quantile(0.99, side) for side in ("lower", "higher"))
    assert np.all((low * 0.999 <= found) & (found <= high * 1.001))
