"""What a strategy may know while it learns one task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from retain.core.features import features_of
from retain.core.networks import outputs_of
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.terms import Term, total_loss


def _unchanged(inputs: Tensor) -> Tensor:
    return inputs


@dataclass
class Task:
    """The new rows and the old network. It holds no old rows, so no strategy can reach any."""

    model: nn.Module  # the network in training
    rows: Rows  # all of this task's training rows
    objective: Objective  # what the outputs mean
    old_model: nn.Module | None = None  # the teacher: frozen, with as many outputs as `model`
    old_classes: Tensor | None = None  # bool [classes]: those that the teacher has learned
    old_share: float = 0.5  # the old data's share of all data so far
    index: int = 0  # of the task, from 0
    heads: Tensor | None = None  # int64 [classes]: each class's task, where that is given
    augment: Callable[[Tensor], Tensor] = _unchanged  # for stored rows; a batch has had it
    ranks: int = 1  # the processes of a distributed run
    inputs_are_features: bool = False  # those of a frozen encoder, of which `model` is the top
    is_trial: bool = False  # the run is thrown away, so nothing need be kept as it ends

    @cached_property
    def new_classes(self) -> Tensor | None:
        """Bool [classes]: those in this task's rows, whether or not the teacher knows them."""
        if self.objective.classes is None:
            return None
        return torch.bincount(self.rows.targets, minlength=self.objective.classes) > 0

    @cached_property
    def seen_classes(self) -> Tensor | None:
        """Bool [classes]: the old and the new."""
        if self.new_classes is None or self.old_classes is None:
            return self.new_classes
        return self.new_classes | self.old_classes

    @cached_property
    def seen_mask(self) -> Tensor | None:
        """Outputs of classes not yet met take no part, as if the head grew with the data."""
        return self.objective.mask(self.seen_classes)

    @cached_property
    def old_mask(self) -> Tensor | None:
        """The outputs of the old classes, or None if that is all of them."""
        return self.objective.mask(self.old_classes)

    @cached_property
    def old_heads(self) -> list[Tensor | None]:
        """Masks of the groups of old outputs that compete: one group, or one a given task."""
        if self.heads is None or self.old_classes is None:
            return [self.old_mask]
        return [self.heads == head for head in self.heads[self.old_classes].unique()]

    def mask_for(self, targets: Tensor) -> Tensor | None:
        """The outputs that compete on rows with these labels."""
        if self.heads is None:
            return self.seen_mask
        return self.heads[targets][:, None] == self.heads

    def labelled(self, rows: Rows, weight: float | Tensor = 1.0) -> Term:
        """The term that asks for the rows' own targets."""
        targets = self.objective.encode(rows.targets)
        return Term(rows.inputs, targets, weight, self.objective.loss, self.mask_for(rows.targets))

    def old_outputs(self, inputs: Tensor) -> Tensor:
        """The teacher's outputs, without a graph."""
        assert self.old_model is not None, "the first task has no old network"
        return outputs_of(self.old_model, inputs)

    def old_features(self, inputs: Tensor) -> Tensor:
        """What enters the teacher's head."""
        assert self.old_model is not None, "the first task has no old network"
        return features_of(self.old_model, inputs)

    @torch.enable_grad()
    def gradients(self, terms: Sequence[Term]) -> dict[Tensor, Tensor]:
        """The gradient of the terms' loss for each trainable parameter. `.grad` is left alone."""
        parameters = [p for p in self.model.parameters() if p.requires_grad]
        loss = total_loss(self.model, terms) / self.ranks
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        if self.ranks > 1:
            gradients = tuple(gradient.contiguous() for gradient in gradients)
            for gradient in gradients:
                torch.distributed.all_reduce(gradient)
        return dict(zip(parameters, gradients, strict=True))

    def distilled(
        self, inputs: Tensor, weight: float | Tensor, outputs: Tensor | None = None
    ) -> list[Term]:
        """The terms that ask for the teacher's answers at `inputs`; give its `outputs` if known."""
        outputs = self.old_outputs(inputs) if outputs is None else outputs
        return [
            Term(
                inputs,
                self.objective.values(outputs, head),
                weight / len(self.old_heads),
                self.objective.loss,
                self.seen_mask if self.heads is None else head,
            )
            for head in self.old_heads
        ]

    @cached_property
    def input_range(self) -> tuple[Tensor, Tensor]:
        """The lowest and highest new input: for each column, or over all of an image's pixels."""
        inputs = self.rows.inputs
        low, high = torch.aminmax(inputs, dim=0 if inputs.ndim == 2 else None)
        return low, high
