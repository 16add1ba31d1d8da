"""A step's forward and backward pass, which leave each parameter's gradient in `.grad`."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from retain.engines.base import Job
from retain.engines.plain import plain_layers
from retain.engines.slopes import Slopes
from retain.models.mlp import ACTIVATIONS, MLP

# Takes the inputs, the chunk's slopes and the step's part of their tables. Returns the outputs,
# and the penalty if there is one.
Passes = Callable[[Tensor, Slopes, Sequence[Tensor]], tuple[Tensor, Tensor | None]]

_aten = torch.ops.aten
_TIMES_SLOPE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda errors, values: _aten.threshold_backward.default(errors, values, 0),
    "sigmoid": _aten.sigmoid_backward.default,
    "tanh": _aten.tanh_backward.default,
    "identity": lambda errors, _: errors,
}


def passes_for(job: Job) -> Passes:
    layers = None if job.distributed_backward else plain_layers(job.model)
    return _WrittenOut(job, layers) if layers and job.precision == "32" else _Recorded(job)


class _Recorded:
    """Any module, through PyTorch's autograd."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.parameters = [p for group in job.optimizer.param_groups for p in group["params"]]

    @torch.enable_grad()
    def __call__(
        self, inputs: Tensor, slopes: Slopes, rows: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        job = self.job
        for parameter in self.parameters:
            parameter.grad = None
        with (
            # A CUDA graph must not capture the cache of cast weights.
            torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False)
            if job.precision == "bf16"
            else nullcontext()
        ):
            outputs = job.model(inputs.clone()).float()  # a model may write into its inputs
        values = outputs.detach()
        gradient = slopes.at(values, rows)
        penalty = job.penalty(job.model) if job.penalty else None
        if penalty is None and not job.distributed_backward:
            outputs.backward(gradient)
        else:
            same_gradient = (outputs * gradient).sum() + (0 if penalty is None else penalty)
            (job.distributed_backward or Tensor.backward)(same_gradient)
        return values, penalty


class _WrittenOut:
    """An MLP without a recorded graph, which costs more than a small step's arithmetic."""

    def __init__(self, job: Job, layers: Sequence[tuple[nn.Linear, str]]) -> None:
        self.job, self.model = job, job.model
        self.is_raw = isinstance(job.model, MLP) and job.model.error_rule == "raw"
        self.gradients = [(p, torch.empty_like(p)) for p in self.model.parameters()]
        self.layers = [(layer.weight, layer.bias, name) for layer, name in layers]

    def __call__(
        self, inputs: Tensor, slopes: Slopes, rows: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        for parameter, gradient in self.gradients:
            parameter.grad = gradient
        values = [inputs.flatten(1)]
        for weight, bias, name in self.layers:
            values.append(ACTIVATIONS[name](torch.nn.functional.linear(values[-1], weight, bias)))
        outputs = values[-1]
        errors = slopes.at(outputs, rows)
        for weight, bias, name in reversed(self.layers):
            deltas = _TIMES_SLOPE[name](errors, values.pop())
            torch.mm(deltas.t(), values[-1], out=weight.grad)
            if bias is not None:
                torch.sum(deltas, 0, out=bias.grad)
            if len(values) > 1:
                errors = torch.mm(errors if self.is_raw else deltas, weight)
        penalty = None
        if self.job.penalty:
            with torch.enable_grad():
                if (penalty := self.job.penalty(self.model)) is not None:
                    penalty.backward()
        return outputs, penalty
