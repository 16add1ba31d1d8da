"""Network sampling, of Al-Mashouq, Abu-Mostafa and Al-Ghoneim (2001), eq. 7."""

from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.errors import RetainError
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.core.terms import Term
from retain.samplers.base import Sampler
from retain.strategies.base import Strategy

_PICTURES = 40


class Sampling(Strategy):
    """(1 − λ) · loss(f(x), y) + λ · loss(f(x₃), N1(x₃)), with x₃ from a sampler.

    `share` is λ, the confidence in the old network; None takes the old data's share of all data.
    `points` fixes X3 to that many inputs, drawn as a task begins; None draws afresh at every step.
    """

    @checked
    def __init__(
        self, sampler: Sampler, share: Share | None = None, points: PositiveInt | None = None
    ) -> None:
        super().__init__()
        self.sampler = sampler
        self.share = share
        self.points = points
        self.fixed_inputs: Tensor | None = None

    def begin_task(self, task: Task) -> None:
        if task.old_model is None:
            self.sampler.begin_first_task(task)
        else:
            self.sampler.begin_task(task)
            if self.points is not None:
                self.fixed_inputs = self._draw(task, self.points)
        if self.share is not None and not self.sampler.uses_share:
            raise RetainError("strategy.share has no effect on sampler=inferred in a class split")

    def first_terms(self, task: Task, batch: Rows) -> list[Term]:
        return self.sampler.first_terms(task, batch)

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        share = self.sampler.default_share(task) if self.share is None else self.share
        if self.fixed_inputs is None:
            inputs = self.sampler.draw(task, batch)
        else:
            inputs = self.fixed_inputs[draw_evenly(len(self.fixed_inputs), len(batch))]
        return self.sampler.terms(task, batch, inputs, share)

    def end_task(self, task: Task) -> None:
        self.fixed_inputs = None
        self.sampler.end_task(task)

    def pictures(self, task: Task) -> dict[str, Tensor]:
        return {"samples": self._draw(task, _PICTURES)}

    def overrides(self, *hooks: str) -> bool:
        if type(self.sampler).first_terms is Sampler.first_terms:
            hooks = tuple(hook for hook in hooks if hook != "first_terms")
        return super().overrides(*hooks)

    def _draw(self, task: Task, count: int) -> Tensor:
        return self.sampler.draw(task, task.rows[draw_evenly(len(task.rows), count)])
