"""The fast path for small SGD steps on the MLP, as one compiled loop."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from typing import cast

import numpy as np
import torch
from torch import Tensor

from retain.core.terms import Term, check_terms, distinct_inputs
from retain.engines.base import Evaluation, Job
from retain.engines.fused.evaluation import Evaluator
from retain.engines.fused.layout import Network, Trace, aligned_zeros, rows_of_vectors
from retain.engines.fused.steps import Losses, Scratch, take_steps
from retain.engines.fused.updates import move_ema
from retain.engines.output_gradients import coefficients
from retain.models.mlp import MLP

# A longer block makes the first layer's products more efficient, and its correction dearer.
_BLOCK_ROWS = 30
_SPAN_ROWS = 480  # of one call of the kernel, whose trace should stay in the cache


class FusedEngine:
    name = "fused"

    def __init__(self, job: Job) -> None:
        self.job, self.model = job, cast(MLP, job.model)
        self.network = Network.like(self.model)
        self._buffers: dict[int, tuple[Trace, Scratch]] = {}

    @torch.no_grad()
    def run(
        self, terms: Sequence[Term], batch_size: int, evaluation: Evaluation | None = None
    ) -> Tensor:
        job, network = self.job, self.network
        check_terms(terms, len(terms[0].inputs), network.widths[-1])  # the kernels check no bounds
        sources, places = distinct_inputs(terms)
        table = torch.stack([coefficients(term, batch_size) for term in terms]).numpy()
        losses = Losses(
            table, np.array([t.loss == "cross_entropy" for t in terms]), np.array(places)
        )
        rate = float(job.optimizer.param_groups[0]["lr"])
        steps, step_rows = len(sources[0]) // batch_size, batch_size * len(sources)
        block_steps, span_steps = _steps_of_block_and_span(step_rows)
        trace, scratch = self._buffers_for(step_rows)
        features = network.first.shape[1]
        sources = [rows.reshape(steps, batch_size, features) for rows in sources]
        inputs = torch.from_numpy(trace.inputs)[:, :features]
        inputs = inputs.unflatten(0, (span_steps, len(sources), batch_size))

        evaluator = None
        if evaluation:
            with evaluation.timed():
                evaluator = Evaluator(job, network, evaluation, step_rows)
        pairs, loss = network.pairs(self.model), 0.0
        for parameter, mirror in pairs:
            mirror.copy_(parameter)
        for start in range(0, steps, span_steps):
            count = min(span_steps, steps - start)
            for place, rows in enumerate(sources):
                inputs[:count, place] = rows[start : start + count]
            loss += take_steps(
                network, trace, scratch, losses, start, count, block_steps, batch_size, rate
            )
            if job.ema:
                factors = trace.factors(network, count * step_rows)
                moving = zip(job.ema.means, self.model.parameters(), factors, strict=True)
                for mean, before, pair in moving:
                    move_ema(mean, before, *pair, job.ema.decay, count)
            if job.ema or start + count == steps:
                for parameter, mirror in pairs:
                    parameter.copy_(mirror)
            if evaluator:
                with evaluator.evaluation.timed():
                    evaluator.follow(trace.factors(network, count * step_rows), count)
        return torch.tensor(loss / steps)

    def _buffers_for(self, step_rows: int) -> tuple[Trace, Scratch]:
        if step_rows not in self._buffers:
            network, layers = self.network, len(self.network.widths)
            block_steps, span_steps = _steps_of_block_and_span(step_rows)
            scratch = Scratch(
                rows_of_vectors(step_rows, network.columns[-1]),
                aligned_zeros(step_rows, block_steps * step_rows),
                np.zeros((layers, network.widths.max() + 4), np.uint32),
                np.zeros(layers, np.int64),
            )
            self._buffers[step_rows] = Trace.of(network, span_steps * step_rows), scratch
        return self._buffers[step_rows]


def _steps_of_block_and_span(step_rows: int) -> tuple[int, int]:
    block_steps = max(1, _BLOCK_ROWS // step_rows)
    return block_steps, block_steps * max(1, _SPAN_ROWS // (block_steps * step_rows))


@cache
def load_kernels() -> None:
    """Compile the kernels, or read them from Numba's cache, by running a toy problem."""
    with torch.random.fork_rng(devices=[]):
        model = MLP([4], 4).float()
    rows = torch.zeros(2, 4, dtype=torch.float32)
    engine = FusedEngine(Job(model, torch.optim.SGD(model.parameters())))
    engine.run([Term(rows, rows)], 1, Evaluation(rows, [1, 2], lambda *_: None, nullcontext))
