"""Monte Carlo error bars."""

from collections.abc import Callable
from typing import Any

import numpy as np


def bootstrap(statistic: Callable, runs: np.ndarray) -> tuple[Any, Any]:
    """A statistic of the runs (the first axis), and its standard error over 200 resamples."""
    resamples = np.random.default_rng(0).integers(len(runs), size=(200, len(runs)))
    return statistic(runs), np.std([statistic(runs[chosen]) for chosen in resamples], axis=0)


def plus_minus(value: float, error: float) -> str:
    decimals = 3 if error < 0.005 else 2
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"
