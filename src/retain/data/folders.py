"""A folder of images as a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from tqdm import tqdm

from retain.core.checks import checked
from retain.core.errors import RetainError, note
from retain.core.files import user_path
from retain.core.image_files import TEST_FOLDERS, TRAIN_FOLDERS, list_images, read_image, square
from retain.data.dataset import Dataset, draw_test_rows, labelled_items
from retain.data.features import EncoderSettings
from retain.data.storage import cached


@checked
def folder(
    path: Path,
    seed: int = 0,
    size: PositiveInt = 32,
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2,
    classes: PositiveInt | None = None,
    per_class: PositiveInt | None = None,
    encoder: EncoderSettings | None = None,
) -> Dataset:
    """A folder for each class, or `train/` and `test/` with such folders in each.

    Images become uint8 [3, size, size]. For a pretrained `encoder` they stay on disk.
    """
    if not (path := user_path(path)).is_dir():
        raise RetainError(f"data.path={path} is not a folder")
    splits = {entry.name.lower(): entry for entry in path.iterdir() if entry.is_dir()}
    train = next((splits[name] for name in TRAIN_FOLDERS if name in splits), None)
    test = next((splits[name] for name in TEST_FOLDERS if name in splits), None)
    sources = [train, test] if train and test else [path]
    parts = [list_images(source) for source in sources]
    for text in (text for part in parts for text in part.notes):
        note(text)

    named = [label for part in parts for label in part.labels or ()]
    numbers = {name: number for number, name in enumerate(_in_order(set(named)))}
    labels = torch.tensor([numbers[name] for name in named])
    if len(parts) == 1:
        is_test = draw_test_rows(labels, test_share, seed)
    else:
        is_test = torch.arange(len(labels)) >= len(parts[0].paths)
    files = [file for part in parts for file in part.paths]
    dataset = labelled_items(files, labels, is_test, list(numbers), classes, per_class)
    if encoder:
        return dataset
    kept = dataset.items or []
    return dataset.with_inputs(cached(["pixels", size], kept, lambda: _pixels(kept, size)))


def _in_order(names: set[str]) -> list[str]:
    """Folders that are all numbered go by number, so that class 10 follows class 9."""
    return sorted(sorted(names), key=int) if all(map(str.isdecimal, names)) else sorted(names)


def _pixels(paths: Sequence[Path], size: int) -> Tensor:
    pixels = torch.empty(len(paths), 3, size, size, dtype=torch.uint8)
    for row, path in enumerate(tqdm(paths, "reading", unit=" images", leave=False, disable=None)):
        pixels[row] = torch.from_numpy(square(read_image(path, size), size))
    return pixels
