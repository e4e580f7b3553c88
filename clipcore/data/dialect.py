"""How a CSV file is written: which line is its header, its delimiter, and its numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from clipcore.data.columns import loosely

DELIMITERS = "\t;,|"
EMPTY = set(pyarrow.csv.ConvertOptions().null_values)  # "", "NA", "NaN", "null" and the like
NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
TRUTH = {"true": "1", "false": "0"}
LINE = re.compile(rb"[^\r\n]*+(\r\n?|\n)|[^\r\n]++")
FIRST_LINES, ROWS_BELOW = 100, 20  # where the header is sought, and the rows that it must fit
MOST_COLUMNS = 100_000
OTHER_MARK = {".": ",", ",": "."}


class Row(NamedTuple):
    cells: list[str]
    number: int
    n_lines: int  # up to its end


class Header(NamedTuple):
    names: list[str]  # one for each cell of a data row, and "" where the header gives none
    delimiter: str
    row: int
    end: int  # where the data start, in bytes


def find_header(start: bytes, wanted: set[str]) -> Header:
    """The first line that names the wanted columns, and fits the rows below."""
    lines = [line[0] for line in islice(LINE.finditer(start), FIRST_LINES)]
    found = []
    for delimiter in DELIMITERS:
        rows = split(lines, delimiter)
        if options := list(candidates(rows, wanted)):
            merits, k, names = max(options, key=lambda option: option[0])
            words_below = sum(is_word(cell) for row in rows[k + 1 : k + 2] for cell in row.cells)
            end = sum(map(len, lines[: rows[k].n_lines]))
            header = Header(names, delimiter, rows[k].number, end)
            found.append(((*merits, len(names) > 1, -words_below, len(names)), header))
    if not found:
        raise ValueError("there is no header line that names the columns")
    return max(found, key=lambda pair: pair[0])[1]


def split(lines: list[bytes], delimiter: str) -> list[Row]:
    """The rows that are not blank."""
    reader = csv.reader(map(bytes.decode, lines), delimiter=delimiter, skipinitialspace=True)
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    rows: list[Row] = []
    for number, cells in enumerate(reader, 1):
        if len(cells) > MOST_COLUMNS and not rows:
            raise ValueError(f"there are {len(cells):,} columns, and the limit is {MOST_COLUMNS:,}")
        if "".join(cells).strip():
            rows.append(Row([cell.strip() for cell in cells], number, reader.line_num))
    return rows


def candidates(rows: list[Row], wanted: set[str]) -> Iterator[tuple[Any, int, list[str]]]:
    """For each row that could be the header: its merits, its place, and the names it gives."""
    for k, (names, _, _) in enumerate(rows):
        below = [row.cells for row in rows[k + 1 : k + 1 + ROWS_BELOW]]
        n_named = len(wanted.intersection(map(loosely, names))) if wanted else 0
        is_numbered = k == 0 and are_positions(names)
        if not (n_named or is_numbered or any(map(is_word, names))):
            continue
        width = Counter(map(len, below)).most_common()[0][0] if below else len(names)
        usual = next((cells for cells in below if len(cells) == width), [])
        fits = bool(below) and not any(names[width:] + usual[len(names) :])
        heads_numbers = is_numbered or any(
            is_word(name) and is_number(first_filled(below, j)) for j, name in enumerate(names)
        )
        if n_named or heads_numbers or k == 0 or not any(map(is_number, names)):
            names = (names + [""] * width)[:width] if fits else names
            yield (n_named, fits, heads_numbers), k, names
            if n_named == len(wanted) and fits and heads_numbers:
                return


def are_positions(names: list[str]) -> bool:
    """Whether they are 0, 1 and so on, as pandas writes for columns without names."""
    names = names if names[0] else names[1:]
    return len(names) > 1 and names == list(map(str, range(len(names))))


def first_filled(rows: list[list[str]], j: int) -> str:
    return next((cells[j] for cells in rows if j < len(cells) and cells[j] not in EMPTY), "")


def is_number(cell: str) -> bool:
    return bool(NUMERIC.fullmatch(cell)) or cell.lower() in TRUTH


def is_word(cell: str) -> bool:
    return cell not in EMPTY and not is_number(cell)


def usual_decimal_mark(delimiter: str) -> str:
    return "," if delimiter == ";" else "."


def find_decimal_mark(columns: Sequence[pa.Array], usual: str) -> str | None:
    """The mark that the cells prove, if they do. 1,234 and 1.234 prove nothing."""
    cells = pa.concat_arrays(list(columns))
    grouped = {mark: pc.match_substring_regex(cells, rf"^[-+]?{groups(mark)}$") for mark in ".,"}
    for mark in (usual, OTHER_MARK[usual]):
        fraction = pc.match_substring_regex(cells, rf"^[-+]?[\d{OTHER_MARK[mark]}]*[{mark}]\d+$")
        exponent = pc.match_substring_regex(cells, rf"^[-+]?\d*[{mark}]\d+[eE][-+]?\d+$")
        if pc.any(pc.or_(pc.and_not(fraction, grouped[mark]), exponent)).as_py():
            return mark
    if len(doubtful := cells.filter(grouped[OTHER_MARK[usual]])):
        raise ValueError(
            f"the {OTHER_MARK[usual]!r} in {doubtful[0].as_py()!r} could mark decimals or "
            "thousands; give the decimal mark (decimal=, or --decimal)"
        )
    return None


def groups(separators: str) -> str:
    return rf"[1-9]\d{{0,2}}([{separators}]\d{{3}})+"


def tidy(cells: pa.Array) -> pa.Array:
    """Strip the padding, and make empty cells null."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.starts_with(cells, '"')).as_py():  # quotes that came after padding
        cells = pc.replace_substring_regex(cells, r'^"(.*)"$', r"\1")
    return pc.if_else(pc.equal(cells, ""), None, cells)


def mark_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, pa.array(EMPTY)), None, cells)


def respell(cells: pa.Array, decimal: str) -> pa.Array:
    """Spell numbers as Arrow does: a decimal point, no groups of thousands, 1 and 0 for truth."""
    separators = OTHER_MARK[decimal] + " '\u2019\u00a0\u202f"
    cells = pc.replace_substring(mark_missing(cells), "\u2212", "-")
    grouped = pc.match_substring_regex(cells, rf"^[-+]?{groups(separators)}([{decimal}]\d*)?$")
    if pc.any(grouped).as_py():
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{separators}]", ""), cells)
    return respell_truth(swap_marks(cells) if decimal == "," else cells)


def swap_marks(cells: pa.Array) -> pa.Array:
    """Commas become points, and points commas, which no number then has."""
    validity, offsets, text = cells.buffers()
    swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(
        cells.type, len(cells), [validity, offsets, swapped], offset=cells.offset
    )


def respell_truth(cells: pa.Array) -> pa.Array:
    lowered = pc.ascii_lower(cells)
    for word, digit in TRUTH.items():
        cells = pc.if_else(pc.equal(lowered, word), digit, cells)
    return cells
