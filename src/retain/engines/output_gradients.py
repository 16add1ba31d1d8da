"""The gradient of each step's loss with respect to the network's outputs, for the fast paths."""

from collections.abc import Sequence

import torch
from torch import Tensor

from retain.core.terms import EXCLUDED_LOGIT, Term, distinct_inputs, loss_at, split_into_steps


@torch.no_grad()
def coefficients(term: Term, batch_size: int) -> Tensor:
    """The constant, scale and offset, each [rows, outputs], in the term's gradient at the outputs:

    constant + scale · softmax(outputs + offset) for cross-entropy,
    constant + scale · outputs for squared error.
    """
    table = torch.zeros(3, *term.targets.shape, dtype=torch.float32, device=term.targets.device)
    constant, scale, offset = table
    scale.T.add_(term.weight / batch_size)
    if term.classes is not None:
        scale.mul_(term.classes)
        offset.masked_fill_(~term.classes, EXCLUDED_LOGIT)
    constant.addcmul_(scale, term.targets, value=-1)
    if term.loss == "cross_entropy":
        scale.mul_(term.targets.sum(1, keepdim=True))
    return table


class ClosedFormLoss:
    """For the two named losses, whose coefficients are made for a whole chunk at once."""

    def __init__(self, terms: Sequence[Term], batch_size: int) -> None:
        self.terms, self.batch_size, self.places = terms, batch_size, distinct_inputs(terms)[1]
        tables = [coefficients(t, batch_size).unflatten(1, (-1, batch_size)) for t in terms]
        self.is_masked = any(term.classes is not None for term in terms)
        if len(set(self.places)) == len(terms) and len({term.loss for term in terms}) == 1:
            tables, self.places = [torch.cat(tables, 2)], [0]  # as one term, for fewer calls
        self.coefficients = [zip(*table, strict=True) for table in tables]
        self.outputs: list[Tensor] = []

    def next_gradient(self, outputs: Tensor) -> Tensor:
        self.outputs.append(outputs)
        parts = outputs.chunk(max(self.places) + 1) if any(self.places) else [outputs]
        gradients: dict[int, Tensor] = {}
        for term, place, steps in zip(self.terms, self.places, self.coefficients, strict=False):
            (constant, scale, offset), values = next(steps), parts[place]
            if term.loss == "cross_entropy":
                values = (values + offset if self.is_masked else values).softmax(1)
            total = gradients[place] + constant if place in gradients else constant
            gradients[place] = total.addcmul(scale, values)
        return torch.cat(list(gradients.values())) if len(gradients) > 1 else gradients[0]

    def mean(self) -> Tensor:
        by_input = torch.stack(self.outputs).split(self.batch_size, 1)
        return loss_at([outputs.flatten(0, 1) for outputs in by_input], self.terms)


class AutogradLoss:
    """For terms with a loss function of their own."""

    def __init__(self, terms: Sequence[Term], batch_size: int) -> None:
        self.steps, self.batch_size = split_into_steps(terms, batch_size), batch_size
        self.losses: list[Tensor] = []

    @torch.enable_grad()
    def next_gradient(self, outputs: Tensor) -> Tensor:
        outputs = outputs.detach().requires_grad_()
        loss = loss_at(outputs.split(self.batch_size), next(self.steps))
        self.losses.append(loss.detach())
        return torch.autograd.grad(loss, outputs)[0]

    def mean(self) -> Tensor:
        return torch.stack(self.losses).mean()
