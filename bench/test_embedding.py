"""A user's compiled loss against the built-in one: pytest bench/test_embedding.py"""

import numba
import numpy as np
import pytest

from clipcore import ClippedSGD, oracles


@numba.cfunc("f8(f8, f8)")
def slope(score, y):
    return score - y


@numba.cfunc("void(intp, CPointer(f8), CPointer(f8), f8, CPointer(f8))", fastmath={"reassoc"})
def gradient(d, x, row, y, out):
    residual = -y
    for j in range(d):
        residual += x[j] * row[j]
    for j in range(d):
        out[j] = residual * row[j]


ORACLES = {"built-in": oracles.Squared(), "slope": slope, "gradient": gradient}


@pytest.mark.parametrize("oracle", ORACLES)
@pytest.mark.parametrize("d", [4, 16, 64, 1024])
def test_least_squares(benchmark, d, oracle):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2**22 // d, d))
    y = X.sum(axis=1) + rng.standard_t(3, len(X))

    def fit(oracle):
        return ClippedSGD(oracle, np.zeros(d), step=0.1 / d, clip=3 * d**0.5).update(X, y).last

    benchmark.group = f"d = {d}"
    np.testing.assert_allclose(benchmark(fit, ORACLES[oracle]), fit(oracles.Squared()), atol=1e-9)
