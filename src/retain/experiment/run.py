"""One run, from its settings to its results."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from retain.core.errors import RetainError
from retain.experiment.folder import RunFolder, load_checkpoint, write_json
from retain.experiment.settings import ExperimentSettings
from retain.reporting.runs import read_json
from retain.training.configuration import compose


def run(overrides: Sequence[str], folder: str | Path) -> dict[str, Any]:
    """What `train.py OVERRIDES hydra.run.dir=FOLDER` does, in process. Returns the results."""
    return run_settings(ExperimentSettings.parse(compose(overrides)), Path(folder))


def run_settings(settings: ExperimentSettings, path: Path, wait: bool = False) -> dict[str, Any]:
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


def _train(settings: ExperimentSettings, folder: RunFolder) -> None:
    # These load Lightning, which a finished run or a mistyped setting should not wait for.
    from retain.experiment.assembly import assemble
    from retain.experiment.board import Board
    from retain.experiment.checkpoints import Checkpoints, SharedInitialNetwork, digest
    from retain.experiment.results import Results
    from retain.experiment.trainer import fit, trainer_options
    from retain.training.hardware import threads

    learner = assemble(settings)
    options = trainer_options(settings.hardware, learner)
    distinct = {id(stage.train): stage.train for stage in learner.scenario.stages}.values()
    data_digest = digest(part for rows in distinct for part in (rows.inputs, rows.targets))
    with threads(settings.hardware, learner):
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

        board = Board(learner, folder.path, settings.decisive)
        callbacks = [
            board,
            Checkpoints(learner, folder.checkpoint, settings.run.checkpoint_seconds, data_digest),
            Results(learner, folder, board),
        ]
        if shared and shared.applies_to(learner, settings):
            callbacks.append(shared)
        learner.shows_progress = settings.run.progress
        fit(learner, callbacks, **options)
