"""Held-out rows choose how long a table's network trains, its weight decay and the old share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from retain.core.rows import Rows
from retain.strategies.base import Strategy
from retain.strategies.sampling import Sampling
from retain.updating import verdict
from retain.updating.metrics import measure, row_losses, truth_of
from retain.updating.recipe import Recipe
from retain.updating.report import Judge
from retain.updating.settings import UpdateSettings
from retain.updating.table_replay import HeldNetwork, Layout, TableSampling
from retain.updating.training import Start, Trained, train

_GAIN = 0.003
_DATED_GAIN = 0.03
_OVERFITTED = 0.03
_RACED_STAGES = 2
_LOWER_SHARES = (0.5, 0.2, 0.04)
_MOST_DATED_BOOST = 4  # of the new rows' weight
# Ratios of losses. More weight always helps the new rows a little, and harms the rows to come.
_WORTH_OVERRULING, _WORTH_GOING_ON = 1.2, 1.05
_MOST_SAMPLES = 16384
_MOST_SAMPLED_VALUES = 2**23


@dataclass
class Trainer:
    """Makes one run after another, each with random numbers of its own."""

    strategy: Strategy
    settings: UpdateSettings
    teacher: HeldNetwork | None
    layout: Layout
    share: float | None = None  # in place of the old rows' share of all rows
    runs: int = 0

    def run(self, start: Start, rows: Rows, recipe: Recipe, is_trial: bool = False) -> Trained:
        strategy, settings = self.strategy, self.settings
        if self.teacher and type(strategy) is Sampling:
            optimizer, plan = recipe.optimizer(settings), recipe.plan(settings)
            # Decay that bypasses the gradients cannot be redirected through them.
            bypasses = "AdamW" in optimizer["_target_"] or optimizer.get("decoupled_weight_decay")
            decay = 0.0 if bypasses else optimizer["weight_decay"]
            drawn = (plan.steps or 1) * (plan.batch_size or 1)
            most = min(drawn // 2 + 1, _MOST_SAMPLES, _MOST_SAMPLED_VALUES // self.layout.width)
            strategy = TableSampling(strategy, self.teacher, self.layout, decay)
            strategy.points = strategy.points or most
            strategy.share = self.share or strategy.share
        if is_trial:
            self.runs += 1
            settings = settings.model_copy(update={"seed": settings.seed + 1000 * self.runs})
        return train(start, rows, strategy, recipe, settings, is_trial=is_trial)


class Search:
    """Trains through the stages on the rows that are not `aside`, and keeps the best model."""

    def __init__(
        self, trainer: Trainer, start: Start, rows: Rows, aside: Tensor, stages: Sequence[Recipe]
    ) -> None:
        self.trainer, self.rows, self.stages = trainer, rows, stages
        self.training, self.held_out = rows[~aside], rows[aside]
        self.truth = truth_of(self.held_out.targets, start.decode)
        self.latest = self.best = start
        self.best_stage, self.losses = 0, list[np.ndarray]()
        self.is_later = np.zeros(len(self.truth), bool)
        if (trend := trainer.layout.time(rows.inputs)) is not None:
            is_later = self.held_out.inputs[:, trend] > self.training.inputs[:, trend].max()
            self.is_later = is_later.numpy()

    def better_of(self, rival: "Search") -> "Search":
        """Of two forms of a regression's target, judged after the first stages, which cost little.

        The rival must lower MAE, and not at a high price in RMSE.
        """
        for search in (self, rival):
            search.run(_RACED_STAGES)
        ours, theirs = (
            measure([search.best.predictions(self.held_out.inputs)], self.truth)
            for search in (self, rival)
        )
        wins = theirs["mae"] < 0.99 * ours["mae"] and theirs["rmse"] < 1.1 * ours["rmse"]
        return rival if wins else self

    def run(self, stages: int | None = None) -> None:
        """Go on until the held-out loss has risen. A flat one may yet fall."""
        for stage in range(len(self.losses), stages or len(self.stages)):
            if stage and self._gains()[0] < -_OVERFITTED:
                return
            self.latest = self._continued(self.latest, self.stages[stage])
            predictions = self.latest.predictions(self.held_out.inputs)
            self.losses.append(row_losses(predictions, self.truth))
            gain, standard_error = self._gains()
            # The rows to come lie further off than any held out, where flexibility costs more.
            needed = _DATED_GAIN if self.is_later.any() else _GAIN
            if not stage or gain > max(needed, standard_error):
                self.best, self.best_stage = self.latest, stage

    def lower_share(self, judge: Judge) -> bool:
        """Lower the old share for as long as replay clearly holds the new rows back.

        That happens only where samples and new rows overlap and disagree. Elsewhere the samples
        have no rival, so a small weight keeps the old knowledge.
        """
        trainer, history = self.trainer, self.best.history
        if not history or type(trainer.strategy) is not Sampling:
            return False
        if trainer.strategy.share is not None:
            return False
        old_rows = history.rows_beside(len(self.rows), None)
        share = old_rows / (old_rows + len(self.rows))
        scored = judge.compare(self.best, self.held_out)
        assert scored.before is not None
        known = verdict.is_known(scored.before, scored.truth)
        truth, current = scored.truth[known], scored.after
        if not verdict.is_clearly_better(current[known], scored.before[known], truth):
            return False  # the new rows agree with the old model
        priors = self._class_shares(judge)
        shares = [lower for lower in _LOWER_SHARES if lower < min(0.7 * share, share - 0.1)]
        teacher = trainer.teacher
        is_later = teacher and teacher.layout.overtaken(self.rows.inputs) is not None
        if is_later:
            # Later dates keep the new rows apart from the samples, so they need less weight.
            dated = max(_LOWER_SHARES[0], 1 - _MOST_DATED_BOOST * (1 - share))
            shares = [dated] if _LOWER_SHARES[0] in shares else []
        for lower in shares:
            kept, trainer.share = trainer.share, lower
            model = self._continued(self.best, self.stages[min(self.best_stage, 2)])
            bolder = model.predictions(self.held_out.inputs)
            ours, theirs = _reweighted(bolder, lower, priors), _reweighted(current, share, priors)
            worth = _WORTH_OVERRULING if kept is None else _WORTH_GOING_ON
            is_better = verdict.is_clearly_better(ours[known], theirs[known], truth, worth)
            # A bias that is small beside the noise costs little loss, and yet is in every sum.
            losses = [row_losses(each, scored.truth).mean() for each in (bolder, current)]
            is_biased = not is_later and verdict.leans_to_old(scored.before, current, scored.truth)
            is_freer = is_biased and losses[0] < losses[1]
            if not (is_better or is_freer):
                trainer.share = kept
                break
            self.best, current, share = model, bolder, lower
        return trainer.share is not None

    def last_recipe(self) -> Recipe:
        """For the run on all rows, which goes on from the best model."""
        best = self.stages[self.best_stage]
        return replace(best, steps=min(best.steps, self.stages[2].steps), lr=best.lr / 2)

    def chosen(self) -> dict[str, float]:
        settings = self.trainer.settings
        decay = self.stages[self.best_stage].optimizer(settings)["weight_decay"]
        steps = sum(stage.steps for stage in self.stages[: self.best_stage + 1])
        share = {"old_share": self.trainer.share} if self.trainer.share else {}
        return {"weight_decay": decay, "steps": steps + self.last_recipe().steps, **share}

    def _continued(self, start: Start, recipe: Recipe) -> Start:
        start = start.copied()
        self.trainer.run(start, self.training, recipe, is_trial=True)
        return start

    def _gains(self) -> tuple[float, float]:
        """The share of the best stage's loss that the latest saves, and its standard error.

        Later rows are taken apart from the others, whose smaller losses they would drown.
        """
        best, latest = self.losses[self.best_stage], self.losses[-1]
        part = self.is_later.astype(int)
        usual = np.bincount(part, best)[part] / np.bincount(part)[part]
        gains = (best - latest) / usual.clip(1e-12)
        return float(gains.mean()), float(gains.std() / math.sqrt(len(gains)))

    def _class_shares(self, judge: Judge) -> tuple[np.ndarray, np.ndarray] | None:
        """Among the old rows and among the new."""
        classes, sketch = self.best.objective.classes, self.best.sketch
        if classes is None or sketch is None:
            return None
        old = sketch.sample_labelled(4096, judge.seed)[1].cpu().bincount(minlength=classes) + 0.5
        new = self.rows.targets.bincount(minlength=classes)
        return (old / old.sum()).numpy(), (new / new.sum()).numpy()


def _reweighted(
    predictions: np.ndarray, share: float, priors: tuple[np.ndarray, np.ndarray] | None
) -> np.ndarray:
    """As if classes had been as common in training as among the new rows.

    A table with more of one class would otherwise pass for a change of concept.
    """
    if priors is None:
        return predictions
    old, new = priors
    weighted = predictions * new / (share * old + (1 - share) * new) + 1e-300
    return weighted / weighted.sum(1, keepdims=True)
