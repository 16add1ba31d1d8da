"""The samplers that the first paper names or implies."""

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.packing import packed_with, unpack
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.samplers.base import Sampler


class NewInputs(Sampler):
    """The new inputs, which make sampling the weight constraint."""

    def draw(self, task: Task, batch: Rows) -> Tensor:
        return batch.inputs


class Uniform(Sampler):
    """Uniform noise over the range of the new inputs."""

    def draw(self, task: Task, batch: Rows) -> Tensor:
        low, high = task.input_range
        return torch.addcmul(low, torch.rand_like(batch.inputs), high - low)


class OldInputs(Sampler):
    """The old inputs, as in the paper's experiment. It keeps every old input, though no label."""

    def begin_task(self, task: Task) -> None:
        if not self.kept:
            raise RetainError("sampler=old_inputs needs the old inputs, which this model lacks")

    def draw(self, task: Task, batch: Rows) -> Tensor:
        return unpack(self.kept, draw_evenly(len(self.kept["inputs"]), len(batch)))

    def end_task(self, task: Task) -> None:
        self.kept = packed_with(self.kept, task.rows.inputs)
