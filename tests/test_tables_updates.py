"""What a schema keeps of its rows, and how it follows a table that changes."""

import json
import re
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from retain.core.errors import RetainError
from retain.sketching import Sketch
from retain.tables import Schema, limits, read_table, write_predictions
from retain.tables.model_file import ModelFile
from retain.tables.upgrade import without_rare_values
from retain.updating.table_updates import _without_rare_values

ROWS = 100
NOISE = np.random.default_rng(0).normal(size=ROWS)


def table_of(**columns):
    """Shorter columns repeat to fill the rows."""
    columns = {"x": NOISE, "y": ["a", "b"], **columns}
    return read_table(pd.DataFrame({n: np.resize(cells, ROWS) for n, cells in columns.items()}))


def stored_numbers(schema):
    return np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", schema.to_json()), float)


def format1(values, categories):
    """A schema as 0.1.0 stored it for these cells."""
    extremes = {"value": [values.min(), values.max()]}
    columns = [
        {"name": "x", "kind": "number", "ranges": extremes},
        {"name": "c", "kind": "category"},
    ]
    encoding = [
        {
            "kind": "scaled",
            "column": "x",
            "part": "value",
            "centre": values.mean(),
            "scale": values.std(),
        },
        *({"kind": "category", "column": "c", "key": key} for key in categories),
    ]
    target = {"target": "y", "task": "classification", "labels": ["a", "b"]}
    return Schema.from_json(json.dumps({**target, "columns": columns, "encoding": encoding}))


@pytest.mark.parametrize(
    "cells",
    [
        50_000 + 9000 * NOISE,
        [63557.5, *np.zeros(ROWS - 1)],
        [63557.5, *np.full(ROWS - 1, np.nan)],
        [63557.5, 63000.5, 64114.5, *np.full(ROWS - 3, np.nan)],
        [*np.arange(1000, 1099), np.nan],  # the mean is one of them
    ],
)
@pytest.mark.parametrize("as_update", [False, True])
def test_no_stored_number_is_one_rows(cells, as_update):
    schema = Schema.infer(table_of(pay=NOISE if as_update else cells), "y")
    schema = schema.extended(table_of(pay=cells)) if as_update else schema
    values, counts = np.unique(cells, return_counts=True, equal_nan=False)
    assert not np.isclose(stored_numbers(schema)[:, None], values[counts < 5], rtol=1e-7).any()


def test_a_category_is_stored_from_its_fifth_row():
    cells = ["ann"] * 4 + ["bob"] * 5 + ["other"] * 91
    schema = Schema.infer(table_of(name=cells), "y")
    assert schema.input_names == ["x", "name=bob", "name=other"]
    assert "ann" not in schema.to_json()

    few = table_of(name=["ann", "bob"]).take(np.arange(6))
    schema = Schema.infer(few, "y")
    assert "ann" not in schema.to_json() and "'name', with no category on 5" in schema.notes(few)[0]
    assert schema.extended(table_of(name=["ann", "bob"])).input_names[-2:] == [
        "name=ann",
        "name=bob",
    ]


def test_a_format1_schema_encodes_as_before_and_sheds_its_rare_values_in_an_update():
    schema = format1(NOISE, ["ann", "7", "250.1"])
    table = table_of(x=[100.0], c=["Ann", "007", "250.10"])
    far = 4 + np.log((100 - NOISE.mean()) / NOISE.std() - 3)
    np.testing.assert_allclose(schema.inputs(table)[:3], np.c_[[far] * 3, np.eye(3)], rtol=1e-6)

    shed = without_rare_values(schema, np.array([0, 0.04, 0.05, 0.91]), ROWS)
    shed = Schema.from_json(shed.extended(table_of(c=["007", "250.1"])).to_json())
    assert shed.input_names == ["x", "c (erased)", "c=7", "c=250.1"]
    assert not np.isin(stored_numbers(shed), NOISE).any()
    assert shed.inputs(table)[:2, 1:].tolist() == [[0, 0, 0], [0, 1, 0]]


def test_an_update_repairs_a_format1_scale_that_one_cell_set():
    table = table_of(c=["red"])
    schema = format1(np.r_[NOISE, -9999], ["red"]).extended(table)
    assert schema.inputs(table)[:, -1].std() == pytest.approx(1)
    assert format1(NOISE, ["red"]).extended(table).width == 2


def test_values_are_held_to_the_range_seen_and_counted():
    first = table_of(z=NOISE)
    schema = Schema.infer(first, "y")
    later = table_of(x=[50, 500, 0, 0, 0], z=[0, -50, -50, 0, 0])
    inputs, (low, high) = schema.inputs(later), schema.bounds()
    assert inputs[0, 0] == inputs[1, 0] == high[0] and inputs[1, 1] == low[1]
    assert 0 < high[0] - schema.inputs(first)[:, 0].max() < 0.3
    (note,) = schema.notes(later)
    assert "60 of 100 rows are outside the range seen in 'x', 'z'" in note
    assert schema.notes(first) == []


def test_an_update_takes_in_a_column_and_retires_one():
    old, new = table_of(shop=["a", "b"]), table_of(size=[1, 3], zone=[7, 8])
    first = Schema.infer(old, "y")
    second = first.retired(["Shop"]).extended(new, add=["size"], categorical=["zone"])
    second = Schema.from_json(second.to_json())
    assert second.input_names[3:] == ["size", "size present", "zone=7", "zone=8", "zone present"]
    assert second.inputs(new)[0, 1:].tolist() == [0, 0, -1, 1, 1, 0, 1]
    assert np.array_equal(second.inputs(old), np.pad(first.inputs(old)[:, :1], [(0, 0), (0, 7)]))
    assert second.notes(old) == ["the DataFrame: has no 'size', 'zone', which counts as missing"]
    assert second.bounds()[1][1:3].tolist() == [0, 0]
    assert second.extended(old, add=["shop"]).inputs(old)[0, 1] == 1
    for refused, message in [
        (lambda: first.retired(["shops"]), "no column 'shops'"),
        (lambda: first.retired(["shop", "x"]), "no column to learn from"),
        (lambda: first.extended(old, add=["y"]), "both the target and added"),
        (lambda: first.extended(old, categorical=["x"]), "learned 'x' as a number"),
    ]:
        with pytest.raises(RetainError, match=message):
            refused()


def test_a_renamed_class_keeps_its_output_under_both_names():
    first = Schema.infer(table_of(), "y")
    schema = Schema.from_json(first.renamed({"A": "Apple"}).to_json())
    table = table_of(y=["apple", "b", "a"])
    assert schema.extended(table).labels == ("Apple", "b")
    assert schema.targets(table)[:3].tolist() == [0, 1, 0]
    assert first.renamed({"a": "b", "b": "a"}).targets(table_of())[:2].tolist() == [1, 0]
    for names, message in [
        ({"c": "d"}, "no class 'c'"),
        ({"a": "B"}, "same name"),
        ({"a": ""}, "missing"),
    ]:
        with pytest.raises(RetainError, match=message):
            first.renamed(names)


def test_a_text_column_is_left_to_an_encoder():
    table = table_of(x=[1], message=[" my card is lost ", "N/A"])
    schema = Schema.from_json(Schema.infer(table, "y", text=["Message"]).to_json())
    assert (schema.text_columns, schema.inputs(table).shape) == (["message"], (ROWS, 0))
    assert schema.texts(table, "message")[:2] == ["my card is lost", ""]
    assert "card" not in schema.extended(table).to_json() and schema.notes(table) == []
    with pytest.raises(RetainError, match="no column 'message'"):
        schema.inputs(table_of())


def test_identifiers_come_back_as_they_were_written(tmp_path):
    cells = ["007", "1.50", "1e3", "12345678901234567890", ""]
    (tmp_path / "t.csv").write_text("ref,x\n" + "".join(f"{cell},1.5\n" for cell in cells[1:3]))
    assert read_table("t.csv", verbatim=["ref"]).texts("ref") == cells[1:3]
    frame = pd.DataFrame(
        {"a": cells, "b": [10**15, 2**60, 3, 4, 5], "c": [1.234, 2, None, 1e12, 5]}
    )
    table = read_table(frame)
    assert (table.texts("a"), table.texts("b")[:2]) == (cells, [str(10**15), str(2**60)])
    assert table.texts("c") == ["1.234", "2", "", "1000000000000", "5"]


def test_a_dataframe_gives_the_result_of_the_same_file():
    frame = pd.DataFrame(
        {
            "size": np.where(NOISE > 1, np.nan, NOISE.round(3)),
            "count": pd.array([1, None, 3, 4] * 25, "Int64"),
            "when": pd.date_range("2024-01-01", periods=ROWS, freq="7h", tz="Asia/Kolkata"),
            "month": pd.period_range("2010-01", periods=ROWS, freq="M"),
            "member": pd.array([True, False, None, True] * 25, "boolean"),
            "band": pd.cut(NOISE, 3),
            "mixed": [1, "2", "3+", None] * 25,
            7: pd.Categorical(["a", "b"] * 50),
            "y": ["a", "b"] * 50,
        },
        index=np.arange(ROWS)[::-1],
    )
    frame.to_csv("t.csv", index=False)
    file, table = read_table("t.csv", "y"), read_table(frame, "y")
    schema = Schema.infer(table, "y")
    assert schema.encoding == Schema.infer(file, "y").encoding
    assert np.array_equal(schema.inputs(table), schema.inputs(file))
    with pytest.raises(RetainError, match="the DataFrame, row 0, column 'size': 'big'"):
        schema.inputs(read_table(frame.assign(size="big")))
    for bad, message in [
        (frame[:0], "is empty"),
        (frame[["y", "y"]], "both named"),
        ([1], "not list"),
    ]:
        with pytest.raises(RetainError, match=message):
            read_table(bad)


def test_blocks_are_the_inputs_and_take_no_more_memory_than_one_of_them():
    frame = pd.DataFrame({"c": [f"c{n % 250}" for n in range(20_000)], "y": ["a", "b"] * 10_000})
    table = read_table(frame)
    schema = Schema.infer(table, "y")
    inputs = schema.inputs(table)
    tracemalloc.start()
    for number, block in enumerate(schema.blocks(table, rows=300)):
        assert np.array_equal(block, inputs[300 * number : 300 * number + 300])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert number == 66 and peak < inputs.nbytes / 5
    write_predictions("p.csv", ({"n": block[:, 0]} for block in schema.blocks(table, rows=7000)))
    assert np.array_equal(pd.read_csv("p.csv")["n"], inputs[:, 0])


def test_a_model_at_the_limit_of_inputs_can_still_be_updated(monkeypatch):
    monkeypatch.setattr(limits, "MAX_INPUTS", 4)
    first = Schema.infer(table_of(c=["a", "b"], z=[0]), "y")
    second = first.extended(table_of(c=["c", "d"], z=[0, 1]))
    assert second.input_names == ["x", "c=a", "c=b", "z"]
    with pytest.raises(RetainError, match="5 inputs once encoded, and the limit is 4"):
        Schema.infer(table_of(c=list("abcd")), "y")


def test_a_bent_target_is_decoded_to_its_own_units():
    table = table_of(y=np.exp(NOISE))
    schema = Schema.infer(table, "y").changed(target_bend=0.5, target_centre=1.0, target_scale=2.0)
    np.testing.assert_allclose(
        schema.targets(table)[:, 0], (np.arcsinh(2 * np.exp(NOISE)) - 1) / 2, rtol=1e-5
    )
    np.testing.assert_allclose(schema.decode(schema.targets(table)), np.exp(NOISE), rtol=1e-5)


def test_an_update_counts_a_format1_files_categories_from_its_sketch():
    generator = np.random.default_rng(0)
    names = ["ann", "bob", "cy", "red", "blue"]
    codes = np.r_[[0] * 2, [1] * 3, [2] * 8, generator.integers(3, 5, 1487)]
    values = generator.normal(size=len(codes))
    inputs = torch.from_numpy(np.c_[values, np.eye(5)[codes]]).float()
    sketch = Sketch.build(inputs, torch.from_numpy(values > 0).long(), epsilon=None)
    file = ModelFile.load(Path(__file__).parent / "fixtures" / "format1.retain")
    file = replace(
        file, schema=format1(values, names), history=replace(file.history, sketch=sketch)
    )
    keys = [one.key for one in _without_rare_values(file).encoding[1:]]
    assert keys == [None, None, "cy", "red", "blue"]
