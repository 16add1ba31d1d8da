"""What is timed: each workload as retain's overrides, and as plain tensors and modules."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, nn

from retain.core.rows import Rows
from retain.data.dataset import Dataset
from retain.training.configuration import build, compose

_ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "identity": nn.Identity}


def random_table(features: int) -> Dataset:
    """60,000 rows in four classes, which a random linear map decides."""
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(61_000, features, generator=generator)
    rows = Rows(inputs, (inputs @ torch.randn(features, 4, generator=generator)).argmax(1))
    return Dataset(rows[:60_000], rows[60_000:], classes=4)


def table(features: int) -> str:
    return f"data._target_={__name__}.random_table +data.features={features}"


@dataclass
class Workload:
    """The peers read their model, data and optimiser from the settings that retain gets."""

    overrides: str

    @cached_property
    def settings(self) -> dict:
        return compose(self.overrides.split())

    @cached_property
    def data(self) -> Dataset:
        return build("data", self.settings["data"], seed=0)

    @property
    def batch_size(self) -> int:
        return self.settings["scenario"]["batch_size"]

    @property
    def rate(self) -> float:
        return self.settings["optimizer"]["lr"]

    @property
    def is_squared(self) -> bool:
        return self.settings["objective"]["loss"] == "squared_error"

    @property
    def widths(self) -> list[int]:
        features = self.data.train.inputs[0].numel()
        return [features, *self.settings["model"]["hidden"], self.data.classes]

    def model(self) -> nn.Sequential:
        """Always with the true gradient, which costs autograd less than the raw-error rule does."""
        torch.manual_seed(0)
        settings, layers = self.settings["model"], []
        for pair in pairwise(self.widths):
            layers += [nn.Linear(*pair, settings["bias"]), _ACTIVATIONS[settings["activation"]]()]
        layers[-1] = _ACTIVATIONS[settings["output_activation"]]()
        model = nn.Sequential(*layers)
        if bound := settings["init_range"]:
            for parameter in model.parameters():
                nn.init.uniform_(parameter, -bound, bound)
        return model

    def optimizer(self, model: nn.Module, **options: bool) -> torch.optim.Optimizer:
        kind = getattr(torch.optim, self.settings["optimizer"]["_target_"].rpartition(".")[2])
        return kind(model.parameters(), self.rate, **options)

    def rows(self, steps: int) -> tuple[Tensor, Tensor, Tensor]:
        """Flat inputs, labels, and targets as the loss takes them."""
        rows = self.data.train[: steps * self.batch_size]
        targets = rows.targets
        if self.is_squared:
            objective = self.settings["objective"]
            is_right = nn.functional.one_hot(targets, self.data.classes).bool()
            targets = torch.where(is_right, objective["high"], objective["low"])
        return rows.inputs.flatten(1), rows.targets, targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.is_squared:
            return nn.functional.mse_loss(outputs, targets, reduction="sum") / (2 * len(outputs))
        return nn.functional.cross_entropy(outputs, targets)
