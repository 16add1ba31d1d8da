"""The reference engine: plain PyTorch, for any module, loss, optimiser and device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from retain.core.terms import Term, split_into_steps, total_loss
from retain.engines.base import Evaluation, Job


class ReferenceEngine:
    name = "autograd"

    def __init__(self, job: Job) -> None:
        self.job = job

    @torch.enable_grad()
    def run(
        self, terms: Sequence[Term], batch_size: int, evaluation: Evaluation | None = None
    ) -> Tensor:
        job, losses = self.job, []
        for number, step_terms in enumerate(split_into_steps(terms, batch_size), 1):
            job.optimizer.zero_grad()
            loss = total_loss(self._forward, step_terms)
            if job.penalty and (penalty := job.penalty(job.model)) is not None:
                loss = loss + penalty
            (job.distributed_backward or Tensor.backward)(loss)
            job.optimizer.step()
            job.finish_step(number, evaluation)
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    def _forward(self, inputs: Tensor) -> Tensor:
        if self.job.precision == "32":
            return self.job.model(inputs)
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return self.job.model(inputs).float()
