"""MNIST, Fashion-MNIST and KMNIST, read from `$RETAIN_DATA` or downloaded into it."""

import gzip
import socket
import zlib
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np
import torch
from filelock import FileLock

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.data.dataset import Dataset
from retain.data.storage import TIMEOUT_SECONDS, data_root

_TORCHVISION_NAMES = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "kmnist": "KMNIST"}
_SIDE = 28


@checked
def images(
    name: Literal["mnist", "fashion-mnist", "kmnist"],
    pixels: tuple[float, float] = (0.0, 1.0),
    test_images_only: bool = False,
) -> Dataset:
    """Grey images [n, 1, 28, 28], with black and white at the two values of `pixels`.

    `test_images_only` is for those who lack the training images: it trains on the first 80% of
    the official test set and tests on the rest, so its scores match no published ones.
    """
    if test_images_only:
        rows = _read(name, "test", pixels)
        cut = len(rows) * 4 // 5
        return Dataset(rows[:cut], rows[cut:], classes=10)
    return Dataset(_read(name, "train", pixels), _read(name, "test", pixels), classes=10)


def _read(name: str, part: str, pixels: tuple[float, float]) -> Rows:
    paths = _find(name, part) or _download(name, part)
    pictures, labels = map(_read_array, paths)
    if pictures.shape != (len(labels), _SIDE, _SIDE) or labels.ndim != 1 or labels.max() > 9:
        raise RetainError(f"{paths[0]} and {paths[1]} are not 28×28 images with a digit for each")
    black, white = pixels
    inputs = torch.tensor(pictures, dtype=torch.float32).div_(255).mul_(white - black).add_(black)
    return Rows(inputs[:, None], torch.tensor(labels, dtype=torch.int64))


def _idx_names(part: str) -> list[str]:
    prefix = "t10k" if part == "test" else "train"
    return [f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"]


def _find(name: str, part: str) -> list[Path] | None:
    spellings = [
        _idx_names(part),
        [f"{file}.gz" for file in _idx_names(part)],
        [f"{name}-{part}-imgs.npz", f"{name}-{part}-labels.npz"],
    ]
    for folder in (data_root() / name, data_root() / _TORCHVISION_NAMES[name] / "raw"):
        for spelling in spellings:
            paths = [folder / file for file in spelling]
            if all(path.is_file() for path in paths):
                return paths
    return None


def _read_array(path: Path) -> np.ndarray:
    try:
        if path.suffix == ".npz":
            with np.load(path) as archive:
                return archive["arr_0"]
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, LookupError, ValueError, BadZipFile, zlib.error) as error:
        raise RetainError(f"{path} is damaged ({error}); replace or delete it") from error


def _download(name: str, part: str) -> list[Path]:
    from torchvision import datasets

    root, timeout = data_root(), socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # torchvision sets none, and would wait for ever
    try:
        with FileLock(root / f".{name}.lock"):  # parallel jobs download once
            getattr(datasets, _TORCHVISION_NAMES[name])(root, download=True)
    except (OSError, RuntimeError) as error:
        files = " and ".join(f"{file}.gz" for file in _idx_names(part))
        raise RetainError(
            f"{name} is missing and could not be downloaded: put {files} into {root / name}, "
            f"or set RETAIN_DATA to the folder that holds {name}/"
        ) from error
    finally:
        socket.setdefaulttimeout(timeout)
    return [root / _TORCHVISION_NAMES[name] / "raw" / file for file in _idx_names(part)]
