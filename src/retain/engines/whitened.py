"""Any engine, run in a whitened basis of the inputs."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from retain.core.errors import RetainError
from retain.core.terms import Term, distinct_inputs
from retain.core.whitening import Whitening
from retain.engines.base import Engine, Evaluation, Job
from retain.models.mlp import MLP


class Whitened:
    """Inputs times P^½ and first weights times P^−½ make the same network, but its SGD steps are
    multiplied by P. Between chunks the weights are in the ordinary basis.
    """

    def __init__(self, engine: Engine, job: Job, whitening: Whitening) -> None:
        self.engine, self.whitening, self.name = engine, whitening, engine.name
        first = _first_layer(job.model).weight
        self.matrices = [first.detach()]
        if job.ema and first.requires_grad:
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


def _first_layer(model: nn.Module) -> nn.Linear:
    container = model.layers if type(model) is MLP else model
    layers = container.children() if type(model) in (MLP, nn.Sequential) else ()
    first = next((layer for layer in layers if type(layer) is not nn.Flatten), None)
    if type(first) is not nn.Linear:
        raise RetainError("whitening needs the MLP, or an nn.Sequential that starts with nn.Linear")
    return first
