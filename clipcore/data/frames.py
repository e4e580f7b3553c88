"""Frames and arrays as cells. Only Arrow's tables, and text in polars, need pyarrow."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from clipcore._core.column_list import ColumnList
from clipcore.data.cells import DATES, Cells, Column, Unusable, code_objects, coded
from clipcore.data.labels import find_missing
from clipcore.data.times import SECOND

# Copying columns this short, or a frame this small, costs less than pandas takes to view them.
MAX_COPIED_ROWS, MAX_COPIED_VALUES = 1 << 13, 1 << 20
# What pandas calls the values in a column of objects
NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
TEXT = ("string", "mixed", "mixed-integer")
TIMES = ("datetime64", "datetime", "date", "time", "period")


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def is_arrow(X: Any) -> bool:
    return hasattr(type(X), "column_names")


def header_of(X: Any) -> list[Any]:
    if hasattr(X, "iloc") and is_frame(X):
        return X.columns.tolist()
    return list(X.column_names if is_arrow(X) else getattr(X, "columns", ()))


def names_of(X: Any) -> tuple[str, ...] | None:
    """As in scikit-learn, columns have names only if all of those are text."""
    header = header_of(X)
    return tuple(header) if header and all(isinstance(name, str) for name in header) else None


def holds_only_numbers(X: Any) -> bool:
    """Whether NumPy would make the right array of X."""
    if is_arrow(X):
        return False
    if not is_frame(X):
        return getattr(getattr(X, "dtype", None), "kind", "f") not in "mM"
    if hasattr(X, "iloc"):
        return all(dtype.kind in "biufc" for dtype in set(X.dtypes))
    return all(map(is_polars_number, X.dtypes))


def view_numbers(frame: Any) -> Any:
    """Return a pandas or polars frame of plain numbers as an array or a `ColumnList`, without
    copying a long one. None if it has another type of column."""
    if not hasattr(frame, "iloc"):
        if is_arrow(frame) or not all(map(is_polars_number, frame.dtypes)):
            return None
        return ColumnList(read_polars(column, False) for column in frame.get_columns())
    dtypes = set(frame.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    if len(frame) <= MAX_COPIED_ROWS or frame.size <= MAX_COPIED_VALUES:
        return frame.to_numpy(None if len(dtypes) == 1 else np.float64)
    # Only a frame that is stored as one block gives a view of all its columns.
    if np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy()):
        return frame.to_numpy()
    return ColumnList(column.to_numpy() for _, column in frame.items())


def cells_of(X: Any, names: Sequence[str], categories: Container[str]) -> Cells:
    """X's columns, under these names. Those that are `categories` keep their exact values."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"there is more than one column {repeated[0]!r}")
    if is_arrow(X):
        from clipcore.data.arrow import table_cells

        return table_cells(X, list(names), categories)
    read: Any
    if hasattr(X, "iloc"):
        read, parts = read_pandas, [series for _, series in X.items()]
    elif is_frame(X):
        read, parts = read_polars, X.get_columns()
    else:
        read, parts = read_array, X.T
    pairs = zip(names, parts, strict=True)
    return Cells({name: read(part, name in categories) for name, part in pairs}, X.shape[0])


def read_pandas(series: Any, as_category: bool) -> Column:
    from pandas.api.types import infer_dtype

    if series.dtype == "category":
        codes, values = series.array.codes, series.array.categories
        # Sorted order is no choice, and other chunks may bring earlier levels.
        has_own_order = not values.is_monotonic_increasing
        return coded(codes, len(values), lambda used: values[used].tolist(), True, has_own_order)
    if hasattr(series.dtype, "pyarrow_dtype"):
        return read_by_arrow(series, as_category)
    holds = infer_dtype(series)
    if as_category or holds in TEXT:
        try:
            codes, values = series.factorize()
        except TypeError:
            return Unusable("lists or the like")
        return coded(codes, len(values), lambda used: values[used].tolist())
    if holds in NUMBERS:
        return series.to_numpy(np.float64, na_value=np.nan)
    if holds in ("timedelta64", "timedelta"):
        return series.infer_objects().to_numpy() / SECOND
    return Unusable(DATES if holds in TIMES else f"values of type {holds}")


def is_polars_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype.to_python() is bool


def polars_in_place(frame: Any) -> ColumnList:
    """A frame of float64, without a copy."""
    return ColumnList(column.to_numpy() for column in frame.get_columns())


def read_polars(series: Any, as_category: bool) -> Column:
    if is_polars_number(series.dtype) and not as_category:
        return series.cast(float).to_numpy()
    return read_by_arrow(series, as_category)


def read_by_arrow(series: Any, as_category: bool) -> Column:
    from clipcore.data.arrow import read_column

    return read_column(series, as_category)


def read_array(values: Any, as_category: bool) -> Column:
    kind = values.dtype.kind
    if kind in "OU":
        if as_category or any(issubclass(held, str) for held in set(map(type, values))):
            return code_objects(values.tolist())
        return np.where(find_missing(values), np.nan, values).astype(float)
    if kind == "m":
        return values / SECOND
    if kind in "biuf":
        return values
    return Unusable(DATES if kind == "M" else f"values of type {values.dtype}")
