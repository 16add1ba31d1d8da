"""Whether a model or an optimiser does only what its class says, so that a shortcut is safe."""

import torch
from torch import nn
from torch.nn.modules import module as torch_module
from torch.optim import Optimizer
from torch.optim import optimizer as torch_optimizer

from retain.models.mlp import MLP

_ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.Sigmoid: "sigmoid", nn.Tanh: "tanh"}
_MODULE_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def why_not_plain_mlp(model: nn.Module) -> str | None:
    # A subclass or a wrapped layer may compute anything.
    if type(model) is not MLP or any(type(layer) is not nn.Linear for layer in model.linears):
        return "the model is not retain's own MLP"
    kinds = ("weight",) if model.linears[0].bias is None else ("weight", "bias")
    expected = [f"layers.{n}.{kind}" for n in range(len(model.linears)) for kind in kinds]
    if [name for name, _ in model.named_parameters()] != expected:
        return "the model's parameters have been tied, added or replaced"
    return _why_not_plain(model)


def plain_layers(model: nn.Module) -> list[tuple[nn.Linear, str]] | None:
    """Each layer and its activation, of the MLP or of an `nn.Sequential` that amounts to one."""
    layers: list[tuple[nn.Linear, str]]
    if type(model) is MLP:
        layers = list(zip(model.linears, model.activations, strict=True))
        return None if why_not_plain_mlp(model) else layers
    if type(model) is not nn.Sequential or _why_not_plain(model):
        return None
    layers = []
    for part in model:
        if type(part) is nn.Linear:
            layers.append((part, "identity"))
        elif type(part) in _ACTIVATIONS and layers and layers[-1][1] == "identity":
            layers[-1] = layers[-1][0], _ACTIVATIONS[type(part)]
        elif type(part) is not nn.Flatten or layers or (part.start_dim, part.end_dim) != (1, -1):
            return None
    used = [id(p) for layer, _ in layers for p in (layer.weight, layer.bias) if p is not None]
    return layers if layers and used == list(map(id, model.parameters())) else None


def _why_not_plain(model: nn.Module) -> str | None:
    if model_has_hooks(model):
        return "the model has hooks"
    if not all(p.requires_grad for p in model.parameters()):
        return "some parameters are frozen"
    if not all(p.dtype == torch.float32 and p.is_contiguous() for p in model.parameters()):
        return "the parameters are not contiguous float32"
    return None


def why_not_plain_sgd(optimizer: Optimizer) -> str | None:
    if type(optimizer) is not torch.optim.SGD:
        return f"the optimiser is {type(optimizer).__name__}, not SGD"
    if len(optimizer.param_groups) > 1:
        return "the optimiser has several groups"
    for option in ("momentum", "weight_decay", "maximize"):
        if optimizer.param_groups[0][option]:
            return f"the optimiser has {option}"
    return "the optimiser has hooks" if optimizer_has_hooks(optimizer) else None


def model_has_hooks(model: nn.Module) -> bool:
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
