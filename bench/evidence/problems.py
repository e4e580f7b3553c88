"""The four corollaries' problems, with heavy tails and exactly known constants.

Each starts at zero, at a distance of 1 from the optimum, and has a largest eigenvalue of 1.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

import clipcore
from clipcore import oracles, theory

Sample = tuple[np.ndarray, ...]  # (X,) or (X, y)


def student(rng: np.random.Generator, freedom: float, n: int, d: int) -> np.ndarray:
    """Multivariate t rows of unit covariance. A row's entries are large together."""
    rows = rng.standard_normal((n, d))
    rows *= np.sqrt((freedom - 2) / rng.chisquare(freedom, (n, 1)))
    return rows


class Problem:
    name: str
    measure = "distance"
    corollary: Callable[..., theory.Plan]
    oracle: oracles.Oracle
    estimator: Callable

    def __init__(self, d_eff: int, columns: int | None = None) -> None:
        self.d_eff, self.d = d_eff, columns or d_eff
        self.optimum = np.full(self.d, self.d**-0.5)

    def sample(self, rng: np.random.Generator, n: int) -> Sample:
        raise NotImplementedError

    def plan(self, horizon: int, delta: float) -> theory.Plan:
        return self.corollary(trace=self.d_eff, op_norm=1, distance=1, horizon=horizon, delta=delta)

    def error(self, x: np.ndarray) -> float:
        """What the corollary bounds."""
        return float(np.linalg.norm(x - self.optimum))

    def theorem_error(self, plan: theory.Plan, sample: Sample) -> float:
        return self.error(plan.estimate(plan.start(self.oracle, np.zeros(self.d)).update(*sample)))

    def default_error(self, sample: Sample) -> float:
        return self.error(self.estimator(fit_intercept=False).partial_fit(*sample).coef_.ravel())


class Mean(Problem):
    """t(3) rows, always of 48 columns: only the spectrum sets the effective dimension."""

    name, oracle = "mean", oracles.Mean()
    corollary = staticmethod(theory.mean)

    def __init__(self, d_eff: int) -> None:
        super().__init__(d_eff, columns=48)
        self.spread = np.sqrt([1] + [(d_eff - 1) / (self.d - 1)] * (self.d - 1))

    def sample(self, rng: np.random.Generator, n: int) -> Sample:
        return (self.optimum + self.spread * student(rng, 3, n, self.d),)

    def default_error(self, sample: Sample) -> float:
        return self.error(clipcore.ClippedMean().partial_fit(*sample).mean_)


class Linear(Problem):
    """t(5) covariates, whose kurtosis is 9, and t(3) noise of unit variance."""

    name, oracle, estimator = "linear", oracles.Squared(), clipcore.ClippedLinearRegression

    def corollary(self, **constants: float) -> theory.Plan:
        return theory.linear(min_eigenvalue=1, noise_variance=1, kurtosis=9, **constants)

    def sample(self, rng: np.random.Generator, n: int) -> Sample:
        X = student(rng, 5, n, self.d)
        return X, X @ self.optimum + student(rng, 3, n, 1)[:, 0]


class Convex(Problem):
    """t(3) covariates. The excess loss has a closed form given a row, and is integrated."""

    measure = "excess loss"

    def __init__(self, d_eff: int) -> None:
        super().__init__(d_eff)
        # The rows are spherical, so only the plane of x and the optimum matters.
        grid = np.meshgrid(np.geomspace(0.01, 1e4, 48), np.linspace(0, np.pi, 64, endpoint=False))
        radius, angle = map(np.ravel, grid)
        self.plane = radius * [np.cos(angle), np.sin(angle)]
        self.density = radius**2 * (1 + radius**2) ** -2.5  # of ln(radius)

    def error(self, x: np.ndarray) -> float:
        along = x @ self.optimum
        across = np.linalg.norm(x - along * self.optimum)
        excess = self.excess([along, across] @ self.plane, self.plane[0])
        return float(np.average(excess, weights=self.density))

    def excess(self, score: np.ndarray, best: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Logistic(Convex):
    name, oracle, estimator = "logistic", oracles.Logistic(), clipcore.ClippedLogisticRegression
    corollary = staticmethod(theory.logistic)

    def sample(self, rng: np.random.Generator, n: int) -> Sample:
        X = student(rng, 3, n, self.d)
        return X, (rng.random(n) < expit(X @ self.optimum)) * 1.0

    def excess(self, score: np.ndarray, best: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, score) - np.logaddexp(0, best) - expit(best) * (score - best)


class LAD(Convex):
    """Cauchy noise, which has no mean."""

    name, oracle, estimator = "LAD", oracles.Absolute(), clipcore.ClippedLADRegression
    corollary = staticmethod(theory.lad)

    def sample(self, rng: np.random.Generator, n: int) -> Sample:
        X = student(rng, 3, n, self.d)
        return X, X @ self.optimum + rng.standard_cauchy(n)

    def excess(self, score: np.ndarray, best: np.ndarray) -> np.ndarray:
        gap = score - best
        return (2 * gap * np.arctan(gap) - np.log1p(gap**2)) / np.pi


PROBLEMS = (Mean, Linear, Logistic, LAD)
METHODS = ("theorem", "default")
