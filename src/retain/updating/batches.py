"""A caller's data, in any of its forms, as a stream of batches."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

from retain.core.errors import RetainError
from retain.models.calling import Inputs

_LABEL_KEYS = ("labels", "label")
_BATCH_VALUES, _BATCH_ROWS = 2**21, 1024
_ITEM_FORMS = 'each item of the Dataset should be (input, target), or a dict with "labels"'


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    targets: Tensor | None

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, rows: Any) -> "Batch":
        inputs = self.inputs
        part = inputs[rows] if isinstance(inputs, Tensor) else {k: inputs[k][rows] for k in inputs}
        return Batch(part, None if self.targets is None else self.targets[rows])

    @property
    def tensors(self) -> list[Tensor]:
        return [self.inputs] if isinstance(self.inputs, Tensor) else list(self.inputs.values())


def read_batches(data: Any, targets: Any, model: nn.Module | None) -> Iterator[Batch]:
    """`model` tells which keys of a dict are inputs, and how token ids are padded."""
    reader = _Reader(model)
    if type(data) is TensorDataset and targets is None:
        data = data.tensors  # far faster than a row at a time
    is_records = isinstance(data, Sequence) and len(data) > 0 and _is_record(data[0], targets)
    is_dataset = is_records or isinstance(data, Dataset) or hasattr(data, "column_names")
    if not (is_dataset or isinstance(data, DataLoader | Iterator)):
        whole = reader.batch(data if targets is None else (data, targets))
        size = _batch_rows(whole)
        yield from (whole[start : start + size] for start in range(0, len(whole), size))
        return
    if targets is not None:
        raise RetainError("a Dataset holds its own targets, so pass none beside it")
    yield from reader.of_items(data) if is_dataset else map(reader.batch, _each_row_once(data))


def _is_record(item: Any, targets: Any) -> bool:
    is_pair = isinstance(item, tuple) and len(item) == 2 and hasattr(item[0], "shape")
    return isinstance(item, Mapping) or (is_pair and targets is None and item[0].ndim > 0)


def _each_row_once(loader: Any) -> Iterable[Any]:
    """A loader made for training may repeat rows or drop some, which would void their privacy."""
    is_indexed = isinstance(loader, DataLoader) and not isinstance(loader.dataset, IterableDataset)
    if not is_indexed or loader.batch_size is None:
        return loader
    sampler = loader.sampler
    rows: Iterable[int]
    if isinstance(sampler, WeightedRandomSampler):
        rows = sampler.weights.nonzero()[:, 0].tolist()
    else:
        rows = range(len(loader.dataset)) if isinstance(sampler, RandomSampler) else set(sampler)
    options = {
        name: getattr(loader, name) for name in ("num_workers", "collate_fn", "worker_init_fn")
    }
    return DataLoader(loader.dataset, loader.batch_size, sampler=sorted(rows), **options)


def count_rows(data: Any) -> int | None:
    """For a progress bar."""
    data = data.dataset if isinstance(data, DataLoader) else data
    data = next(iter(data.values())) if isinstance(data, Mapping) else data
    return len(data) if hasattr(data, "__len__") and not isinstance(data, tuple) else None


def joined(batches: Sequence[Batch], padding: int = 0) -> Batch:
    """Sequences of token ids are padded to the longest, if they come with a mask."""
    first = batches[0]
    is_masked = isinstance(first.inputs, dict) and "attention_mask" in first.inputs

    def join(parts: list[Any], value: int = 0) -> Tensor:
        if len({part.shape[1:] for part in parts}) == 1:
            return torch.cat(parts)
        if not is_masked or parts[0].ndim != 2:
            shapes = sorted({tuple(part.shape[1:]) for part in parts})
            raise RetainError(f"the rows differ in shape: {list(shapes[0])}, {list(shapes[-1])}")
        return pad_sequence([row for part in parts for row in part], True, value)

    all_inputs: list[Any] = [batch.inputs for batch in batches]
    inputs: Inputs = (
        join(all_inputs, padding)
        if isinstance(first.inputs, Tensor)
        else {
            k: join([x[k] for x in all_inputs], padding * (k == "input_ids")) for k in first.inputs
        }
    )
    return Batch(inputs, None if first.targets is None else join([b.targets for b in batches]))


def padding_of(model: nn.Module | None) -> int:
    return getattr(getattr(model, "config", None), "pad_token_id", None) or 0


def as_tensor(values: Any, name: str) -> Tensor:
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
            if array.dtype.kind not in "biufO":
                raise TypeError(f"they hold {array.dtype.name}")
            if array.dtype.kind == "O":
                array = np.array(array.tolist())
            if array.dtype.kind == "u" and array.itemsize > 1:  # torch can do little with these
                array = array.astype(int)
            values = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        except (TypeError, ValueError, RuntimeError) as error:
            raise RetainError(
                f"{name} should be an array of numbers, with classes numbered from 0 ({error})"
            ) from error
    if values.ndim == 0 or values.numel() == 0:
        raise RetainError(f"{name} are empty: their shape is {list(values.shape)}")
    return values.detach().cpu().to_dense()


class _Reader:
    def __init__(self, model: nn.Module | None) -> None:
        self.padding = padding_of(model)
        parameters = inspect.signature(model.forward).parameters if model else {}
        self.arguments = set(parameters) - set(_LABEL_KEYS)
        if any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
            self.arguments |= {"input_ids", "attention_mask", "token_type_ids", "pixel_values"}

    def of_items(self, items: Any) -> Iterator[Batch]:
        if not isinstance(items, IterableDataset):
            if not hasattr(items, "__len__"):
                raise RetainError("the Dataset needs a __len__")
            items = map(items.__getitem__, range(len(items)))
        waiting: list[Batch] = []
        for item in items:
            waiting.append(self.batch(item, is_one_row=True))
            if len(waiting) == _batch_rows(waiting[0]):
                yield joined(waiting, self.padding)
                waiting = []
        if waiting:
            yield joined(waiting, self.padding)

    def batch(self, given: Any, is_one_row: bool = False) -> Batch:
        def read(values: Any, name: str) -> Tensor:
            if is_one_row:
                values = values[None] if isinstance(values, Tensor) else [values]
            return as_tensor(values, name)

        inputs, targets = given, None
        is_parts = isinstance(given, tuple) or (isinstance(given, list) and _holds_parts(given))
        if is_parts:
            if len(given) not in (1, 2):
                raise RetainError(_ITEM_FORMS)
            inputs, targets = given[0], given[1] if len(given) == 2 else None
        if isinstance(inputs, Mapping):
            targets = next((inputs[key] for key in _LABEL_KEYS if key in inputs), targets)
            names = [key for key in inputs if key not in _LABEL_KEYS]
            taken = [name for name in names if name in self.arguments] or names
            if not taken:
                raise RetainError("the dict holds labels and no inputs")
            inputs = {name: inputs[name] for name in taken}
            if "input_ids" in inputs and "attention_mask" in self.arguments - inputs.keys():
                inputs["attention_mask"] = _unmasked(inputs["input_ids"])
            inputs = {name: self._rows(inputs[name], name, is_one_row, read) for name in inputs}
            if len(taken) == 1 and taken[0] not in self.arguments:
                inputs = inputs[taken[0]]
        else:
            inputs = read(inputs, "inputs")
        batch = Batch(inputs, None if targets is None else read(targets, "targets"))
        for values in (*batch.tensors, batch.targets):
            if values is not None and len(values) != len(batch):
                raise RetainError(
                    f"there are {len(batch)} rows of inputs but {len(values)} of targets"
                )
        return batch

    def _rows(self, values: Any, name: str, is_one_row: bool, read: Any) -> Tensor:
        """A tokenizer that was not asked to pad gives lists of differing lengths."""
        if not is_one_row and isinstance(values, list) and values and isinstance(values[0], list):
            rows = [as_tensor(row, name) for row in values]
            return pad_sequence(rows, True, self.padding * (name == "input_ids"))
        return read(values, name)


def _holds_parts(values: list[Any]) -> bool:
    """A DataLoader gives [inputs, targets] as a list, and nested lists may also be rows."""
    return 0 < len(values) <= 3 and isinstance(values[0], Tensor | np.ndarray | Mapping)


def _unmasked(ids: Any) -> Any:
    """A mask of ones in the form of these token ids, so that padding adds its zeros."""
    if isinstance(ids, list) and ids and isinstance(ids[0], list):
        return [[1] * len(row) for row in ids]
    return torch.ones(np.shape(ids), dtype=torch.int64)


def _batch_rows(batch: Batch) -> int:
    values = sum(tensor[0].numel() for tensor in batch.tensors)
    return max(1, min(_BATCH_ROWS, _BATCH_VALUES // max(values, 1)))
