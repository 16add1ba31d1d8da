"""A caller's arrays, tensors or Dataset as `Rows`."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from retain.core.errors import RetainError
from retain.core.rows import Rows

TaskName = Literal["classification", "regression"]


def read_rows(inputs: Any, targets: Any, task: str | None = None) -> Rows:
    inputs, targets = read_arrays(inputs, targets, task)
    if targets is None:
        raise RetainError("the rows have no targets")
    return Rows(inputs, targets)


def read_arrays(inputs: Any, targets: Any, task: str | None) -> tuple[Tensor, Tensor | None]:
    """Float32 inputs [n, ...], with int64 labels [n], float32 values [n, k] or no targets."""
    if task not in (None, "classification", "regression"):
        raise RetainError(f"task={task!r} should be 'classification' or 'regression'")
    if isinstance(inputs, Dataset | DataLoader):
        if targets is not None:
            raise RetainError("a Dataset holds its own targets, so pass none beside it")
        inputs, targets = _gathered(inputs)
    inputs = _finite(_tensor(inputs, "inputs").float(), "inputs")
    if inputs.ndim < 2:
        raise RetainError(
            f"inputs should have the shape [rows, ...], not {list(inputs.shape)}; "
            "a single column is x.reshape(-1, 1)"
        )
    if targets is None:
        return inputs, None
    targets = _finite(_tensor(targets, "targets"), "targets")
    if len(targets) != len(inputs):
        raise RetainError(f"there are {len(inputs)} rows of inputs but {len(targets)} of targets")
    if task == "regression" or (task is None and targets.is_floating_point()):
        return inputs, _finite(targets.float().reshape(len(targets), -1), "targets")
    return inputs, _labels(targets)


def _gathered(source: Dataset[Any] | DataLoader[Any]) -> tuple[Tensor, Tensor | None]:
    if isinstance(source, Dataset):
        if not isinstance(source, IterableDataset) and not hasattr(source, "__len__"):
            raise RetainError("the Dataset needs a __len__")
        source = DataLoader(source, batch_size=1024)
    # A loader draws a seed, and a Dataset may augment at random.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        batches = [[batch] if isinstance(batch, Tensor) else batch for batch in source]
    if not batches:
        raise RetainError("the Dataset has no rows")
    first = batches[0]
    is_pair = isinstance(first, list | tuple) and len(first) in (1, 2)
    if not is_pair or not all(isinstance(part, Tensor) for part in first):
        raise RetainError("each item of the Dataset should be (input, target), both numeric")
    inputs, *targets = (torch.cat(parts) for parts in zip(*batches, strict=True))
    return inputs, targets[0] if targets else None


def _tensor(values: Any, name: str) -> Tensor:
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
            if array.dtype.kind not in "biufO":
                raise TypeError(f"they hold {array.dtype.name}")
            if array.dtype.kind in "Ou":  # torch has no object type and few unsigned operations
                array = np.array(array.tolist()) if array.dtype.kind == "O" else array.astype(int)
            values = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        except (TypeError, ValueError, RuntimeError) as error:
            raise RetainError(
                f"{name} should be an array of numbers, with classes numbered from 0 ({error})"
            ) from error
    if values.ndim == 0 or values.numel() == 0:
        raise RetainError(f"{name} are empty: their shape is {list(values.shape)}")
    return values.detach().cpu().to_dense()


def _finite(values: Tensor, name: str) -> Tensor:
    if not (finite := values.isfinite()).all():
        row = int((~finite).nonzero()[0, 0])
        raise RetainError(f"{name}[{row}] holds a value that is NaN, infinite or beyond float32")
    return values


def _labels(targets: Tensor) -> Tensor:
    if targets.numel() != len(targets):
        raise RetainError(
            f"targets of shape {list(targets.shape)} are not one class a row; "
            "for one-hot targets pass y.argmax(1), and for values task='regression'"
        )
    targets = targets.reshape(-1)
    labels = targets.long()
    if (wrong := (labels != targets) | (labels < 0)).any():
        row = int(wrong.nonzero()[0, 0])
        raise RetainError(
            f"targets[{row}] is {targets[row].item():g}, but classes are numbered 0, 1, 2, …; "
            "for values pass task='regression'"
        )
    return labels
