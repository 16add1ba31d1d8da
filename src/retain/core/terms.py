"""Loss terms: all that a strategy tells an engine."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from retain.core.errors import RetainError

LossName = Literal["cross_entropy", "squared_error"]
RowLoss = Callable[[Tensor, Tensor], Tensor]

# Finite, so that a target of 0 times an excluded class's log-probability is 0 and not NaN.
EXCLUDED_LOGIT = -1e9


@dataclass(frozen=True)
class Term:
    """At these inputs, give these targets, with this weight.

    A term has one row for each row of the batch that it was made for, and row i trains in the
    same step as the batch's row i. A step's loss is the sum over terms of the mean over the
    step's rows of `weight × loss`. Terms that hold the same `inputs` object share a forward pass.
    """

    inputs: Tensor  # float [n, ...]
    targets: Tensor  # float [n, outputs]
    weight: float | Tensor = 1.0  # one number, or [n]
    loss: LossName | RowLoss = "cross_entropy"  # a function maps (outputs, targets) to [n]
    classes: Tensor | None = None  # bool [outputs] or [n, outputs]: the outputs that take part


def restrict(outputs: Tensor, classes: Tensor | None) -> Tensor:
    """Logits under which only `classes` can win."""
    return outputs if classes is None else torch.where(classes, outputs, EXCLUDED_LOGIT)


def row_losses(
    loss: LossName | RowLoss, outputs: Tensor, targets: Tensor, classes: Tensor | None = None
) -> Tensor:
    """For each row: cross-entropy −Σ t·log softmax(o), or squared error ½ Σ (o − t)²."""
    if loss == "squared_error":
        error = outputs - targets
        return 0.5 * (error if classes is None else error * classes).square().sum(-1)
    logits = restrict(outputs, classes)
    if loss == "cross_entropy":
        return -(targets * logits.log_softmax(-1)).sum(-1)
    return loss(logits, targets)


def check_terms(terms: Sequence[Term], rows: int, outputs: int) -> None:
    """Refuse shapes that would broadcast into a wrong loss, or overrun an engine's arrays."""
    if not terms:
        raise RetainError("the strategy returned no terms")
    for number, term in enumerate(terms, 1):
        allowed = {
            "inputs": [(rows, *term.inputs.shape[1:])],
            "targets": [(rows, outputs)],
            "weight": [(rows,)],
            "classes": [(outputs,), (rows, outputs)],
        }
        for name, shapes in allowed.items():
            value = getattr(term, name)
            if isinstance(value, Tensor) and value.shape not in shapes:
                raise RetainError(
                    f"the strategy's term {number} has {name} of shape {list(value.shape)}; "
                    f"for this batch it should be {list(shapes[-1])}"
                )


def distinct_inputs(terms: Sequence[Term]) -> tuple[list[Tensor], list[int]]:
    """The inputs that need a forward pass, and each term's place among them."""
    sources = {id(term.inputs): term.inputs for term in terms}
    return list(sources.values()), [list(sources).index(id(term.inputs)) for term in terms]


def split_into_steps(terms: Sequence[Term], batch_size: int) -> Iterator[list[Term]]:
    """Each step's rows of every term, as constants. Terms that share their inputs still do."""
    sources, places = distinct_inputs(terms)
    for start in range(0, len(sources[0]), batch_size):
        rows = slice(start, start + batch_size)
        inputs = [source[rows].detach() for source in sources]
        yield [
            Term(
                inputs[place],
                term.targets[rows].detach(),
                term.weight[rows].detach() if isinstance(term.weight, Tensor) else term.weight,
                term.loss,
                None if term.classes is None else term.classes.expand_as(term.targets)[rows],
            )
            for term, place in zip(terms, places, strict=True)
        ]


def loss_at(outputs: Sequence[Tensor], terms: Sequence[Term]) -> Tensor:
    """The terms' summed loss, given the outputs at each of their distinct inputs."""
    losses = [
        (term.weight * row_losses(term.loss, outputs[place], term.targets, term.classes)).mean()
        for term, place in zip(terms, distinct_inputs(terms)[1], strict=True)
    ]
    return sum(losses[1:], losses[0])


def total_loss(model: Callable[[Tensor], Tensor], terms: Sequence[Term]) -> Tensor:
    """The loss of one step on all the terms' rows, which go through the model as one batch."""
    sources = distinct_inputs(terms)[0]
    outputs = model(torch.cat(sources))  # a copy, since a model may write into its inputs
    return loss_at(outputs.split([len(inputs) for inputs in sources]), terms)
