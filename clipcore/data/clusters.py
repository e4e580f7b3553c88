"""A key for each row's cluster: a 64-bit hash that is the same in every process and library.

A whole number has the same key in any type, and as text.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Indices, refuse_masked
from clipcore.data import frames
from clipcore.data.cells import EMPTY, Column, as_coded

NO_CLUSTER = np.iinfo(np.int64).min  # the key of an empty cell
MOST_DIGITS = 20  # of a 64-bit number
WORD = 8  # bytes
LABELS_AT_ONCE = 1 << 14  # each is padded to the length of the longest


def cluster_keys(values: Any, name: str = "cluster") -> Indices:
    """From a list, an array, or a column of pandas, polars or Arrow."""
    refuse_masked(name, values)
    if hasattr(values, "null_count"):  # Arrow or polars
        return arrow_keys(values, name)
    array = values if hasattr(values, "iloc") else as_array(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, got shape {array.shape}")
    if isinstance(array.dtype, np.dtype) and array.dtype.kind in "iu":
        return mixed(np.asarray(array).astype(np.uint64)).view(np.int64)
    read = frames.read_pandas if hasattr(array, "iloc") else frames.read_array
    return column_keys(read(array, True), name)


def as_array(values: Any) -> NDArray[Any]:
    array = np.asarray(values, None if hasattr(values, "dtype") else object)
    if array.dtype.kind == "M":
        return array.astype("M8[us]").astype(object)
    return array.astype(str) if array.dtype.kind == "S" else array


def arrow_keys(column: Any, name: str) -> Indices:
    is_polars = callable(column.null_count)
    kind = column.dtype if is_polars else column.type
    n_nulls = column.null_count() if is_polars else column.null_count
    if not n_nulls and str(kind).lower().startswith(("int", "uint")):
        return cluster_keys(column.to_numpy(), name)
    return column_keys(frames.read_by_arrow(column, True), name)


def column_keys(column: Column, name: str) -> Indices:
    coded = as_coded(column, name)
    starts = range(0, len(coded.labels), LABELS_AT_ONCE)
    keys = [label_keys(coded.labels[start : start + LABELS_AT_ONCE]) for start in starts]
    return np.concatenate(keys)[coded.codes]


def label_keys(labels: list[str]) -> Indices:
    texts = np.array([label.encode(errors="surrogatepass") for label in labels])
    n_words = -(-texts.itemsize // WORD)
    keys = np.zeros(len(texts), np.uint64)
    for words in texts.astype(f"S{WORD * n_words}").view("<u8").reshape(-1, n_words).T:
        keys = np.where(words == 0, keys, mixed(mixed(keys) ^ words))  # padding changes nothing
    is_whole, numbers = whole_numbers(texts)
    keys[is_whole] = mixed(numbers)
    return np.where(texts == EMPTY.encode(), NO_CLUSTER, keys.view(np.int64))


def whole_numbers(texts: NDArray[np.bytes_]) -> tuple[NDArray[np.bool_], NDArray[np.uint64]]:
    """Which texts spell a 64-bit number as `str` would, and those numbers, modulo 2**64."""
    is_negative = np.char.startswith(texts, b"-")
    digits = np.char.lstrip(texts, b"-")
    lengths = np.char.str_len(digits)
    is_whole = np.char.isdigit(digits) & (lengths + is_negative == np.char.str_len(texts))
    is_whole &= (texts == b"0") | ~np.char.startswith(digits, b"0")
    is_whole &= (lengths < MOST_DIGITS) | (lengths == MOST_DIGITS) & (digits < b"%d" % 2**64)
    numbers = digits[is_whole].astype(np.uint64)
    return is_whole, np.where(is_negative[is_whole], -numbers, numbers)


def mixed(words: NDArray[Any]) -> NDArray[Any]:
    """SplitMix64's output function, which maps no two words to the same."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
