"""Replay inputs from a sketch of the old ones."""

from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.models.mlp import MLP
from retain.samplers.base import Sampler
from retain.sketching import DEFAULT_BYTES, DEFAULT_EPSILON, Sketch
from retain.sketching.accounting import EPSILON_RANGE
from retain.sketching.borrowing import borrowing_from, grain_of
from retain.sketching.mixture import normal_rows

Epsilon = Annotated[float, Field(ge=EPSILON_RANGE[0], le=EPSILON_RANGE[1], strict=True)]
_PROBE_ROWS = 2048


class SketchSampler(Sampler):
    """Summarises each task's inputs as it ends, within `bytes_per_class`.

    The summary is differentially private at `epsilon`, or exact if that is None.
    """

    @checked
    def __init__(
        self,
        bytes_per_class: PositiveInt = DEFAULT_BYTES,
        epsilon: Epsilon | None = DEFAULT_EPSILON,
    ) -> None:
        super().__init__()
        self.bytes_per_class, self.epsilon = bytes_per_class, epsilon
        self._grain: Tensor | None = None
        self._decoded: tuple[object, Sketch | None] = None, None

    def keep(self, sketch: Sketch | None) -> None:
        self.kept = sketch.tensors() if sketch else {}
        self._decoded = self.kept, sketch and sketch.to("cpu")

    def kept_sketch(self) -> Sketch | None:
        """Decoded again only if `kept` has been replaced, as by a checkpoint."""
        if self._decoded[0] is not self.kept:
            self._decoded = self.kept, Sketch.from_tensors(self.kept) if self.kept else None
        return self._decoded[1]

    def begin_task(self, task: Task) -> None:
        if (kept := self.kept_sketch()) is None:
            raise RetainError("sampler=sketch needs a sketch of the old data; use sampler=inferred")
        self.sketch = sketch = kept.to(task.rows.inputs.device)
        # This one holds new rows without any noise, so it is drawn from and never kept.
        mixtures = borrowing_from(sketch.mixtures, task.rows.inputs, _labels(task))
        self._source = replace(sketch, mixtures=mixtures)
        new, old = task.new_classes, task.old_classes
        adds_classes = new is not None and old is not None and bool((new & ~old).any())
        self._grain = grain_of(sketch.mixtures, sketch.width) if adds_classes else None
        self._bounds = _bounds_for_teacher(task, self._source)
        self._grain = None if self._bounds else self._grain
        small = sketch.small_classes if task.objective.classes else []
        # In many dimensions, the samples beyond the teacher's boundary are the useful ones.
        checked = [label for label in small if sketch.mixtures[label].rows > sketch.width]
        self._checked_classes = torch.tensor(checked, device=sketch.device)

    def draw(self, task: Task, batch: Rows) -> Tensor:
        """A class that is a single Gaussian spills over the teacher's boundary, to where the
        teacher has met no rows and only guesses. Such samples give way to copies of the others."""
        inputs, labels = self._source.sample_labelled(len(batch))
        if self._bounds:
            inputs = inputs.clamp(*self._bounds)
        if len(self._checked_classes):
            mask = task.old_mask if task.heads is None else task.mask_for(labels)
            answers = task.objective.decide(task.old_outputs(inputs), mask)
            is_rejected = (answers != labels) & torch.isin(labels, self._checked_classes)
            if len(others := inputs[~is_rejected]):
                inputs[is_rejected] = others[draw_evenly(len(others), len(inputs) - len(others))]
        return inputs

    def blurred(self, batch: Rows, drawn: Tensor) -> tuple[Rows, Tensor]:
        """If only a new class's rows look real, the student gives it every real row. So both
        kinds get noise as strong as the detail that a private sketch has lost."""
        if (grain := self._grain) is None:
            return batch, drawn

        def noisy(inputs: Tensor) -> Tensor:
            noise = normal_rows(len(inputs), len(grain), None).mul_(grain)
            return noise.to(inputs).view_as(inputs).add_(inputs)

        return replace(batch, inputs=noisy(batch.inputs)), noisy(drawn)

    def end_task(self, task: Task) -> None:
        inputs, labels = task.rows.inputs, _labels(task)
        old = self.kept_sketch()
        if old is not None:
            sketch = old.merged(inputs, labels if old.labelled else None, epsilon=self.epsilon)
        else:
            sketch = Sketch.build(
                inputs, labels, epsilon=self.epsilon, bytes_per_class=self.bytes_per_class
            )
        self.keep(sketch)
        # As the sketch counts them: an exact count must not be stored beside a private sketch.
        self.added_rows = sketch.rows - (old.rows if old else 0)


def _bounds_for_teacher(task: Task, sketch: Sketch) -> tuple[Tensor, Tensor | None] | None:
    """A private sketch knows no ranges, and a model may take a column's log or index by it.

    Its samples are then held above the new rows' least values or, failing that, within their range.
    """
    if sketch.epsilon is None or task.inputs_are_features or type(task.old_model) is MLP:
        return None
    samples = sketch.sample(_PROBE_ROWS, seed=0)

    def takes(inputs: Tensor) -> bool:
        try:
            return bool(task.old_outputs(inputs).isfinite().all())
        except (IndexError, RuntimeError):
            return False

    if takes(samples):
        return None
    low, high = task.input_range
    return low, None if takes(samples.clamp_min(low)) else high


def _labels(task: Task) -> Tensor | None:
    return None if task.objective.classes is None else task.rows.targets
