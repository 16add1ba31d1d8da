"""The default sampler: the sketch where there is one, and inference for the rest."""

from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.samplers.inferred import Inferred
from retain.samplers.sketch import Epsilon, SketchSampler
from retain.sketching import DEFAULT_BYTES, DEFAULT_EPSILON, Sketch

_MOST_ROWS = 16384


def unsketched_classes(known: Tensor | None, sketch: Sketch | None) -> Tensor | None:
    """The mask of learned classes, less those of which the sketch has a useful account."""
    if known is None or sketch is None:
        return known
    if not sketch.labelled:
        return known & bool(sketch.noisy_classes)
    useful = known.new_tensor(
        list(set(sketch.classes) - set(sketch.noisy_classes)), dtype=torch.int64
    )
    return known & ~torch.isin(torch.arange(len(known), device=known.device), useful)


class Auto(SketchSampler):
    """Sketches every task, and infers the inputs of whatever was learned without a sketch.

    Old classes that the sketch lacks are inferred again in every update. Otherwise the sketch
    could not show that it is incomplete, so the first one takes in inferred inputs too.
    """

    @checked
    def __init__(
        self,
        bytes_per_class: PositiveInt = DEFAULT_BYTES,
        doubt: Share = 0.14,
        epsilon: Epsilon | None = DEFAULT_EPSILON,
    ) -> None:
        super().__init__(bytes_per_class, epsilon)
        self.inferred, self.doubt = Inferred(), doubt
        self.old_rows: int | None = None  # how many the teacher has learned, if that is known

    def begin_task(self, task: Task) -> None:
        rows, self.inferred_share = task.rows, 1.0
        unsketched = task.old_classes
        if self.kept:
            super().begin_task(task)
            unsketched = unsketched_classes(task.old_classes, self.sketch)
            if unsketched is None or task.old_classes is None:
                self.inferred_share = float(bool(self.sketch.noisy_classes))
            else:
                self.inferred_share = float(unsketched.sum() / task.old_classes.sum())
            if 0 < self.inferred_share < 1:  # more classes show better where inputs lie
                share = len(self.sketch.classes) / len(rows.targets.unique())
                inputs, labels = self.sketch.sample_labelled(
                    round(min(len(rows) * share, _MOST_ROWS))
                )
                rows = rows[draw_evenly(len(rows), max(1, round(len(labels) / share)))]
                rows = Rows(torch.cat([rows.inputs, inputs]), torch.cat([rows.targets, labels]))
        if self.inferred_share:
            self.inferred.infer(task, unsketched, rows)
        self.inferred_classes = self.inferred.inferred_classes if self.inferred_share else None

    def draw(self, task: Task, batch: Rows) -> Tensor:
        if self.inferred_share == 1:
            return self.inferred.draw(task, batch)
        drawn = super().draw(task, batch).to(batch.inputs)
        if self.inferred_share:
            places = (torch.rand(len(batch)) < self.inferred_share).to(drawn.device)
            drawn[places] = self.inferred.draw(task, batch)[places]
        return drawn

    def end_task(self, task: Task) -> None:
        unsketched = task.old_model is not None and not self.kept
        super().end_task(task)
        if unsketched:
            self._fold_in_inferred(task)
        self.inferred.end_task(task)

    def _fold_in_inferred(self, task: Task) -> None:
        """Add inferred inputs that stand for the old rows of the sketch's classes.

        They are inferred afresh, from the sketch's samples: those made from the new rows
        themselves would bring each row into a private sketch a second time.
        """
        sketch = Sketch.from_tensors(self.kept).to(task.rows.inputs.device)
        # Beside a known number of old rows, their share would give the exact count of new ones.
        count = self.old_rows or round(sketch.rows * task.old_share / (1 - task.old_share))
        count = min(count, _MOST_ROWS)
        has_old_rows = task.old_classes is None or bool(task.old_classes[sketch.classes].any())
        if not count or not has_old_rows:
            return
        inputs, targets = sketch.sample_labelled(count)
        inputs = inputs.to(task.rows.inputs)
        rows = Rows(inputs, targets if sketch.labelled else task.old_outputs(inputs))
        stand_in = replace(task, rows=rows)
        self.inferred.infer(stand_in, task.old_classes, rows)
        inputs, labels = self.inferred.draw(stand_in, rows), None
        if sketch.labelled:
            labels = task.objective.decide(task.old_outputs(inputs), task.old_mask)
            is_sketched = torch.isin(labels, labels.new_tensor(sketch.classes))
            inputs, labels = inputs[is_sketched], labels[is_sketched]
        self.keep(sketch.merged(inputs, labels, epsilon=self.epsilon))
