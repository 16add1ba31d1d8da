"""The reference engine: plain PyTorch, for any module, loss, optimiser and device."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from retain.core.features import Step, outputs_and_features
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
            loss = self.loss(step_terms)
            (job.distributed_backward or Tensor.backward)(loss)
            if job.before_step:
                job.before_step()
            job.optimizer.step()
            job.finish_step(number, evaluation)
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    def loss(self, terms: Sequence[Term]) -> Tensor:
        """One step's terms, with the strategy's losses on the features and the parameters."""
        job, extras = self.job, []

        def forward(inputs: Tensor) -> Tensor:
            bf16 = job.precision == "bf16"
            with torch.autocast(inputs.device.type, torch.bfloat16) if bf16 else nullcontext():
                if not job.step_loss:
                    return job.model(inputs).float()
                outputs, features = outputs_and_features(job.model, inputs)
            extras.append(job.step_loss(Step.of(terms, outputs.float(), features.float())))
            return outputs.float()

        loss = total_loss(forward, terms)
        if job.penalty:
            extras.append(job.penalty(job.model))
        return sum((extra for extra in extras if extra is not None), loss)
