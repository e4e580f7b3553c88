from typing import Any

from clipcore._checks import Array
from clipcore.model import Model

def learnt_unchecked(
    attributes: dict[str, Any], model: Model | None, X: Any, y: Any, weights: Any
) -> bool: ...
def scored_unchecked(
    attributes: dict[str, Any], model: Model | None, X: Any, y: Any, weights: Any
) -> Array | None: ...
def forecast(model: Model | None, X: Any) -> Array | None: ...
