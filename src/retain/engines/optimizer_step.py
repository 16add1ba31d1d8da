"""The optimiser's step without its Python bookkeeping, which dwarfs a small model's update."""

from collections.abc import Callable

import torch
from torch.optim import Optimizer

from retain.engines.adam import Adam
from retain.engines.limits import optimizer_has_hooks, why_not_plain_sgd

_ADAMS = (Adam, torch.optim.Adam, torch.optim.AdamW)
_NEGLIGIBLE_MOMENT = 1e-30


def fast_step(optimizer: Optimizer) -> Callable[[], object]:
    """The kernel call of plain SGD or fused Adam, or else `optimizer.step`."""
    group, *other_groups = optimizer.param_groups
    parameters, add = group["params"], torch._foreach_add_
    weights = [p.detach() for p in parameters]
    if why_not_plain_sgd(optimizer) is None:
        return lambda: add(weights, [p.grad for p in parameters], alpha=-group["lr"])
    is_adam = type(optimizer) in _ADAMS and group["fused"] and not group["amsgrad"]
    if not is_adam or other_groups or optimizer_has_hooks(optimizer):
        return optimizer.step
    kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    ones = [p.new_ones(()) for p in weights]  # adding a Python number makes a tensor each time
    for p in parameters:  # as `optimizer.step` would, which imports the compiler
        zeros = {key: torch.zeros_like(p) for key in ("exp_avg", "exp_avg_sq")}
        optimizer.state[p] = optimizer.state[p] or {"step": p.new_zeros(()), **zeros}
    means, squares, counts = (
        [optimizer.state[p][key] for p in parameters] for key in ("exp_avg", "exp_avg_sq", "step")
    )

    def step() -> None:
        beta1, beta2 = group["betas"]
        add(counts, ones)
        options = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        gradients = [p.grad for p in parameters]
        kernel(weights, gradients, means, squares, [], counts, beta1=beta1, beta2=beta2, **options)

    return step


def drop_denormal_moments(optimizer: Optimizer) -> None:
    """A dead unit's mean gradient would decay into denormal numbers, which slow a CPU down."""
    for state in optimizer.state.values():
        if "exp_avg" in state:
            torch.hardshrink(state["exp_avg"], _NEGLIGIBLE_MOMENT, out=state["exp_avg"])
