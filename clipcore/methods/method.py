"""The contract between `Model` and a method."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, Self

from clipcore._checks import require as require
from clipcore.methods.columns import Extras
from clipcore.methods.estimate import Estimate
from clipcore.methods.settings import Settings

LARGEST_COUNT = 2**62  # of rows, which leaves the compiled loops room to add to it


class Method(Protocol):
    """A way to learn from rows of d numbers.

    `State` is a frozen dataclass. Each field is an array (float64, int64, int32 or bool), a float,
    int, bool or str, or another such dataclass, and may be optional. `checkpoint/bindings.py` maps
    each field to its stored key.
    """

    kind: ClassVar[str]
    State: ClassVar[type]
    merges_well: ClassVar[bool]  # whether merged shards are as accurate as one stream

    def __init__(self, d: int, settings: Settings) -> None: ...

    @property
    def n_rows(self) -> int:
        """The rows learnt from, leaving out those of weight 0."""

    def update(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        scramble: bool = False,
        share: tuple[int, int] | None = None,
        extras: Extras | None = None,
    ) -> None:
        """Learn from the rows. Bad input changes nothing; other errors keep the rows done.

        With a `share` (k, n), learn only from the kth of n equal stretches of the pass.
        """

    def estimate(self) -> Estimate:
        """The fit so far, cached until there are new rows. Reading it never changes the state."""

    def state(self, keep_rows: bool) -> Any:
        """A copy of what has been learnt. With `keep_rows`, it resumes exactly."""

    @classmethod
    def from_state(cls, d: int, settings: Settings, state: Any) -> Self:
        """Raise ValueError for an impossible state, and allocate only what its size justifies.

        The result shares no array with the state, which may have seen no rows.
        """

    @classmethod
    def merged(cls, shards: Sequence[Self], settings: Settings) -> Self:
        """A new method that stands for all the shards' rows. They are left as they were."""

    def again(self, before: Self | None) -> Self | None:
        """Asked after a pass over a source that can be read again: None if the fit is good enough.

        Otherwise return a method to feed the whole source to, unscrambled. It must then count as
        many rows as this one, which it replaces, and is asked in its turn. `before` is a copy of
        the method as it was before that source, or None if it was new.
        """
