"""The network's outputs on a test set at many points of a chunk, rebuilt from the steps' trace.

Between two close points the first layer moves by a low rank, so its sums over the test set are
updated where a fresh evaluation would compute them again. They start afresh with each chunk.
"""

from bisect import bisect_right

from torch import Tensor
from torch.nn import functional

from retain.engines.base import Evaluation, Job
from retain.engines.fused.compiling import LANES
from retain.engines.fused.forward import finish_forward
from retain.engines.fused.layout import Network, padded
from retain.engines.fused.updates import add_update, move_ema


class Evaluator:
    """Repeats a chunk's updates on copies of the parameters, so that evaluating changes no step."""

    def __init__(self, job: Job, network: Network, evaluation: Evaluation, step_rows: int) -> None:
        self.network, self.evaluation, self.step_rows = network, evaluation, step_rows
        self.inputs = evaluation.inputs.flatten(1)
        self.steps_done = 0
        weights = [parameter.detach().clone() for parameter in job.model.parameters()]
        means = [mean.clone() for mean in job.ema.means] if job.ema else []
        units, features = weights[0].shape
        rows_a_stop = evaluation.stops[-1] * step_rows / len(evaluation.stops)
        self.is_dense = rows_a_stop * (units + features) < units * features
        if self.is_dense:
            for tensors in filter(None, (weights, means)):
                tensors[0] = self._first_sums(tensors[0])
        self.weights, self.means, self.ema = weights, means, job.ema

    def follow(self, factors: list[tuple[Tensor, Tensor]], steps: int) -> None:
        """Go through the chunk's next `steps`, and record at each stop among them."""
        start, stops = self.steps_done, self.evaluation.stops
        if start >= stops[-1]:
            return
        if self.is_dense:
            (deltas, inputs), *later = factors
            factors = [(deltas, self._overlaps(inputs)), *later]
        for stop in stops[bisect_right(stops, start) : bisect_right(stops, start + steps)]:
            self._move(factors, start, stop)
            self.evaluation.record(stop, self._outputs())
        self._move(factors, start, start + steps)

    def _move(self, factors: list[tuple[Tensor, Tensor]], start: int, stop: int) -> None:
        if stop > self.steps_done:
            rows = slice(*((step - start) * self.step_rows for step in (self.steps_done, stop)))
            for number, (deltas, inputs) in enumerate(factors):
                update = self.weights[number], deltas[rows], inputs[rows]
                if self.ema:
                    move_ema(self.means[number], *update, self.ema.decay, stop - self.steps_done)
                add_update(*update)
            self.steps_done = stop

    def _overlaps(self, rows: Tensor) -> Tensor:
        """Each row's inner product with every test input, padded to whole vectors."""
        overlaps = rows @ self.inputs.T
        spare = padded(len(self.inputs)) - len(self.inputs)
        return functional.pad(overlaps, (0, spare)) if spare else overlaps

    def _first_sums(self, weight: Tensor) -> Tensor:
        """As panels [test rows / LANES, units, LANES]."""
        return self._overlaps(weight).unflatten(1, (-1, LANES)).transpose(0, 1).contiguous()

    def _outputs(self) -> Tensor:
        network, served = self.network, self.means or self.weights
        first, *later = served[:: 1 + network.has_bias]
        sums = first if self.is_dense else self._first_sums(first)
        biases = served[1::2] if network.has_bias else []
        outputs = finish_forward(network, sums, later, biases)
        return outputs[: len(self.inputs)]
