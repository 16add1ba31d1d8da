"""X3 from a sketch of the old inputs: the first paper's condition R3 = R1."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.samplers.base import Sampler
from retain.sketching import Sketch


class SketchSampler(Sampler):
    """Summarises each task's inputs as it ends, within `bytes_per_class`."""

    @checked
    def __init__(self, bytes_per_class: PositiveInt = 65536) -> None:
        super().__init__()
        self.bytes_per_class = bytes_per_class

    def begin_task(self, task: Task) -> None:
        if not self.kept:
            raise RetainError("sampler=sketch needs a sketch of the old data; use sampler=inferred")
        self.sketch = Sketch.from_tensors(self.kept).to(task.rows.inputs.device)
        small = self.sketch.small_classes if task.objective.classes else []
        self.crude_classes = torch.tensor(small, device=self.sketch.device)

    def draw(self, task: Task, batch: Rows) -> Tensor:
        """A class that is a single Gaussian spills over N1's boundary, to where N1 has met no
        rows and only guesses. Such samples give way to copies of the others."""
        inputs, labels = self.sketch.sample_labelled(len(batch))
        if len(self.crude_classes):
            mask = task.old_mask if task.heads is None else task.mask_for(labels)
            answers = task.objective.decide(task.old_outputs(inputs), mask)
            strays = (answers != labels) & torch.isin(labels, self.crude_classes)
            if len(others := inputs[~strays]):
                inputs[strays] = others[draw_evenly(len(others), len(inputs) - len(others))]
        return inputs

    def end_task(self, task: Task) -> None:
        inputs = task.rows.inputs
        labels = None if task.objective.classes is None else task.rows.targets
        if self.kept:
            sketch = Sketch.from_tensors(self.kept)
            sketch = sketch.merged(inputs, labels if sketch.labelled else None)
        else:
            sketch = Sketch.build(inputs, labels, bytes_per_class=self.bytes_per_class)
        self.kept = sketch.tensors()
