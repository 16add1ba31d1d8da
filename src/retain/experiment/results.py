"""What a finished run writes."""

import platform
from importlib.metadata import version
from statistics import fmean
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from retain.experiment.board import Board
from retain.experiment.folder import RunFolder, write_json
from retain.reporting.runs import CURVE
from retain.training import metrics
from retain.training.learner import Learner

_PACKAGES = ("retain", "torch", "lightning", "hydra-core", "numpy", "numba")


class Results(Callback):
    """A callback, because under ddp_spawn only the Trainer's processes hold the trained state."""

    def __init__(
        self, learner: Learner, folder: RunFolder, board: Board, class_names: list[str] | None
    ) -> None:
        self.learner, self.folder, self.board = learner, folder, board
        self.resumed_from, self.class_names = learner.seen, class_names

    def on_fit_end(self, trainer: Trainer, *_: Any) -> None:
        # Unlike on_train_end, this is called when a resumed run has no chunk left.
        if trainer.is_global_zero and (scorecard := self.learner.scorecard):
            results = summarise(self.learner, self.resumed_from, trainer.strategy.root_device)
            results["class_names"] = self.class_names
            self.board.write_results(results)
            write_json(self.folder.path / CURVE, scorecard.curve, indent=None)
            write_json(self.folder.results, results)  # last, as it marks the run finished
        trainer.strategy.barrier()  # under plain ddp, every rank goes on to read them


def summarise(learner: Learner, resumed_from: int, device: torch.device) -> dict[str, Any]:
    card = learner.scorecard
    assert card is not None
    is_accuracy = learner.objective.metric == "accuracy"
    later = [scores for seen, scores in card.curve if seen > learner.chunks[0].total]
    old_scores = [sum(scores[:-1]) / (len(scores) - 1) for scores in later]
    stream = None
    if learner.scenario.is_stream:
        stream = metrics.stream_statistics(card.matrix[0][0], [scores[-1] for scores in later])
    incremental = card.incremental_accuracy() if is_accuracy else None
    # With one head, the outputs of a class take no part until its task, so nothing can transfer.
    first, *others = (stage.train.targets for stage in learner.scenario.stages)
    adds_classes = is_accuracy and not all(torch.isin(other, first).all() for other in others)
    can_transfer = learner.scenario.heads is not None or not adds_classes
    transfer = metrics.forward_transfer(card.matrix, card.untrained) if can_transfer else None
    return {
        "metric": learner.objective.metric,
        "final": metrics.final_score(card.matrix),
        "last_accuracy": incremental and incremental[-1],
        "average_incremental_accuracy": incremental and fmean(incremental),
        "incremental_accuracy": incremental,
        "task_classes": learner.scenario.task_classes,
        "class_accuracy": card.class_accuracy,
        "matrix": card.matrix,
        "forgetting": metrics.forgetting(card.matrix, is_accuracy),
        "backward_transfer": metrics.backward_transfer(card.matrix),
        "forward_transfer": transfer,
        "worst_old": (min if is_accuracy else max)(old_scores, default=None),
        "stream": stream,
        "kept_bytes": learner.strategy.kept_bytes,
        "samples": learner.seen,
        "resumed_from": resumed_from,
        "engine": learner.engine_name,
        "device": device.type,
        "threads": torch.get_num_threads(),
        "shared_initial": learner.shared_first_task is not None,
        "seconds": learner.clock.read(),
        "notes": learner.notes,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
    }
