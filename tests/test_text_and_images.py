"""The commands on texts, images and transformers folders, with tiny random models."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_cli import QUICK, TINY, answer, predictions, retain  # noqa: F401 (a fixture)
from tiny_encoders import save_images, save_text_encoder, save_timm_encoder

from retain import load

WORDS = {"card": ["card", "lost"], "transfer": ["money", "send"], "rates": ["rate", "cafe"]}


def tickets(name, intents, seed, rows=90):
    generator = np.random.default_rng(seed)
    intent = np.resize(intents, rows)
    message = [" ".join(generator.choice(WORDS[i], generator.integers(2, 6))) for i in intent]
    frame = pd.DataFrame({"message": message, "intent": intent})
    frame.to_csv(name, index=False)
    return frame


@pytest.fixture(autouse=True)
def tables():
    tickets("old.csv", ["card", "transfer"], 0)
    tickets("new.csv", ["rates"], 1)
    tickets("all.csv", list(WORDS), 2)


def test_a_text_model_gains_a_class_and_names_its_encoder(answer):  # noqa: F811
    save_text_encoder(Path("bert"))
    retain(f"fit old.csv --target intent --text message --encoder bert -o v1 {QUICK}")
    retain(f"update v1 new.csv -o v2 {QUICK}")
    assert answer("evaluate v2 all.csv")["score"] > 0.95
    info, expected = answer("info v2"), predictions("v2", "all.csv", "--probabilities")
    assert info["encoder"]["name"] == str(Path("bert").resolve()) and info["widths"][0] == 16

    shutil.move("bert", "moved")
    save_text_encoder(Path("bert"), seed=1)
    with pytest.raises(SystemExit, match="not the encoder that the model was trained on"):
        retain("predict v2 all.csv -o x")
    assert predictions("v2", "all.csv", "--probabilities --encoder moved").equals(expected)


def test_text_counts_beside_other_columns():
    save_text_encoder(Path("bert"))
    frame = pd.read_csv("old.csv").assign(amount=np.resize([1, 1, 9, 9], 90))
    frame["intent"] += np.where(frame["amount"] > 5, " large", " small")
    frame.loc[0, "message"] = None
    frame.to_csv("both.csv", index=False)
    retain(f"fit both.csv --target intent --text message --encoder bert -o v1 {QUICK}")
    assert list(load("v1").predict(frame)[1:]) == list(frame["intent"][1:])


def test_a_folder_of_images_gains_a_class(answer):  # noqa: F811
    save_timm_encoder(Path("resnet"))
    save_images(Path("all"), {"black": 12, "red": 12, "green": 12})
    shutil.copytree("all", "old")
    Path("new").mkdir()
    shutil.move("old/green", "new")
    Path("new/green/notes.txt").touch()
    retain(f"fit old --encoder resnet -o v1 {QUICK}")
    retain(f"update v1 new -o v2 {QUICK}")
    assert answer("evaluate v2 all")["score"] > 0.9
    assert predictions("v2", "new/green").iloc[0].to_list() == ["0.png", "green"]
    assert predictions("v2", "old/red/3.png").iloc[0].to_list() == ["3.png", "red"]
    Path("old/red/3.png").write_text("cut short")
    for line, message in {
        "update v2 new -o x": "already learned",
        "update v2 new.csv -o x": "takes a folder of images",
        "predict v2 old -o x": "3.png is damaged",
        "export v2 -o x.onnx": "lack the encoder",
    }.items():
        with pytest.raises(SystemExit, match=message):
            retain(line)
