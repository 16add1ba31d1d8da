"""The backward query: for each class, an input that a network takes to be typical of it."""

import torch
from torch import Tensor, nn

from retain.core.objective import Objective
from retain.core.terms import row_losses
from retain.models.mlp import MLP

_LOW, _HIGH = 0.01, 0.99
_ASCENT_STEPS = 100
_ASCENT_RATE = 0.02  # of an input's range


def is_invertible(model: nn.Module) -> bool:
    if not isinstance(model, MLP):
        return False
    *hidden, last = model.activations
    return set(hidden) <= {"sigmoid"} and "sigmoid" in model.activations and last != "relu"


@torch.no_grad()
def invert(model: MLP, classes: int) -> Tensor:
    """Huh's inversion of a sigmoid MLP, as flat inputs in [0.01, 0.99].

    From a class's target vector, each layer takes the logit, multiplies by the transposed
    weights and rescales the result to [0.01, 0.99].
    """
    last = model.linears[-1]
    objective = Objective(last.out_features, classes, "squared_error", _LOW, _HIGH)
    values = objective.encode(torch.arange(classes, device=last.weight.device))
    for layer in reversed(model.linears):
        sums = values.logit() if layer.bias is None else values.logit() - layer.bias
        values = sums @ layer.weight
        low, high = torch.aminmax(values, dim=1, keepdim=True)
        values = _LOW + (_HIGH - _LOW) * (values - low) / (high - low).clamp_min(1e-12)
    return values


@torch.enable_grad()
def ascend(
    model: nn.Module, objective: Objective, start: Tensor, low: Tensor, high: Tensor
) -> Tensor:
    """Gradient ascent on the input of any network: row c of `start` moves toward class c."""
    targets = objective.encode(torch.arange(len(start), device=start.device))
    span = high - low
    position = ((start - low) / span.clamp_min(1e-12)).requires_grad_()
    optimizer = torch.optim.Adam([position], lr=_ASCENT_RATE)
    for _ in range(_ASCENT_STEPS):
        optimizer.zero_grad()
        loss = row_losses(objective.loss, model(low + span * position), targets).sum()
        if not loss.requires_grad:  # as for token ids, which have no gradient to ascend
            break
        loss.backward()
        optimizer.step()
        position.data.clamp_(0, 1)
    return low + span * position.detach()


def backward_queries(model: nn.Module, objective: Objective, inputs: Tensor) -> Tensor:
    """One query a class, with the shape and inside the range of `inputs`."""
    assert objective.classes is not None
    shape = (objective.classes, *inputs.shape[1:])
    low, high = torch.aminmax(inputs, dim=0)
    if not is_invertible(model):
        return ascend(model, objective, inputs.mean(0).expand(shape), low, high)
    assert isinstance(model, MLP)
    queries = invert(model, objective.classes).view(shape)
    on_papers_scale = low.min() >= 0 and high.max() <= 1
    return queries if on_papers_scale else low + (high - low) * queries
