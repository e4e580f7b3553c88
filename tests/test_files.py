"""Files as people save them."""

import bz2
import csv
import gzip
import io
import lzma
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from clipcore import ClippedLinearRegression, ClippedMean, ClippedTweedieRegression
from clipcore.data import dialect, records, table_source
from clipcore.data.columns import Columns

CLEAN = "a,größe,y\n1.5,2,6\n-0.25,1000.5,-996\n3,0.125,10.875\n4,-2,15\n"  # y = 2a - größe + 5
VALUES = [[1.5, 2, 6], [-0.25, 1000.5, -996], [3, 0.125, 10.875], [4, -2, 15]]
SEMICOLONS = CLEAN.replace(",", ";")
GERMAN = SEMICOLONS.replace(".", ",")


def each_line(pattern, text=CLEAN):
    return "".join(pattern.format(line) + "\n" for line in text.splitlines())


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": each_line('"{}"', GERMAN.replace(";", '","')),
    "thousands": CLEAN.replace("1000.5", '"1,000.5"'),
    "German thousands": GERMAN.replace("1000,5", "1.000,5"),
    "French thousands": GERMAN.replace("1000,5", "1\u202f000,5"),
    "minus signs": CLEAN.replace("-", "\u2212"),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "title": "Sales, by region\n\n" + CLEAN,
    "title that is the target's name": "y\n" + CLEAN,
    "padded title": "Report;;\nYear;2024;\n;;\n" + GERMAN,
    "Excel's hint": "sep=;\n" + GERMAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n") + " ",
    "padding": each_line(" {} ", CLEAN.replace(",", " , ")),
    "padded quotes": each_line('"{}"', CLEAN.replace(",", '", "')),
    "trailing delimiters": each_line("{},"),
    "trailing delimiters below the header": each_line("{},").replace("y,", "y"),
    "an index without a name": each_line("7,{}").removeprefix("7"),
    "gzip": gzip.compress(GERMAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(records, "BLOCK", 256)


def read(path, features=None, target=None, **options):
    columns = Columns(features, target)
    with closing(table_source.TableSource(path, columns, **options)) as source:
        parts = [chunk.X if target is None else np.c_[chunk.X, chunk.y] for chunk in source]
    return columns.names(), np.concatenate(parts).tolist(), source.n_skipped


@pytest.mark.parametrize("target", ["y", None])
@pytest.mark.parametrize("variant", SAME)
def test_variants_give_the_clean_values(file, variant, target):
    assert read(file(SAME[variant]), target=target) == (["a", "größe", "y"], VALUES, 0)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_to_be_named(file, encoding):
    path = file(GERMAN.encode(encoding))
    with pytest.raises(ValueError, match="data.csv: the text is not utf-8; give its encoding"):
        ClippedLinearRegression().fit_stream(path)
    model = ClippedLinearRegression().fit_stream(path, encoding=encoding)
    assert_allclose(model.coef_, [2, -1], atol=1e-4)
    assert list(model.feature_names_in_) == ["a", "größe"]


def test_case_counts_only_to_break_a_tie(file):
    assert read(file("A,Y\n1,2\n"), ["a"], "y")[1] == [[1, 2]]
    assert read(file("Y,y\n1,2\n"), None, "y") == (["Y", "y"], [[1, 2]], 0)


def test_truth_values_are_numbers(file):
    assert read(file("a,y\nTRUE,1\nFalse,2\n"))[1] == [[1, 1], [0, 2]]


def test_a_lone_column(file):
    assert read(file("Prices\nunit price\n1.5\n\n2\n")) == (["unit price"], [[1.5], [2]], 1)


@pytest.mark.parametrize("row", ["0.4,1", "0.4;1", "0,4;1", "0,4\t1"])
def test_a_late_fraction_is_not_lost(file, small_blocks, row):
    delimiter = row[3]
    text = f"a{delimiter}y\n" + f"0{delimiter}1\n" * 500 + row
    assert read(file(text))[1] == [[0, 1]] * 500 + [[0.4, 1]]


@pytest.mark.parametrize(
    ("text", "by_comma", "by_point"),
    [("a\tb\n1,234\t5", 1.234, 1234), ("a;b\n1.234;5", 1234, 1.234)],
)
def test_an_ambiguous_mark_must_be_given(file, text, by_comma, by_point):
    with pytest.raises(ValueError, match="'1.234' could mark decimals or thousands.*--decimal"):
        read(file(text))
    assert read(file(text), decimal=",")[1] == [[by_comma, 5]]
    assert read(file(text), decimal=".")[1] == [[by_point, 5]]


def test_rows_with_an_empty_cell_are_skipped_and_reported(file):
    path = file("id,a,y\nu,1,2\nv,,3\n,3,4\nw,NA,NaN\nx, ,1\nz,,\n\n")
    with pytest.warns(UserWarning, match="skipped 4 rows .*data.csv, row 3, column 'a'"):
        model = ClippedMean().fit_stream(path, features=["a", "y"])
    assert (model.mean_.tolist(), model.n_samples_seen_, model.n_skipped_) == ([2, 3], 2, 4)


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("1,north,3", ", column 'b': 'north' is not a number"),
        ("1,2,1.2.3", ", column 'y': '1.2.3' is not a number"),
        ("1,-inf,3", ", column 'b': -inf is not a finite number"),
        ("1,2,-3", ", column 'y': must be .*got -3"),
        ("1,2", ": expected 3 cells, got 2"),
        ("1,2,3,4", ": expected 3 cells, got 4"),
    ],
)
def test_errors_name_the_row_and_column(file, small_blocks, row, complaint):
    path = file("Title\na,b,y\n" + "1,2,3\n\n4,,6\n" * 100 + row + "\n1,2,3\n")
    with pytest.raises(ValueError, match=f"data.csv, row 303{complaint}"):
        ClippedTweedieRegression().fit_stream(path)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "no header"),
        ("1,2\n3,4\n", "no header"),
        ("a,y\n", "no rows"),
        ("a,b,y\n1,,2\n1,2,\n", "no rows .* column 'b'"),
        ("a;b\n1;2\n", "no column 'y'; the columns are 'a', 'b'"),
        ("a,a,y\n1,2,3\n", "more than one column 'a'"),
        ("day,y\n2024-03-01,1\n", "no feature column, having left out 'day'"),
        ("a;y\n0,5;0.5\n", "'0.5' is not a number with ',' as the decimal mark"),
        (gzip.compress(CLEAN.encode())[:-9], "data.csv: Compressed file ended"),
        (b"PAR1\x15 and no more", "data.csv: .*Parquet"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=range(11),
)
def test_a_useless_file_gets_its_cause(file, content, complaint):
    with pytest.raises(ValueError, match=complaint):
        ClippedLinearRegression().fit_stream(file(content))


def test_a_stray_quote_is_a_character(file, small_blocks):
    text = "note,y\n" + 'a 5" nail,1\n' + "plain,2\n" * 200
    assert read(file(text), ["y"])[1] == [[1]] + [[2]] * 200


def test_a_last_block_that_has_a_line_end_only_inside_quotes(file, monkeypatch):
    monkeypatch.setattr(records, "BLOCK", 16)
    assert read(file('y,note\n1,a\n2,b\n3,"c\nd"\n'), ["y"])[1] == [[1], [2], [3]]


def test_an_open_quote_does_not_swallow_rows(file):
    with pytest.raises(ValueError, match="row 3: a quote is never closed"):
        read(file('y,note\n1,"fine"\n2,"open\n3,lost\n'), ["y"])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_index_that_pandas_writes_is_no_feature(tmp_path, suffix):
    frame = pd.DataFrame(VALUES, columns=["a", "b", "y"], index=[9, 4, 7, 1])
    getattr(frame, f"to_{suffix}")(tmp_path / "data")
    assert read(tmp_path / "data", target="y") == (["a", "b", "y"], VALUES, 0)


FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(FLOATS, st.text('ab,;"\n ', max_size=30), FLOATS), min_size=1),
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n"]),
    block=st.integers(200, 400),
)
def test_what_the_csv_module_writes_is_read_exactly(
    tmp_path_factory, rows, delimiter, mark, newline, block
):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "written.csv"
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerow(["a", "note", "y"])
    writer.writerows(
        [f"{a:.17e}".replace(".", mark), note, f"{y:.17e}".replace(".", mark)]
        for a, note, y in rows
    )
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "BLOCK", block)
        assert_array_equal(read(path, ["a"], "y")[1], [(a, y) for a, _, y in rows])


def test_an_inch_mark_among_notes_of_many_lines(file, small_blocks):
    rows = [f'{k},"one\n1,2"\n' for k in range(500)]
    rows[50] = '50,5" nail\n'
    assert read(file("y,note\n" + "".join(rows)), ["y"])[1] == [[k] for k in range(500)]


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ('"converted"\nTRUE\nNA\nFALSE\n', ["converted"], [[1], [0]]),
        ("a,b\nTRUE,FALSE\nNA,NA\nTRUE,TRUE\n", ["a", "b"], [[1, 0], [1, 1]]),
        ("0,1\n5,6\n7,8\n", ["0", "1"], [[5, 6], [7, 8]]),
        (",0,1\n0,5,6\n1,7,8\n", ["0", "1"], [[5, 6], [7, 8]]),
        ("PAR1,b\n1,2\n", ["PAR1", "b"], [[1, 2]]),
    ],
)
def test_ordinary_headers(file, text, names, values):
    assert read(file(text))[:2] == (names, values)


def test_a_long_cell(file):
    assert read(file(f'y,note\n1,"{"so, " * 35_000}"\n2,b\n'), ["y"])[1] == [[1], [2]]


@pytest.mark.parametrize("before", ["", "a,y\n", "a,y\n1,2\n"])
def test_a_row_past_the_limit(file, small_blocks, before):
    with pytest.raises(ValueError, match="a row is longer than"):
        read(file(before + "7" * 1000 + ",1\n"))


def test_columns_past_the_limit(file):
    with pytest.raises(ValueError, match="100,001 columns, and the limit is 100,000"):
        read(file("a," * 100_000 + "y\n"))


@pytest.mark.parametrize("width", [2, 3000])
def test_a_file_that_is_mostly_blank_lines(file, width):
    header, row = ",".join(f"x{j}" for j in range(width)), ",".join("1" * width)
    assert read(file(f"{header}\n{row}" + "\n" * 500_000 + row))[1:] == ([[1] * width] * 2, 0)


def test_rows_keep_their_numbers_past_lines_of_padding(file, small_blocks):
    with pytest.raises(ValueError, match="row 202, column 'y'"):
        read(file("a,y\n" + "1,2\n  \n" * 100 + "1,x\n"), target="y")


@pytest.mark.parametrize("last", ['2,"open', '"open,2\n3,4\n'])
def test_a_quote_left_open_in_any_column(file, last):
    with pytest.raises(ValueError, match="row 3: a quote is never closed"):
        read(file("a,y\n1,2\n" + last))


def test_zstd(file):
    assert read(file(pa.compress(GERMAN.encode(), "zstd", asbytes=True)))[1] == VALUES


def test_a_row_of_totals_gets_a_warning(file):
    with pytest.warns(UserWarning, match=r"last row \(4\) starts with 'Total'"):
        read(file("shop,y\nu,1\nv,2\nTotal,3\n\n"), ["y"])


def test_levels_that_look_alike(file):
    text = "city,y\nKöln,1\nKo\u0308ln,1\nOslo,2\noslo.,3\n"
    with pytest.warns(UserWarning, match="'Oslo' and 'oslo.' are separate levels of 'city'"):
        model = ClippedLinearRegression().fit_stream(file(text))
    assert model.term_names_.tolist() == ["city[Oslo]", "city[oslo.]"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_column_that_only_later_files_have_gets_one_warning(tmp_path, suffix):
    frame = pd.DataFrame(VALUES, columns=["a", "b", "y"])
    for k, part in enumerate([frame[["a", "y"]], frame, frame]):
        getattr(part, f"to_{suffix}")(tmp_path / str(k))
    with pytest.warns(UserWarning, match="left out 'b', which the first file") as caught:
        assert read(tmp_path, target="y")[0] == ["a", "y"]
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        read(tmp_path, ["a"], "y")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_blank_lines_come_in_small_batches_and_are_counted(newline):
    header = dialect.Header(list("abcdefgh"), ",", 1, 0)
    text = (newline * 200_000 + '1,2,3,4,5,6,7,"8\n9"').encode()
    batches = list(records.RecordReader(header, [0], False).read(b"", io.BytesIO(text)))
    assert max(len(rows) for _, rows in batches) < 40_000
    cells, rows = batches[-1]
    assert (cells["7"][-1].as_py(), rows[-1]) == ("8\n9", 200_002)


def test_cells_of_many_lines_across_the_parts_of_a_block(file):
    rows = "".join(f'{k},"{"1,2" + chr(10) * 4000}"\n' for k in range(100))
    assert read(file("y,note\n0,a\n" + rows), ["y"])[1] == [[0]] + [[k] for k in range(100)]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_short_row_in_another_encoding(file):
    with pytest.raises(ValueError, match="the text is not utf-8"):
        read(file(b"a,y\n" + b"1,2\n" * 200 + "Größe\n".encode("cp1252")))
