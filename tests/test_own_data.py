"""Image folders, CIFAR, texts and torch Datasets in experiments, and the cache of features."""

import hashlib
import io
import json
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from tiny_encoders import WORDS, save_images, save_text_encoder, save_timm_encoder
from torch.utils.data import TensorDataset
from torchvision.datasets import ImageFolder

from retain.core.errors import RetainError
from retain.data import cifar, features, texts
from retain.data.custom import as_dataset
from retain.data.features import EncoderSettings
from retain.data.folders import folder
from retain.data.storage import cache_root, cached, data_root
from retain.models.finetuning import finetune

QUICK = "scenario.steps=60 optimizer.lr=0.01 eval.every=null"
ENCODER = EncoderSettings()


def test_a_folder_becomes_bytes_with_a_share_of_each_class_for_testing(tmp_path):
    save_images(tmp_path / "photos", {"2": 10, "10": 5, "9": 1}, size=(9, 20))
    data = folder(tmp_path / "photos", size=8)
    assert (data.train.inputs.dtype, data.train.inputs.shape) == (torch.uint8, (13, 3, 8, 8))
    assert data.class_names == ["2", "9", "10"]
    assert data.test.targets.bincount().tolist() == [2, 0, 1]
    is_red = data.train.inputs[:, 0].float().mean((1, 2)) > 128
    assert torch.equal(is_red, data.train.targets == 2)


def test_a_folders_own_split_is_kept_and_a_changed_image_is_read_again(tmp_path):
    save_images(
        tmp_path / "photos", {"Training/a": 3, "Training/b": 3, "Training/c": 1, "val/b": 2}
    )
    read = partial(folder, tmp_path / "photos", size=12, classes=2, per_class=2)
    assert (read().train.targets.tolist(), read().test.targets.tolist()) == ([0, 0, 1, 1], [1, 1])
    Image.new("RGB", (12, 12), "white").save(tmp_path / "photos/val/b/0.png")
    assert (read().test.inputs[0] == 255).all()
    save_images(tmp_path / "photos", {"val/aa": 1})
    with pytest.raises(RetainError, match="the class 'aa' has no training rows"):
        read()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that stands for every data set's source, over loopback."""
    (folder := tmp_path / "mirror").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(cifar, "SOURCE", address)
    monkeypatch.setattr(texts, "SOURCES", dict.fromkeys(texts.SOURCES, address))
    yield folder
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_is_downloaded_checked_and_read(mirror, monkeypatch, name):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 3, 32, 32), dtype=np.uint8)
    coarse = b"\x07" * (name == "cifar100")
    records = [coarse + bytes([row % 2]) + pixels[row].tobytes() for row in range(6)]
    if name == "cifar10":
        files = {f"data_batch_{row + 1}.bin": records[row] for row in range(5)}
        files |= {"test_batch.bin": records[5], "batches.meta.txt": b"cat\ndog\n\n"}
    else:
        files = {"train.bin": b"".join(records[:5]), "test.bin": records[5]}
        files |= {"fine_label_names.txt": b"cat\ndog\n"}
    path = mirror / cifar.ARCHIVES[name][0]
    with tarfile.open(path, "w:gz") as archive:
        for file, content in files.items():
            member = tarfile.TarInfo(f"folder/{file}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))

    with pytest.raises(RetainError, match=r"arrived damaged\): put http.* there"):
        cifar.cifar(name)
    monkeypatch.setitem(
        cifar.ARCHIVES, name, (path.name, hashlib.md5(path.read_bytes()).hexdigest())
    )
    data = cifar.cifar(name)
    np.testing.assert_array_equal(torch.cat([data.train.inputs, data.test.inputs]), pixels)
    assert (data.train.targets.tolist(), data.class_names) == ([0, 1, 0, 1, 0], ["cat", "dog"])


def test_stored_features_stand_in_for_their_own_encoder_only(train):
    (stored := data_root() / "cifar100-vit").mkdir(parents=True)
    labels, values = np.arange(8, dtype=np.uint8) % 4, np.eye(4, dtype=np.int8)[np.arange(8) % 4]
    parts = {"train": values, "test": values, "train_labels": labels, "test_labels": labels}
    np.savez(
        stored / "features.npz", scale=[2.0] * 4, mean=[1.0] * 4, classes=list("abcd"), **parts
    )
    save_images(data_root() / "cifar100", {"train/a": 1, "train/b": 1, "test/a": 1})
    vit = "timm/vit_base_patch16_224.augreg_in21k"
    data = cifar.cifar("cifar100", encoder=EncoderSettings(encoder=vit))
    np.testing.assert_array_equal(data.test.inputs, values * 2 + 1)
    for other in (ENCODER, EncoderSettings(encoder=vit, finetune_epochs=1)):
        assert len(cifar.cifar("cifar100", encoder=other).items) == 3
    assert train("experiment=split_cifar100 scenario.tasks=2 strategy=nearest_mean")["final"] == 1


@pytest.mark.parametrize("name", ["banking77", "clinc150"])
def test_intents_are_downloaded(mirror, name):
    parts = {"train": [["hi, you", "greet"], ["pay\nnow", "bill"]], "test": [["hello", "greet"]]}
    (mirror / "data_full.json").write_text(json.dumps(parts))
    for part, rows in parts.items():
        pd.DataFrame(rows, columns=["text", "category"]).to_csv(mirror / f"{part}.csv", index=False)
    data = texts.intents(name, ENCODER)
    assert data.items == ["hi, you", "pay\nnow", "hello"]
    assert (data.train.targets.tolist(), data.test.targets.tolist()) == ([1, 0], [1])


@pytest.fixture
def tickets(tmp_path):
    """The overrides of an experiment on texts whose class is their commonest word."""
    rows = [(f"{word} " * 9 + other, word) for word in WORDS[:4] for other in WORDS * 2]
    pd.DataFrame(rows, columns=["message", "intent"]).to_csv("tickets.csv", index=False)
    save_text_encoder(tmp_path / "bert")
    table = "data=text data.path=tickets.csv data.text=message data.target=intent"
    return f"{table} model=pretrained model.encoder=bert {QUICK}"


def test_copies_of_a_text_are_on_one_side_of_the_split(tickets):
    data = texts.text_table("tickets.csv", "message", "intent", encoder=ENCODER)
    train, test = ({data.items[n] for n in rows.inputs[:, 0]} for rows in (data.train, data.test))
    assert (len(train), len(test), train & test) == (32, 8, set())


def test_a_sweeps_jobs_encode_once_until_the_encoder_changes(tickets, train, monkeypatch, tmp_path):
    loads = []
    load = features.load_encoder
    monkeypatch.setattr(features, "load_encoder", lambda *a, **k: loads.append(a) or load(*a, **k))
    assert train(tickets)["final"] == 1
    train(f"{tickets} seed=1 eval.split=validation eval.validation_share=0.3 strategy=joint", "b")
    assert len(loads) == 1
    save_text_encoder(tmp_path / "bert", seed=1)
    train(f"{tickets} strategy=nearest_mean", "c")
    assert len(loads) == 2


def test_the_encoder_is_tuned_on_the_first_tasks_training_rows_only(tickets, train, monkeypatch):
    met = []
    monkeypatch.setattr(features, "finetune", lambda *a: met.extend(a[1]) or finetune(*a))
    train(f"{tickets} strategy=nearest_mean", "frozen")
    train(f"{tickets} strategy=nearest_mean model.finetune_epochs=1")
    assert (len(met), {text.split()[0] for text in met}) == (32, {"card", "lost"})


def photos():
    return ImageFolder("photos"), ImageFolder("photos")


@pytest.mark.parametrize(
    "data", ["folder data.path=photos", f"custom data._target_={__name__}.photos"]
)
@pytest.mark.parametrize("model", ["mlp", "pretrained model.encoder=resnet model.image_size=32"])
def test_own_images_run_with_and_without_an_encoder(tmp_path, train, data, model):
    save_images(tmp_path / "photos", dict.fromkeys("abcd", 5))
    save_timm_encoder(tmp_path / "resnet")
    assert train(f"data={data} model={model} strategy=nearest_mean {QUICK}")["final"] == 1


def test_torch_datasets_keep_their_bytes_and_name_their_classes(tmp_path):
    save_images(tmp_path / "photos", {"cat": 2, "dog": 1})
    data = as_dataset(photos())
    assert (data.test.inputs.dtype, data.class_names) == (torch.uint8, ["cat", "dog"])
    picture = np.array(Image.open("photos/dog/0.png"))
    np.testing.assert_array_equal(data.test.inputs[2].permute(1, 2, 0), picture)
    arrays = as_dataset([[(picture, 7), (picture, 3)]] * 2)
    assert torch.equal(arrays.train.inputs[0], data.test.inputs[2])
    assert (arrays.train.targets.tolist(), arrays.class_names) == ([1, 0], ["3", "7"])
    values = as_dataset([TensorDataset(torch.eye(3).double(), torch.ones(3))] * 2)
    assert (values.classes, values.train.targets.shape) == (None, (3, 1))
    assert torch.equal(values.train.inputs, torch.eye(3))


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (TensorDataset(torch.eye(2), torch.arange(2)), "pair of torch Datasets"),
        ([[torch.ones(3)]] * 2, "a row is Tensor"),
        ([[([1.0], 0)], []], "has no rows"),
        ([[([1.0], 0)], [([1.0, 2.0], 1)]], "inputs differ"),
        ([[([1.0], 0)], [([np.nan], 1)]], "input 1, counted from 0, is not finite"),
        ([[("a text", 0)]] * 2, "need model=pretrained"),
        ([[([1.0], [0, 1])]] * 2, "each target must be one class"),
    ],
)
def test_other_returns_of_a_data_function_are_explained(made, message):
    with pytest.raises(RetainError, match=message):
        as_dataset(made)


def test_the_cache_computes_once_for_parallel_jobs_and_again_if_damaged():
    calls = []

    def compute():
        calls.append(time.sleep(0.05))
        return torch.arange(9.0)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: cached("recipe", ["a", "b"], compute), range(3)))
    assert len(calls) == 1
    [path] = cache_root().glob("*.safetensors")
    for damaged in (path.read_bytes()[:-1] + b"\x7f", b"cut"):
        path.write_bytes(damaged)
        results.append(cached("recipe", ["a", "b"], compute))
    assert all(torch.equal(result, torch.arange(9.0)) for result in results)
    cached("recipe", ["ab"], compute)
    assert len(calls) == 4
