"""The network's outputs on a test set at many points of a chunk, rebuilt from the steps' trace.

Between two close points the first layer moves by a low rank, so its sums over the test set are
updated where a fresh evaluation would compute them again. They start afresh with each chunk.
"""

from bisect import bisect_right

from torch import Tensor
from torch.nn import functional

from retain.engines.base import Job, Watch
from retain.engines.fused.forward import finish_forward
from retain.engines.fused.layout import Network, padded
from retain.engines.fused.moves import Adder, Factors, Moving, add_to_matrix
from retain.engines.fused.products import add_to_panels
from retain.engines.fused.vectors import LANES


class Replay:
    """Follows one chunk with copies of the parameters, so that training never waits for it."""

    def __init__(self, job: Job, network: Network, watch: Watch, step_rows: int) -> None:
        self.network, self.watch, self.step_rows = network, watch, step_rows
        self.inputs = watch.inputs.flatten(1)
        self.steps_done = 0
        weights = [parameter.detach().clone() for parameter in job.model.parameters()]
        averages = [mean.clone() for mean in job.average.means] if job.average else []
        units, features = weights[0].shape
        rows_a_stop = watch.stops[-1] * step_rows / len(watch.stops)
        self.is_dense = rows_a_stop * (units + features) < units * features
        adders: list[Adder] = [add_to_matrix] * len(weights)
        if self.is_dense:
            adders[0] = _add_to_sums
            for tensors in filter(None, (weights, averages)):
                tensors[0] = self._first_sums(tensors[0])
        self.moving = Moving(weights, averages, job.average.decay if job.average else 0, adders)
        self.served = averages or weights

    def follow(self, factors: Factors, steps: int) -> None:
        """Go through the chunk's next `steps`, and record at each stop among them."""
        start, stops = self.steps_done, self.watch.stops
        if start >= stops[-1]:
            return
        if self.is_dense:
            (deltas, inputs), *later = factors
            factors = [(deltas, self._overlaps(inputs)), *later]
        for stop in stops[bisect_right(stops, start) : bisect_right(stops, start + steps)]:
            self._move(factors, start, stop)
            self.watch.record(stop, self._outputs())
        self._move(factors, start, start + steps)

    def _move(self, factors: Factors, start: int, stop: int) -> None:
        if stop > self.steps_done:
            rows = slice(*((step - start) * self.step_rows for step in (self.steps_done, stop)))
            self.moving.move([(d[rows], x[rows]) for d, x in factors], stop - self.steps_done)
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
        network, served = self.network, self.served
        first, *later = served[:: 1 + network.has_bias]
        sums = first if self.is_dense else self._first_sums(first)
        biases = served[1::2] if network.has_bias else []
        outputs = finish_forward(network, sums, later, biases, self.watch.winner_only)
        return outputs[: len(self.inputs)]


def _add_to_sums(sums: Tensor, deltas: Tensor, overlaps: Tensor) -> None:
    add_to_panels(sums.numpy(), deltas.contiguous().numpy(), overlaps.numpy())
