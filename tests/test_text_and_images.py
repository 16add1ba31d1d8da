"""The commands on texts, images and transformers folders, with tiny random models."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from test_cli import QUICK, TINY, answer, predictions, retain  # noqa: F401 (a fixture)
from tiny_encoders import save_images, save_text_encoder, save_timm_encoder

from retain import Sketch, load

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
    assert info["encoder"]["name"] == str(Path("bert").resolve()) and info["widths"] == [16, 512, 3]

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


def save_classifier(labels):
    encoder, tokenizer = save_text_encoder(Path("model"))
    config = encoder.config
    config.id2label, config.label2id = dict(enumerate(labels)), None
    config.initializer_range = 0.3
    model = transformers.BertForSequenceClassification(config).eval()
    old = pd.read_csv("old.csv")
    inputs = tokenizer(list(old["message"]), padding=True, return_tensors="pt")
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(20):
        optimizer.zero_grad()
        model(**inputs, labels=torch.tensor(old["intent"] == "transfer").long()).loss.backward()
        optimizer.step()
    model.save_pretrained("model")


FLAGS = "--target intent --text message"
SERVE = """
import json, sys, transformers
classify = transformers.pipeline("text-classification", "v2")
print(json.dumps([one["label"] for one in classify(["card lost", "send money", "rate cafe"])]))
assert "retain" not in sys.modules
"""


def test_an_updated_folder_is_served_by_transformers_alone(answer):  # noqa: F811
    save_classifier(["card", "transfer"])
    retain(f"sketch model old.csv {FLAGS} -o old.sketch sampler.epsilon=null")
    report = answer(f"update model new.csv {FLAGS} --sketch old.sketch --check old.csv -o v2")
    assert report["old_rows"] == 90 and report["check"]["after"] > 0.95
    served = subprocess.run([sys.executable, "-c", SERVE], capture_output=True, check=True)
    assert json.loads(served.stdout) == ["card", "transfer", "rates"]
    assert answer(f"evaluate v2 all.csv {FLAGS}")["score"] > 0.95

    with pytest.raises(SystemExit, match="already learned"):
        retain(f"update v2 new.csv {FLAGS} -o v3")
    Path("v2/README.md").write_text("mine")
    report = answer(f"update v2 all.csv {FLAGS} --rename rates=fees -o v2 --overwrite {TINY}")
    assert report["agreement"] is not None and Path("v2/README.md").read_text() == "mine"
    config = transformers.AutoConfig.from_pretrained("v2")
    assert config.label2id == {"card": 0, "transfer": 1, "fees": 2}
    assert Sketch.load("v2/retain.sketch").classes == [0, 1, 2]


def test_a_folder_is_refused_shuffled_labels_unless_forced():
    save_classifier(["card", "transfer"])
    frame = tickets("shuffled.csv", ["card", "transfer"], 3, rows=300)
    frame["intent"] = np.random.default_rng(0).permutation(frame["intent"])
    frame.to_csv("shuffled.csv", index=False)
    with pytest.raises(SystemExit, match=r"shuffled.*--force"):
        retain(f"update model shuffled.csv {FLAGS} -o v2 training.steps=30")
    assert not Path("v2").exists()
    retain(f"update model shuffled.csv {FLAGS} -o v2 training.steps=30 --force")
    assert Path("v2/config.json").exists()


def test_outputs_without_names_are_not_guessed():
    save_classifier(["LABEL_0", "LABEL_1"])
    before = sorted(Path().rglob("*"))
    for line, message in {
        f"update model all.csv {FLAGS} -o v2": "--labels",
        f"update model all.csv {FLAGS} -o old.csv": "not a folder",
        f"update model all.csv {FLAGS} -o model": "also an input",
        "update model all.csv --target intent -o v2": "--text",
        f"sketch model all.csv {FLAGS} --labels card,transfer -o x": "no class 'rates'",
    }.items():
        with pytest.raises(SystemExit, match=message):
            retain(line)
    assert sorted(Path().rglob("*")) == before

    pd.read_csv("new.csv").assign(intent=2).to_csv("numbered.csv", index=False)
    retain(f"update model numbered.csv {FLAGS} -o numbered {TINY}")
    retain(f"update model new.csv {FLAGS} --labels card,transfer -o named {TINY}")
    for folder, names in {"numbered": "LABEL_0 LABEL_1 LABEL_2", "named": " ".join(WORDS)}.items():
        assert (
            list(transformers.AutoConfig.from_pretrained(folder).id2label.values()) == names.split()
        )


@pytest.mark.parametrize("padding", [None, 4])
def test_padding_changes_no_prediction_of_a_decoder(padding):
    _, tokenizer = save_text_encoder(Path("gpt"))
    sizes = {"vocab_size": 15, "n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 24}
    config = transformers.GPT2Config(pad_token_id=padding, initializer_range=0.5, **sizes)
    model = transformers.GPT2ForSequenceClassification(config).eval()
    model.save_pretrained("gpt")
    ours = predictions("gpt", "all.csv", "--text message --probabilities")["probability_1"]
    for text, probability in zip(pd.read_csv("all.csv")["message"][:8], ours, strict=False):
        alone = model(tokenizer(text, return_tensors="pt")["input_ids"]).logits
        assert probability == pytest.approx(alone.softmax(1)[0, 1].item(), abs=1e-5)


def test_a_regressors_folder_learns_values(answer):  # noqa: F811
    config = save_text_encoder(Path("model"))[0].config
    config.num_labels = 1
    transformers.BertForSequenceClassification(config).save_pretrained("model")
    pd.read_csv("new.csv").assign(intent=np.resize([2.5, 3.5], 90)).to_csv("stars", index=False)
    retain(f"sketch model stars {FLAGS} -o old.sketch")
    retain(f"update model stars {FLAGS} --sketch old.sketch -o v2 {QUICK} optimizer.lr=0.01")
    before, after = (answer(f"evaluate {name} stars {FLAGS}")["rmse"] for name in ("model", "v2"))
    assert after < before - 1


def test_an_image_classifiers_folder_gains_a_class():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 8, "patch_size": 4}
    config = transformers.ViTConfig(
        num_hidden_layers=1, num_attention_heads=1, id2label={0: "cat", 1: "dog"}, **sizes
    )
    transformers.ViTForImageClassification(config).save_pretrained("vit")
    transformers.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained("vit")
    save_images(Path("photos"), {"dog": 10, "fox": 10})
    retain(f"update vit photos -o v2 {TINY}")
    ours = predictions("v2", "photos/fox/0.png", "--probabilities").iloc[0]
    served = transformers.pipeline("image-classification", "v2")("photos/fox/0.png")
    assert {one["label"]: one["score"] for one in served} == pytest.approx(
        {name: ours[f"probability_{name}"] for name in ("cat", "dog", "fox")}, abs=1e-5
    )
