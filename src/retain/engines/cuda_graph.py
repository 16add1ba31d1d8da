"""Small steps on a GPU, replayed as one CUDA graph in place of dozens of kernel launches."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor, nn

from retain.core.terms import Term
from retain.engines.base import Job
from retain.engines.plain import model_has_hooks
from retain.models.mlp import MLP

Step = Callable[[Sequence[Tensor]], Tensor]

_WARM_UP_STEPS = 3
_LARGEST_STEP = 2**20  # input values; past this, launches cost little and a graph's memory much
# Layers that draw no random numbers and never branch on a tensor's value.
_STATIC_LAYERS = {
    *(MLP, nn.Sequential, nn.ModuleList, nn.Identity, nn.Flatten, nn.Linear, nn.Conv2d),
    *(nn.ReLU, nn.Sigmoid, nn.Tanh, nn.GELU, nn.MaxPool2d, nn.AvgPool2d, nn.LayerNorm),
}


def can_capture(job: Job, terms: Sequence[Term], batch_size: int) -> bool:
    """A replay runs no Python, so the step must hold none of the user's."""
    return (
        not (job.penalty or job.after_step or job.distributed_backward)
        and not any(callable(term.loss) for term in terms)
        and all(type(part) in _STATIC_LAYERS for part in job.model.modules())
        and not model_has_hooks(job.model)
        and terms[0].inputs[:batch_size].numel() <= _LARGEST_STEP
    )


class GraphedSteps:
    """Warms up on the first real steps, so that each step is still taken exactly once."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream: torch.cuda.Stream | None = None
        self._key: Hashable = None
        self._warm_steps = 0
        self._inputs: list[Tensor] = []
        self._replay: Callable[[], Tensor] | None = None

    def take(self, step: Step, key: Hashable, tensors: Sequence[Tensor]) -> Tensor:
        """`step(tensors)`. `key` holds all else that the step depends on, such as the rate."""
        key = key, tuple(tensor.shape for tensor in tensors)
        if key != self._key:
            self._key, self._warm_steps, self._replay = key, 0, None
        if self._warm_steps < _WARM_UP_STEPS:
            self._warm_steps += 1
            return self.warm_up(lambda: step(tensors))
        if self._replay is None:
            self._inputs = inputs = [torch.empty_like(tensor) for tensor in tensors]
            self._replay = self.capture(lambda: step(inputs))
        torch._foreach_copy_(self._inputs, list(tensors))
        return self._replay().clone()

    def warm_up(self, work: Callable[[], Tensor]) -> Tensor:
        """Capture needs the libraries' workspaces to exist already, on its own side stream."""
        main = torch.cuda.current_stream(self.device)
        self._stream = side = self._stream or torch.cuda.Stream(self.device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            outputs = work()
        main.wait_stream(side)
        return outputs.clone()

    def capture(self, work: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Record `work` without doing it. Each replay overwrites the same outputs."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            outputs = work()

        def replay() -> Tensor:
            graph.replay()
            return outputs

        return replay
