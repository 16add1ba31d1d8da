"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), read from `$RETAIN_DATA` or downloaded into it."""

import tarfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.data.dataset import Dataset, labelled_items
from retain.data.features import EncoderSettings
from retain.data.folders import folder
from retain.data.storage import data_root, downloaded

SOURCE = "https://www.cs.toronto.edu/~kriz/"
# The binary archives: the ones that torchvision downloads are pickles.
ARCHIVES = {
    "cifar10": ("cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530"),
    "cifar100": ("cifar-100-binary.tar.gz", "03b5dce01913d631647c71ecec9e9cb8"),
}
_VIT = "timm/vit_base_patch16_224.augreg_in21k"
_SIDE = 32
_PIXELS = 3 * _SIDE * _SIDE

Contents = tuple[list[Tensor], list[Tensor], list[str]]  # train and test inputs, labels, names


@checked
def cifar(
    name: Literal["cifar10", "cifar100"],
    classes: PositiveInt | None = None,
    per_class: PositiveInt | None = None,
    encoder: EncoderSettings | None = None,
) -> Dataset:
    """Uint8 [n, 3, 32, 32], from the official archive or from `train/` and `test/` folders.

    ViT-B/16 takes a CPU hours, so features in `NAME-vit/features.npz` stand in for its work.
    """
    features = data_root() / f"{name}-vit" / "features.npz"
    is_plain_vit = encoder and encoder.encoder == _VIT and not encoder.changes_features
    if is_plain_vit and features.exists():
        return replace(_read(features, classes, per_class), is_encoded=True)

    folders = [data_root() / name, data_root() / f"{name}-images"]
    if found := next((path for path in folders if (path / "train").is_dir()), None):
        return folder(found, size=_SIDE, classes=classes, per_class=per_class, encoder=encoder)
    archive, md5 = ARCHIVES[name]
    return _read(downloaded(SOURCE + archive, folders[0] / archive, md5), classes, per_class)


def _read(path: Path, classes: int | None, per_class: int | None) -> Dataset:
    try:
        inputs, labels, names = (_features if path.suffix == ".npz" else _archive)(path)
    except (
        OSError,
        EOFError,
        LookupError,
        ValueError,
        BadZipFile,
        tarfile.TarError,
        zlib.error,
    ) as error:
        raise RetainError(f"{path} is damaged ({error}); replace or delete it") from error
    numbers = range(sum(map(len, labels)))
    is_test = torch.tensor(numbers) >= len(labels[0])
    dataset = labelled_items(numbers, torch.cat(labels).long(), is_test, names, classes, per_class)
    return dataset.with_inputs(torch.cat(inputs)[torch.tensor(dataset.items)])


def _archive(path: Path) -> Contents:
    """A record is an image's label and then its pixels. CIFAR-100 puts a coarse label first."""
    with tarfile.open(path) as archive:
        files = {
            Path(m.name).name: file.read() for m in archive if (file := archive.extractfile(m))
        }
    if "train.bin" in files:
        parts, names, start = [files["train.bin"], files["test.bin"]], "fine_label_names.txt", 2
    else:
        train = b"".join(files[f"data_batch_{number}.bin"] for number in range(1, 6))
        parts, names, start = [train, files["test_batch.bin"]], "batches.meta.txt", 1
    records = [torch.tensor(np.frombuffer(p, np.uint8).reshape(-1, start + _PIXELS)) for p in parts]
    images = [part[:, start:].unflatten(1, (3, _SIDE, _SIDE)) for part in records]
    return images, [part[:, start - 1] for part in records], files[names].decode().split()


def _features(path: Path) -> Contents:
    parts = ("train", "test")
    with np.load(path) as file:
        inputs = [torch.from_numpy(file[p] * file["scale"] + file["mean"]).float() for p in parts]
        labels = [torch.from_numpy(file[f"{part}_labels"]) for part in parts]
        return inputs, labels, file["classes"].tolist()
