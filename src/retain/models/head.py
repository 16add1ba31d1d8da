"""Finding any module's head, and widening it in place without changing a prediction."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from retain.core.networks import outputs_of

_RIDGE = 1e-3  # as a share of the features' mean square


@dataclass(frozen=True)
class Trace:
    """One forward pass. The head is the last `nn.Linear` to run, if any did."""

    outputs: Tensor
    head: nn.Linear | None
    features: Tensor  # what entered the head
    head_outputs: Tensor

    @property
    def has_plain_head(self) -> bool:
        """Whether there is a head whose weights train, and are not computed from others."""
        head = self.head
        return (
            head is not None
            and head.weight.requires_grad
            and {name for name, _ in head.named_parameters()} <= {"weight", "bias"}
        )


def trace(model: nn.Module, inputs: Tensor) -> Trace:
    calls: list[tuple[nn.Linear, Tensor, Tensor]] = []

    def record(layer: nn.Linear, given: tuple[Tensor, ...], result: Tensor) -> None:
        calls[:] = [(layer, given[0], result.clone())]

    linears = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    hooks = [layer.register_forward_hook(record) for layer in linears]
    try:
        outputs = outputs_of(model, inputs, block_rows=len(inputs))
    finally:
        for hook in hooks:
            hook.remove()
    return Trace(outputs, *calls[0]) if calls else Trace(outputs, None, inputs, outputs[:0])


def add_classes(head: nn.Linear, classes: int) -> None:
    """Widen a head in place. A new class starts at the old logits' mean, so it wins nowhere."""
    for name, old in list(head.named_parameters()):
        new = old.mean(0).expand(classes - len(old), *old.shape[1:])
        _replace(head, name, torch.cat([old, new]))
    head.out_features = classes


def add_inputs(layer: nn.Linear, width: int) -> None:
    """New columns start with no influence."""
    _replace(layer, "weight", nn.functional.pad(layer.weight, (0, width - layer.in_features)))
    layer.in_features = width


def split_logit(head: nn.Linear) -> None:
    """One logit z stands for the pair (0, z)."""
    for name, old in list(head.named_parameters()):
        _replace(head, name, torch.cat([torch.zeros_like(old), old]))
    head.out_features = 2


@torch.no_grad()
def silence_classes(head: nn.Linear, learned: list[int]) -> None:
    """Outputs that took no part in training could win anywhere; the others' mean cannot."""
    others = sorted(set(range(head.out_features)) - set(learned))
    for values in head.parameters():
        values[others] = values[learned].mean(0)


@torch.no_grad()
def shift_logits(model: nn.Module, inputs: Tensor, offsets: Tensor) -> None:
    """Add to the head's bias. A head without one is left as it is."""
    head = trace(model, inputs).head
    if head is not None and head.bias is not None and head.bias.shape == offsets.shape:
        head.bias.add_(offsets.to(head.bias))


@torch.no_grad()
def refit_head(model: nn.Module, inputs: Tensor, targets: Tensor) -> None:
    """Add to the head the least-squares fit of what the outputs still get wrong.

    A network whose outputs are not its head's is left as it is.
    """
    run = trace(model, inputs)
    if run.head is None or not run.has_plain_head or not torch.equal(run.head_outputs, run.outputs):
        return
    features, errors = run.features.cpu().double(), (targets - run.outputs).cpu().double()
    if run.head.bias is not None:
        features = nn.functional.pad(features, (0, 1), value=1.0)
    gram = features.T @ features
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + torch.finfo().tiny)
    change = torch.linalg.solve(gram, features.T @ errors).to(run.outputs)
    run.head.weight.add_(change[: run.head.in_features].T)
    if run.head.bias is not None:
        run.head.bias.add_(change[-1])


def _replace(layer: nn.Linear, name: str, values: Tensor) -> None:
    setattr(layer, name, nn.Parameter(values.detach(), getattr(layer, name).requires_grad))
