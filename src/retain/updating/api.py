"""`retain.sketch` and `retain.update`."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from torch import nn

from retain.core.errors import RetainError
from retain.core.networks import standard_torch
from retain.core.rows import Rows
from retain.sketching import DEFAULT_BYTES, DEFAULT_EPSILON, Sketch
from retain.strategies.base import Strategy
from retain.training.history import History
from retain.updating.arrays import TaskName, read_arrays, read_rows
from retain.updating.network import Update, update_network
from retain.updating.settings import UpdateSettings
from retain.updating.working_copy import WorkingCopy


@standard_torch()
def sketch(
    inputs: Any,
    targets: Any = None,
    *,
    task: TaskName | None = None,
    epsilon: float | None = DEFAULT_EPSILON,
    bytes_per_class: int = DEFAULT_BYTES,
    seed: int = 0,
) -> Sketch:
    """Summarise the old data while it exists, in the form in which the model takes it.

    `inputs` is an array, a tensor, or a Dataset of (input, target). Integer targets are classes,
    and each gets `bytes_per_class`. Regression targets are not kept. The sketch is
    differentially private at `epsilon`, and so differs on every call; None makes it exact.
    """
    inputs, targets = read_arrays(inputs, targets, task)
    labels = None if targets is None or targets.is_floating_point() else targets
    return Sketch.build(inputs, labels, epsilon=epsilon, bytes_per_class=bytes_per_class, seed=seed)


@standard_torch()
def update(
    model: nn.Module,
    inputs: Any,
    targets: Any = None,
    *,
    sketch: Sketch | None = None,
    task: TaskName | None = None,
    check: Any = None,
    old_rows: int | None = None,
    old_classes: Sequence[int] | None = None,
    strategy: str | Strategy = "sampling",
    sampler: str = "auto",
    epsilon: float | None = DEFAULT_EPSILON,
    seed: int = 0,
    overrides: Sequence[str] = (),
) -> Update:
    """Teach a copy of `model` new rows while it keeps what it knows.

    Args:
        model: Returns logits or values. Its last `nn.Linear` is widened for new classes.
        inputs: An array, a tensor, or a Dataset of (input, target).
        targets: Integers are classes and floats are values, unless `task` says otherwise.
        sketch: From `retain.sketch` or the last update. Without one, the old inputs are inferred
            from the model, which protects less well.
        check: Old rows to score before and after, as (inputs, targets) or a Dataset.
        old_rows: How many rows the model has learned, which sets the weight of old against new.
            The default follows from the sketch, or else is as many as there are new rows.
        old_classes: The classes it has learned, if its head has outputs to spare. By default
            every output counts as learned.
        strategy: A name, or an instance of a `Strategy`.
        epsilon: The privacy of the new rows in the sketch that is returned; None makes it exact.
        overrides: Further settings, such as "optimizer.lr=1e-4" or "strategy.share=0.8".
    """
    if isinstance(overrides, str):
        overrides = overrides.split()
    named = [f"strategy={strategy}"] if isinstance(strategy, str) else []
    named.append(f"sketch_epsilon={'null' if epsilon is None else epsilon}")
    settings = UpdateSettings.compose(
        "update", [*named, f"sampler={sampler}", f"seed={seed}", *overrides]
    )
    rows, history = read_rows(inputs, targets, task), _history(sketch, old_rows, old_classes)
    check = None if check is None else _check_rows(check, rows)
    given = None if isinstance(strategy, str) else strategy
    working = WorkingCopy(model, rows)
    if task is None:
        working.require_clear_task()
    return update_network(working, history, rows, settings, check=check, strategy=given)


def _history(sketch: Sketch | None, rows: int | None, classes: Sequence[int] | None) -> History:
    if sketch is not None and not isinstance(sketch, Sketch):
        raise RetainError("sketch should come from retain.sketch, an update or Sketch.load")
    history = History.from_sketch(sketch)
    if rows is not None:
        history = replace(history, rows=int(rows) if isinstance(rows, Integral) else 0)
    return history if classes is None else replace(history, classes=tuple(map(int, classes)))


def _check_rows(check: Any, new: Rows) -> Rows:
    inputs, targets = (
        check if isinstance(check, tuple | list) and len(check) == 2 else (check, None)
    )
    try:
        rows = read_rows(
            inputs, targets, "regression" if new.targets.is_floating_point() else "classification"
        )
    except RetainError as error:
        raise RetainError(f"check: {error}") from error
    if (
        rows.inputs.shape[1:] != new.inputs.shape[1:]
        or rows.targets[0].shape != new.targets[0].shape
    ):
        raise RetainError("check: its rows do not have the shape of the new rows")
    return rows
