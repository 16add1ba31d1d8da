"""The default sampler: the sketch where there is one, and inference for the rest."""

from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.rows import Rows
from retain.core.task import Task
from retain.samplers.inferred import Inferred
from retain.samplers.sketch import Epsilon, SketchSampler
from retain.sketching import DEFAULT_BYTES, DEFAULT_EPSILON, Sketch

_MOST_FOLDED_ROWS = 16384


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

    def begin_task(self, task: Task) -> None:
        known = unsketched = task.old_classes
        self.inferred_share, self.inferred_classes = 1.0, None
        if self.kept:
            super().begin_task(task)
            self.inferred_share = 0.0
            if known is not None and self.sketch.classes:
                unsketched = known.clone()
                unsketched[[label for label in self.sketch.classes if label < len(known)]] = False
                self.inferred_share = float(unsketched.sum() / known.sum())
        if self.inferred_share:
            self.inferred.infer(task, unsketched)
            self.inferred_classes = self.inferred.inferred_classes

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
        count = min(round(sketch.rows * task.old_share / (1 - task.old_share)), _MOST_FOLDED_ROWS)
        has_old_rows = task.old_classes is None or bool(task.old_classes[sketch.classes].any())
        if not count or not has_old_rows:
            return
        inputs, targets = sketch.sample_labelled(count)
        inputs = inputs.to(task.rows.inputs)
        rows = Rows(inputs, targets if sketch.labelled else task.old_outputs(inputs))
        stand_in = replace(task, rows=rows)
        self.inferred.infer(stand_in, task.old_classes)
        inputs, labels = self.inferred.draw(stand_in, rows), None
        if sketch.labelled:
            labels = task.objective.decide(task.old_outputs(inputs), task.old_mask)
            is_sketched = torch.isin(labels, labels.new_tensor(sketch.classes))
            inputs, labels = inputs[is_sketched], labels[is_sketched]
        self.kept = sketch.merged(inputs, labels, epsilon=self.epsilon).tensors()
