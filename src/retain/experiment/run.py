"""One run, from its settings to its results."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from retain.core.errors import RetainError
from retain.experiment.folder import RunFolder, load_checkpoint, write_json
from retain.experiment.settings import Settings
from retain.reporting.runs import read_json
from retain.training.configuration import compose


def run(overrides: Sequence[str], folder: str | Path) -> dict[str, Any]:
    """What `train.py OVERRIDES hydra.run.dir=FOLDER` does, in process. Returns the results."""
    return run_settings(Settings.parse(compose(overrides)), Path(folder))


def run_settings(settings: Settings, path: Path, wait: bool = False) -> dict[str, Any]:
    """Start the run, go on with it, or only read its results if it has finished.

    `wait` waits for another process that has the folder, as a sweep's repeated job must.
    """
    folder = RunFolder(path)
    # Under plain ddp every rank runs this command, so no one of them can hold the folder.
    with folder.locked(wait) if settings.hardware.strategy != "ddp" else nullcontext():
        folder.refuse_other(settings.decisive)
        if not folder.results.exists():
            _train(settings, folder)
    return read_json(folder.results)


def _train(settings: Settings, folder: RunFolder) -> None:
    # These load Lightning, which a finished run or a mistyped setting should not wait for.
    from lightning.pytorch import Callback

    from retain.experiment import hardware
    from retain.experiment.assembly import assemble
    from retain.experiment.board import Board
    from retain.experiment.checkpoints import Checkpoints, SharedInitialNetwork, digest
    from retain.experiment.results import Results
    from retain.experiment.trainer import Progress, fit

    learner = assemble(settings)
    options = hardware.trainer_options(settings.hardware, learner)
    data_digest = digest(stage.train for stage in learner.scenario.stages)
    with hardware.threads(settings.hardware, learner):
        shared = None
        if settings.run.initial_networks:
            networks = Path(settings.run.initial_networks)
            shared = SharedInitialNetwork(networks, settings, learner, options["accelerator"])
        if folder.checkpoint.exists():
            checkpoint = load_checkpoint(folder.checkpoint)
            if checkpoint["data"] != data_digest:
                raise RetainError(f"the data has changed since {folder.checkpoint} was written")
            learner.restore(checkpoint)
        write_json(folder.settings, settings.decisive)

        board = Board(folder.path, settings.decisive)
        callbacks: list[Callback] = [
            hardware.InheritedThreads(),
            board,
            Checkpoints(folder.checkpoint, settings.run.checkpoint_seconds, data_digest),
            Results(folder, board, resumed_from=learner.seen),
        ]
        if shared and shared.applies_to(learner, settings):
            callbacks.append(shared)
        if settings.run.progress:
            callbacks.append(Progress())
        fit(learner, callbacks, **options)
