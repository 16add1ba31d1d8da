"""The Lightning Trainer that a `Learner` needs."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from retain.core.errors import RetainError
from retain.training.configuration import importing_from_here
from retain.training.hardware import uses_gpu
from retain.training.learner import Learner
from retain.training.module import LearnerModule
from retain.training.settings import HardwareSettings


def fit(learner: Learner, callbacks: Sequence[Callback] = (), **hardware: Any) -> None:
    """Run every chunk that is left. `hardware` holds the Trainer's own options."""
    hardware = {"accelerator": "cpu", "devices": 1, **hardware}
    if not _is_started_by_cluster(hardware):
        # Otherwise Lightning takes each process in a Slurm job for the cluster's rank 0.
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
        with _errors_of_ranks(), importing_from_here():
            trainer.fit(LearnerModule(learner))


def trainer_options(hardware: HardwareSettings, learner: Learner) -> dict[str, Any]:
    accelerator = "cuda" if uses_gpu(hardware, learner) else "cpu"
    if hardware.ranks > 1:
        _check_distributable(learner, hardware.ranks)
    # Plain ddp starts the whole command again for each rank, and so would repeat a sweep.
    spawns = hardware.ranks > 1 and hardware.strategy == "auto"
    return {
        "accelerator": accelerator,
        "devices": hardware.devices,
        "num_nodes": hardware.num_nodes,
        "strategy": "ddp_spawn" if spawns else hardware.strategy,
    }


def _is_started_by_cluster(hardware: dict[str, Any]) -> bool:
    """Whether srun or the like has started a process for each rank."""
    ranks = hardware["devices"] * (nodes := hardware.get("num_nodes", 1))
    tasks = None if TorchElasticEnvironment.detect() else os.environ.get("SLURM_NTASKS")
    is_external = hardware.get("strategy") == "ddp" and tasks in (None, str(ranks))
    if (
        tasks
        and not is_external
        and (nodes > 1 or (tasks != "1" and hardware.get("strategy") == "ddp"))
    ):
        raise RetainError(
            f"Slurm has {tasks} task(s), and this run {ranks} rank(s); "
            "start a task for each rank, with hardware.strategy=ddp"
        )
    return ranks > 1 and (is_external or nodes > 1)


def _check_distributable(learner: Learner, ranks: int) -> None:
    for size in sorted({chunk.batch_size for chunk in learner.chunks}):
        if size == 1:
            raise RetainError(
                "DDP cannot run a single-sample stream: each step needs the one before, "
                "and several ranks would turn it into a mini-batch"
            )
        if size % ranks:
            raise RetainError(f"a batch of {size} rows cannot be shared evenly by {ranks} ranks")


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
