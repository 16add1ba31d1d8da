"""How good predictions are. Written out, as torchmetrics would add seconds to each command."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from retain.core.objective import Objective
from retain.reporting.update import Metrics, Scores

Decode = Callable[[np.ndarray], np.ndarray]  # a regression's outputs to the target's units

_LEAST_PROBABILITY = 1e-15
_RARE_SHARE = 0.2
_MOST_RANKED = 2**24  # probabilities kept for AUC and average precision


@dataclass(frozen=True)
class Comparison:
    """The predictions of the old model, if there is one, and of the new, for the same rows."""

    before: np.ndarray | None
    after: np.ndarray
    truth: np.ndarray

    def metrics(self) -> dict[str, Metrics]:
        before = {} if self.before is None else {"before": measure([self.before], self.truth)}
        after = measure([self.after], self.truth)
        return before | {"after": after, "constant": measure_constant(self.truth)}


def headline(metrics: dict[str, Metrics], rows: int) -> Scores:
    name = "rmse" if "rmse" in metrics["after"] else "accuracy"
    return Scores(metrics.get("before", {}).get(name), metrics["after"][name], rows)


def predictions_of(
    outputs: Tensor,
    objective: Objective,
    decode: Decode | None = None,
    classes: Sequence[int] | None = None,
) -> np.ndarray:
    """Probabilities [n, classes], all among `classes` if given, or values in the target's units."""
    if objective.classes is None:
        return truth_of(outputs, decode)
    logits = outputs.double()
    if classes is not None:
        is_learned = torch.isin(torch.arange(objective.classes), torch.tensor(classes))
        logits = logits.where(is_learned, -torch.inf)
    return logits.softmax(1).numpy()


def truth_of(targets: Tensor, decode: Decode | None = None) -> np.ndarray:
    """Class numbers [n], or values [n, k] in the target's units."""
    if not targets.is_floating_point():
        return targets.numpy()
    values = targets.double().numpy()
    return (decode(values) if decode else values).reshape(len(targets), -1)


def measure(blocks: Iterable[np.ndarray], truth: np.ndarray) -> Metrics:
    """Scores of predictions, which come a block of rows at a time.

    Bias is the mean of prediction − truth. The class −1 is one that the model lacks, and counts
    as wrong. AUC and average precision are left out where rows × classes would fill the memory.
    """
    if truth.dtype.kind == "f":
        errors = np.concatenate(list(blocks)) - truth
        return {
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.abs(errors).mean()),
            "bias": float(errors.mean()),
        }
    is_right, losses, ranked, start = np.empty(len(truth), bool), np.empty(len(truth)), [], 0
    for block in blocks:
        rows, start = slice(start, start + len(block)), start + len(block)
        is_right[rows] = block.argmax(1) == truth[rows]
        losses[rows] = row_losses(block, truth[rows])
        if len(truth) * (block.shape[1] - 2) <= _MOST_RANKED:
            ranked.append(block)
    metrics = {"accuracy": float(is_right.mean()), "log_loss": float(losses.mean())}
    _, classes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    if len(counts) > 1:
        metrics["balanced_accuracy"] = float((np.bincount(classes, is_right) / counts).mean())
    if len(counts) > 1 and ranked:
        scores = np.concatenate(ranked)
        areas = [_areas(scores[:, label], truth == label) for label in _positive_classes(truth)]
        metrics["auc"], metrics["average_precision"] = np.mean(areas, axis=0).tolist()
    return metrics


def measure_constant(truth: np.ndarray) -> Metrics:
    """The best that one prediction for every row scores: class shares, the mean or the median."""
    if truth.dtype.kind == "f":
        return {
            "rmse": float(np.sqrt(truth.var(0).mean())),
            "mae": float(np.abs(truth - np.median(truth, axis=0)).mean()),
            "bias": 0.0,
        }
    shares = np.unique(truth, return_counts=True)[1] / len(truth)
    metrics = {"accuracy": float(shares.max()), "log_loss": float(shares @ np.log(1 / shares))}
    if len(shares) > 1:
        positive = float(np.mean([np.mean(truth == label) for label in _positive_classes(truth)]))
        metrics |= {"balanced_accuracy": 1 / len(shares), "auc": 0.5, "average_precision": positive}
    return metrics


def row_losses(predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's log loss, or its absolute error."""
    if truth.dtype.kind == "f":
        return np.abs(predictions - truth).mean(1)
    probability = np.where(truth < 0, 0, predictions[np.arange(len(truth)), truth])
    return np.log(1 / probability.clip(_LEAST_PROBABILITY))


def _positive_classes(truth: np.ndarray) -> list[int]:
    """Of two classes the second, unless the first is rare. Of more, each against the rest."""
    present = np.unique(truth[truth >= 0]).tolist()
    if len(present) != 2:
        return present
    return present[:1] if np.mean(truth == present[0]) < _RARE_SHARE else present[1:]


def _areas(scores: np.ndarray, is_positive: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and the average precision. Equal scores share a threshold."""
    _, threshold = np.unique(-scores, return_inverse=True)
    positives, negatives = (np.bincount(threshold, side) for side in (is_positive, ~is_positive))
    found, false_alarms = positives.cumsum(), negatives.cumsum()
    auc = (negatives * (found - positives / 2)).sum() / (found[-1] * false_alarms[-1])
    return auc, (positives * found / (found + false_alarms)).sum() / found[-1]
