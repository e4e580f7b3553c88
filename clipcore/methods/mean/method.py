"""The mean's method. `clipcore.reference.mean` defines what it computes."""

import copy
from collections.abc import Sequence
from typing import ClassVar, Self

from clipcore.methods.mean import held
from clipcore.methods.mean.estimate import MeanEstimate
from clipcore.methods.mean.state import MeanState
from clipcore.methods.mean.stream import MeanStream
from clipcore.methods.settings import Settings


class MeanMethod:
    kind: ClassVar[str] = "mean"
    State: ClassVar[type] = MeanState
    merges_well: ClassVar[bool] = True

    def __init__(self, d: int, settings: Settings) -> None:
        self._settings = settings
        self._stream = MeanStream(
            d, settings.delta, settings.total_rows or 0, settings.frequency_weights
        )
        self._estimate: MeanEstimate | None = None
        self.update = self._stream.feed  # bound directly, to keep one-row calls fast

    @property
    def n_rows(self) -> int:
        return self._stream.n_rows - self._stream.n_repeats

    def estimate(self) -> MeanEstimate:
        estimate = self._estimate
        if estimate is None or estimate.n_rows != self.n_rows:
            estimate = self._estimate = MeanEstimate(self._settings, *self._stream.solved())
        return estimate

    def state(self, keep_rows: bool) -> MeanState:
        """Without `keep_rows`, the held rows are clipped for good, and folded in."""
        if not keep_rows:
            return copy.deepcopy(self.estimate().state())
        return self._stream.state()

    @classmethod
    def from_state(cls, d: int, settings: Settings, state: MeanState) -> Self:
        state.check(d)
        method = cls(d, settings)
        method._stream.restore(state)
        return method

    @classmethod
    def merged(cls, shards: Sequence[Self], settings: Settings) -> Self:
        method = cls(shards[0]._stream.d, settings)
        method._stream.merge([shard._stream.state() for shard in shards])
        return method

    def again(self, before: Self | None) -> None:
        """The moments are exact, so one pass is always enough."""


def fits_in_buffer(d: int, row_count: int, value_count: int) -> bool:
    """Whether `HeldRows.restore` accepts this many rows and nonzero values."""
    max_row_count = max(held.MOST_ROWS, d // held.COLUMNS_PER_ROW)
    max_value_count = max(held.MOST_CELLS, held.FEWEST_ROWS * d)
    return row_count <= max_row_count and value_count < max_value_count + d
