"""The fast path for MLPs: backpropagation written out, with any loss and optimiser.

On a small network, recording autograd's graph costs more than the step's arithmetic.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from retain.core.terms import Term, distinct_inputs
from retain.engines.base import Evaluation, Job
from retain.engines.limits import plain_layers
from retain.engines.optimizer_step import drop_denormal_moments, fast_step
from retain.engines.output_gradients import AutogradLoss, ClosedFormLoss
from retain.models.mlp import ACTIVATIONS, MLP


class MLPEngine:
    name = "mlp"

    def __init__(self, job: Job) -> None:
        self.job, self.optimizer_step = job, fast_step(job.optimizer)
        self.is_raw = isinstance(job.model, MLP) and job.model.error_rule == "raw"
        self.gradients = [(p, torch.empty_like(p)) for p in job.model.parameters()]
        # Each takes the gradient at an activation's output, and that output.
        relu_backward = torch.ops.aten.threshold_backward.default
        backward: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
            "relu": lambda errors, values: relu_backward(errors, values, 0),
            "sigmoid": torch.ops.aten.sigmoid_backward.default,
            "tanh": torch.ops.aten.tanh_backward.default,
            "identity": lambda errors, _: errors,
        }
        self.layers = [
            (layer.weight, layer.bias, ACTIVATIONS[name], backward[name])
            for layer, name in plain_layers(job.model)
        ]

    @torch.no_grad()
    def run(
        self, terms: Sequence[Term], batch_size: int, evaluation: Evaluation | None = None
    ) -> Tensor:
        job, penalties = self.job, []
        is_custom = any(callable(term.loss) for term in terms)
        loss = (AutogradLoss if is_custom else ClosedFormLoss)(terms, batch_size)
        sources = [
            rows.reshape(len(rows) // batch_size, batch_size, -1)
            for rows in distinct_inputs(terms)[0]
        ]
        steps = torch.cat(sources, 1) if len(sources) > 1 else sources[0]
        for number, inputs in enumerate(steps, 1):
            self._backpropagate(inputs, loss.next_gradient)
            if job.penalty:
                with torch.enable_grad():
                    if (penalty := job.penalty(job.model)) is not None:
                        penalty.backward()
                        penalties.append(penalty.detach())
            if job.before_step:
                job.before_step()
            self.optimizer_step()
            job.finish_step(number, evaluation)
        drop_denormal_moments(job.optimizer)
        return loss.mean() + sum(penalties) / len(steps)

    def _backpropagate(self, inputs: Tensor, loss: Callable[[Tensor], Tensor]) -> None:
        """Fill every parameter's `.grad`. `loss` maps the outputs to the gradient there."""
        for parameter, gradient in self.gradients:
            parameter.grad = gradient
        values = [inputs]
        for weight, bias, activation, _ in self.layers:
            values.append(activation(functional.linear(values[-1], weight, bias)))
        errors = loss(values[-1])
        for weight, bias, _, backward in reversed(self.layers):
            deltas = backward(errors, values.pop())
            torch.mm(deltas.t(), values[-1], out=weight.grad)
            if bias is not None:
                torch.sum(deltas, 0, out=bias.grad)
            if len(values) > 1:
                errors = torch.mm(errors if self.is_raw else deltas, weight)
