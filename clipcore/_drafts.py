"""Replacing a file all at once."""

import errno
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

NEW_MODE, PRIVATE_MODE = 0o666, 0o600


def check_replaceable(path: str | os.PathLike[str]) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(errno.EINVAL, "it is not a regular file", os.fspath(path))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write a draft beside `path` and then rename it, so that `path` is never half written.

    The file keeps its permissions. Drafts of it that killed processes left are removed.
    """
    check_replaceable(path)
    path = Path(path).resolve()
    old = path.stat() if path.exists() else None
    prefix = f".{zlib.crc32(os.fsencode(path.name)):08x}-"  # the name itself may be too long
    others = list(path.parent.glob(f"{prefix}*.draft"))
    draft = path.with_name(f"{prefix}{uuid4().hex}.draft")
    opener = partial(os.open, mode=NEW_MODE if old is None else PRIVATE_MODE)
    try:
        with open(draft, "xb", opener=opener) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            if old is not None:
                copy_permissions(old, draft)
            os.replace(draft, path)
        except FileNotFoundError:  # a writer that has just finished took ours for abandoned
            path.stat()
    except OSError as error:
        if error.filename is None or os.fspath(error.filename) == str(draft):
            error.filename = str(path) if error.errno else None
        raise
    finally:
        draft.unlink(missing_ok=True)
    for other in others:
        with suppress(OSError):
            other.unlink()


def copy_permissions(old: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    draft.chmod(stat.S_IMODE(old.st_mode))
