"""A user's own pair of torch Datasets as a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset, IterableDataset

from retain.core.errors import RetainError
from retain.core.image_files import as_rgb
from retain.core.rows import Rows
from retain.data.dataset import Dataset
from retain.data.features import EncoderSettings

_WANTED = (
    "data._target_ must return a (train, test) pair of torch Datasets whose rows are "
    "(input, target), or a retain.data.dataset.Dataset"
)


def as_dataset(made: Any, encoder: EncoderSettings | None = None) -> Dataset:
    """What a data function returned. Each row is read once, so a random transform is drawn once.

    Whole numbers and texts are classes, and other numbers are values. Images stay uint8.
    """
    if isinstance(made, Dataset):
        return made
    if not isinstance(made, tuple | list) or len(made) != 2:
        raise RetainError(f"{_WANTED}; it gave {type(made).__name__}")
    parts = [list(part) if isinstance(part, IterableDataset) else part for part in made]
    if not all(hasattr(part, "__len__") and len(part) for part in parts):
        raise RetainError(f"{_WANTED}; one of the two has no rows")
    rows: ConcatDataset[Any] = ConcatDataset(cast(Any, parts))
    inputs, targets = _read(rows, keep_inputs=encoder is None)

    labels, names = _targets(targets, getattr(made[0], "classes", None))
    everything, cut = Rows(inputs, labels), len(parts[0])
    classes = None if names is None else len(names)
    dataset = Dataset(everything[:cut], everything[cut:], classes, class_names=names)
    return dataset.with_items(_Items(rows)) if encoder else dataset


class _Items(Sequence[Any]):
    """The inputs of a torch Dataset, read when they are asked for."""

    def __init__(self, rows: ConcatDataset) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: Any) -> Any:
        if row >= len(self):
            raise IndexError(row)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(row)  # the cache must meet what the encoder met
            item = self.rows[row][0]
        return item if isinstance(item, str | Path | Image.Image) else _tensor(item)


def _read(rows: ConcatDataset, keep_inputs: bool) -> tuple[Tensor, list[Any]]:
    inputs, targets = torch.empty(len(rows), 0), []
    for number in range(len(rows)):
        row = rows[number]
        if not isinstance(row, tuple | list) or len(row) != 2:
            raise RetainError(f"{_WANTED}; a row is {type(row).__name__}")
        targets.append(row[1] if isinstance(row[1], str) else np.asarray(row[1]).tolist())
        if not keep_inputs:
            continue
        values = _tensor(row[0])
        if number == 0:
            inputs = values.new_empty(len(rows), *values.shape)
        if (values.shape, values.dtype) != (inputs.shape[1:], inputs.dtype):
            raise RetainError(
                f"the data's inputs differ: {inputs.dtype} {list(inputs.shape[1:])} and then "
                f"{values.dtype} {list(values.shape)}; give every row the same size and type"
            )
        if values.is_floating_point() and not values.isfinite().all():
            raise RetainError(f"the data's input {number}, counted from 0, is not finite")
        inputs[number] = values
    return inputs, targets


def _tensor(value: Any) -> Tensor:
    """Uint8 [channels, height, width] for an image of bytes, and float32 for all else."""
    if isinstance(value, Image.Image):
        value = value if value.mode == "L" else as_rgb(value)
        return torch.from_numpy(np.atleast_3d(np.array(value))).permute(2, 0, 1)
    try:
        values = value.detach() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    except (TypeError, ValueError) as error:
        raise RetainError(
            f"the data's inputs are {type(value).__name__}, not numbers or images; "
            "texts and paths need model=pretrained"
        ) from error
    if values.dtype != torch.uint8 or values.ndim not in (2, 3):
        return torch.atleast_1d(values).float()
    if values.ndim == 2:
        return values[None]
    has_channels_last = values.shape[-1] in (1, 3, 4) and values.shape[0] not in (1, 3, 4)
    return values.permute(2, 0, 1) if has_channels_last else values


def _targets(targets: list[Any], names: Any) -> tuple[Tensor, list[str] | None]:
    """`names` are the classes as torchvision's Datasets list them."""
    try:
        values = np.array(targets).reshape(len(targets), -1)
    except ValueError as error:
        raise RetainError("the data's targets differ in shape") from error
    if values.dtype.kind == "f" and np.isfinite(values).all():
        return torch.from_numpy(values).float(), None
    if values.dtype.kind not in "biuU" or values.shape[1] != 1:
        raise RetainError("each target must be one class (a whole number or text) or finite floats")
    distinct, labels = np.unique(values[:, 0], return_inverse=True)
    is_named = isinstance(names, list) and set(distinct.tolist()) <= set(range(len(names)))
    return torch.from_numpy(labels), [str(names[int(d)] if is_named else d) for d in distinct]
