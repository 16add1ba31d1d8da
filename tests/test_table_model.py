"""`retain.fit`, `retain.load` and their model, on DataFrames."""

import pickle
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from test_cli import QUICK, TINY, fruit

import retain
from retain import RetainError
from retain.cli import main
from retain.updating import inputs, table_model

OLD, NEW, ALL = fruit(["pear", "fig"], 0), fruit(["apple"], 1), fruit(["pear", "fig", "apple"], 2)


@pytest.fixture(scope="module")
def first():
    return retain.fit(OLD, target="kind", overrides=f"model.hidden=[16] {QUICK}")


@pytest.fixture(scope="module")
def second(first):
    return first.update(NEW, check=OLD, overrides=QUICK)


def test_an_update_returns_a_new_model_that_knows_old_and_new(first, second):
    assert list(first.classes) == ["fig", "pear"] and first.predict_proba(ALL).shape == (120, 2)
    assert list(second.classes) == ["fig", "pear", "apple"] and second.sketch.classes == [0, 1, 2]
    assert np.mean(second.predict(ALL.drop(columns="kind")) == ALL["kind"]) > 0.95
    assert second.report.check.after == second.evaluate(OLD)["score"]


def test_a_loaded_model_gives_the_probabilities_of_the_command(second):
    second.save("v2.retain")
    ALL.to_csv("all.csv", index=False)
    main(["predict", "v2.retain", "all.csv", "-o", "out.csv", "--probabilities"])
    expected = pd.read_csv("out.csv").iloc[:, 1:].to_numpy("f4")
    for model in (second, retain.load("v2.retain"), pickle.loads(pickle.dumps(second))):
        np.testing.assert_array_equal(model.predict_proba(ALL), expected)


@pytest.mark.parametrize("labels", [(3, 7), (False, True), ("1", "2"), ("01", "02"), (0.5, 2.0)])
def test_labels_come_back_as_they_went_in(labels):
    frame = OLD.assign(kind=list(labels) * 60)
    retain.fit(frame, "kind", task="classification", overrides=TINY).save("model")
    classes = retain.load("model").classes.tolist()
    assert [(label, type(label)) for label in classes] == [(x, type(x)) for x in labels]


def test_learned_rows_are_refused_in_any_order_and_format(second):
    NEW[::-1].astype({"acid": "f4"}).rename(columns=str.upper).to_parquet("again.parquet")
    for data in (OLD, NEW.sample(frac=1, random_state=0), "again.parquet"):
        with pytest.raises(RetainError, match="already learned"):
            second.update(data)
    assert second.update(NEW, force=True, overrides=TINY).report.old_rows == 240
    assert second.update(NEW[1:], overrides=TINY).report.new_rows == 119


def test_learned_rows_are_known_whatever_became_of_their_targets(first):
    skewed = OLD.assign(kind=np.exp(OLD["zest"] / 5))
    model = retain.fit(skewed, "kind", overrides=TINY)
    model.file = replace(
        model.file, schema=model.schema.changed(target_bend=1e9, target_centre=0, target_scale=3)
    )
    renamed = first.update(NEW, rename={"fig": "date"}, overrides=TINY)
    for learned, rows in ((model, skewed), (renamed, OLD.replace("fig", "date"))):
        with pytest.raises(RetainError, match="already learned"):
            learned.update(rows)


def test_rows_are_counted_exactly_beside_a_private_sketch():
    model = retain.fit(OLD, "kind", overrides="training.steps=2")
    model = model.update(NEW, overrides="training.steps=2")
    assert (model.sketch.epsilon, model.report.old_rows, model.file.rows) == (5, 120, 240)


@pytest.mark.parametrize(("model", "widths"), [("mlp", [128, 128, 2]), ("linear", [2])])
def test_the_network_is_the_one_asked_for(model, widths):
    network = retain.fit(OLD, "kind", overrides=f"model={model} {TINY}").file.network
    assert [layer.out_features for layer in network.linears] == widths


def test_saving_loses_neither_another_kind_of_file_nor_another_update(first, second):
    OLD.to_csv("old.csv")
    with pytest.raises(RetainError, match="not a model"):
        first.save("old.csv")
    first.save("model")
    ours = retain.load("model")
    ours.save("model")
    updated = ours.update(NEW, overrides=TINY)
    updated.save("model")
    second.save("model")
    with pytest.raises(RetainError, match="has changed since"):
        updated.save("model")
    assert retain.load("model").report == second.report and len(pd.read_csv("old.csv")) == 120


def test_the_callers_torch_is_left_alone(first):
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        retain.fit(OLD, "kind", overrides=TINY).update(NEW, overrides=TINY).save("model")
        retain.load("model")
        assert first.predict_proba(ALL).dtype == np.float32
    assert torch.equal(state, torch.get_rng_state())


def test_ctrl_c_reaches_the_caller(first, monkeypatch):
    def interrupt(*_):
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr("retain.training.learner.Learner.train_chunk", interrupt)
    with pytest.raises(KeyboardInterrupt):
        first.update(NEW)


def test_no_more_than_a_block_of_outputs_is_held(second, monkeypatch):
    expected, sizes, outputs_of = second.evaluate(ALL), [], table_model.outputs_of
    labels = second.predict(ALL)

    def recorded(network, rows, _):
        sizes.append(len(rows))
        return outputs_of(network, rows)

    monkeypatch.setattr(inputs, "BLOCK_VALUES", 70 * 3)
    monkeypatch.setattr(table_model, "outputs_of", recorded)
    assert second.write_predictions(ALL.assign(id=range(120)), Path("out"), keep="id") == 120
    assert pd.read_csv("out").to_dict("list") == {"id": [*range(120)], "prediction": [*labels]}
    assert sizes == [70, 50]
    assert second.evaluate(ALL)["score"] == expected["score"] and max(sizes) == 70
