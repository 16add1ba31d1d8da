"""Scores on the tasks' test sets, taken as a run goes on."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.images import decoded
from retain.core.networks import outputs_of
from retain.core.rows import Rows
from retain.core.task import Task
from retain.strategies.base import Strategy
from retain.training.schedule import Chunk, Stage

Interval = int | Literal["auto"] | None
_AUTO_EVALUATIONS = 20


class Scorecard:
    """Holds the task matrix and the learning curve.

    `every` is the number of samples between points of the curve in the later tasks, and
    `every_initial` in the first. "auto" gives 20 points a task; None, one as the task ends.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        every: Interval = None,
        every_initial: Interval = None,
        target_scale: float = 1.0,
    ) -> None:
        # Tasks may share one test set, as a stream does with its initial set. Score it once.
        distinct: dict[int, Rows] = {}
        for number, stage in enumerate(stages):
            if stage.test is None or len(stage.test) == 0:
                raise RetainError(f"task {number + 1} has no rows to score")
            distinct.setdefault(id(stage.test), stage.test)
        self._set_of_task = [list(distinct).index(id(stage.test)) for stage in stages]
        self._sizes = [len(rows) for rows in distinct.values()]
        self._stages = stages
        joined = Rows(
            torch.cat([rows.inputs for rows in distinct.values()]),
            torch.cat([rows.targets for rows in distinct.values()]),
        )
        self._rows = decoded(joined)
        self.every, self.every_initial = every, every_initial
        self._target_scale = target_scale
        self.untrained: list[float] = []
        self.matrix: list[list[float]] = []
        self.class_accuracy: list[float | None] | None = None  # after the latest task
        self.curve: list[tuple[int, list[float]]] = []  # samples seen, scores on the tasks so far

    def to(self, device: torch.device) -> None:
        self._rows = self._rows.to(device)

    def stops(self, chunk: Chunk) -> list[int]:
        every = self.every if chunk.stage else self.every_initial
        if every == "auto":
            every = max(1, chunk.total // _AUTO_EVALUATIONS)
        return [] if every is None else chunk.stops(every)

    def inputs(self, tasks: int) -> Tensor:
        """The test inputs of the first `tasks` tasks."""
        return self._rows[: sum(self._sizes_until(tasks))].inputs

    def record(self, task: Task, strategy: Strategy, seen: int, outputs: Tensor) -> None:
        """Add a point to the curve, from the outputs on `inputs(task.index + 1)`."""
        if strategy.predict:
            outputs = strategy.predict(task, self.inputs(task.index + 1), outputs)
        self.curve.append((seen, self._scores(task, outputs, task.index + 1)))

    def record_untrained(self, task: Task) -> None:
        outputs = outputs_of(task.model, self.inputs(len(self._stages)))
        every_class = Task(task.model, task.rows, task.objective, heads=task.heads)
        every_class.seen_mask = None
        self.untrained = self._scores(every_class, outputs, len(self._set_of_task))

    def record_task(self, task: Task, strategy: Strategy, seen: int) -> None:
        inputs = self.inputs(len(self._stages))
        served = strategy.served(task, inputs, outputs_of(task.model, inputs))
        self.matrix.append(self._scores(task, served, len(self._set_of_task)))
        self.class_accuracy = self._class_accuracy(task, served)
        if self.curve and self.curve[-1][0] == seen:
            self.curve.pop()  # `end_task` may have changed what is served
        self.curve.append((seen, self.matrix[-1][: task.index + 1]))

    def incremental_accuracy(self) -> list[float]:
        """After each task, the accuracy on all the test rows of the tasks and classes seen."""
        labels = [stage.train.targets.unique() for stage in self._stages]
        accuracies = []
        for tasks, scores in enumerate(self.matrix, 1):
            sizes = self._sizes_until(tasks)
            right = sum(scores[self._set_of_task.index(n)] * size for n, size in enumerate(sizes))
            # A test set that tasks share has rows of classes yet to come, which cannot be right.
            targets, known = self._rows.targets[: sum(sizes)].cpu(), torch.cat(labels[:tasks])
            early = torch.isin(targets, torch.cat(labels)) & ~torch.isin(targets, known)
            accuracies.append(min(1.0, right / max(1, int((~early).sum()))))
        return accuracies

    def state_dict(self) -> dict[str, Any]:
        names = ("untrained", "matrix", "curve", "class_accuracy")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.state_dict():
            setattr(self, name, state.get(name))

    def _sizes_until(self, tasks: int) -> list[int]:
        return self._sizes[: max(self._set_of_task[:tasks]) + 1]

    def _class_accuracy(self, task: Task, served: Tensor) -> list[float | None] | None:
        from torchmetrics.functional.classification import multiclass_accuracy  # slow to import

        if (classes := task.objective.classes) is None:
            return None
        targets = self._rows.targets
        predictions = task.objective.decide(served, task.mask_for(targets))
        scores = multiclass_accuracy(predictions, targets, max(classes, 2), average=None).tolist()
        counts = targets.bincount(minlength=classes).tolist()
        return [score if count else None for score, count in zip(scores, counts, strict=False)]

    def _scores(self, task: Task, served: Tensor, tasks: int) -> list[float]:
        targets = self._rows.targets[: len(served)]
        predictions = task.objective.decide(served, task.mask_for(targets))
        sizes = self._sizes_until(tasks)
        pairs = zip(predictions.split(sizes), targets.split(sizes), strict=True)
        scores = [self._target_scale * task.objective.score(*pair) for pair in pairs]
        return [scores[number] for number in self._set_of_task[:tasks]]
