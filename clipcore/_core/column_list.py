"""A table whose columns lie apart, so that a frame can be read without a copy."""

from collections.abc import Iterable
from typing import Any

import numpy as np


class ColumnList:
    """Row access reads these columns where they lie, if it can. To NumPy they are a 2-D array."""

    def __init__(self, columns: Iterable[Any]) -> None:
        self.columns = list(columns)
        self.shape = len(self.columns[0]), len(self.columns)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def T(self) -> list[Any]:
        return self.columns

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.columns, dtype).T
