"""Any file gives a right result or a clear error, and never a traceback."""

import csv
import io
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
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
cells = st.sampled_from(AWKWARD.split("|")) | st.text(max_size=4)
columns = st.lists(cells, min_size=1, max_size=4)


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
def test_awkward_cells(old_cells, new_cells, labels, separator):
    def file(name, cells):
        rows = [[n + 0.5, cells[n % len(cells)], labels[n % len(labels)]] for n in range(8)]
        return write(name, [["n", "x", "y"], *rows], separator)

    old, new = file("old.csv", old_cells), file("new.csv", new_cells)
    if (first := use(old)) and (second := use(new, first)):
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
    else:
        # With nothing to show otherwise, 1.234 is a fraction.
        is_unmarked = marks == ",." and not decimals and max(map(abs, wholes)) < 10**6
        assert values.tolist() == numbers or (is_unmarked and separator != ";")


@fuzz
@given(st.lists(cells | st.sampled_from([",", ";", "\t", " ", "\n", "\r"]), max_size=30))
def test_scraps_of_text(scraps):
    Path("t.csv").write_bytes("".join(scraps).encode())
    use("t.csv")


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
    use(f"t.{suffix}")
