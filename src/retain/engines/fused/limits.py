"""Where the fused engine gives the same result as autograd, and where it is the faster one."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn.modules import module as torch_module
from torch.optim import optimizer as torch_optimizer

from retain.engines.base import Job, distinct_inputs
from retain.models.mlp import MLP
from retain.terms import Term

_MODULE_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")

# Autograd's fixed cost for each layer of a step, as a number of multiplications.
_LAYER_OVERHEAD = 2e6


def obstacle(job: Job, terms: Sequence[Term]) -> str | None:
    """Why the fused engine cannot run this job, or None if it can."""
    if job.penalty or job.after_step:
        return "the strategy acts on the parameters at every step"
    if job.distributed_backward:
        return "it runs in one process"
    if any(callable(term.loss) for term in terms):
        return "the strategy has a loss function of its own"
    if job.precision != "32":
        return "it computes in float32"
    return _model_obstacle(job.model) or _optimizer_obstacle(job)


def is_faster(job: Job, terms: Sequence[Term], batch_size: int) -> bool:
    """Large steps are matrix products already, which BLAS does better, and on every thread."""
    first, *later = (p.numel() for p in job.model.parameters() if p.ndim == 2)
    rows = batch_size * len(distinct_inputs(terms)[0])
    fused, by_blas = 2 * first + 6 * sum(later), (2 * first + 3 * sum(later))
    extra = rows * (fused - by_blas / torch.get_num_threads())
    return extra < _LAYER_OVERHEAD * (1 + len(later))


def _model_obstacle(model: nn.Module) -> str | None:
    # A subclass, a wrapped layer or a hook may compute anything.
    if type(model) is not MLP or any(type(layer) is not nn.Linear for layer in model.linears):
        return "the model is not retain's own MLP"
    parameters = list(model.parameters())
    each_layers = ("weight",) if model.linears[0].bias is None else ("weight", "bias")
    expected = [f"layers.{n}.{name}" for n in range(len(model.linears)) for name in each_layers]
    if [name for name, _ in model.named_parameters()] != expected:
        return "the model's parameters have been tied, added or replaced"
    if _has_hooks(model):
        return "the model has hooks"
    if not all(p.requires_grad for p in parameters):
        return "some parameters are frozen"
    if not all(p.is_cpu and p.dtype == torch.float32 and p.is_contiguous() for p in parameters):
        return "it needs contiguous float32 parameters on the CPU"
    return None


def _has_hooks(model: nn.Module) -> bool:
    return (
        any(getattr(torch_module, f"_global_{hooks}") for hooks in _MODULE_HOOKS)
        or any(getattr(part, f"_{hooks}") for part in model.modules() for hooks in _MODULE_HOOKS)
        or any("forward" in vars(part) for part in model.modules())
        or any(p._backward_hooks or p._post_accumulate_grad_hooks for p in model.parameters())
    )


def _optimizer_obstacle(job: Job) -> str | None:
    optimizer = job.optimizer
    if type(optimizer) is not torch.optim.SGD:
        return f"it takes plain SGD, not {type(optimizer).__name__}"
    group, *others = optimizer.param_groups
    if others or {*map(id, group["params"])} != {*map(id, job.model.parameters())}:
        return "it trains all parameters at one rate"
    for option in ("momentum", "weight_decay", "maximize"):
        if group[option]:
            return f"it takes plain SGD, without {option}"
    hooks = (
        optimizer._optimizer_step_pre_hooks,
        optimizer._optimizer_step_post_hooks,
        torch_optimizer._global_optimizer_pre_hooks,
        torch_optimizer._global_optimizer_post_hooks,
    )
    return "the optimiser has hooks" if any(hooks) else None
