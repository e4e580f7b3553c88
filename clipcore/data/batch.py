"""Rows on their way to a method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipcore.data.cells import CellError, Coded
from clipcore.data.features import Features

ROW_VALUES = ("y", "weights", "offsets", "clusters", "times")


@dataclass(frozen=True)
class TablePart:
    """Where in a table a batch's rows were."""

    rows: NDArray[np.int64]  # the numbers of the rows that were read, from 1
    roles: dict[str, Any]  # the name of each one's column, or None
    n_bytes: int = 0  # how much of the file it stands for
    from_text: bool = False  # whether labels are text only because the file is
    kept: Sequence[Any] = ()  # the Arrow columns of `Columns.keep`


@dataclass(slots=True)
class Batch:
    """Rows, with one field for each role that a column can have."""

    X: Any  # the features that are numbers: a 2-D array, or a sparse matrix
    y: Any = None  # numbers, or labels
    weights: Any = None
    offsets: Any = None
    names: tuple[str, ...] | None = None  # of all the features
    features: Features | None = None  # None if X came as it is
    categories: dict[str, Coded] = field(default_factory=dict)
    complete: Any = None  # which of the rows that were read are here, unless they all are
    start: int = 0  # how many rows of the source came before those
    origin: str = ""  # such as a file's name
    table: TablePart | None = None
    clusters: Any = None  # their keys
    times: Any = None  # as `read_times` gives them

    @property
    def n_features(self) -> int:
        return self.X.shape[1] + len(self.categories)

    @property
    def n_skipped(self) -> int:
        return 0 if self.complete is None else len(self.complete) - len(self.X)

    @property
    def end(self) -> int:
        """The place in the source of the row after the last that was read."""
        return self.start + self.X.shape[0] + self.n_skipped

    def positions(self) -> NDArray[np.int64]:
        """The rows' places in their source, from 0."""
        if self.complete is None:
            return np.arange(self.start, self.start + self.X.shape[0])
        return self.start + np.flatnonzero(self.complete)

    def only(self, complete: NDArray[np.bool_]) -> "Batch":
        if complete.all():
            return self
        roles = {role: getattr(self, role) for role in ROW_VALUES}
        return replace(
            self,
            X=np.asarray(self.X, np.float64).T.compress(complete, axis=1).T,
            categories={name: column[complete] for name, column in self.categories.items()},
            complete=complete,
            **{role: values[complete] for role, values in roles.items() if values is not None},
        )

    def has_weight(self) -> bool:
        return bool(self.X.shape[0] and (self.weights is None or self.weights.any()))

    def row_number(self, index: int) -> int:
        """The number of the batch's row: in its table, or else among the rows given, from 0."""
        place = int(self.positions()[index]) - self.start
        return place if self.table is None else int(self.table.rows[place])

    def error_at(self, index: Any, column: str | None, problem: str) -> CellError:
        origin = "" if self.table is None else self.origin
        return CellError(problem, self.row_number(index), column, origin)

    def check_cells(self, lowest: float, highest: float, domain: str) -> None:
        """Raise a CellError for a table's first bad weight, or target outside the loss's domain."""
        assert self.table is not None
        counted = np.ones(len(self.X), bool)
        if self.weights is not None:
            counted = self.weights != 0
            rule = "finite and not negative"
            self._refuse_any(self.weights < 0, self.weights, self.table.roles["weight"], rule)
        if self.y is not None:
            outside = counted & ((self.y < lowest) | (self.y > highest))
            self._refuse_any(outside, self.y, self.table.roles["target"], domain)

    def _refuse_any(self, bad: Any, values: Any, column: str | None, rule: str) -> None:
        if bad.any():
            index = int(bad.argmax())
            problem = f"must be {rule}, got {values[index]}"
            raise self.error_at(index, column, problem) from None
