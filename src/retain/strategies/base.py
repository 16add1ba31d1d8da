"""The hooks through which every method acts."""

from torch import Tensor, nn

from retain.core.memory import Memory
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term
from retain.core.whitening import Whitening


class Strategy(Memory):
    """A way to learn new rows. It describes the loss, and never calls backward or the optimiser.

    Put whatever must outlive a task into `self.kept`. Draw random numbers from torch's global
    generator, which is seeded before each hook. A run that resumes inside a task calls
    `begin_task` again and then restores `kept`, so `begin_task` must be safe to repeat.
    """

    learns = True  # whether it trains at all after the first task
    restart = False  # whether each later task starts from fresh weights
    protects_absent_classes = True  # False makes a run say so when old classes are absent

    def check(self, objective: Objective) -> None:
        """Raise RetainError, before any training, if the method cannot serve this objective."""

    def begin_task(self, task: Task) -> None:
        """Called before every task. In the first, `task.old_model` is None."""

    def first_terms(self, task: Task, batch: Rows) -> list[Term]:
        """The loss while there is no old network."""
        return [task.labelled(batch)]

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        """The loss for `batch`, which holds the rows of many steps."""
        raise NotImplementedError

    def end_task(self, task: Task) -> None:
        """Called after every task: the last chance to see its rows."""

    def penalty(self, model: nn.Module) -> Tensor | None:
        """A loss on the parameters, added to every step."""
        return None

    def after_step(self, model: nn.Module) -> None:
        """Called after every optimiser step, while the gradients are still in place."""

    def whitening(self) -> Whitening | None:
        """Rates for the first layer that differ by direction. Asked once a task, as it starts."""
        return None

    def predict(self, task: Task, inputs: Tensor, outputs: Tensor) -> Tensor:
        """What to serve for `inputs`, given the network's `outputs`."""
        return outputs

    def pictures(self, task: Task) -> dict[str, Tensor]:
        """Inputs worth looking at, by name. Called after `begin_task` of each later task."""
        return {}

    def overrides(self, *hooks: str) -> bool:
        return any(getattr(type(self), hook) is not getattr(Strategy, hook) for hook in hooks)
