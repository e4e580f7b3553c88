"""Which method suits the settings and the width."""

from clipcore.methods.diagonal.method import DiagonalMethod
from clipcore.methods.full.method import FullMethod
from clipcore.methods.mean.forgetting.method import ForgettingMean
from clipcore.methods.mean.method import MeanMethod
from clipcore.methods.method import Method
from clipcore.methods.planned.method import PlannedMethod
from clipcore.methods.settings import Settings
from clipcore.oracles import Loss

LARGEST_FULL_SIZE = 8192  # coefficients, where the whole matrix is asked for
LARGEST_CONSTRAINED_SIZE = 2048  # "auto" takes the diagonal method for a larger constrained model


def choose_method(d: int, settings: Settings, is_table: bool = False) -> type[Method]:
    """`is_table` says that sparse columns may follow the d dense ones."""
    if is_table and settings.plan is None and isinstance(settings.oracle, Loss):
        return FullMethod
    if settings.constraint is not None:
        settings.constraint.check_width(d)
    if settings.plan is not None:
        return PlannedMethod
    if not isinstance(settings.oracle, Loss):
        return MeanMethod if settings.half_life is None else ForgettingMean
    size = d * settings.oracle.outputs
    if settings.preconditioner == "full" and size > LARGEST_FULL_SIZE:
        raise ValueError(
            f'preconditioner="full" allows {LARGEST_FULL_SIZE} coefficients, and this model has '
            f'{size}; use "auto" or "diagonal"'
        )
    fits = settings.constraint is None or size <= LARGEST_CONSTRAINED_SIZE
    if settings.preconditioner == "full" or settings.preconditioner == "auto" and fits:
        return FullMethod
    return DiagonalMethod
