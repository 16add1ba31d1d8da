"""The Lightning Trainer that a `Learner` needs."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException
from tqdm import tqdm

from retain.core.errors import RetainError
from retain.training.learner import Learner


def fit(learner: Learner, callbacks: Sequence[Callback] = (), **hardware: Any) -> None:
    """Run every chunk that is left. `hardware` holds the Trainer's own options."""
    hardware = {"accelerator": "cpu", "devices": 1, **hardware}
    if hardware["devices"] == 1 and hardware.get("num_nodes", 1) == 1:
        # Otherwise Lightning takes a Slurm job for a rank of a cluster, and requeues on signals.
        hardware["plugins"] = [LightningEnvironment()]
    with _quiet():
        trainer = Trainer(
            max_epochs=1,
            callbacks=list(callbacks),
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
            **hardware,
        )
        with _errors_of_ranks():
            trainer.fit(learner)


class Progress(Callback):
    """A progress bar that counts samples, where Lightning's would count chunks."""

    def on_train_start(self, trainer: Trainer, learner: Any) -> None:
        self.bar = tqdm(
            total=sum(chunk.stop - chunk.start for chunk in learner.chunks),
            initial=learner.seen,
            unit=" samples",
            unit_scale=True,
            leave=False,
            mininterval=0.5,
            disable=not trainer.is_global_zero,
        )

    def on_train_batch_end(self, trainer: Trainer, learner: Any, *_: Any) -> None:
        stage = learner.chunks[learner.chunks_done - 1].stage
        self.bar.set_description(f"task {stage + 1}/{len(learner.scenario.stages)}", refresh=False)
        if learner.losses:
            self.bar.set_postfix(loss=learner.losses[-1][1], refresh=False)
        self.bar.update(learner.seen - self.bar.n)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    on_exception = on_train_end


@contextmanager
def _errors_of_ranks() -> Iterator[None]:
    """A spawned rank's error arrives as the text of its traceback, and a stop as an exit code."""
    try:
        yield
    except ProcessRaisedException as error:
        name, _, message = str(error).strip().splitlines()[-1].partition(": ")
        if name.endswith(RetainError.__name__):
            raise RetainError(message) from error
        raise
    except ProcessExitedException as error:
        if error.exit_code > 128:
            raise SystemExit(error.exit_code) from error
        raise


@contextmanager
def _quiet() -> Iterator[None]:
    """Lightning's tips concern loaders, loggers and devices that a Learner handles itself."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
