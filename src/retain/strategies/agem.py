"""Averaged gradient episodic memory (A-GEM), of Chaudhry et al. (2019)."""

import torch
from pydantic import PositiveInt

from retain.core.checks import checked
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import Term
from retain.strategies.replay import Replay


class AveragedGEM(Replay, plain_first_task=True):
    """g ← g − min(0, gᵀr / rᵀr) · r, where r is the gradient on `reference_rows` stored rows.

    The stored rows add no loss. They only remove the part of a gradient that would harm them.
    """

    protects_absent_classes = False

    @checked
    def __init__(
        self,
        buffer_per_class: PositiveInt = 100,
        buffer_size: PositiveInt | None = None,
        reference_rows: PositiveInt = 128,
    ) -> None:
        super().__init__(buffer_per_class=buffer_per_class, buffer_size=buffer_size)
        self.reference_rows = reference_rows

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        return [task.labelled(batch)]

    def before_step(self, task: Task) -> None:
        if task.old_model is None:
            return
        stored = self.stored(task, self.draw(self.reference_rows))
        reference = task.gradients([task.labelled(stored)])
        pairs = [(p.grad, r) for p, r in reference.items() if p.grad is not None]
        overlap = torch.stack([g.flatten() @ r.flatten() for g, r in pairs]).sum()
        length = torch.stack([r.flatten() @ r.flatten() for _, r in pairs]).sum()
        conflict = torch.where((overlap < 0) & (length > 0), overlap / length, 0)
        for g, r in pairs:
            g.addcmul_(r, conflict, value=-1)
        self.log("projected_steps", overlap < 0)
