"""X3 from a sketch of the old inputs: the first paper's condition R3 = R1."""

from pydantic import PositiveInt
from torch import Tensor

from retain.checks import checked
from retain.errors import RetainError
from retain.rows import Rows
from retain.samplers.base import Sampler
from retain.sketching import Sketch
from retain.task import Task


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

    def draw(self, task: Task, batch: Rows) -> Tensor:
        return self.sketch.sample(len(batch))

    def end_task(self, task: Task) -> None:
        inputs = task.rows.inputs
        labels = None if task.objective.classes is None else task.rows.targets
        if self.kept:
            sketch = Sketch.from_tensors(self.kept)
            sketch = sketch.merged(inputs, labels if sketch.labelled else None)
        else:
            sketch = Sketch.build(inputs, labels, bytes_per_class=self.bytes_per_class)
        self.kept = sketch.tensors()
