"""The file: an uncompressed zip of `header.json`, and a `.npy` member for each array."""

import io
import json
import math
import os
import zipfile
from typing import Any

import numpy as np
from numpy.lib import format as npy

from clipcore._checks import require
from clipcore._drafts import replacing

HEADER = "header.json"
DTYPES = ("<f8", "<i8", "<i4", "|b1")


def write(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Any]) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array, order="C"))


def read(content: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    require(zipfile.is_zipfile(io.BytesIO(content)), "it is truncated, or not a saved model")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        require(HEADER in archive.namelist(), "it is not a saved model")
        require(
            sum(member.file_size for member in members) <= len(content)
            and all(member.compress_type == zipfile.ZIP_STORED for member in members),
            "it is damaged, or its members were compressed",
        )
        names = [name for name in archive.namelist() if name != HEADER]
        arrays = {name.removesuffix(".npy"): to_array(name, archive.read(name)) for name in names}
        return json.loads(archive.read(HEADER)), arrays


def to_array(name: str, content: bytes) -> Any:
    """Unlike `np.load`, this allocates nothing on the word of the array's header."""
    file = io.BytesIO(content)
    require(npy.read_magic(file) == (1, 0), f"{name} is not in version 1.0 of NumPy's format")
    shape, by_columns, dtype = npy.read_array_header_1_0(file)
    whole = math.prod(shape) * dtype.itemsize == len(content) - file.tell()
    require(
        dtype.str in DTYPES and whole and not by_columns,
        f"{name} is not a whole array of float64, int64, int32 or bool",
    )
    stored = np.uint8 if dtype.kind == "b" else dtype  # a bool's byte must end up 0 or 1
    return np.frombuffer(content, stored, offset=file.tell()).reshape(shape).astype(dtype)
