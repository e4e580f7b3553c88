"""The files that a path, a folder or a glob stands for, with the keys of Hive partitions."""

import glob
import os
import re
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

Keys = dict[str, pa.Scalar]
HIDDEN = ".", "_"  # as in Arrow and Spark, such names hold no data
WILDCARD = re.compile(r"[*?[]")
INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


class File(NamedTuple):
    source: Any  # a path, or an open file
    keys: Keys


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def find_files(source: Any) -> list[File]:
    """A mistyped name fails here, and does not wait for the files before it."""
    if not is_path(source):
        return [File(source, {})]
    if os.path.isdir(source):
        base, matches = Path(source), [Path(source)]
    elif not os.path.exists(source) and WILDCARD.search(os.fspath(source)):
        base = Path(*takewhile(lambda part: not WILDCARD.search(part), Path(source).parts))
        matches = list(map(Path, glob.glob(os.fspath(source), recursive=True)))
    else:
        os.stat(source)
        return [File(source, {})]
    found = {path for match in matches for path in (match, *match.rglob("*")) if path.is_file()}
    inner = sorted(filter(holds_data, (path.relative_to(base) for path in found)), key=by_number)
    if not inner:
        raise FileNotFoundError(f"there are no files in {os.fspath(source)}")
    return [File(base / path, keys) for path, keys in zip(inner, hive_keys(inner), strict=True)]


def holds_data(path: Path) -> bool:
    return not any(part.startswith(HIDDEN) and "=" not in part for part in path.parts)


def by_number(path: Path) -> tuple[list[Any], Path]:
    """An order in which part-2 comes before part-10."""
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(piece) if piece.isdecimal() else piece for piece in pieces], path


def hive_keys(paths: list[Path]) -> list[Keys]:
    """From folders such as year=2024. A key is text, unless all its values are integers."""
    folders = (folder for path in paths for folder in path.parent.parts if "=" in folder)
    names = list(dict.fromkeys(folder.partition("=")[0] for folder in folders))
    if not names:
        return [{} for _ in paths]
    from pyarrow import dataset

    hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    found = [dataset.get_partition_keys(hive.parse(path.as_posix())) for path in paths]
    columns = {}
    for name in names:
        values = [keys.get(name) for keys in found]
        are_integers = all(map(INTEGER.fullmatch, filter(None, values)))
        kind = pa.int64() if are_integers else pa.string()
        columns[name] = pa.array([value or None for value in values], pa.string()).cast(kind)
    return [{name: column[k] for name, column in columns.items()} for k in range(len(paths))]


def with_keys(table: pa.Table, keys: Keys) -> pa.Table:
    for name, value in keys.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table
