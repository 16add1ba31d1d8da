"""A quadratic pull toward the old parameters, which `ewc` and `si` weigh differently."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from retain.core.checks import checked
from retain.strategies.references import Finetune


def trainable(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: value for name, value in model.named_parameters() if value.requires_grad}


class Anchored(Finetune):
    """loss + strength · Σ importance · (θ − θ_old)², with importances summed over tasks."""

    needs_old_task = True
    protects_absent_classes = False

    @checked
    def __init__(self, strength: NonNegativeFloat) -> None:
        super().__init__()
        self.strength = strength

    def penalty(self, model: nn.Module) -> Tensor | None:
        pulls = [
            torch.dot(
                self.kept[f"importance/{name}"].flatten(),
                (value - self.kept[f"anchor/{name}"]).square().flatten(),
            )
            for name, value in trainable(model).items()
            if f"importance/{name}" in self.kept
        ]
        return self.strength * torch.stack(pulls).sum() if pulls else None

    def anchor(self, model: nn.Module, importances: dict[str, Tensor]) -> None:
        for name, value in trainable(model).items():
            key = f"importance/{name}"
            self.kept[key] = self.kept.get(key, 0) + importances[name]
            self.kept[f"anchor/{name}"] = value.detach().clone()
