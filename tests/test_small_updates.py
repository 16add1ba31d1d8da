"""Mistakes that a few rows, or a file in the wrong place, must not get away with."""

import numpy as np
import pandas as pd
import pytest
import torch

import retain
from retain.cli import main

QUICK = "training.steps=30 holdout=0"


def table(rows, seed, **columns):
    x = np.random.default_rng(seed).normal(size=rows)
    return pd.DataFrame({"x": x, "z": np.nan, "y": 3 * x + 0.5} | columns)


@pytest.fixture(scope="module")
def model():
    return retain.fit(table(200, 0), target="y", overrides="training.steps=100 holdout=0")


def test_absurd_targets_in_a_small_table_are_not_learned(model):
    new = table(60, 1)
    new.loc[:1, "y"] = 1e9
    assert model.update(new, overrides=QUICK).report.new_rows == 58
    with pytest.raises(retain.RetainError, match="far beyond"):
        model.update(new[:1], overrides=QUICK)


def test_a_table_is_recognised_after_its_empty_column_has_been_filled(model):
    later = model.update(table(60, 1, z=np.arange(60) / 7), overrides=QUICK)
    with pytest.raises(retain.RetainError, match="already"):
        later.update(table(200, 0), overrides=QUICK)


def test_only_retains_own_outputs_are_replaced(model, tmp_path):
    model.save("v1.retain")
    table(5, 2).assign(id=range(5)).to_csv("rows.csv", index=False)
    torch.save({"model": {"0.weight": torch.ones(1)}}, "checkpoint.pt")
    (tmp_path / "mine.csv").write_text("id,truth,prediction\n1,2,3\n")
    export, predict = "export v1.retain -o", "predict v1.retain rows.csv --keep id -o"
    for command in 2 * [f"{export} own.pt", f"{export} own.safetensors", f"{predict} own.csv"]:
        main(command.split())
    for command in (f"{export} checkpoint.pt", f"{predict} mine.csv"):
        with pytest.raises(SystemExit, match="--overwrite"):
            main(command.split())
