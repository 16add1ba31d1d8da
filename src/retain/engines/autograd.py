"""The engine for any module, loss and optimiser."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from retain.core.networks import outputs_of
from retain.core.terms import Term
from retain.engines.base import Job, Watch, distinct_inputs
from retain.engines.cuda_graph import GraphedSteps, Step, can_capture
from retain.engines.passes import passes_for
from retain.engines.slopes import Slopes
from retain.engines.stepper import Stepper


class Autograd:
    """No step reads a tensor's value, so a GPU never waits for the host inside a chunk."""

    name = "autograd"

    def __init__(self, job: Job) -> None:
        self.job, self.passes, self.stepper = job, passes_for(job), Stepper(job.optimizer)
        device = self.stepper.parameters[0].device
        is_graphed = device.type == "cuda" and self.stepper.is_direct
        self.graphed = GraphedSteps(device) if is_graphed else None

    @torch.no_grad()
    def run(self, terms: Sequence[Term], batch_size: int, watch: Watch | None = None) -> Tensor:
        job = self.job
        sources, places = distinct_inputs(terms)
        slopes, count = Slopes(terms, places, batch_size), len(sources)
        penalties: list[Tensor] = []

        def step(tensors: Sequence[Tensor]) -> Tensor:
            inputs = torch.cat(list(tensors[:count])) if count > 1 else tensors[0]
            outputs, penalty = self.passes(inputs, slopes, tensors[count:])
            if penalty is not None:
                penalties.append(penalty.detach())
            self.stepper()
            if job.after_step:
                with torch.enable_grad():
                    job.after_step(job.model)
            if job.average:
                job.average.update()
            return outputs

        take: Step = step
        if self.graphed and can_capture(job, terms, batch_size):
            take = partial(self.graphed.take, step, (slopes.names, self.stepper.group["lr"]))
        tables = [*(rows.unflatten(0, (-1, batch_size)) for rows in sources), *slopes.tables]
        stops, outputs = set(watch.stops if watch else ()), []
        serve = job.average.outputs if job.average else partial(outputs_of, job.model)
        for number, tensors in enumerate(zip(*tables, strict=True), 1):
            outputs.append(take(tensors))
            if watch and number in stops:
                with watch.timed():
                    watch.record(number, serve(watch.inputs))
        self.stepper.drop_faded_moments()
        loss = slopes.mean_loss(torch.stack(outputs))
        return loss + torch.stack(penalties).sum() / len(outputs) if penalties else loss
