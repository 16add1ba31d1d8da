"""Copying a user's model, whatever has been wrapped around it."""

import copy
import inspect
from types import MethodType

import torch
from torch import nn

from retain.core.errors import RetainError, one_line

_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)


def bare(model: nn.Module) -> nn.Module:
    """Without the wrappers of `torch.compile` and of parallel training."""
    if not isinstance(model, nn.Module):
        raise RetainError(f"the model should be a torch.nn.Module, not a {type(model).__name__}")
    if isinstance(model, torch.jit.ScriptModule):
        raise RetainError("a TorchScript model cannot be changed; pass the module it was made from")
    inner = model.module if isinstance(model, _PARALLEL) else getattr(model, "_orig_mod", model)
    return model if inner is model else bare(inner)


def copied(model: nn.Module) -> nn.Module:
    """A copy that shares nothing with the model."""
    if not any(parameter.requires_grad for parameter in bare(model).parameters()):
        raise RetainError("the model has no trainable parameters; see requires_grad_(True)")
    model = model.module if isinstance(model, _PARALLEL) else model
    try:
        duplicate = copy.deepcopy(model)
    except (RuntimeError, TypeError) as error:
        raise RetainError(f"the model cannot be copied: {one_line(error)}") from error
    for original, part in zip(model.modules(), duplicate.modules(), strict=True):
        # Functions are not copied, so a compiled `forward` would go on running the original.
        forward = vars(part).get("forward")
        if inspect.isfunction(forward) and forward is vars(original)["forward"]:
            method = inspect.unwrap(forward, stop=inspect.ismethod)
            if getattr(method, "__self__", None) is not original:
                raise RetainError(
                    f"the forward of {type(part).__name__} has been replaced by a function, which "
                    "would not train in a copy; define it in a subclass"
                )
            part.forward = MethodType(method.__func__, part)
    return duplicate
