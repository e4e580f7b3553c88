"""Rival estimators. Those that take a failure probability get the same one as ours."""

from math import ceil, log

import numpy as np
from scipy.stats import norm, trim_mean

LOG = log(1 / 0.01)


def median_of_means(X: np.ndarray) -> np.ndarray:
    """The geometric median, by Weiszfeld's iteration, of the means of ln(1/delta) blocks."""
    means = np.array([block.mean(axis=0) for block in np.array_split(X, ceil(LOG))])
    centre = np.median(means, axis=0)
    for _ in range(20):
        weights = 1 / (np.linalg.norm(means - centre, axis=1) + 1e-12)
        centre = weights @ means / weights.sum()
    return centre


def trimmed_mean(X: np.ndarray) -> np.ndarray:
    """Each column's mean without its ln(1/delta) smallest and largest values."""
    return trim_mean(X, ceil(LOG) / len(X))


def catoni_giulini(X: np.ndarray, trace: float) -> np.ndarray:
    """The mean of rows clipped around the median of means, given the covariance's true trace."""
    centre = median_of_means(X)
    deviations, level = X - centre, np.sqrt(len(X) * trace / LOG)
    factors = level / np.maximum(np.linalg.norm(deviations, axis=1), level)
    return centre + factors @ deviations / len(X)


def least_squares(A: np.ndarray, y: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    weighted = A.T * weights
    return np.linalg.solve(weighted @ A, weighted @ y)


def huber(A: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Reweighted least squares, with a threshold of 1.345 times the residuals' MAD scale."""
    x = least_squares(A, y)
    consistency = norm.ppf(0.75)
    for _ in range(100):
        sizes = np.abs(y - A @ x)
        threshold = 1.345 * np.median(sizes) / consistency
        x, previous = least_squares(A, y, threshold / np.maximum(sizes, threshold)), x
        if np.abs(x - previous).max() < 1e-4:
            return x
    raise RuntimeError("Huber regression did not converge")
