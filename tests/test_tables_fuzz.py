"""A sound file gives the right result, any other a clear error, and none a traceback."""

import csv
import io
import os
import re
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from retain.core.errors import RetainError
from retain.tables import Schema, read_table
from retain.tables.columns import Column

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
AWKWARD = (
    '|NA|-|0|1|2|007|1.5|1,5|1.234|1,234|1e400|1e-320|1e149|inf|5%|$3|(4)|a|A|y|x@y.zz|"|٣|²'
    "|2024-01-31|01/02/2024|31.12.99|0000-00-00|20240131|Jan 2024|24:00|12:30 pm|\n|\ufeff|Total"
)
WORDS = {"a", "A", "y", "NA", "", "x@y.zz", "Total", '"', "²"}
NUMBERS = {"0", "1", "2", "1.5", "1,5", "(4)", "1e149", "NA", "-", ""}
cells = st.sampled_from(AWKWARD.split("|")) | st.text(max_size=4)
columns = st.one_of(
    st.lists(one, min_size=1, max_size=4)
    for one in (cells, st.sampled_from(sorted(WORDS)), st.sampled_from(sorted(NUMBERS)))
)


def use(path, schema=None):
    """Everything that the commands do with a table. None if it was refused."""
    try:
        table = read_table(path, "y", schema)
        schema = schema.extended(table) if schema else Schema.infer(table, "y")
        inputs, targets = schema.inputs(table), schema.targets(schema.labelled(table))
        schema.notes(table)
    except RetainError as error:
        assert str(path) in str(error) and "\n" not in str(error)
        return None
    assert inputs.shape == (len(table), schema.width)
    assert np.isfinite(inputs).all() and np.isfinite(targets).all()
    assert Schema.from_json(schema.to_json()) == schema and schema.describe()
    return schema


def write(name, rows, separator=","):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return name


@fuzz
@given(columns, columns, st.just(["a", "b"]) | columns, st.sampled_from(",;\t"))
@example(["a", "y"], ["A", "NA", "1.5"], ["a", "b"], ";")
@example(["1.5", "2", "-"], ["0", "1,5"], ["a", "b"], ",")
def test_awkward_cells(old_cells, new_cells, labels, separator):
    def file(name, cells):
        rows = [[n + 0.5, cells[n % len(cells)], labels[n % len(labels)]] for n in range(24)]
        return write(name, [["n", "x", "y"], *rows], separator)

    old, new = file("old.csv", old_cells), file("new.csv", new_cells)
    first = use(old)
    second = first and use(new, first)
    if labels == ["a", "b"]:
        for sound in (WORDS, NUMBERS):
            if set(old_cells) <= sound:
                assert first and (second or not set(new_cells) <= sound)
    if second:
        assert second.encoding[: first.width] == first.encoding
        table = first.labelled(read_table(old, schema=first))
        # A dash means "missing" or is a label, and only later rows may show which.
        placeholders = "-" in old_cells and len(set(old_cells)) > 1
        for one, values in zip(second.encoding, second.inputs(table).T, strict=True):
            is_new = one not in first.encoding
            assert not (is_new and values.any()) or one.kind == "category" or placeholders


@fuzz
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([".,", ",.", ", ", ".'"]),
    st.sampled_from(",;\t"),
    st.integers(0, 3),
)
def test_numbers_are_read_rightly_or_refused(wholes, marks, separator, decimals):
    numbers = [whole / 10**decimals for whole in wholes]
    texts = [f"{n:,.{decimals}f}".translate(str.maketrans(".,", marks)) for n in numbers]
    path = write("t.csv", [["x", "y"], *([text, "a"] for text in texts)], separator)
    try:
        values = Column(name="x", kind="number").values(read_table(path))
    except RetainError as error:
        assert "thousands separator" in str(error)
        doubtful = [re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", text) for text in texts]
        shows_mark = [re.search(r"[.,]", t) and not d for t, d in zip(texts, doubtful, strict=True)]
        assert any(doubtful) and not any(shows_mark)
    else:
        # With nothing to show otherwise, 1.234 is a fraction.
        is_unmarked = marks == ",." and not decimals and max(map(abs, wholes)) < 10**6
        assert values.tolist() == numbers or (is_unmarked and separator != ";")


@fuzz
@given(st.lists(cells | st.sampled_from([",", ";", "\t", " ", "\n", "\r"]), max_size=30))
def test_scraps_of_text(scraps):
    Path("t.csv").write_bytes("".join(scraps).encode())
    use("t.csv")
    # Quoted, the same scraps are one cell of a sound file.
    cell = "a" + "".join(scraps).replace("\0", "").replace("\ufeff", "")
    table = read_table(write("t.csv", [["x", "y"], [cell, 1], ["b", 0]]), "y")
    assert (table.texts("x"), table.texts("y")) == ([cell, "b"], ["1", "0"])


def decimals(form, marks=".,", unit=1):
    def pair(cents):
        text = form.format(cents / 100).translate(str.maketrans(".,", marks))
        return text, cents / 100 / unit

    return st.integers(1, 10**6).map(pair)


def dates(form):
    return st.dates(date(1990, 1, 1), date(2030, 1, 1)).map(lambda day: (day.strftime(form), day))


# A cell as a CSV has it and as a typed format does. A column's first cell shows its conventions.
WRITTEN = {
    "german": (
        ("1.234,5", 1234.5),
        st.integers(1, 99999).map(lambda n: (f"{n:_}".replace("_", "."), n)),
    ),
    "english": (("1,234.5", 1234.5), st.integers(1, 99999).map(lambda n: (f"{n:,}", n))),
    "comma": (("0,5", 0.5), decimals("{:.3f}", ",.")),
    "money": (("$5.00", 5.0), decimals("${:,.2f}")),
    "day first": (("31/01/2024", date(2024, 1, 31)), dates("%d/%m/%Y")),
    "month first": (("01/31/24", date(2024, 1, 31)), dates("%m/%d/%y")),
    "zip": (("02134", 2134), st.sampled_from([("00501", 501), ("94110", 94110)])),
    "codes": (
        ("V45", "V45"),
        st.sampled_from([(c, c) for c in ("250.1", "250.10", "01", "001", "-")]),
    ),
    "flag": (("true", True), st.sampled_from([("false", False), ("false", 0), ("true", 1)])),
    "grade": (
        ("A", "A"),
        st.sampled_from([("0.1", np.float32(0.1)), ("2.125", 2.125), ("None", "None")]),
    ),
}


@settings(fuzz, max_examples=fuzz.max_examples // 2)
@given(st.data(), st.lists(st.sampled_from(list(WRITTEN)), min_size=2, max_size=4, unique=True))
def test_a_training_row_is_encoded_alike_alone_and_in_any_format(data, names):
    """A prediction depends on a row through its inputs alone."""
    drawn = [[data.draw(WRITTEN[name][1]) for name in names] for _ in range(3)]
    rows = [[WRITTEN[name][0] for name in names], *drawn] * 5
    separator, number = data.draw(st.sampled_from(",;\t")), data.draw(st.integers(0, 3))
    lines = [[n + 1, *(text for text, _ in row), "ab"[n % 2]] for n, row in enumerate(rows)]
    table = read_table(write("all.csv", [["n", *names, "y"], *lines], separator), "y")
    schema = Schema.from_json(Schema.infer(table, "y").to_json())
    expected = schema.inputs(table)[number : number + 1]

    write("one.csv", [["n", *names], lines[number][:-1]], data.draw(st.sampled_from(",;\t")))
    typed = {name: [cell] for name, (_, cell) in zip(names, rows[number], strict=True)}
    frame = pd.DataFrame({"n": [number + 1], **typed})
    frame.to_parquet("one.parquet")
    as_typed_in = {
        n: cells.astype(str).astype(float) for n, cells in frame.items() if cells.dtype == "f4"
    }
    frame.assign(**as_typed_in).to_excel("one.xlsx", index=False)
    np.savez(
        "one.npz", **{n: c.to_numpy(str if c.dtype.kind == "O" else None) for n, c in frame.items()}
    )
    for source in ("one.csv", "one.parquet", "one.xlsx", "one.npz", frame):
        inputs = schema.inputs(read_table(source, schema=schema))
        np.testing.assert_allclose(inputs, expected, atol=1e-6, err_msg=str(source))


@cache
def sample(suffix):
    frame = pd.DataFrame({"x": np.arange(250) / 4, "y": ["a", "b"] * 125})
    file = io.BytesIO()
    if suffix == "npz":
        np.savez(file, x=frame["x"], y=frame["y"].to_numpy(str))
    else:
        getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(file, index=False)
    return file.getvalue()


@fuzz
@given(
    st.sampled_from(["csv", "parquet", "xlsx", "npz"]),
    st.integers(0, 999),
    st.binary(max_size=4),
    st.sampled_from([0, 1, 4, 10**6]),
)
def test_damaged_files(suffix, thousandths, inserted, removed):
    content = sample(suffix)
    place = len(content) * thousandths // 1000
    Path(f"t.{suffix}").write_bytes(content[:place] + inserted + content[place + removed :])
    damaged = use(f"t.{suffix}")
    Path(f"sound.{suffix}").write_bytes(content)
    sound = use(f"sound.{suffix}")
    assert (sound.input_names, sound.labels) == (["x"], ("a", "b"))
    if suffix in ("xlsx", "npz") and damaged:  # these have checksums
        assert damaged == sound
