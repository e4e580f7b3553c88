from clipcore._checks import Array
from clipcore.methods.columns import Entries

def largest_deviations(
    rows: Array, centre: Array, entries: Entries, counted: Array, n_columns: int
) -> tuple[Array, Array]: ...
def capped_squares(
    rows: Array,
    centre: Array,
    entries: Entries,
    counted: Array,
    factor: Array,
    cap: Array,
    least: float,
) -> tuple[Array, Array, Array]: ...
