"""What a network's outputs mean."""

from dataclasses import dataclass

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.terms import LossName, restrict


@dataclass(frozen=True)
class Objective:
    """Turns labels into targets, and outputs into predictions.

    `classes` is None for regression. Two classes may share one output under squared error.
    `low` and `high` are the targets of a wrong and of the right class.
    """

    outputs: int
    classes: int | None
    loss: LossName
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if self.classes is None and self.loss == "cross_entropy":
            raise RetainError("cross_entropy needs classes; regression trains on squared_error")
        if self.is_thresholded and (self.classes != 2 or self.loss != "squared_error"):
            raise RetainError("a single output can only stand for two classes under squared_error")
        if self.low >= self.high:
            raise RetainError(f"objective.low={self.low} must be below objective.high={self.high}")
        if self.loss == "cross_entropy" and (self.low, self.high) != (0.0, 1.0):
            raise RetainError("cross_entropy needs the targets 0 and 1 (objective.low and .high)")

    @classmethod
    def classification(cls, classes: int) -> "Objective":
        """Cross-entropy, with an output for each class."""
        return cls(classes, classes, "cross_entropy")

    @classmethod
    def regression(cls, outputs: int = 1) -> "Objective":
        """Squared error on values."""
        return cls(outputs, None, "squared_error")

    @property
    def metric(self) -> str:
        """The name of the score: accuracy or rmse."""
        return "rmse" if self.classes is None else "accuracy"

    @property
    def is_thresholded(self) -> bool:
        """Whether two classes share one output."""
        return self.classes is not None and self.outputs != self.classes

    def mask(self, classes: Tensor | None) -> Tensor | None:
        """A set of classes as a mask on the outputs, or None where it would exclude nothing."""
        return None if classes is None or self.is_thresholded or classes.all() else classes

    def encode(self, targets: Tensor) -> Tensor:
        """Labels or values as float targets, one column an output."""
        if self.classes is None:
            return targets
        if self.is_thresholded:
            right = targets[:, None] == 1
        else:
            right = targets[:, None] == torch.arange(self.outputs, device=targets.device)
        return torch.where(right, self.high, self.low)

    def values(self, outputs: Tensor, mask: Tensor | None = None) -> Tensor:
        """Outputs on the scale of the targets: probabilities under cross-entropy."""
        if self.loss == "cross_entropy":
            return restrict(outputs, mask).softmax(-1)
        return outputs if mask is None else torch.where(mask, outputs, self.low)

    def score(self, predictions: Tensor, targets: Tensor) -> float:
        """Accuracy as a fraction, or the root of the mean squared error."""
        if self.classes is None:
            return float((predictions.double() - targets).square().mean().sqrt())
        return float((predictions == targets).double().mean())

    def decide(self, outputs: Tensor, mask: Tensor | None = None) -> Tensor:
        """Outputs or `values` as labels; for regression they are the prediction already."""
        if self.classes is None:
            return outputs
        if self.is_thresholded:
            return (outputs[:, 0] > (self.low + self.high) / 2).long()
        return restrict(outputs, mask).max(-1).indices
