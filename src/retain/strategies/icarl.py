"""Incremental classifier and representation learning (iCaRL), of Rebuffi et al. (2017)."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from retain.core.checks import checked
from retain.core.features import features_of
from retain.core.packing import unpack
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import EXCLUDED_LOGIT, Term
from retain.strategies.replay import Replay


class ICaRL(Replay):
    """Σ_c BCE(σ(f_c(x)), t_c) on the union of the new rows and the exemplars.

    t_c is the teacher's σ(f_c(x)) for old classes, and the label for all others, those not yet met
    included. Herding picks the exemplars, and the nearest mean of their features classifies.
    """

    needs_logits = True

    @checked
    def __init__(
        self, buffer_per_class: PositiveInt = 100, buffer_size: PositiveInt | None = None
    ) -> None:
        super().__init__(buffer_per_class=buffer_per_class, buffer_size=buffer_size)

    def first_terms(self, task: Task, batch: Rows) -> list[Term]:
        return [_binary_term(task, batch, task.objective.encode(batch.targets))]

    def terms(self, task: Task, batch: Rows) -> list[Term]:
        assert task.old_classes is not None and task.new_classes is not None
        # Exemplars take their share of the batch's places, as in a draw from the union.
        count = len(self.kept["targets"])
        places = (torch.rand(len(batch)) < count / (count + len(task.rows))).nonzero()[:, 0]
        inputs, labels = batch.inputs.clone(), batch.targets.clone()
        exemplars = self.stored(task, self.draw(len(places)))
        inputs[places], labels[places] = exemplars.inputs, exemplars.targets
        teacher, is_old = task.old_outputs(inputs).sigmoid(), task.old_classes & ~task.new_classes
        targets = torch.where(is_old, teacher, task.objective.encode(labels))
        return [_binary_term(task, Rows(inputs, labels), targets)]

    def rank(self, task: Task, old: Tensor, new: Tensor, places: int) -> tuple[Tensor, Tensor]:
        if len(new):
            new = new[herd(_unit_features(task, task.rows.inputs[new]), places)]
        return old, new

    def predict(self, task: Task, inputs: Tensor, outputs: Tensor) -> Tensor:
        """Cosines to the class means. Until its task ends, a new class's rows are its exemplars."""
        stored = self.kept.get("targets", task.rows.targets[:0]).long()
        sums = []
        for label in (labels := torch.cat([stored, task.rows.targets]).unique()):
            if len(index := (stored == label).nonzero()[:, 0]):
                rows = unpack(self.kept, index)
            else:
                rows = task.rows.inputs[task.rows.targets == label][: self.buffer_per_class]
            sums.append(_unit_features(task, rows).sum(0))
        scores = torch.full_like(outputs, EXCLUDED_LOGIT)
        scores[:, labels] = _unit_features(task, inputs) @ normalize(torch.stack(sums)).T
        return scores


def herd(features: Tensor, count: int) -> Tensor:
    """Rows in order, each the one that brings the chosen rows' mean nearest to the mean of all."""
    mean, costs = features.mean(0), features.square().sum(1) / 2
    missing, order = mean.clone(), []  # `missing` is k · mean − the sum of the first k − 1 rows
    for _ in range(min(count, len(features))):
        order.append(best := int((costs - features @ missing).argmin()))
        costs[best] = torch.inf
        missing += mean - features[best]
    return torch.tensor(order, dtype=torch.int64)


def _unit_features(task: Task, inputs: Tensor) -> Tensor:
    return normalize(features_of(task.model, inputs))


def _binary_term(task: Task, rows: Rows, targets: Tensor) -> Term:
    head = None if task.heads is None else task.mask_for(rows.targets)
    return Term(rows.inputs, targets if head is None else targets * head, 1.0, _binary_losses, head)


def _binary_losses(logits: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)
