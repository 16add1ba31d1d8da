"""`retain.sketch` and `retain.update`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from secrets import randbits
from typing import Any

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.networks import standard_torch
from retain.core.rows import Rows
from retain.models.copying import bare, copied
from retain.models.labels import LabelNames, names_of_classes, record_classes
from retain.sketching import DEFAULT_BYTES, DEFAULT_EPSILON, Sketch
from retain.strategies.base import Strategy
from retain.training.history import FRAME_KEY, History
from retain.updating.arrays import TaskName, read_rows, stream_rows
from retain.updating.encoding import Encoding
from retain.updating.mismatch import refuse_mismatch, refuse_unscaled_bytes
from retain.updating.network import Update, update_network
from retain.updating.settings import UpdateSettings, epsilon_override
from retain.updating.working_copy import WorkingCopy


@standard_torch()
def sketch(
    inputs: Any,
    targets: Any = None,
    *,
    model: Any = None,
    layer: str | None = None,
    task: TaskName | None = None,
    epsilon: float | None = DEFAULT_EPSILON,
    bytes_per_class: int = DEFAULT_BYTES,
    seed: int = 0,
) -> Sketch:
    """Summarise the old data while it exists, in the form in which the model takes it.

    `inputs` is an array, a tensor, a dict of those, a DataFrame, or a Dataset or DataLoader of
    (input, target) or of dicts with "labels". With `model`, images and texts are sketched as the
    features that enter its top, which begins at `layer` if that is given. Integer targets are
    classes, and each gets `bytes_per_class`. Regression targets are not kept. The sketch is
    differentially private at `epsilon`, and so differs on every call; None makes it exact.
    """
    if model is None and layer is not None:
        raise RetainError("layer= names a part of a model: pass model= too")
    if _is_estimator(model) or (model is None and hasattr(inputs, "iloc")):
        from retain.updating.refitting import sketch_frame  # pandas is slow to import

        if model is not None:
            task = "classification" if hasattr(model, "classes_") else "regression"
        return sketch_frame(
            inputs, targets, task, epsilon=epsilon, bytes_per_class=bytes_per_class, seed=seed
        )
    # A Dataset may augment at random. Under a known seed, one row would shift the others' draws.
    torch.default_generator.manual_seed(seed if epsilon is None else randbits(63))
    encoding = Encoding(None if model is None else bare(model), layer)
    batches = _labelled(stream_rows(inputs, targets, task, encoding), encoding)
    made = Sketch.from_batches(batches, epsilon=epsilon, bytes_per_class=bytes_per_class, seed=seed)
    return replace(made, metadata=encoding.metadata)


@standard_torch()
def update(
    model: Any,
    inputs: Any,
    targets: Any = None,
    *,
    sketch: Sketch | None = None,
    layer: str | None = None,
    label_names: LabelNames | None = None,
    task: TaskName | None = None,
    check: Any = None,
    old_rows: int | None = None,
    old_classes: Sequence[int] | None = None,
    strategy: str | Strategy = "sampling",
    sampler: str = "auto",
    epsilon: float | None = DEFAULT_EPSILON,
    seed: int = 0,
    force: bool = False,
    overrides: Sequence[str] = (),
) -> Update:
    """Teach a copy of `model` new rows while it keeps what it knows.

    Args:
        model: Returns logits or values. Its last `nn.Linear` is widened for new classes.
            A scikit-learn, LightGBM or XGBoost estimator is cloned and refitted instead.
        inputs: The new data, in any form that `sketch` takes.
        targets: Integers are classes and floats are values, unless `task` says otherwise.
        sketch: From `retain.sketch` or the last update. Without one, the old inputs are inferred
            from the model, which protects less well.
        layer: The first module to train; all before it is a frozen encoder, and "" trains the
            whole network. The default is the sketch's, or else is found from the model.
        label_names: For a transformers model, the names of the new classes or of all.
        task: "classification" or "regression".
        check: Old rows to score before and after, as (inputs, targets) or a Dataset.
        old_rows: How many rows the model has learned, which sets the weight of old against new.
            The default follows from the sketch, or else is as many a class as are new.
        old_classes: The classes it has learned, if its head has outputs to spare. By default
            every output counts as learned.
        strategy: A name, or an instance of a `Strategy`.
        sampler: Where replay inputs come from: auto, sketch, inferred, uniform or new_inputs.
        epsilon: The privacy of the new rows in the sketch that is returned; None makes it exact.
        seed: Of the training.
        force: Learn even rows that seem to be numbered or scaled wrongly, or that make an
            estimator clearly worse.
        overrides: Further settings, such as "optimizer.lr=1e-4" or "strategy.share=0.8".
    """
    if isinstance(overrides, str):
        overrides = overrides.split()
    named = [f"strategy={strategy}"] if isinstance(strategy, str) else []
    named.append(epsilon_override(epsilon))
    settings = UpdateSettings.compose(
        "update", [*named, f"sampler={sampler}", f"seed={seed}", *overrides]
    )
    history = _history(sketch, old_rows, old_classes)
    if _is_estimator(model):
        from retain.updating.refitting import update_estimator  # pandas is slow to import

        return update_estimator(model, inputs, targets, history, check, settings, force)
    if sketch is not None and FRAME_KEY in sketch.metadata:
        from retain.updating.refitting import as_array_sketch

        history = replace(history, sketch=(sketch := as_array_sketch(sketch)))
    updated = copied(model)
    torch.default_generator.manual_seed(seed)  # a Dataset may augment its rows at random
    encoding = Encoding(network := bare(updated), layer, sketch)
    rows = read_rows(inputs, targets, task, encoding)
    check = None if check is None else _check_rows(check, rows, encoding)
    working = WorkingCopy(encoding.cut.top if encoding.cut else updated, rows)
    if task is None:
        working.require_clear_task(rows.targets)
    if not force:
        refuse_unscaled_bytes(encoding, working.objective.classes is not None)
        refuse_mismatch(working, rows, history)
    names = names_of_classes(network, *working.widths, label_names)
    given = None if isinstance(strategy, str) else strategy
    result = update_network(
        working, history, rows, settings, check=check, strategy=given, is_top=bool(encoding.cut)
    )
    if encoding.cut:
        encoding.cut.install(result.model)
        result = replace(result, model=updated.eval())
    record_classes(bare(result.model), *working.widths, names)
    if encoding.cut and encoding.probe_outputs()[0].numel() != working.widths[1]:
        raise RetainError("the model's forward fixes its number of outputs, so it cannot gain any")
    return replace(result, history=result.history.with_metadata(encoding.metadata))


def _labelled(
    batches: Iterable[tuple[Tensor, Tensor | None]], encoding: Encoding
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Without regression targets. Wrong labels must show now, while the old rows exist."""
    classes = None
    for rows, targets in batches:
        labels = None if targets is None or targets.is_floating_point() else targets
        if labels is not None and encoding.model is not None:
            classes = classes or max(encoding.probe_outputs()[0].numel(), 2)
            if labels.max() >= classes:
                raise RetainError(
                    f"the label {int(labels.max())} is beyond the model's {classes} classes; "
                    "number them from 0, or for values pass task='regression'"
                )
        yield rows, labels


def _is_estimator(model: Any) -> bool:
    return hasattr(model, "predict") and not isinstance(model, nn.Module)


def _history(sketch: Sketch | None, rows: int | None, classes: Sequence[int] | None) -> History:
    if sketch is not None and not isinstance(sketch, Sketch):
        raise RetainError("sketch should come from retain.sketch, an update or Sketch.load")
    history = History.from_sketch(sketch)
    if rows is not None:
        history = replace(history, rows=int(rows) if isinstance(rows, Integral) else 0)
    return history if classes is None else replace(history, classes=tuple(map(int, classes)))


def _check_rows(check: Any, new: Rows, encoding: Encoding) -> Rows:
    inputs, targets = (
        check if isinstance(check, tuple | list) and len(check) == 2 else (check, None)
    )
    task = "regression" if new.targets.is_floating_point() else "classification"
    try:
        rows = read_rows(inputs, targets, task, encoding)
    except RetainError as error:
        raise RetainError(f"check: {error}") from error
    if (
        rows.inputs.shape[1:] != new.inputs.shape[1:]
        or rows.targets[0].shape != new.targets[0].shape
    ):
        raise RetainError("check: its rows do not have the shape of the new rows")
    return rows
