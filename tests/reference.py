"""Algorithm 1 and its parts in plain NumPy, sharing no code with the package."""

import math

import numpy as np
from scipy.special import expit

from clipcore import oracles, sets

GRADIENTS = {
    oracles.Mean: lambda x, row, y: x - row,
    oracles.Squared: lambda x, row, y: (row @ x - y) * row,
    oracles.Logistic: lambda x, row, y: (expit(row @ x) - y) * row,
    oracles.Absolute: lambda x, row, y: np.sign(row @ x - y) * row,
}


def clipped_sgd(gradient, x, step, level, X, y=None, project=None):
    """Return the last iterate, the average, and how many gradients were clipped."""
    visited, n_clipped = [], 0
    for t, row in enumerate(X, 1):
        visited.append(x)
        g = gradient(x, row, None if y is None else y[t - 1])
        if np.linalg.norm(g) > level(t):
            g, n_clipped = g * level(t) / np.linalg.norm(g), n_clipped + 1
        x = x - step(t) * g
        x = project(x) if project else x
    return x, np.mean(visited, axis=0), n_clipped


def onto_ball(x, radius, center=0):
    return center + (x - center) * (radius / max(math.hypot(*(x - center)), radius))


def onto_simplex(x, total):
    cuts = (np.cumsum(np.sort(x)[::-1]) - total) / np.arange(1, len(x) + 1)
    return np.maximum(x - cuts.max(), 0)


def onto_l1_ball(x, radius):
    return x if np.abs(x).sum() <= radius else np.sign(x) * onto_simplex(np.abs(x), radius)


def sets_and_projections(d):
    """One of each set in d dimensions, by name, with an independent projection onto it."""
    rng = np.random.default_rng(d)
    v, A = rng.normal(size=d), rng.normal(size=((d + 2) // 3, d))
    b, inverse = A @ v, np.linalg.pinv(A)
    return {
        "ball": (sets.Ball(0.4), lambda x: onto_ball(x, 0.4)),
        "shifted ball": (sets.Ball(0.4, v), lambda x: onto_ball(x, 0.4, v)),
        "l1 ball": (sets.L1Ball(0.7), lambda x: onto_l1_ball(x, 0.7)),
        "cube": (sets.Box(-0.1, 0.2), lambda x: np.clip(x, -0.1, 0.2)),
        "box": (sets.Box(v, np.inf), lambda x: np.maximum(x, v)),
        "orthant": (sets.NonNegative(), lambda x: np.maximum(x, 0)),
        "simplex": (sets.Simplex(2), lambda x: onto_simplex(x, 2)),
        "half-space": (sets.HalfSpace(v, -0.3), lambda x: x - max(v @ x + 0.3, 0) * v / (v @ v)),
        "affine": (sets.Affine(A, b), lambda x: x - inverse @ (A @ x - b)),
    }


SET_NAMES = list(sets_and_projections(1))
