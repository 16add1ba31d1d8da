"""The scores in the report of a fit or an update."""

from torch import nn

from retain.core.networks import outputs_of
from retain.core.objective import Objective
from retain.core.rows import Rows

SKEW_NOTE = "one class has most of the rows; the mean accuracy over classes is"
_SKEWED_SHARE = 0.8


def score_of(model: nn.Module, objective: Objective, rows: Rows, unit: float = 1.0) -> float:
    """`unit` is what an output of 1 is worth."""
    predictions = objective.decide(outputs_of(model, rows.inputs))
    return unit * objective.score(predictions, rows.targets)


def is_skewed(rows: Rows) -> bool:
    """Whether always naming the commonest class would look good."""
    if rows.targets.is_floating_point():
        return False
    counts = rows.targets.unique(return_counts=True)[1]
    return len(counts) > 1 and int(counts.max()) > _SKEWED_SHARE * len(rows)


def balanced_accuracy(model: nn.Module, objective: Objective, rows: Rows) -> float:
    """The mean of each class's accuracy."""
    right = objective.decide(outputs_of(model, rows.inputs)) == rows.targets
    _, classes, counts = rows.targets.unique(return_inverse=True, return_counts=True)
    return float((classes.bincount(right.double()) / counts).mean())
