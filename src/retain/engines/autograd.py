"""The engine for any module, loss and optimiser."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from retain.engines.base import Job, Watch
from retain.models.tools import outputs_of
from retain.terms import Term, row_losses


class Autograd:
    name = "autograd"

    def __init__(self, job: Job) -> None:
        self.job = job

    def run(self, terms: Sequence[Term], batch_size: int, watch: Watch | None = None) -> Tensor:
        job = self.job
        sources = {id(term.inputs): term.inputs for term in terms}
        places = [list(sources).index(id(term.inputs)) for term in terms]
        inputs = torch.cat([rows.unflatten(0, (-1, batch_size)) for rows in sources.values()], 1)
        stops = set(watch.stops) if watch else set()
        total = torch.zeros((), device=inputs.device)
        for step, step_inputs in enumerate(inputs):
            rows = slice(step * batch_size, (step + 1) * batch_size)
            with torch.autocast(inputs.device.type, torch.bfloat16, job.precision == "bf16"):
                outputs = job.model(step_inputs).float().split(batch_size)
            loss = torch.zeros((), device=inputs.device)
            for term, place in zip(terms, places, strict=True):
                classes, weight = term.classes, term.weight
                if classes is not None and classes.ndim == 2:
                    classes = classes[rows]
                if isinstance(weight, Tensor):
                    weight = weight[rows]
                losses = row_losses(term.loss, outputs[place], term.targets[rows], classes)
                loss = loss + (weight * losses).mean()
            if job.penalty and (penalty := job.penalty(job.model)) is not None:
                loss = loss + penalty
            job.optimizer.zero_grad()
            (job.distributed_backward or Tensor.backward)(loss)
            job.optimizer.step()
            if job.after_step:
                job.after_step(job.model)
            if job.average:
                job.average.update()
            total += loss.detach()
            if watch and step + 1 in stops:
                with watch.timed():
                    serve = job.average.outputs if job.average else partial(outputs_of, job.model)
                    watch.record(step + 1, serve(watch.inputs))
        return total / len(inputs)
