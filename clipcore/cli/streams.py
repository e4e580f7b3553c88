"""The commands' input files, output files and messages."""

import argparse
import os
import sys
from typing import Any

from clipcore._drafts import check_replaceable
from clipcore._extras import needs_extra

AHEAD = 24  # batches read early, which keeps the reader busy while SciPy loads


def files(options: argparse.Namespace) -> list[Any]:
    if not options.files and sys.stdin.isatty():
        raise ValueError("give a file, or pipe one to standard input")
    return [sys.stdin.buffer if file == "-" else file for file in options.files or ["-"]]


def reading(options: argparse.Namespace) -> dict[str, Any]:
    return {"encoding": options.encoding, "decimal": options.decimal, "ahead": AHEAD}


def check_output(option: str, path: str, inputs: list[str]) -> None:
    with needs_extra("arrow"):
        from clipcore.data.folders import find_files

    os.stat(os.path.dirname(path) or ".")
    check_replaceable(path)
    paths = [file.source for name in inputs if name != "-" for file in find_files(name)]
    if os.path.exists(path) and any(os.path.samefile(path, other) for other in paths):
        raise ValueError(f"{option} would overwrite the data in {path}")


def report(kind: str, message: Any) -> None:
    print(f"clipcore: {kind}:", *str(message).splitlines(), file=sys.stderr)
