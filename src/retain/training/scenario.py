"""A sequence of tasks, and what is known before it starts."""

from dataclasses import dataclass

from torch import Tensor

from retain.training.schedule import Stage


@dataclass(frozen=True)
class Prior:
    """Says that the model comes trained, so that it is the first stage's old network."""

    rows: int | None = None  # how many it was trained on, if known
    classes: Tensor | None = None  # bool [classes]: those it has learned


@dataclass(frozen=True)
class Scenario:
    stages: list[Stage]
    classes: int | None = None  # None for regression
    heads: Tensor | None = None  # int64 [classes]: each class's task, where tests are told it
    equal_tasks: bool = False  # weigh each task alike, whatever its size
    is_stream: bool = False
    prior: Prior | None = None

    @property
    def splits_classes(self) -> bool:
        """Whether a fresh model meets each class in one task only, and must tell them all apart."""
        if self.classes is None or self.heads is not None or self.prior or len(self.stages) < 2:
            return False
        labels = [label for stage in self.stages for label in stage.train.targets.unique().tolist()]
        return len(labels) == len(set(labels))

    def old_share(self, stage: int) -> float:
        """The old data's share of all data once `stage` is learned; ½ where that is unknown."""
        sizes = [1 if self.equal_tasks else len(s.train) for s in self.stages[: stage + 1]]
        before = 0 if self.prior is None else self.prior.rows or sizes[0]
        return 1 - sizes[-1] / (before + sum(sizes))
