"""When a run saves its state, and how jobs share an initial network."""

import hashlib
import json
import signal
import threading
import time
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from lightning.pytorch import Callback, Trainer

from retain.core.digests import tensor_digest
from retain.experiment.folder import RunFolder, load_checkpoint, save_checkpoint
from retain.experiment.settings import ExperimentSettings
from retain.training.learner import Learner

_FIRST_TASK_CODE = ("model", "optimizer", "scheduler", "augment", "first_task", "scenario")


class Stopped(SystemExit):
    """A signal ended the run, after a checkpoint."""


class Checkpoints(Callback):
    """Saves after each task, every so many seconds, and on Ctrl-C or SIGTERM."""

    def __init__(self, learner: Learner, folder: RunFolder, seconds: float, digest: str) -> None:
        self.folder, self.seconds, self.data_digest = folder, seconds, digest
        self.learner, self.signal_number = learner, 0
        self.handlers: dict[int, Any] = {}

    def on_train_start(self, *_: Any) -> None:
        self.saved_at = time.monotonic()
        if threading.current_thread() is threading.main_thread():
            # The state can only be saved between chunks, so a signal waits for the chunk to end.
            for number in (signal.SIGINT, signal.SIGTERM):
                self.handlers[number] = signal.signal(number, self._remember)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        learner = self.learner
        assert learner.task is not None
        signalled = trainer.strategy.reduce_boolean_decision(self.signal_number > 0, all=False)
        ended_task = learner.chunks[learner.chunks_done - 1].is_last
        is_due = time.monotonic() - self.saved_at >= self.seconds
        # While a shared first task is skipped, the weights do not match the progress.
        is_whole = ended_task or learner.task.index or learner.shared_first_task is None
        if trainer.is_global_zero and is_whole and (signalled or ended_task or is_due):
            if ended_task and learner.task.index == 0:
                classes = (learner.scenario.task_classes or [[]])[0]
                weights = learner.model.state_dict()
                save_checkpoint(self.folder.first_task, {"model": weights, "classes": classes})
            save_checkpoint(
                self.folder.checkpoint, {"data": self.data_digest, **learner.snapshot()}
            )
            self.saved_at = time.monotonic()
        if signalled:
            trainer.strategy.barrier()
            raise Stopped(128 + (self.signal_number or signal.SIGTERM))

    def on_train_end(self, *_: Any, **__: Any) -> None:
        while self.handlers:
            signal.signal(*self.handlers.popitem())

    on_exception = on_train_end

    def _remember(self, number: int, _: object) -> None:
        if self.signal_number == number == signal.SIGINT:
            raise Stopped(128 + number)  # a second Ctrl-C does not wait
        self.signal_number = number


class SharedInitialNetwork(Callback):
    """The first job with a given initial network trains it. The others wait, then load it."""

    def __init__(
        self, settings: ExperimentSettings, learner: Learner, device: str, code: dict[str, str]
    ) -> None:
        self.learner, stage = learner, learner.scenario.stages[0]
        heads = learner.scenario.heads
        rate = settings.optimizer.get("lr") if stage.plan.lr is None else stage.plan.lr
        determinants = {
            **settings.model_dump(include={"seed", "engine", "model", "augment"}),
            "rows": tensor_digest([stage.train.inputs, stage.train.targets]),
            "plan": asdict(stage.plan) | {"lr": rate},
            "optimizer": settings.optimizer | {"lr": rate},
            "objective": asdict(learner.objective),
            "heads": None if heads is None else heads.tolist(),
            "arithmetic": [device, learner.step_precision, torch.get_num_threads()],
            "versions": [version("retain"), version("torch")],
            "weights": tensor_digest(learner.model.state_dict().values()),
            "code": {key: code[key] for key in code if key.startswith(_FIRST_TASK_CODE)},
        }
        name = hashlib.sha256(json.dumps(determinants, sort_keys=True).encode()).hexdigest()[:20]
        folder = Path(str(settings.run.initial_networks))
        self.path = folder / f"{name}.pt"
        self.lock = FileLock(folder / f"{name}.lock")

    @staticmethod
    def applies_to(learner: Learner, settings: ExperimentSettings) -> bool:
        """Not if the strategy takes part in the first task, or that task needs a curve."""
        return (
            bool(settings.run.initial_networks)
            and not settings.first_task.checkpoint
            and learner.chunks_done == 0
            and learner.strategy.plain_first_task
            and settings.eval.every_initial is None
            and settings.hardware.ranks == 1
        )

    def on_fit_start(self, *_: Any) -> None:
        self.lock.acquire()
        if self.path.exists():
            self.learner.shared_first_task = load_checkpoint(self.path)
            self.lock.release()
        else:
            self.learner.on_first_task_trained = self._save

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.lock.release()

    on_exception = on_train_end

    def _save(self, first_task: dict[str, Any]) -> None:
        save_checkpoint(self.path, first_task)
        self.lock.release()
