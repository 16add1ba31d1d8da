"""The optimiser's step without its Python bookkeeping, which dwarfs a small model's update."""

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer

from retain.engines.plain import optimizer_has_hooks, why_not_plain_sgd

_NEGLIGIBLE_MOMENT = 1e-30


class Stepper:
    """Calls the kernel that plain SGD or fused Adam would. Any other optimiser steps as usual."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.group, *other_groups = optimizer.param_groups
        self.parameters: list[Tensor] = self.group["params"]
        self.is_sgd = why_not_plain_sgd(optimizer) is None
        self.is_direct = self.is_sgd or (
            type(optimizer) in (Adam, AdamW)
            and bool(self.group["fused"])
            and not (other_groups or self.group["amsgrad"] or optimizer_has_hooks(optimizer))
            and len({(p.device, p.dtype) for p in self.parameters}) == 1
        )
        self._ones: list[Tensor] = []  # adding a Python number makes a tensor each time
        self._moments: list[list[Tensor]] = []

    def __call__(self) -> None:
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        if not self.is_direct or len(gradients) < len(self.parameters):
            self.optimizer.step()
        elif self.is_sgd:
            torch._foreach_add_(self.parameters, gradients, alpha=-self.group["lr"])
        elif self._moments:
            self._adam(gradients)
        else:
            self.optimizer.step()  # which makes the state
            states = [self.optimizer.state[p] for p in self.parameters]
            self._moments = [[s[key] for s in states] for key in ("exp_avg", "exp_avg_sq", "step")]
            self._ones = [torch.ones_like(state["step"]) for state in states]

    def drop_faded_moments(self) -> None:
        """A dead unit's mean gradient would decay into denormal numbers, which slow a CPU down."""
        for mean in self._moments[0] if self._moments and self.parameters[0].is_cpu else ():
            torch.hardshrink(mean, _NEGLIGIBLE_MOMENT, out=mean)

    def _adam(self, gradients: list[Tensor]) -> None:
        group, (means, squares, steps) = self.group, self._moments
        torch._foreach_add_(steps, self._ones)
        update = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
        update(
            self.parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            lr=group["lr"],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            amsgrad=False,
            maximize=group["maximize"],
        )
