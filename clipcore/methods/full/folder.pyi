from typing import final

from clipcore._checks import Array
from clipcore.methods.full.gram import Gram

FARTHEST_TARGET: float
HEAVIEST_WEIGHT: float

@final
class Folder:
    def totals(self) -> tuple[Array, Gram, Array | None]: ...

def chances(
    gains: Array, recency: Array, weights: Array, norms: Array, stiffness: Array, squares: Array
) -> Array: ...
def widths(log_widths: Array) -> Array: ...
