"""The parameter choices and bounds of Das et al. (2024).

The paper's universal constants are set to 1, so a rate or a radius is an order of magnitude,
not a certified bound.
"""

from clipcore.theory._bounds import ClippingBounds, clipping_bounds, martingale_radius, sample_size
from clipcore.theory._corollaries import lad, linear, logistic, mean
from clipcore.theory._pilot import from_pilot
from clipcore.theory._plan import Plan
from clipcore.theory._theorems import (
    lipschitz_convex,
    quadratic_growth,
    smooth_convex,
    strongly_convex,
)

__all__ = [
    "ClippingBounds",
    "Plan",
    "clipping_bounds",
    "from_pilot",
    "lad",
    "linear",
    "lipschitz_convex",
    "logistic",
    "martingale_radius",
    "mean",
    "quadratic_growth",
    "sample_size",
    "smooth_convex",
    "strongly_convex",
]
