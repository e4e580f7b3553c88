"""What a solver is told, besides the rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

from clipcore._checks import Array

# Maps a Hessian, a gradient and coefficients to the constrained step, and whether it was found.
ConstrainedStep = Callable[[Array, Array, Array], tuple[Array, bool]]


class SolverOptions(NamedTuple):
    delta: float = 0.01
    growth: float = 1.0  # for a shard, the whole data's rows over its own
    is_clipped: bool = True
    is_direct: bool = False  # whether to factor the Hessian, whatever that costs
    is_tight: bool = False  # whether to solve to rounding, instead of to 0.003 standard errors
    has_totals: bool = False  # whether the last pass is at the solution, and sums its loss
    sample_size: int = 0  # of the sample that that pass draws


class Quadratic(NamedTuple):
    """``gradient @ d + d @ hessian @ d / 2``, where ``d = coef - expansion_point``.

    It stands for rows that are not at hand, in the problem's standardized units. `hessian` is None,
    or a `BlockArrowMatrix` such as `NewtonSolver.get_hessian` returns.
    """

    expansion_point: Array
    gradient: Array
    hessian: Any = None
