"""The default sampler: the sketch where there is one, and inference for the rest."""

from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.samplers.inferred import Inferred
from retain.samplers.sketch import SketchSampler

_MOST_FOLDED_ROWS = 16384


class Auto(SketchSampler):
    """Sketches every task, and infers the inputs of whatever was learned without a sketch.

    Old classes that the sketch lacks are inferred again in every update. Otherwise the sketch
    could not show that it is incomplete, so the first one takes in inferred inputs too.
    """

    @checked
    def __init__(self, bytes_per_class: PositiveInt = 65536, doubt: Share = 0.14) -> None:
        super().__init__(bytes_per_class)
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
        super().end_task(replace(task, rows=self._with_inferred(task)) if unsketched else task)
        self.inferred.end_task(task)

    def _with_inferred(self, task: Task) -> Rows:
        """The new rows, and inferred ones that stand for the old rows of the same classes."""
        rows = task.rows
        count = min(round(len(rows) * task.old_share / (1 - task.old_share)), _MOST_FOLDED_ROWS)
        inputs = self.inferred.draw(task, rows[draw_evenly(len(rows), max(count, 1))])
        folded = Rows(inputs, task.objective.decide(task.old_outputs(inputs), task.old_mask))
        if task.new_classes is not None:
            folded = folded[task.new_classes[folded.targets]]
        return Rows(
            torch.cat([rows.inputs, folded.inputs]), torch.cat([rows.targets, folded.targets])
        )
