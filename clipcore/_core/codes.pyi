from typing import Any

from clipcore._checks import Indices

def count_codes(codes: Any, value_count: int) -> Indices: ...
