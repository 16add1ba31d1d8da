"""A cell means what it meant in training, codes are no amounts, and one bad cell spoils nothing."""

import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from retain.core.errors import RetainError
from retain.tables import Schema, read_table

NOISE = np.random.default_rng(0).normal(size=1000)


def written(cells, schema=None, separator="\t", name="x", **options):
    """A file with these cells in one column, beside a counter and two classes."""
    rows = [f"{n}{separator}{cell}{separator}{'ab'[n % 2]}\n" for n, cell in enumerate(cells)]
    Path("t.csv").write_text(f"n{separator}{name}{separator}y\n" + "".join(rows), "utf-8")
    return read_table("t.csv", "y", schema, **options)


def trained(cells, **options):
    return Schema.infer(written(cells * 5, **options), "y")


def meaning(schema, cells, **options):
    return schema.columns[1].values(written(cells, schema, **options)).tolist()


def active(schema, table):
    """The category of `x` that each row is encoded as."""
    names = np.array(schema.input_names[1:])
    return ["".join(names[row == 1]).removeprefix("x=") for row in schema.inputs(table)[:, 1:]]


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (["1.234", "2.500,5"], ["1.234"], [1234]),
        (["1,234", "2,5"], ["1,234"], [1.234]),
        (["1,234", "2.5"], ["1,234"], [1234]),
        (["1.234", "2.500,5"], ["1.234", "2.5"], [1.234, 2.5]),
        (["35%", "60%"], ["35", "1"], [0.35, 0.01]),
        (["0.5%", "2%"], ["0.5"], [0.005]),
        (["0.35", "0.6"], ["35%"], [0.35]),
        (["$5", "$6"], ["7"], [7]),
        (["0", "1"], ["true", "No"], [1, 0]),
        (["31/01/2024", "02/03/2024"], ["05/01/2024"], [19727]),
        (["01/31/2024", "02/03/2024"], ["05/01/2024"], [19844]),
        (["31/01/2024", "02/03/2024"], ["05/01/2024", "05/31/2024"], [19844, 19874]),
    ],
)
def test_a_later_file_follows_the_first_unless_it_shows_its_own_way(first, later, expected):
    assert meaning(trained(first), later) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (["$5", "$6"], ["¥700"], "'¥700' is in ¥, and the model learned this column in \\$"),
        (["5%", "6%"], ["$7"], "is in \\$"),
        (["35%", "60%"], ["0.5"], "could be a share or a percentage"),
        (["35", "60"], ["35%"], "has a percent sign"),
        (["1,5", "2,25"], ["1.234"], "could have a thousands separator"),
        (["0.1", "0.9"], ["yes"], "is not a number"),
        (["2024-01-31", "2024-02-01"], ["05/01/2024"], "which part is the day"),
    ],
)
def test_a_conflict_with_the_first_file_is_refused(first, later, message):
    with pytest.raises(RetainError, match=f"line 2, column 'x': .*{message}"):
        meaning(trained(first), later)


@pytest.mark.parametrize(
    ("first", "second"),
    [(["1.234", "2.500,5"], ["1.234", "2.5"]), (["05/01/2024", "31/01/2024"], ["01/31/2024"])],
)
def test_once_two_learned_tables_disagree_a_doubtful_cell_is_refused(first, second):
    schema = trained(first)
    schema = schema.extended(written(second, schema))
    with pytest.raises(RetainError, match=first[0]):
        meaning(schema, first[:1])


def test_a_spreadsheet_stores_a_percentage_as_a_share():
    schema = trained(["35%", "60%"])
    pd.DataFrame({"n": [1], "x": [0.35]}).to_excel("t.xlsx", index=False)
    assert schema.columns[1].values(read_table("t.xlsx", schema=schema)).tolist() == [0.35]


def test_the_target_keeps_its_conventions_too():
    schema = Schema.infer(written(["1.234", "2.500,5"] * 10), "x", "regression")
    assert schema.decode(schema.targets(written(["1.234"], schema))) == pytest.approx([1234])


def test_yes_and_no_may_be_written_another_way():
    schema = trained(["true", "false"])
    for cells in (["1", "0"], ["Yes", "no"], ["T", "F"]):
        assert active(schema, written(cells, schema)) == ["true", "false"]
        assert schema.extended(written(cells * 5, schema)).width == schema.width


def test_codes_are_categories_even_after_a_spreadsheet_has_eaten_their_zeros():
    schema = trained(["02134", "10001", "94110"])
    assert schema.input_names == ["n", "x=02134", "x=10001", "x=94110"]
    assert active(schema, written(["2134.0", "10001"], schema)) == ["02134", "10001"]
    late = Schema.infer(written(["10001", "94110"] * 150 + ["02134"] * 5), "y")
    assert late.input_names == schema.input_names


@pytest.mark.parametrize(
    "cells", [["02134", "10001"], ["10001", "94110"], pd.Categorical([7, 9]), [10**17, 10**17 + 1]]
)
def test_a_typed_column_of_codes_is_categorical(cells):
    frame = pd.DataFrame({"x": pd.Series(cells).repeat(5), "y": ["a", "b"] * 5})
    assert Schema.infer(read_table(frame), "y").input_names == [f"x={cell}" for cell in cells]


@pytest.mark.parametrize(
    ("name", "repeated", "distinct"),
    [
        ("AMOUNT_PAID", "number", "number"),
        ("GRID", "number", "number"),
        ("lines_of_code", "number", "number"),
        ("customerID", "category", "identifier"),
        ("STORE_ID", "category", "identifier"),
        ("zipcode", "category", "number"),
    ],
)
def test_a_name_marks_whole_numbers_as_codes_only_by_a_whole_word(name, repeated, distinct):
    assert trained([3, 4, 8], name=name).columns[1].kind == repeated
    assert Schema.infer(written(range(30), name=name), "y").columns[1].kind == distinct


def test_a_column_can_be_declared_categorical():
    table = written(["250.1", "250.10", "3"] * 5, verbatim=["X"])
    schema = Schema.infer(table, "y", categorical=["X"])
    assert active(schema, written(["250.10", "3", "250.1"], schema)) == ["250.10", "3", "250.1"]
    with pytest.raises(RetainError, match="both dropped and categorical"):
        Schema.infer(table, "y", drop=["x"], categorical=["x"])


def test_codes_that_are_equal_as_numbers_stay_apart():
    codes = ["001", "01", "250.1", "250.10", "V45"]
    assert active(trained(codes), written(codes)) == [code.lower() for code in codes]
    schema = Schema.infer(written(codes * 5), "x")
    assert schema.labels == tuple(codes)
    assert [schema.targets(written([code], schema)).item() for code in codes] == [0, 1, 2, 3, 4]
    with pytest.raises(RetainError, match="'1' could be any of the codes '001', '01'"):
        schema.targets(written(["1"], schema))
    first = Schema.infer(written(["250.1", "V45"] * 5), "x")
    assert first.extended(written(["250.10"], first)).labels == ("250.1", "V45", "250.10")


@pytest.mark.parametrize(
    "labels",
    [np.float32([0.1, 250.1]), np.float16([0.1, 250.1]), [Decimal("0.10"), Decimal("250.10")]],
)
def test_parquet_labels_match_those_of_a_csv(labels):
    schema = Schema.infer(written(["0.1", "250.1"] * 5), "x", "classification")
    pyarrow.parquet.write_table(pa.table({"x": labels}), "t.parquet")
    assert schema.targets(read_table("t.parquet", schema=schema)).tolist() == [0, 1]


def test_parquet_dates_keep_their_year_and_their_clock():
    zoned = pd.to_datetime(["1970-01-02 06:00+05:30"])
    far = pa.table({"x": pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))})
    pyarrow.parquet.write_table(far, "far.parquet", use_deprecated_int96_timestamps=True)
    pd.DataFrame({"x": zoned}).to_parquet("zoned.parquet")
    column = trained(["2024-01-01", "2024-01-02"]).columns[1]
    assert column.values(read_table("far.parquet")).tolist() == [2932896]
    assert column.values(read_table("zoned.parquet")).tolist() == [1.25]


@pytest.mark.parametrize("bad", [[-9999], [1e30], [250], [-9999] * 100, [-9999, 1e6]])
def test_bad_cells_leave_the_others_scaled_as_they_were(bad):
    clean, dirty = written(NOISE), written([*NOISE, *bad])
    inputs = Schema.infer(dirty, "y").inputs(dirty)[:, 1]
    np.testing.assert_allclose(inputs[:1000], Schema.infer(clean, "y").inputs(clean)[:, 1])
    assert np.abs(inputs).max() < (4.2 if len(bad) < 5 else 14)


def test_a_bad_cell_in_a_constant_column_does_not_set_its_later_scale():
    first = Schema.infer(written([0] * 99 + [-9999]), "y")
    later = written(NOISE, first)
    assert first.extended(later).inputs(later)[:, -1].std() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("bad", [[1e9], [-40], [-9999] * 50])
def test_a_target_that_is_plainly_a_mistake_is_not_learned(bad):
    table = written([*NOISE, *bad])
    schema = Schema.infer(table, "x")
    assert schema.target_scale == pytest.approx(NOISE.std())
    assert (len(schema.labelled(table)), len(schema.labelled(table, scoring=True))) == (
        1000,
        len(table),
    )
    assert any("line 1002, column 'x': too far" in note for note in schema.notes(table))
    assert len(schema.labelled(written([0.5, 1e9], schema))) == 1


def test_long_tails_and_shifted_targets_are_data():
    for values in (np.exp(2 * NOISE), np.where(NOISE > 1.5, np.exp(4 * NOISE), 0)):
        table = written(values)
        schema = Schema.infer(table, "x")
        assert len(schema.labelled(table)) == 1000
    assert len(schema.labelled(written(1e11 + NOISE, schema))) == 1000


AMOUNTS = [f"shop,{100.25 * n:.2f},a" for n in range(1, 11)]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([*AMOUNTS, 'Total,"$5,513.75",'], 12),
        ([*AMOUNTS, "Total 2024:,5514,a", "Printed by Ann,,"], 12),
        ([*AMOUNTS, ",5513.75,"], 12),
        ([*AMOUNTS, "Subtotal,1904.75,"], 12),
        (["Gesamtsumme,5513.75,", *AMOUNTS], 2),
        ([*AMOUNTS, "Total,77,a"], None),
        (["shop,0,a"] * 8 + ["shop,1,a", "shop,1,a", "total loss,1,a"], None),
    ],
)
def test_a_row_of_totals_is_refused_however_it_is_written(rows, line):
    Path("t.csv").write_text("\n".join(["place,x,y", *rows]))
    if line is None:
        assert len(read_table("t.csv", "y")) == 11
    else:
        with pytest.raises(RetainError, match=f"line {line}: .* sums the rows"):
            read_table("t.csv", "y")


@pytest.mark.parametrize("value", ["<v />", "<v>0</v>", "<v>4</v>"])
def test_a_formula_needs_its_stored_value(value):
    book = openpyxl.Workbook()
    for row in (["=TODAY()"], ["x", "z", "y"], [1, 2, "a"], [2, "=A4*2", "b"]):
        book.active.append(row)
    book.save("written.xlsx")
    with zipfile.ZipFile("written.xlsx") as source, zipfile.ZipFile("t.xlsx", "w") as copy:
        for name in source.namelist():
            text = source.read(name).decode().replace("<v></v>", "<v />")
            copy.writestr(name, text.replace("*2</f><v />", f"*2</f>{value}"))
    if "4" in value:
        assert read_table("t.xlsx", "y").texts("z") == ["2", "4"]
    else:
        with pytest.raises(RetainError, match="cell B4: the formula has no stored value"):
            read_table("t.xlsx", "y")
