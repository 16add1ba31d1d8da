"""A caller's data as checked `Rows`."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.updating.encoding import Encoding

TaskName = Literal["classification", "regression"]


def read_rows(
    data: Any, targets: Any, task: str | None = None, encoding: Encoding | None = None
) -> Rows:
    all_inputs, all_targets = zip(*stream_rows(data, targets, task, encoding), strict=True)
    if all_targets[0] is None:
        raise RetainError("the rows have no targets")
    if len({inputs.shape[1:] for inputs in all_inputs}) > 1:
        raise RetainError("the rows differ in shape")
    return Rows(torch.cat(all_inputs), torch.cat(all_targets))


def stream_rows(
    data: Any, targets: Any, task: str | None, encoding: Encoding | None = None
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Batches of float32 inputs, with int64 labels [n], float32 values [n, k] or no targets."""
    if task not in (None, "classification", "regression"):
        raise RetainError(f"task={task!r} should be 'classification' or 'regression'")
    start = 0
    for inputs, given in (encoding or Encoding(None)).rows(data, targets):
        _require_finite(inputs, "inputs", start)
        if inputs.ndim < 2:
            raise RetainError(
                "inputs should have the shape [rows, ...]; a single column is x.reshape(-1, 1)"
            )
        if given is not None:
            if task == "regression" or (task is None and given.is_floating_point()):
                given = given.float().reshape(len(given), -1)
                _require_finite(given, "targets", start)
            else:
                given = _labels(given, start)
        yield inputs, given
        start += len(inputs)


def _require_finite(values: Tensor, name: str, start: int) -> None:
    if not (finite := values.isfinite()).all():
        row = start + int((~finite).nonzero()[0, 0])
        raise RetainError(f"{name}[{row}] holds a value that is NaN, infinite or beyond float32")


def _labels(targets: Tensor, start: int) -> Tensor:
    if targets.numel() != len(targets):
        raise RetainError(
            f"targets of shape {list(targets.shape[1:])} are not one class a row; "
            "for one-hot targets pass y.argmax(1), and for values task='regression'"
        )
    targets = targets.reshape(-1)
    labels = targets.long()
    if (wrong := (labels != targets) | (labels < 0)).any():
        row = int(wrong.nonzero()[0, 0])
        raise RetainError(
            f"targets[{start + row}] is {targets[row].item():g}, but classes are numbered "
            "0, 1, 2, …; for values pass task='regression'"
        )
    return labels
