"""A control for sketches: classify by the kept statistics alone, with no network."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.task import Task
from retain.core.terms import EXCLUDED_LOGIT
from retain.strategies.closed_form import NoNetwork


class ClassGaussians(NoNetwork, plain_first_task=True):
    """A row goes to the class c with the highest N(x; μ_c, V_c Λ_c V_cᵀ + ridge · v · I).

    V_c holds as many principal axes as fit in `bytes_per_class` at 16 bits, and v is the mean
    variance of an input within a class. A class is known once its task has ended.
    """

    @checked
    def __init__(self, bytes_per_class: PositiveInt = 65536, ridge: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.bytes_per_class, self.ridge = bytes_per_class, ridge

    def end_task(self, task: Task) -> None:
        for label in task.rows.targets.unique().tolist():
            self._add(label, task.rows.inputs[task.rows.targets == label].flatten(1))

    def _add(self, label: int, rows: Tensor) -> None:
        count, width = rows.shape
        rank = (self.bytes_per_class - 4 * width - 8) // (2 * width + 4)
        if rank < 0:
            raise RetainError(f"a mean of {width} values needs bytes_per_class={4 * width + 8}")
        mean = rows.mean(0)
        spread, unexplained = rows - mean, rows.new_zeros(())  # the scatter is spreadᵀ · spread
        if f"{label}/mean" in self.kept:
            old_mean, axes, variances, (old_count, variance) = self._gaussian(label)
            share = old_count / (old_count + count)
            shift = (share * count).sqrt() * (old_mean - mean)
            spread = torch.cat(
                [spread, (old_count * variances).sqrt()[:, None] * axes, shift[None]]
            )
            unexplained = old_count * (variance - variances.sum())
            mean, count = mean.lerp(old_mean, share), count + int(old_count)
        _, lengths, axes = torch.linalg.svd(spread, full_matrices=False)
        variance = (lengths.square().sum() + unexplained) / count
        self.kept |= {
            f"{label}/mean": mean,
            f"{label}/axes": axes[:rank].half(),
            f"{label}/variances": lengths[:rank].square() / count,
            f"{label}/totals": torch.stack([variance.new_tensor(count), variance]),
        }

    def _gaussian(self, label: int) -> list[Tensor]:
        return [self.kept[f"{label}/{n}"].float() for n in ("mean", "axes", "variances", "totals")]

    def predict(self, task: Task, inputs: Tensor, outputs: Tensor) -> Tensor:
        known = [label for label in range(outputs.shape[1]) if f"{label}/mean" in self.kept]
        scores = torch.full_like(outputs, -torch.inf)
        variance = sum(float(self.kept[f"{label}/totals"][1]) / len(known) for label in known)
        floor = self.ridge * variance / inputs[0].numel() or 1.0
        for label in known:
            mean, axes, variances, _ = self._gaussian(label)
            centred = inputs.flatten(1) - mean
            explained = (centred @ axes.T).square() @ (variances / (variances + floor))
            distances = (centred.square().sum(1) - explained) / floor
            scores[:, label] = -(distances + (variances / floor).log1p().sum()) / 2
        return scores.clamp_min(EXCLUDED_LOGIT)
