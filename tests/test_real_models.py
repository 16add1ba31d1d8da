"""Updates of tiny random models of torchvision's, timm's and transformers' real classes."""

import copy

import pytest
import timm
import torch
import torchvision
import transformers as hf
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import retain
from retain import RetainError
from retain.models.calling import call
from retain.models.cut import find_cut
from retain.updating import encoding
from retain.updating.arrays import read_rows

TINY = ["training.steps=2", "holdout=0"]
SMALL = {"vocab_size": 30, "num_labels": 3, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BERT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def text_model(config):
    return hf.AutoModelForSequenceClassification.from_config(config)


def bert():
    return text_model(hf.BertConfig(**SMALL, **BERT, id2label=dict(enumerate("abc"))))


def cnn():
    body = nn.Conv2d(3, 8, 8, stride=8), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(8, 3))


def texts(classes, rows=12):
    """Each class has its own token. Lengths differ."""
    labels = torch.tensor(classes).repeat(rows)
    lengths = 3 + torch.arange(len(labels)) % 7
    mask = (torch.arange(9) < lengths[:, None]).long()
    return {"input_ids": (labels[:, None] + 5) * mask, "attention_mask": mask}, labels


def images(classes, rows=6):
    labels = torch.tensor(classes).repeat(rows)
    colours = 2 * torch.cat([torch.eye(3), -torch.eye(3)])[..., None, None]
    return colours[labels] + 0.3 * torch.randn(len(labels), 3, 32, 32), labels


def vit():
    size = {"img_size": 32, "embed_dim": 12, "depth": 1}
    return timm.create_model("vit_tiny_patch16_224", num_classes=3, **size)


DISTIL = hf.DistilBertConfig(**SMALL, dim=16, n_layers=1, n_heads=2, hidden_dim=8)
RESNET = hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=3)
MODELS = {
    "bert.pooler.dense": (bert, texts),
    "pre_classifier": (lambda: text_model(DISTIL), texts),
    "classifier.dense": (lambda: text_model(hf.RobertaConfig(**SMALL, **BERT)), texts),
    "score": (lambda: text_model(hf.GPT2Config(**SMALL, n_embd=16, n_layer=1, n_head=2)), texts),
    "classifier.1": (lambda: hf.ResNetForImageClassification(RESNET), images),
    "fc": (lambda: torchvision.models.shufflenet_v2_x0_5(num_classes=3), images),
    "head": (vit, images),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("layer", MODELS)
def test_the_top_gives_the_models_outputs_and_is_all_that_changes(layer):
    make, data = MODELS[layer]
    model, new = make().train(), data([3, 4])
    before = copy.deepcopy(model.state_dict())
    sketch = retain.sketch(*data([0, 1, 2]), model=model)
    assert sketch.metadata["layer"] == layer and model.training
    updated = retain.update(model, *new, sketch=sketch, overrides=TINY).model
    assert type(updated) is type(model) and call(updated, new[0]).shape[1] == 5
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    cut = find_cut(updated, new[0])
    torch.testing.assert_close(cut.top(cut.features(new[0])), call(updated, new[0]))
    after = updated.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed and {name.rpartition(".")[0] for name in changed} <= set(cut.names)
    assert not any(type(part).__module__.startswith("retain") for part in updated.modules())


def test_a_transformers_model_is_saved_and_loaded_with_its_new_labels(tmp_path):
    model, (inputs, labels) = bert(), texts([3, 4])
    updated = retain.update(model, inputs, labels, label_names=["d", "e"], overrides=TINY).model
    updated.save_pretrained(tmp_path)
    loaded = hf.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert loaded.config.id2label == dict(enumerate("abcde")) and model.config.num_labels == 3
    torch.testing.assert_close(
        loaded(**inputs, labels=labels).loss, updated(**inputs, labels=labels).loss
    )


def test_every_form_of_texts_gives_the_features_of_a_plain_loop():
    model, (inputs, labels) = bert().eval(), texts([0, 1, 2])
    lengths = inputs["attention_mask"].sum(1)
    rows = [ids[:length] for ids, length in zip(inputs["input_ids"], lengths, strict=True)]
    expected = torch.cat([model.bert(ids[None]).last_hidden_state[:, 0] for ids in rows])
    records = [
        {"text": "a", "input_ids": ids.tolist(), "attention_mask": [1] * len(ids), "label": int(y)}
        for ids, y in zip(rows, labels, strict=True)
    ]
    padded = [
        {k: v[n] for k, v in inputs.items()} | {"labels": labels[n]} for n in range(len(rows))
    ]
    columns = {key: [record[key] for record in records] for key in records[0]}
    for data in (inputs | {"labels": labels}, records, columns, DataLoader(padded, 5)):
        encoded = read_rows(data, None, None, encoding.Encoding(model))
        torch.testing.assert_close(encoded.inputs, expected, atol=1e-5, rtol=0)
        assert torch.equal(encoded.targets, labels)


def test_each_row_is_encoded_once():
    model, (inputs, labels), counts = cnn(), images([3, 4], rows=20), []
    model[0].register_forward_pre_hook(lambda _, given: counts.append(len(given[0])))
    loader = DataLoader(TensorDataset(inputs, labels), 16)
    retain.update(model, loader, overrides=["training.steps=20"])
    assert counts == [4, 16, 16, 8, 4]  # the first few find the cut, and check the result


@pytest.mark.parametrize(("has_sketch", "floor"), [(False, 0.75), (True, 0.9)])
def test_old_classes_are_kept_through_two_updates(has_sketch, floor):
    model, old = cnn(), images([0, 1, 2], rows=60)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(old[0]), old[1]).backward()
        optimizer.step()
    sketch = retain.sketch(*old, model=model) if has_sketch else None
    for classes in ([3, 4], [5]):
        result = retain.update(model, *images(classes, 60), sketch=sketch, overrides=["holdout=0"])
        model, sketch = result.model, result.sketch
    inputs, labels = images(list(range(6)), rows=30)
    assert (model(inputs).argmax(1) == labels).float().mean() > floor


def test_a_sketch_refuses_another_encoder():
    sketch = retain.sketch(*images([0, 1, 2]), model=cnn())
    with pytest.raises(RetainError, match="another encoder"):
        retain.update(cnn(), *images([3, 4]), sketch=sketch)


def test_layer_moves_the_cut():
    model = timm.create_model("test_resnet", num_classes=3)
    updated = retain.update(model, *images([3, 4]), layer="layer4", overrides=TINY).model
    same = [
        torch.equal(*(next(getattr(m, name).parameters()) for m in (model, updated)))
        for name in ("layer3", "layer4")
    ]
    assert same == [True, False] and (updated.num_classes, model.num_classes) == (5, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "pooler"}, "no layer 'pooler'"),
        ({"layer": "bert.embeddings"}, "cannot be cut"),
        ({"label_names": ["d"]}, "the 2 new ones"),
        ({"label_names": ["a", "e"]}, "its own name"),
        ({"sketch": retain.sketch(torch.rand(20, 9))}, "model=model"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(RetainError, match=message):
        retain.update(bert(), *texts([3, 4]), **options)


def test_images_in_bfloat16_give_nearly_the_same_features(monkeypatch):
    model, rows = cnn(), images([0, 1])
    exact = read_rows(*rows, None, encoding.Encoding(model)).inputs
    monkeypatch.setattr(encoding, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(encoding, "_WORTH_BFLOAT16", 0)
    rough = read_rows(*rows, None, encoding.Encoding(model)).inputs
    assert 0 < (rough - exact).abs().max() < 0.02 * exact.abs().max()
