"""A large file is predicted a piece at a time, with the result of reading it whole."""

import csv
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import retain
from retain.tables import reading
from retain.updating import predictor


def sales(rows, seed=0):
    generator = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 360, rows), "D")
    size, town = generator.normal(size=rows).round(4), generator.choice(["Oslo", "Lima"], rows)
    columns = {"day": days.strftime("%d/%m/%Y"), "size": size, "town": town}
    return pd.DataFrame(columns | {"price": size + days.month + (town == "Oslo")})


@pytest.fixture(scope="module")
def model():
    return retain.fit(sales(300), "price", overrides="training.steps=50 holdout=0")


@pytest.fixture
def small_pieces(monkeypatch):
    return lambda: monkeypatch.setattr(predictor, "PIECE_BYTES", 2000)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "utf-16.csv"])
def test_pieces_give_the_same_predictions_and_notes(model, name, small_pieces, caplog):
    frame = sales(600, 1).drop(columns="price").assign(id=[f"a\n{n}" for n in range(600)])
    frame.loc[[200, 550], "town"], frame.loc[[400, 599], "size"] = "Rome", np.nan
    encoding = "utf-16" if "16" in name else "utf-8"
    frame.to_csv(name, index=False, encoding=encoding) if "csv" in name else frame.to_parquet(name)
    model.write_predictions(name, "whole.csv", keep="id")
    notes = list(caplog.messages)
    caplog.clear()
    small_pieces()
    assert model.write_predictions(name, "pieces.csv", keep="id") == 600
    assert sorted(caplog.messages) == sorted(notes)
    assert not any("'id'" in note for note in notes)
    assert any("'Rome'" in n and "1 more row" in n for n in notes)
    pd.testing.assert_frame_equal(pd.read_csv("pieces.csv"), pd.read_csv("whole.csv"))


def test_a_late_piece_can_show_the_order_of_an_early_one(model, small_pieces):
    days = pd.to_datetime(["2024-02-11"] * 300 + ["2024-02-20"] * 300)
    frame = sales(600).assign(day=days)
    frame.assign(day=days.strftime("%m/%d/%Y")).to_csv("american.csv", index=False)
    small_pieces()
    assert model.predict("american.csv") == pytest.approx(model.predict(frame))


def test_a_piece_that_is_ambiguous_alone_is_settled_by_the_others(small_pieces):
    first = sales(300).assign(day=lambda frame: pd.to_datetime(frame["day"], dayfirst=True))
    model = retain.fit(first, "price", overrides="training.steps=5 holdout=0")
    frame = sales(600).assign(day=pd.to_datetime(["2024-02-11"] * 300 + ["2024-02-20"] * 300))
    frame.assign(day=frame["day"].dt.strftime("%d/%m/%Y")).to_csv("rows.csv", index=False)
    small_pieces()
    assert model.predict("rows.csv") == pytest.approx(model.predict(frame))


def test_bare_percentages_mean_the_same_in_every_piece(small_pieces):
    rates = np.concatenate([np.linspace(0.01, 1.5, 400), np.linspace(2, 80, 400)]).round(4)
    signed = pd.DataFrame({"rate": [f"{rate}%" for rate in rates], "y": np.log(rates)})
    model = retain.fit(signed, "y", overrides="training.steps=50 holdout=0")
    signed.assign(rate=rates).to_csv("bare.csv", index=False)
    small_pieces()
    assert model.predict("bare.csv") == pytest.approx(model.predict(signed), abs=1e-5)


def test_empty_rows_in_a_late_piece_are_noted_once(model, small_pieces, caplog):
    lines = sales(600).to_csv(index=False).splitlines()
    Path("rows.csv").write_text("\n".join([*lines[:300], "", *lines[300:500], "", *lines[500:]]))
    small_pieces()
    model.predict("rows.csv")
    (remark,) = [text for text in caplog.messages if "empty rows" in text]
    assert remark.endswith("line 301")


@pytest.mark.parametrize("cell", ["big", '"open'])
def test_a_late_bad_cell_is_named_and_nothing_is_written(model, small_pieces, cell):
    lines = sales(600).to_csv(index=False).splitlines()
    lines[499] = f"01/02/2024,{cell},Oslo,1"
    Path("rows.csv").write_text("\n".join(lines))
    small_pieces()
    with pytest.raises(retain.RetainError, match="line 500"):
        model.write_predictions("rows.csv", "out.csv")
    assert not Path("out.csv").exists()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text('ab,"\n é', max_size=8), min_size=30, max_size=60), st.integers(40, 200))
def test_no_cut_falls_inside_a_quoted_cell(texts, size):
    rows = [[f"r{number}", f"x{text}x"] for number, text in enumerate(texts)]
    with Path("rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["name", "text"], *rows])
    pieces = list(reading.read_pieces("rows.csv", "name", piece_bytes=size))
    assert len(pieces) > 1
    assert [text for piece in pieces for text in piece.texts("text")] == [row[1] for row in rows]


def test_a_table_that_is_parsed_in_pieces_is_the_same_table(monkeypatch):
    lines = sales(600).to_csv(index=False).splitlines()
    Path("rows.csv").write_text(
        "\n".join(["Sales", *lines[:200], "", *lines[200:500], "", *lines[500:]])
    )
    whole = reading.read_table("rows.csv", "price")
    monkeypatch.setattr(reading, "PIECE_BYTES", 2000)
    joined = reading.read_table("rows.csv", "price")
    assert joined.columns == whole.columns and joined.lines.tolist() == whole.lines.tolist()
    assert joined.remarks == whole.remarks != ()


def test_memory_does_not_grow_with_the_file(model, monkeypatch):
    monkeypatch.setattr(predictor, "PIECE_BYTES", 100_000)
    header, body = sales(3000).to_csv(index=False).split("\n", 1)

    def peak(copies):
        Path("rows.csv").write_text(f"{header}\n{body * copies}")
        tracemalloc.start()
        model.write_predictions("rows.csv", "out.csv")
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2) > 0.7 * peak(12)
