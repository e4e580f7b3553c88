"""How many rows a model holds."""

import numpy as np

from clipcore.methods.full.layout import Layout
from clipcore.methods.full.state import FullState
from clipcore.oracles import Squared

LEAST_CAPACITY = 1 << 14
CAPACITY_TO_FORGET = 3 << 14  # with a half-life under 2,000 rows, old rows go before it fills
# The sample's own fit then has a loss within 1% of the best. Least squares never needs it.
ROWS_PER_COEFFICIENT, SQUARES_ROWS_PER_COEFFICIENT = 192, 32
MOST_BYTES, MOST_BYTES_IF_WIDE = 1 << 28, 1 << 29
NUMBERS_BESIDE_A_ROW, ENTRY_BYTES = 8, 12


def capacity_for(layout: Layout, n_columns: int, entries_per_row: float) -> int:
    squares = isinstance(layout.loss, Squared)
    wanted = n_columns * (SQUARES_ROWS_PER_COEFFICIENT if squares else ROWS_PER_COEFFICIENT)
    row_bytes = (
        8 * (layout.d + layout.n_scores + NUMBERS_BESIDE_A_ROW) + ENTRY_BYTES * entries_per_row
    )
    if layout.is_wide:  # it has no summary to audit, so holds as many rows as it can
        return int(MOST_BYTES_IF_WIDE / row_bytes)
    least = CAPACITY_TO_FORGET if layout.settings.half_life else LEAST_CAPACITY
    return int(min(max(wanted, least), MOST_BYTES / row_bytes))


def capacity_of(layout: Layout, state: FullState) -> int:
    """Only the sparse columns that the rows have shown count, whatever a later chunk declares."""
    entries, seen = state.sample.entries, np.zeros(len(state.columns.groups), bool)
    seen[entries.columns] = True
    if state.frame is not None:
        seen |= state.frame.counts[layout.d + 1 :] > 0
    per_row = len(entries.columns) / max(len(state.sample), 1)
    return capacity_for(layout, layout.d + 1 + int(seen.sum()), per_row)
