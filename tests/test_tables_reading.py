"""Files as people save them give the same table, or one line that says what is wrong."""

import csv
import gzip
import io
import pickle
import subprocess
import sys
import zipfile
from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from retain.core.errors import RetainError
from retain.tables import Schema, delimited, limits, read_table, write_predictions
from retain.tables.columns import Column

CLEAN = "size,city,label\n1.5,Zürich,a\n1200.25,Köln,b\n-3,Zürich,a\n40,Köln,b\n"
SEMICOLONS = "size;city;label\n1,5;Zürich;a\n1.200,25;Köln;b\n-3;Zürich;a\n40;Köln;b\n"
SIZES = [1.5, 1200.25, -3, 40]


def saved(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def values(table, name, kind="number"):
    return Column(name=name, kind=kind).values(table).tolist()


def column(cells, kind="number", separator="\t"):
    text = f"x{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells)
    return values(read_table(saved(text), "y"), "x", kind)


SPELLINGS = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "old mac": CLEAN.replace("\n", "\r"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "capitals": CLEAN.upper(),
    "titles": "Report,,\nMade on,2024-01-05,\n\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("a\n", "a\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("a\n", "a,,\n"),
    "pandas index": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "shuffled": pd.read_csv(io.StringIO(CLEAN))[["label", "city", "size"]].to_csv(index=False),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("hinted", [True, False])
def test_a_spelling_gives_the_clean_result(spelling, hinted):
    clean = read_table(saved(CLEAN))
    schema = Schema.infer(clean, "label")
    table = read_table(saved(SPELLINGS[spelling]), schema=schema if hinted else None)
    assert values(table, "size") == SIZES
    assert np.array_equal(schema.inputs(table), schema.inputs(clean))
    assert schema.targets(table).tolist() == [0, 1, 0, 1]
    assert schema.extended(table) == schema


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1\u00a0234,5", "1'000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["$5", "-$1,000.50", "($2)"], [5, -1000.5, -2]),
        (["12.5%", "−3", "4-", "1e3"], [0.125, -3, -4, 1000]),
    ],
)
def test_numbers(cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01 18:00:00"],
        ["2024/1/31", "2024-02-01T18:00:00+02:00"],
        ["31/01/2024", "01/02/2024 18:00"],
        ["1/31/24", "2/1/24 6:00 PM"],
        ["31.01.2024", "1.2.2024 18:00"],
        ["31 Jan 2024", "Thursday, February 1st, 2024 18:00"],
        ["20240131", "01-FEB-24 18:00"],
    ],
)
def test_dates(cells):
    first = (date(2024, 1, 31) - date(1970, 1, 1)).days
    assert column(cells, "date") == [first, first + 1.75]


@pytest.mark.parametrize(
    ("cells", "kind", "separator", "message"),
    [
        (["5", "1,234"], "number", "\t", "line 3.*'1,234'.*1234 or 1.2340"),
        (["5", "1.234"], "number", ";", "line 3.*'1.234'.*1234 or 1.2340"),
        (["987", "1.234"], "number", "\t", "line 3.*'1.234'"),
        (["$5", "$6", "€7"], "number", "\t", "line 4.*'€7' is not a number"),
        (["1.5", "-inf"], "number", "\t", "line 3.*infinite"),
        (["1.5", "1e999"], "number", "\t", "line 3.*infinite"),
        (["01/01/2024", "01/02/2024"], "date", "\t", "line 3.*'01/02/2024'.*2024-12-31"),
        (["2024-01-01", "2024-02-30"], "date", "\t", "line 3.*'2024-02-30' is not a date"),
    ],
)
def test_doubtful_cells_are_refused(cells, kind, separator, message):
    with pytest.raises(RetainError, match=message):
        column(cells, kind, separator)


def test_without_a_header_columns_are_numbered_and_the_target_may_be_left_out():
    table = read_table(saved("a,1.5,\nb,2.5,7\na,3.5,9\nb,4.5,8\n"), "0")
    assert (table.names, len(table)) == (["0", "1", "2"], 4)
    schema = Schema.infer(table, "0")
    without_target = read_table(saved("2.5,7\n"), schema=schema)
    assert np.array_equal(schema.inputs(without_target), schema.inputs(table)[1:2])
    with pytest.raises(RetainError, match="4 columns, where the model needs 3"):
        read_table(saved("a,2.5,7,1\n"), schema=schema)
    with pytest.raises(RetainError, match="unclear"):
        read_table(saved("2.5,7,\n"), schema=schema)


def test_headers_that_are_numbers():
    assert len(read_table(saved("0,1,2\n0.5,1.5,1\n2.5,3.5,0\n"), "2")) == 2
    assert read_table(saved("2019,2020,y\n5,6,1\n7,8,0\n"), "y").names == ["2019", "2020", "y"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("\n,,\n", "t.csv", "is empty"),
        ("x,y\n", "t.csv", "no rows"),
        ("x,X ,y\n1,2,3\n", "t.csv", "columns 1 and 2 are both named"),
        ("x,,y\n1,2,3\n", "t.csv", "column 2 has values but no name"),
        ("x,y\n1,2\n\n3\n4,5\n", "t.csv", "line 4: 1 cell"),
        ("x,y\n1,5,2\n3,5,4\n", "t.csv", "line 2: 3 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "t.csv", "line 3: a quotation mark"),
        ("x,y\na,1\nb,2\nTotal,3\n", "t.csv", "line 4: 'Total' sums"),
        ('[{"x": 1}]', "t.csv", "JSON"),
        (gzip.compress(b"x,y\n1,2\n", mtime=0), "t.csv", "compressed"),
        (pickle.dumps([1]), "t.npz", "a pickle"),
        (b"x,y\n1,2\n\0\0\0", "t.csv", "line 3 is not text"),
        ("x,y\n1,2\n", "t.parquet", "damaged"),
        (b"PK\x03\x04cut", "t.xlsx", "damaged"),
    ],
)
def test_bad_files(content, name, message):
    with pytest.raises(RetainError, match=f"^{name}.*{message}"):
        read_table(saved(content, name), "y")


@pytest.mark.parametrize(
    "odd", ["7.5,b", "", ",", "NA,NA", "7.5,b,,", '7.5,"b\nc"', '7.5, "b"', '"1,234",b', "None,b"]
)
def test_long_files_read_as_with_pythons_own_reader(odd, monkeypatch):
    rows = [f"{n}.25,a" for n in range(700)]
    text = "\n".join(['"A\ntitle"', "", "x,y", *rows[:300], odd, *rows[300:]]) + "\n"
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 1024)  # many blocks
    table = read_table(saved(text), "y")
    reader = csv.reader(io.StringIO(text), skipinitialspace=True)
    records = [(reader.line_num - "".join(row).count("\n"), *row[:2]) for row in reader if any(row)]
    lines, xs, ys = zip(*records[2:], strict=True)
    numbers = pd.to_numeric([x.replace(",", "") for x in xs], errors="coerce")
    np.testing.assert_array_equal(values(table, "x"), numbers)
    assert table.cells("y").to_pylist() == list(ys)
    assert table.lines.tolist() == list(lines)
    assert table.line(len(table) - 1) == f"line {705 + odd.count(chr(10))}"


@pytest.mark.parametrize("row", [1, 500])
def test_quotes_mean_the_same_early_and_late_in_a_file(row):
    def cell(written):
        lines = ["x,y", *["1,a"] * 600]
        lines[row] = f"2,{written}"
        return read_table(saved("\n".join([*lines, '3,"z"'])), "y").cells("y")[row - 1].as_py()

    assert cell('5" disk') == '5" disk'
    assert cell('  "a, ""b"""') == 'a, "b"'
    assert read_table(saved('x,y\n5" disk,"a,"\n'), "y").texts("y") == ["a,"]
    assert cell('"Best" film') == "Best film"
    with pytest.raises(RetainError, match=f"line {row + 1}: a quotation mark"):
        cell('"open')


def test_the_decimal_mark_may_show_only_late_in_a_long_file():
    table = read_table(saved("x;y\n" + "5;a\n" * 300 + "1.234;a\n2,5;a\n"))
    assert values(table, "x")[-3:] == [5, 1234, 2.5]


def test_typed_formats_agree_with_csv():
    frame = pd.DataFrame(
        {
            "size": [1.234, None, 987.0, 4.0],
            "when": pd.date_range("2024-01-01", periods=4, freq="30h"),
            "member": [True, False, True, False],
            "city": pd.Categorical(["a", "b", "b", "a"]),
            "label": [1, 2, 1, 2],
        },
        index=[5, 3, 8, 1],
    )
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    np.savez("t.npz", **{n: c.to_numpy(str if n == "city" else None) for n, c in frame.items()})
    table = read_table("t.csv")
    schema = Schema.infer(table, "label")
    for name in ("t.parquet", "t.xlsx", "t.npz"):
        other = read_table(name, "label")
        assert Schema.infer(other, "label") == schema
        assert np.array_equal(schema.inputs(other), schema.inputs(table))
    assert read_table("t.xlsx", "label").line(0) == "sheet 'Data', row 4"


def test_npz():
    np.savez("t.npz", x=np.arange(6.0).reshape(3, 2), y=np.array([0, 1, 0]))
    table = read_table("t.npz")
    assert (table.names, values(table, "1")) == (["0", "1", "y"], [1, 3, 5])
    np.savez("t.npz", x=np.array([datetime(2024, 1, 1)], object))
    with pytest.raises(RetainError, match="Python objects"):
        read_table("t.npz")
    np.savez("t.npz", x=np.zeros(3), y=np.zeros(2))
    with pytest.raises(RetainError, match="same number of rows"):
        read_table("t.npz")


def test_small_files_that_would_fill_the_memory_are_refused(monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ100000"] = 1
    book.save("t.xlsx")
    with zipfile.ZipFile("t.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**4)}
        np.lib.format.write_array_header_1_0(file, header)
    pd.DataFrame({"x": ["long" * 1000] * 1000}).to_parquet("t.parquet")
    monkeypatch.setattr("retain.tables.arrays.MAX_BYTES", 10**6)
    for name in ("t.xlsx", "t.npz", "t.parquet"):
        with pytest.raises(RetainError, match="too large"):
            read_table(name)
    with pytest.raises(RetainError, match="too large"):
        read_table(saved("1," * limits.MAX_COLUMNS + "1\n"))


def test_written_text_is_no_formula_and_numbers_stay_numbers():
    labels = ["=1+1", "@a", "-1", "-2+3", "a;=b", "a,b"]
    write_predictions("p.csv", [{"prediction": labels, "=p": np.full(6, -0.1, np.float32)}])
    written = pd.read_csv("p.csv", dtype=str)
    assert written["prediction"].tolist() == ["'=1+1", "'@a", "-1", "'-2+3", "a;'=b", "a,b"]
    assert set(written["'=p"]) == {"-0.1"}
    with pytest.raises(OSError, match=r"nowhere/p\.csv"):
        write_predictions("nowhere/p.csv", [{"prediction": labels}])


def test_the_package_imports_no_torch():
    code = "import sys, retain.tables; assert not {'torch', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_skipped_rows_are_remarked_on():
    assert read_table(saved('x,y\n1,"a\nb"\n2,c\n')).remarks == ()
    assert "first at line 3" in read_table(saved("x,y\n1,a\n,\n2,c\n")).remarks[0]
