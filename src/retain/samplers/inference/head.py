"""A closed-form correction of a network's last layer."""

import torch
from torch import Tensor, nn

from retain.core.networks import outputs_of

_RIDGE = 1e-3  # as a share of the features' mean square


@torch.no_grad()
def refit_head(model: nn.Module, inputs: Tensor, targets: Tensor) -> None:
    """Add to the last `nn.Linear` the least-squares fit of what the outputs still get wrong.

    A network whose outputs are not that layer's is left as it is.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    if not layers or not all(p.requires_grad for p in layers[-1].parameters()):
        return
    head = layers[-1]
    calls: list[tuple[Tensor, Tensor]] = []
    with head.register_forward_hook(lambda _, given, result: calls.append((given[0], result))):
        outputs = outputs_of(model, inputs)
    if not calls or not torch.equal(torch.cat([result for _, result in calls]), outputs):
        return
    features = torch.cat([given for given, _ in calls]).cpu().double()
    if head.bias is not None:
        features = nn.functional.pad(features, (0, 1), value=1.0)
    gram = features.T @ features
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + torch.finfo().tiny)
    change = torch.linalg.solve(gram, features.T @ (targets - outputs).cpu().double()).to(outputs)
    head.weight.add_(change[: head.in_features].T)
    if head.bias is not None:
        head.bias.add_(change[-1])
