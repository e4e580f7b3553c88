"""Where the estimators meet their rivals. A case gives one run's estimates minus truth."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from bench.evidence import baselines
from clipcore import ClippedLinearRegression, ClippedMean, ClippedSGD, oracles, theory

Vectors = dict[str, np.ndarray]  # by method; the classical one comes first


class Noise(NamedTuple):
    """A distribution of mean zero."""

    draw: Callable[..., np.ndarray]
    variance: float


GAUSSIAN = Noise(lambda rng, size: rng.standard_normal(size), 1)
STUDENT = Noise(lambda rng, size: rng.standard_t(2.1, size), 2.1 / 0.1)
PARETO = Noise(
    lambda rng, size: np.exp(rng.standard_exponential(size) / 2.1) - 2.1 / 1.1, 2.1 / (1.1**2 * 0.1)
)


def with_and_without_clipping(
    plan: theory.Plan, oracle: oracles.Oracle, *sample: np.ndarray
) -> Vectors:
    start = np.zeros(sample[0].shape[1])
    return {
        "theorem settings": plan.start(oracle, start).update(*sample).last,
        "the same, unclipped": ClippedSGD(oracle, start, plan.step, inf).update(*sample).last,
    }


def mean(noise: Noise, d: int, rng: np.random.Generator, n: int = 2000) -> Vectors:
    truth, trace = np.full(d, d**-0.5), d * noise.variance
    X = truth + noise.draw(rng, (n, d))
    plan = theory.mean(trace=trace, op_norm=noise.variance, distance=1, horizon=n)
    estimates = {
        "sample mean": X.mean(axis=0),
        "ClippedMean": ClippedMean().partial_fit(X).mean_,
        **with_and_without_clipping(plan, oracles.Mean(), X),
        "median of means": baselines.median_of_means(X),
        "trimmed mean": baselines.trimmed_mean(X),
        "Catoni-Giulini": baselines.catoni_giulini(X, trace),
    }
    return {method: estimate - truth for method, estimate in estimates.items()}


def regression(noise: Noise, rng: np.random.Generator, n: int = 4000, d: int = 8) -> Vectors:
    """Independent t(5) covariates of unit variance, whose kurtosis is 9. The intercept is last."""
    X, truth = rng.standard_t(5, (n, d)) * np.sqrt(3 / 5), np.full(d + 1, (d + 1) ** -0.5)
    A = np.column_stack([X, np.ones(n)])
    y = A @ truth + noise.draw(rng, n)
    spectrum = {"min_eigenvalue": 1, "trace": d + 1, "op_norm": 1, "kurtosis": 9}
    plan = theory.linear(**spectrum, noise_variance=noise.variance, distance=1, horizon=n)
    model = ClippedLinearRegression().partial_fit(X, y)
    estimates = {
        "least squares": baselines.least_squares(A, y),
        "ClippedLinearRegression": np.append(model.coef_, model.intercept_),
        **with_and_without_clipping(plan, oracles.Squared(), A, y),
        "Huber": baselines.huber(A, y),
    }
    return {method: estimate - truth for method, estimate in estimates.items()}
