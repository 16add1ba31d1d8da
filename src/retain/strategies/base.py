"""The hooks through which every method acts."""

from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.features import Step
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

    A class that leaves the first task to ordinary training may say so, as in
    `class Mine(Strategy, plain_first_task=True)`. A sweep's jobs then train that task once. A
    subclass has to say it again, since it may change any hook.
    """

    learns = True  # whether it trains at all after the first task
    restart = False  # whether each later task starts from fresh weights
    protects_absent_classes = True  # False makes a run say so when old classes are absent
    needs_old_task = False  # whether it relies on having run the old tasks, which bars an update
    needs_logits = False  # whether it needs classes under cross-entropy
    plain_first_task: ClassVar[bool] = False

    # Define these as methods where they are needed. Engines skip the work for those left None.
    step_loss: Callable[[Task, Step], Tensor | None] | None = None  # on a step's features
    penalty: Callable[[nn.Module], Tensor | None] | None = None  # a loss on the parameters
    before_step: Callable[[Task], None] | None = None  # may read and change every `.grad`
    after_step: Callable[[nn.Module], None] | None = None  # while the gradients are still there
    predict: Callable[[Task, Tensor, Tensor], Tensor] | None = None  # (task, inputs, outputs)

    def __init__(self) -> None:
        super().__init__()
        self._logged: dict[str, tuple[Tensor | float, int]] = {}

    def __init_subclass__(cls, plain_first_task: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.plain_first_task = plain_first_task

    def check(self, objective: Objective) -> None:
        """Raise RetainError, before any training, if the method cannot serve this objective."""
        if self.needs_logits and objective.loss != "cross_entropy":
            raise RetainError(
                f"{type(self).__name__} needs a logit for each class; "
                "use strategy=sampling, constraint or replay"
            )

    def require_no_old_task(self, name: str) -> None:
        """Refuse to start from a network that was trained without this strategy."""
        if self.needs_old_task and not self.kept:
            raise RetainError(
                f"{name} needs what it keeps while training on the old data (rows, outputs or "
                "Fisher values), and a trained model comes without that; use strategy=sampling"
            )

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

    def whitening(self) -> Whitening | None:
        """Rates for the first layer that differ by direction. Asked once a task, as it starts."""
        return None

    def served(self, task: Task, inputs: Tensor, outputs: Tensor) -> Tensor:
        """What is scored for `inputs`: the network's `outputs`, or what `predict` makes of them."""
        return self.predict(task, inputs, outputs) if self.predict else outputs

    def pictures(self, task: Task) -> dict[str, Tensor]:
        """Inputs worth looking at, by name. Called after `begin_task` of each later task."""
        return {}

    def log(self, name: str, value: Tensor | float) -> None:
        """Record a number from any hook. TensorBoard shows its mean over each chunk of steps."""
        total, count = self._logged.get(name, (0.0, 0))
        value = value.detach().float() if isinstance(value, Tensor) else value
        self._logged[name] = total + value, count + 1

    def take_logged(self) -> dict[str, float]:
        """The mean of each number that was logged since the last call."""
        logged, self._logged = self._logged, {}
        return {name: float(total) / count for name, (total, count) in logged.items()}
