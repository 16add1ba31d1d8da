"""Network sampling, of Al-Mashouq, Abu-Mostafa and Al-Ghoneim (2001), eq. 7."""

from functools import partial

from pydantic import PositiveInt
from torch import Tensor

from retain.core.checks import Share, checked
from retain.core.rows import Rows, draw_evenly
from retain.core.task import Task
from retain.core.terms import Term
from retain.samplers.base import Sampler
from retain.strategies.base import Strategy
from retain.strategies.holding import hold_inferred
from retain.strategies.lookalikes import lookalikes_for, mixed_with
from retain.strategies.overlap import OverlapLabels

_PICTURES = 40
# Every old class is inferred from the new rows, so hundreds of them would bury a few new ones.
_MOST_ODDS = 50


class Sampling(Strategy, plain_first_task=True):
    """(1 − λ) · loss(f(x), y) + λ · loss(f(x′), teacher(x′)), with x′ from a sampler.

    `share` is λ, the confidence in the old network; None takes the old data's share of all data.
    `points` fixes that many replay inputs as a task begins; None draws afresh at every step.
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
        self._fixed_outputs: Tensor | None = None

    def begin_task(self, task: Task) -> None:
        if task.old_model is None:
            return
        sampler, self.overlap, self.default_share = self.sampler, None, task.old_share
        sampler.begin_task(task)
        new, old = task.new_classes, task.old_classes
        if sampler.inferred_share and new is not None and old is not None and (new & ~old).any():
            # Inferred inputs overlap a new class's rows, so they must not outweigh the new rows.
            # Features overlap less, and there an old class may weigh as much as a new one.
            odds = min(float(old.sum() / new.sum()), _MOST_ODDS) if task.inputs_are_features else 1
            self.default_share = min(task.old_share, odds / (odds + sampler.inferred_share))
            guessed = None if task.inputs_are_features else sampler.inferred_classes
            if sampler.doubt and guessed is not None and task.heads is None:
                absent = guessed & ~new
                self.overlap = OverlapLabels(task, absent, sampler.doubt) if absent.any() else None
        self.lookalikes = lookalikes_for(task, sampler)
        if type(self).after_step is None:  # set only where needed, as it bars the fused engine
            self.after_step = hold_inferred(task, sampler)
        if self.points is not None:
            self.fixed_inputs, self._fixed_outputs = self._draw(task, self.points), None

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        share = self.default_share if self.share is None else self.share
        if self.fixed_inputs is None:
            drawn = self.sampler.draw(task, batch)
        else:
            chosen = draw_evenly(len(self.fixed_inputs), len(batch))
            drawn = self.fixed_inputs[chosen]
        inputs, outputs = drawn if drawn is batch.inputs else task.augment(drawn), None
        batch, inputs = self.sampler.blurred(batch, inputs)
        if self.fixed_inputs is not None and inputs is drawn:  # the teacher need answer only once
            if self._fixed_outputs is None:
                self._fixed_outputs = task.old_outputs(self.fixed_inputs)
            outputs = self._fixed_outputs[chosen]
        if self.lookalikes:
            batch = mixed_with(batch, self.lookalikes)
        labelled = partial(self.overlap.labelled, task) if self.overlap else task.labelled
        return [labelled(batch, 1 - share), *task.distilled(inputs, share, outputs)]

    def end_task(self, task: Task) -> None:
        self.fixed_inputs = self._fixed_outputs = None
        if not task.is_trial:  # a sketch can cost as much as the training
            self.sampler.end_task(task)

    def pictures(self, task: Task) -> dict[str, Tensor]:
        return {"samples": self._draw(task, _PICTURES)}

    def _draw(self, task: Task, count: int) -> Tensor:
        return self.sampler.draw(task, task.rows[draw_evenly(len(task.rows), count)])
