"""Telling a good update from a ruined one, by differences that chance does not explain."""

import math

import numpy as np

from retain.core.errors import RetainError
from retain.reporting.update import format_score
from retain.updating.metrics import Comparison, measure_constant, row_losses

_STANDARD_ERRORS = 3.0
_NEGLIGIBLE = 0.01  # of a constant's loss
_MUCH_WORSE = 1.1
_CONTRADICTED = 1.3
_BIASED = 0.1  # of the targets' mean size
_LEANING = 0.1  # 55 rows in 100
_FEWEST_ROWS = 20
_DETECTABLE = 6.0  # standard errors


def is_clearly_better(
    ours: np.ndarray, theirs: np.ndarray, truth: np.ndarray, ratio: float = 1.0
) -> bool:
    """Whether their loss is over `ratio` times ours, and the gap is neither chance nor tiny."""
    if len(truth) < _FEWEST_ROWS:
        return False
    losses = row_losses(ours, truth)
    gaps = row_losses(theirs, truth) - losses
    constant = measure_constant(truth)[_loss_name(truth)]
    chance = _STANDARD_ERRORS * gaps.std() / math.sqrt(len(gaps))
    return bool(gaps.mean() > max(chance, (ratio - 1) * losses.mean(), _NEGLIGIBLE * constant))


def leans_to_old(before: np.ndarray, after: np.ndarray, truth: np.ndarray) -> bool:
    """Whether updated values clearly stop short of the truth, on their way from the old ones."""
    if truth.dtype.kind != "f":
        return False
    stops_short = np.sign((truth - after) * (after - before)).mean(1)
    return bool(stops_short.mean() > max(_STANDARD_ERRORS / math.sqrt(len(truth)), _LEANING))


def association(predictions: np.ndarray, truth: np.ndarray) -> float:
    """How well the predictions rank the truth, in standard errors above shuffled targets.

    With P the centred ranks of the predictions, and Y the centred one-hot classes or ranks of
    the values, Σ P·Y has the mean 0 and the variance tr(PᵀP YᵀY) / (n − 1) over all shuffles.
    """
    if truth.dtype.kind == "f":
        targets = _ranks(truth)
    else:
        present = np.unique(truth)
        predictions, targets = predictions[:, present], truth[:, None] == present
    ranks = _ranks(predictions)
    ranks, targets = ranks - ranks.mean(0), targets - targets.mean(0)
    variance = ((ranks.T @ ranks) * (targets.T @ targets)).sum() / max(len(truth) - 1, 1)
    return float((ranks * targets).sum() / math.sqrt(variance)) if variance > 0 else 0.0


def objections(
    held_out: Comparison,
    old_predictions: np.ndarray,
    truth: np.ndarray,
    force: bool,
    is_tuned: bool = False,
) -> list[str]:
    """Refuse a bad update or, with `force`, return the reason as a note.

    `old_predictions` and `truth` are of new rows, held out or not. `is_tuned` says that the trial
    was trained as long as it helped, so that what it has not learned is not there.
    """
    assert held_out.before is not None
    learned = association(held_out.after, held_out.truth)
    # The old model knows nothing of new classes, but there the trial should find a pattern.
    added = held_out.truth[~is_known(held_out.before, held_out.truth)]
    counts = np.unique(added, return_counts=True)[1]
    should_learn = is_tuned and counts.sum() - counts.max(initial=0) >= _FEWEST_ROWS
    if learned < _STANDARD_ERRORS and (should_learn or _pattern_is_gone(old_predictions, truth)):
        reason = (
            "the new targets look shuffled: neither the old model nor a trial update "
            "predicts them better than chance"
        )
    elif is_clearly_better(held_out.before, held_out.after, held_out.truth, _MUCH_WORSE):
        reason = f"the update is worse than the old model on held-out rows ({_change(held_out)})"
    else:
        return []
    if not force:
        raise refusal(reason)
    return [reason]


def refusal(reason: str) -> RetainError:
    return RetainError(f"{reason}; to update anyway, give --force (force=True in Python)")


def on_contradiction(held_out: Comparison, overruled: bool) -> list[str]:
    """`overruled` says that the old model's weight had to be lowered."""
    known = _of_known_classes(held_out)
    assert known.before is not None
    if not overruled and not is_clearly_better(
        known.after, known.before, known.truth, _CONTRADICTED
    ):
        return []
    outcome = "they win where they lie" if overruled else "a lower strategy.share favours them more"
    return [
        f"the new rows contradict the old model ({_change(known)}), as after a change "
        f"of concept or a move to new inputs; {outcome}"
    ]


def on_new_rows(held_out: Comparison) -> list[str]:
    truth, notes = held_out.truth, list[str]()
    if len(truth) < _FEWEST_ROWS or len(np.unique(truth)) < 2:
        return notes
    if association(held_out.after, truth) < _STANDARD_ERRORS:
        notes.append("on held-out rows, the model is not clearly better than a constant")
    if truth.dtype.kind == "f":
        errors = (held_out.after - truth).mean(1)
        chance = _STANDARD_ERRORS * errors.std() / math.sqrt(len(errors))
        if abs(bias := errors.mean()) > max(chance, _BIASED * np.abs(truth).mean()):
            notes.append(
                f"on held-out rows, predictions are {format_score('bias', abs(bias))} too "
                f"{'low' if bias < 0 else 'high'} on average, so their sums will be too"
            )
    return notes


def clearly_misses(predictions: np.ndarray, truth: np.ndarray) -> bool:
    """Whether a constant beats the predicted classes, or a line through the values beats those."""
    known = is_known(predictions, truth)
    predictions, truth = predictions[known], truth[known]
    if len(np.unique(truth)) < 2:
        return False
    if truth.dtype.kind == "f":
        line = np.pad(predictions, [(0, 0), (0, 1)], constant_values=1)
        simple = line @ np.linalg.lstsq(line, truth)[0]
    else:
        shares = np.bincount(truth, minlength=predictions.shape[1]) / len(truth)
        simple = np.broadcast_to(shares, predictions.shape)
    return is_clearly_better(simple, predictions, truth, _CONTRADICTED)


def on_old_rows(check: Comparison | None) -> list[str]:
    if check is None or check.before is None:
        return []
    forgot = is_clearly_better(check.before, check.after, check.truth, _CONTRADICTED)
    return [f"the model got worse on the old rows ({_change(check)})"] if forgot else []


def is_known(old_predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Bool [n]: the rows that are not of a new class, to which the old model gives exactly 0."""
    if truth.dtype.kind == "f":
        return np.ones(len(truth), bool)
    return np.asarray(old_predictions.any(0))[truth] & (truth >= 0)


def draw_classes(weights: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A class for each row, in proportion to its weight there."""
    return (weights / generator.exponential(size=weights.shape)).argmax(1)


def _of_known_classes(scored: Comparison) -> Comparison:
    assert scored.before is not None
    known = is_known(scored.before, scored.truth)
    return Comparison(scored.before[known], scored.after[known], scored.truth[known])


def _pattern_is_gone(predictions: np.ndarray, truth: np.ndarray) -> bool:
    """Whether the targets show no trace of a pattern that would be plain if the model held."""
    generator, known = np.random.default_rng(0), is_known(predictions, truth)
    predictions, truth = predictions[known], truth[known]
    if len(truth) < _FEWEST_ROWS:
        return False
    if truth.dtype.kind == "f":
        noise = np.sqrt((truth.var(0) - predictions.var(0)).clip(0))
        simulated = generator.normal(predictions, noise)
    else:
        present = np.unique(truth)
        simulated = present[draw_classes(predictions[:, present], generator)]
    expected = association(predictions, simulated)
    trace = min(expected / 3, _STANDARD_ERRORS + 0.5)
    return expected > _DETECTABLE and abs(association(predictions, truth)) < trace


def _ranks(values: np.ndarray) -> np.ndarray:
    """Within each column. Equal values get equal ranks."""
    ordered = np.sort(values, axis=0)
    columns = zip(ordered.T, values.T, strict=True)
    return np.stack([np.searchsorted(*pair) for pair in columns], axis=1).astype(float)


def _loss_name(truth: np.ndarray) -> str:
    return "mae" if truth.dtype.kind == "f" else "log_loss"


def _change(scored: Comparison) -> str:
    name, metrics = _loss_name(scored.truth), scored.metrics()
    before, after = (format_score(name, metrics[model][name]) for model in ("before", "after"))
    return f"{'MAE' if name == 'mae' else 'log loss'} {before} before, {after} after"
