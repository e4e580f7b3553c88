"""Random damage to saved models and CSV files, and the use of whatever then opens."""

import gzip
import io
import json
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
from test_format_2 import table

import clipcore

FIXTURES = Path(__file__).parent / "checkpoints"
INTEGERS = [0, 1, 2, 3, -1, -2, 63, 1000, 10**6, 2**31 - 1, 2**31, 2**61, 2**63 - 1, -(2**63)]
FLOATS = [0.0, 0.5, 1.0, -1.0, 1e-9, 1e9, 1e-310, 1e150, 1e308, -1e308, np.inf, np.nan]
OTHERS = [None, True, False, "", "a", "full", "none", "skip", "number", [], [[]], {}, 10**400]


@cache
def saved_models():
    """The content of every frozen file."""
    found = {path.name: path.read_bytes() for path in FIXTURES.glob("*.npz")}
    for path in FIXTURES.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            found |= {f"{path.stem}/{name}": archive.read(name) for name in archive.namelist()}
    return found


def members(content):
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header.json")), arrays


def write(path, header, arrays, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("header.json", json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    return path


def damaged_bytes(random, content, insertions=(b"\0", b"\xff")):
    content = bytearray(content)
    for _ in range(random.randint(1, 4)):
        start = random.randint(0, len(content))
        end = start + random.choice([0, 1, 1, 8, len(content)])
        content[start:end] = random.choice([b"", random.randbytes(1), *insertions])
    return bytes(content)


def slots(value):
    """Each (container, key) in a JSON value, with only the start of a long list."""
    keys = value if isinstance(value, dict) else range(min(len(value), 3))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def damage_header(random, header):
    part = random.choice([header, header.get("state") or header["numbers"]])
    container, key = random.choice(list(slots(part)))
    alike = {int: INTEGERS, float: FLOATS}.get(type(container[key]))
    if random.random() < 0.1:
        del container[key]
        return key, "deleted"
    is_alike = alike and random.random() < 0.9
    container[key] = random.choice(alike if is_alike else INTEGERS + FLOATS + OTHERS)
    return key, container[key]


def damage_array(random, arrays):
    name = random.choice(sorted(arrays))
    array, way = arrays[name].copy(), random.choice(["shape", "dtype", "cell", "cell", "cells"])
    if way == "shape":
        flat = array.ravel()
        shapes = [flat, flat[1:], flat[:0], flat[None], array.T.copy(), np.tile(array, 2)]
        array = random.choice([*shapes, np.zeros((), array.dtype), np.atleast_1d(array)[1:]])
    elif way == "dtype":
        array = array.astype(random.choice(["f8", "i8", "i4", "?", "f4", ">f8"]))
    elif array.size:
        value = np.array(random.choice(FLOATS if array.dtype == float else INTEGERS))
        array.flat[random.randrange(array.size) if way == "cell" else ...] = value.astype(
            array.dtype
        )
        way = way, value
    arrays[name] = array
    return name, way, array.shape


def write_damaged_model(random, path):
    """Return what was done."""
    name = random.choice(sorted(saved_models()))
    if random.random() < 0.05:
        path.write_bytes(damaged_bytes(random, saved_models()[name]))
        return name, "bytes"
    header, arrays = members(saved_models()[name])
    with np.errstate(invalid="ignore", over="ignore"):
        is_header = random.random() < 0.5
        change = damage_header(random, header) if is_header else damage_array(random, arrays)
    write(path, header, arrays)
    return name, change


@cache
def more_rows():
    return table(20_000, first=10**5)


def uses(model, path, n_rows):
    """Calls that read the model, copy it and teach it."""
    rows = more_rows()[:n_rows]
    names = getattr(model, "feature_names_in_", None)
    if names is not None and set(names) <= set(rows):
        X = rows[list(names)]
    else:
        X = np.resize(rows["a"].to_numpy(), (len(rows), min(model.n_features_in_, 300)))
    y = np.resize(model.classes_, len(X)) if hasattr(model, "classes_") else rows["claims"]
    yield model.summary
    yield model.influential_rows
    yield lambda: model.covariance_
    yield lambda: model.save(path)
    yield lambda: clipcore.merge([model, model]).conf_int()
    if hasattr(model, "predict"):
        yield lambda: model.predict(X[:9])
        yield lambda: model.predict_and_learn(X[:9], y[:9])
    yield lambda: model.fit_stream(rows) if hasattr(X, "iloc") else model.partial_fit(X, y)
    yield model.summary


CELLS = ["", " ", "a", "y", "Y", "ü", "1", "-2.5", "1,5", "1.234", "1,234.5", "1e999", "NA", "TRUE"]
CELLS += ['"', '""', '"a,\nb"', '5" nail', "Total", "2024-01-31", "\0", "\0end", "9" * 400, "١"]
SCRAPS = [b'"', b"\n", b"\r", b",", b";", b"\t", b"\xef\xbb\xbf", b"\xff", b"\0", b"\x1f\x8b"]


def damaged_csv(random):
    """A small table, with odd cells, rows of other lengths, titles and stray bytes."""
    width, oddness = random.randint(1, 4), random.choice([0, 0.05, 0.5])
    rows = [["y", "a", "b", "c"][:width]]
    rows += [
        [str(random.randint(0, 9)) for _ in range(width)] for _ in range(random.randint(0, 30))
    ]
    rows = [[random.choice(CELLS) if random.random() < oddness else x for x in row] for row in rows]
    for _ in range(random.choice([0, 0, 1, 3])):
        place = random.choice([0, random.randint(0, len(rows))])
        rows.insert(place, random.choices(CELLS, k=random.randint(0, 5)))
    delimiter, newline = random.choice(",;\t|"), random.choice(["\n", "\r\n", "\r"])
    content = newline.join(map(delimiter.join, rows)).encode()
    content = gzip.compress(content, mtime=0) if random.random() < 0.1 else content
    return damaged_bytes(random, content, SCRAPS) if random.random() < 0.4 else content
