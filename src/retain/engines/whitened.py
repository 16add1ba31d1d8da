"""Learning rates that differ by direction, for any engine."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from retain.core.terms import Term, distinct_inputs
from retain.core.whitening import Whitening
from retain.engines.base import Engine, Evaluation, Job
from retain.engines.limits import plain_layers, why_not_mlp


class Whitened:
    """Inputs times P^½ and first weights times P^−½ make the same network, but its SGD steps are
    multiplied by P. Between chunks the weights are in the ordinary basis.
    """

    def __init__(self, engine: Engine, job: Job, whitening: Whitening) -> None:
        self.engine, self.whitening, self.name = engine, whitening, engine.name
        self.matrices = [whitening.layer.weight.detach()]
        if job.ema:
            self.matrices.append(job.ema.means[0])

    @torch.no_grad()
    def run(
        self, terms: Sequence[Term], batch_size: int, evaluation: Evaluation | None = None
    ) -> Tensor:
        sources, places = distinct_inputs(terms)
        sources = [self.whitening.apply(rows, 0.5) for rows in sources]
        terms = [replace(t, inputs=sources[place]) for t, place in zip(terms, places, strict=True)]
        if evaluation:
            with evaluation.timed():
                evaluation = replace(
                    evaluation, inputs=self.whitening.apply(evaluation.inputs, 0.5)
                )
        self._change_basis(-0.5)
        loss = self.engine.run(terms, batch_size, evaluation)
        self._change_basis(0.5)
        return loss

    def _change_basis(self, power: float) -> None:
        for matrix in self.matrices:
            matrix.copy_(self.whitening.apply(matrix, power))


def can_change_basis(job: Job, whitening: Whitening) -> bool:
    """Only if the model is a plain MLP that starts with the layer, and no hook sees the basis."""
    if job.penalty or job.before_step or job.after_step or why_not_mlp(job):
        return False
    return plain_layers(job.model)[0][0] is whitening.layer


def with_scaled_gradient(job: Job, whitening: Whitening) -> Job:
    """The same SGD steps for any model: the layer's gradient is multiplied by P before each."""

    def before_step() -> None:
        if (gradient := whitening.layer.weight.grad) is not None:
            gradient.copy_(whitening.apply(gradient, 1))
        if job.before_step:
            job.before_step()

    return replace(job, before_step=before_step, whitening=None)
