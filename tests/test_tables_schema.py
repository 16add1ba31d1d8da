"""Columns become numbers, and go on meaning the same as the schema grows."""

import json

import numpy as np
import pandas as pd
import pytest

from retain.core.errors import RetainError
from retain.data.table import table as table_dataset
from retain.tables import Schema, read_table

ROWS = 60
NOISE = np.random.default_rng(0).normal(size=ROWS)


def table_of(**columns):
    """Shorter columns repeat to fill the rows."""
    columns = {"x": NOISE, "y": ["a", "b"], **columns}
    filled = {name: np.resize(np.array(cells, object), ROWS) for name, cells in columns.items()}
    pd.DataFrame(filled).to_csv("t.csv", index=False)
    return read_table("t.csv", "y")


def encoded(schema, table):
    return dict(zip(schema.input_names, schema.inputs(table).T, strict=True))


def test_numbers_are_standardised_and_missing_cells_flagged():
    table = table_of(x=[1, 3, None], colour=["Red", " red", "blue", None])
    inputs = encoded(Schema.infer(table, "Y "), table)
    assert {name: values[:4].tolist() for name, values in inputs.items()} == {
        "x": [-1, 1, 0, -1],
        "x missing": [0, 0, 1, 0],
        "colour=blue": [0, 0, 1, 0],
        "colour=red": [1, 1, 0, 0],
        "colour missing": [0, 0, 0, 1],
    }


def test_growth_appends_inputs_that_are_zero_on_old_rows():
    old = table_of(year=[2011], shop=["a"], late=[None], colour=["red", "blue"], y=["m", "z"])
    new = table_of(
        x=[*(NOISE[1:] + 500), None],
        year=[2012],
        shop=["a", "b"],
        late=[1, 3],
        colour=["amber", "red"],
        y=["a", "Z"],
    )
    first = Schema.infer(old, "y")
    second = Schema.from_json(first.to_json()).extended(new)
    assert first.input_names == ["x", "colour=blue", "colour=red"]
    assert second.input_names[3].startswith("x above 49")
    appended = ["x missing", "year", "shop=b", "late", "late present", "colour=amber"]
    assert second.input_names[4:] == appended
    assert np.array_equal(second.inputs(old), np.pad(first.inputs(old), [(0, 0), (0, 7)]))
    assert second.labels == ("m", "z", "a")
    assert second.targets(new)[:2].tolist() == [2, 1]
    assert first.targets(new)[:2].tolist() == [-1, 1]
    assert second.extended(new) == second

    inputs = second.inputs(new)
    assert set(encoded(second, new)["year"]) == {1}
    assert np.abs(inputs).max() < 11
    assert inputs[:-1, 3].std() > 0.3
    assert np.corrcoef(inputs[:-1, 3], NOISE[1:])[0, 1] > 0.99


def test_a_dates_waves_run_on_and_its_trend_waits_for_an_update():
    old, new = (table_of(day=pd.date_range(y, periods=ROWS, freq="6D")) for y in ("2011", "2012"))
    schema = Schema.infer(old, "y")
    before, after = encoded(schema, old), encoded(schema, new)
    assert schema.extended(new).encoding == schema.encoding
    assert before["day days"].max() < after["day days"].min() <= after["day days"].max() < 0.6
    later = encoded(schema.extended(new), new)["day days"]
    assert before["day days"].max() < later.min() < 1.4 < later.max() < 2
    np.testing.assert_allclose(after["day year_sin"], before["day year_sin"], atol=0.01)


def test_identifiers_and_rare_text_are_not_stored():
    table = table_of(
        name=[f"Secret {n}" for n in range(ROWS)],
        mail=["secret@example.org", "secret2@example.org"],
        remark=["secret", *["call the secret number back"] * 2, *["fine", "late"] * 29],
        id=np.arange(ROWS),
    )
    schema = Schema.infer(table, "y")
    assert schema.input_names == ["x", "remark=fine", "remark=late"]
    assert "secret" not in schema.to_json().lower()
    assert "left out 'name', 'mail', 'id'" in schema.notes(table)[0]


def test_unseen_categories_keep_their_rows_and_get_a_note():
    schema = Schema.infer(table_of(colour=["red", "blue"]), "y")
    rows = table_of(colour=["red", "green", "blue"], y=[None])
    assert schema.inputs(rows)[:3, 1:].tolist() == [[0, 1], [0, 0], [1, 0]]
    (note,) = schema.notes(rows)
    assert "line 3, column 'colour': 'green'" in note


def test_spellings_of_a_label_are_one_class():
    table = table_of(y=["1", "1.0", " 1", "10", "2", "-1"])
    schema = Schema.infer(table, "y", "classification")
    assert schema.labels == ("-1", "1", "2", "10")
    assert schema.decode(schema.targets(table))[:4].tolist() == ["1", "1", "1", "10"]
    assert schema.targets(table_of(y=[2.0, 10.0]))[:2].tolist() == [2, 3]
    for labels in (("+", "-"), ("Mild", "None"), ("007", "008"), ("9" * 17 + "8", "9" * 18)):
        assert set(Schema.infer(table_of(y=labels), "y", "classification").labels) == set(labels)


def test_regression_targets_and_rows_without_one():
    table = table_of(y=[10.5, None, 20.5])
    schema = Schema.infer(table, "y")
    labelled = schema.labelled(table)
    assert (schema.task, schema.classes, len(labelled)) == ("regression", None, 40)
    assert schema.targets(labelled)[:2].tolist() == [[-1], [1]]
    assert schema.decode(np.array([[0.0], [1.0]])).tolist() == [15.5, 20.5]
    assert labelled.place(1, "Y") == "t.csv, line 4, column 'y'"
    assert "no target" in schema.notes(table)[0]
    with pytest.raises(RetainError, match="line 3"):
        schema.targets(table)


@pytest.mark.parametrize(
    ("distinct", "task"), [(2, "classification"), (3, None), (20, None), (21, "regression")]
)
def test_the_task_is_asked_for_where_it_is_unclear(distinct, task):
    table = table_of(y=np.arange(distinct))
    if task:
        assert Schema.infer(table, "y").task == task
    else:
        with pytest.raises(RetainError, match="--task"):
            Schema.infer(table, "y")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [*NOISE[:-1], "oops"]}, "line 61, column 'x': 'oops' is not a number"),
        ({"x": [*[0, 1] * 29, 1, "oops"]}, "line 61, column 'x': 'oops' is not a number"),
        ({"y": [*NOISE[:-1], "oops"]}, "line 61, column 'y': 'oops' is not a number"),
        ({"x": [*["2024-01-05"] * 59, "soon"]}, "line 61, column 'x': 'soon' is not a date"),
        ({"x": [5]}, "no column to learn from"),
        ({"y": [None]}, "no row has a value for 'y'"),
    ],
)
def test_tables_that_cannot_be_fitted(columns, message):
    with pytest.raises(RetainError, match=message):
        Schema.infer(table_of(**columns), "y")


def test_numbers_among_labels_are_categories():
    schema = Schema.infer(table_of(x=["1", "2", "3+"]), "y")
    assert schema.input_names == ["x=1", "x=2", "x=3+"]


def test_a_missing_column_is_named():
    schema = Schema.infer(table_of(weight=NOISE), "y")
    with pytest.raises(RetainError, match="no column 'weight': the closest is 'weigth'"):
        schema.inputs(table_of(weigth=NOISE))


@pytest.mark.parametrize(
    "damage",
    [
        lambda s: s.pop("columns"),
        lambda s: s.update(labels=["a", "A"]),
        lambda s: s.update(task="regression"),
        lambda s: s["encoding"][0].update(scale=0),
        lambda s: s["encoding"][0].update(centre=float("nan")),
        lambda s: s["encoding"][0].update(column="other"),
        lambda s: s["columns"][0].update(kind="category"),
    ],
)
def test_a_damaged_schema_is_refused(damage):
    stored = json.loads(Schema.infer(table_of(), "y").to_json())
    damage(stored)
    with pytest.raises(RetainError, match="schema is damaged"):
        Schema.from_json(json.dumps(stored))


def test_a_data_set_is_scaled_by_its_first_task_and_keeps_copies_together():
    x = np.r_[NOISE[:15] + 2, NOISE[15:30]]  # each row twice
    table_of(x=x, y=100 * x, year=[2012] * 15 + [2011] * 15)
    data = table_dataset("t.csv", "y", seed=0, task_column="year")
    first = data.train[data.train_parts == 0]
    assert len(data.train) == 48
    assert data.test_parts.bincount().tolist() == [6, 6]
    assert first.inputs[:, 0].mean() == pytest.approx(0, abs=1e-6)
    assert first.inputs[:, 0].std(correction=0) == pytest.approx(1)
    assert data.train[data.train_parts == 1].inputs[:, 0].mean() > 1
    assert not set(data.train.inputs[:, 0].tolist()) & set(data.test.inputs[:, 0].tolist())


def test_training_on_a_table_reports_errors_in_the_targets_units(train):
    errors = []
    for unit in (1, 1000):
        table_of(y=unit * NOISE**2, part=["old", "new"])
        settings = "data=table data.path=t.csv data.target=y data.task_column=part"
        errors.append(train(f"{settings} strategy=finetune scenario.steps=5", f"{unit}")["final"])
    assert errors[1] == pytest.approx(1000 * errors[0], rel=1e-3)


def test_a_column_that_only_said_none_learns_categories():
    old, new = table_of(alarm=["None"]), table_of(alarm=["None", "fire"])
    assert Schema.infer(old, "y").extended(new).input_names == ["x", "alarm=fire"]
