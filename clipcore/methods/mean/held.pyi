from typing import Any, final

MOST_ROWS: int
COLUMNS_PER_ROW: int
MOST_CELLS: int
FEWEST_ROWS: int

@final
class HeldRows:
    def state(self) -> Any: ...
    def restore(self, state: Any) -> None: ...
