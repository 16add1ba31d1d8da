"""Which jobs each fast path gives the reference engine's result for."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn.modules import module as torch_module
from torch.optim import Optimizer
from torch.optim import optimizer as torch_optimizer

from retain.core.terms import Term
from retain.engines.base import Job
from retain.models.mlp import MLP

_ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.Sigmoid: "sigmoid", nn.Tanh: "tanh"}
_MODULE_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def why_not_mlp(job: Job) -> str | None:
    """Why the MLP engine cannot run this job, or None if it can."""
    layers, parameters = plain_layers(job.model), list(job.model.parameters())
    used = [p for layer, _ in layers for p in (layer.weight, layer.bias) if p is not None]
    trained = {p for group in job.optimizer.param_groups for p in group["params"]}
    is_float32 = all(p.dtype == torch.float32 and p.is_contiguous() for p in parameters)
    return _first_that_holds(
        (not layers, "the model is not retain's own MLP or a plain stack of linear layers"),
        (
            list(map(id, used)) != list(map(id, parameters)),
            "weights are tied, added or replaced",
        ),
        (_model_has_hooks(job.model), "the model has hooks"),
        (not all(p.requires_grad for p in parameters), "some parameters are frozen"),
        (not is_float32, "the parameters are not contiguous float32"),
        (trained != set(parameters), "the optimiser's parameters are not the model's"),
        (job.step_loss, "the strategy has a loss on the features"),
        (job.distributed_backward, "the run has several processes"),
        (job.precision != "32", "the precision is not float32"),
    )


def why_not_fused(job: Job, terms: Sequence[Term]) -> str | None:
    """Why the fused engine cannot run this job, or None if it can."""
    has_hooks = job.penalty or job.before_step or job.after_step
    reason = _first_that_holds(
        (type(job.model) is not MLP, "the model is not retain's own MLP"),
        (not all(p.is_cpu for p in job.model.parameters()), "the model is not on the CPU"),
        (has_hooks, "the strategy acts on the parameters at every step"),
        (any(callable(term.loss) for term in terms), "the strategy has its own loss function"),
    )
    return reason or why_not_mlp(job) or why_not_plain_sgd(job.optimizer)


def _first_that_holds(*reasons: tuple[object, str]) -> str | None:
    return next((reason for holds, reason in reasons if holds), None)


def plain_layers(model: nn.Module) -> list[tuple[nn.Linear, str]]:
    """Each layer and its activation if the model amounts to an MLP, and otherwise nothing."""
    # Exact types, since a subclass or a wrapped layer may compute anything.
    if type(model) is MLP and all(type(layer) is nn.Linear for layer in model.linears):
        return list(zip(model.linears, model.activations, strict=True))
    layers: list[tuple[nn.Linear, str]] = []
    for part in model if type(model) is nn.Sequential else [model]:
        if type(part) is nn.Linear:
            layers.append((part, "identity"))
        elif type(part) in _ACTIVATIONS and layers and layers[-1][1] == "identity":
            layers[-1] = layers[-1][0], _ACTIVATIONS[type(part)]
        elif type(part) is not nn.Flatten or layers or (part.start_dim, part.end_dim) != (1, -1):
            return []
    return layers


def why_not_plain_sgd(optimizer: Optimizer) -> str | None:
    if type(optimizer) is not torch.optim.SGD:
        return f"the optimiser is {type(optimizer).__name__}, not SGD"
    if len(optimizer.param_groups) > 1:
        return "the optimiser has several groups"
    for option in ("momentum", "weight_decay", "maximize"):
        if optimizer.param_groups[0][option]:
            return f"the optimiser has {option}"
    return "the optimiser has hooks" if optimizer_has_hooks(optimizer) else None


def _model_has_hooks(model: nn.Module) -> bool:
    return (
        any(getattr(torch_module, f"_global_{hooks}") for hooks in _MODULE_HOOKS)
        or any(getattr(part, f"_{hooks}") for part in model.modules() for hooks in _MODULE_HOOKS)
        or any("forward" in vars(part) for part in model.modules())
        or any(p._backward_hooks or p._post_accumulate_grad_hooks for p in model.parameters())
    )


def optimizer_has_hooks(optimizer: Optimizer) -> bool:
    return bool(
        optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or torch_optimizer._global_optimizer_pre_hooks
        or torch_optimizer._global_optimizer_post_hooks
        or "step" in vars(optimizer)  # as a scheduler leaves it
    )
