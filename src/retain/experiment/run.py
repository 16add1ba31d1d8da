"""One run, from its settings to its results."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from torch import nn

from retain.core.errors import RetainError
from retain.experiment import identity
from retain.experiment.assembly import assemble, load_data
from retain.experiment.folder import RunFolder, load_checkpoint, write_json
from retain.experiment.serving import final_model
from retain.experiment.settings import ExperimentSettings
from retain.experiment.unread import Command, refuse_unread
from retain.reporting.runs import FAILURE, read_json
from retain.training.configuration import compose_config, resolve
from retain.training.hardware import threads
from retain.training.learner import Learner


def run(overrides: Sequence[str], folder: str | Path) -> dict[str, Any]:
    """What `train.py OVERRIDES hydra.run.dir=FOLDER` does, in process. Returns the results."""
    config, choices = compose_config(overrides)
    settings = ExperimentSettings.parse(resolve(config, choices))
    return run_settings(settings, Command.of(config, overrides, swept=()), Path(folder))


def load_model(folder: str | Path) -> nn.Module:
    """The model that a finished run scored, on the CPU and in evaluation mode.

    It builds the run's data and model again, so it calls the `_target_`s in settings.json.
    """
    stored = RunFolder(Path(folder))
    if not stored.results.exists():
        raise RetainError(f"{folder} holds no finished run")
    learner = assemble(identity.stored_settings(stored))
    return final_model(learner, load_checkpoint(stored.checkpoint))


def run_settings(
    settings: ExperimentSettings, command: Command, path: Path, wait: bool = False
) -> dict[str, Any]:
    """Start the run, go on with it, or only read its results if it has finished.

    `wait` waits for another process that has the folder, as a sweep's repeated job must.
    """
    folder = RunFolder(path)
    # Under plain ddp every rank runs this command, so no one of them can hold the folder.
    with folder.locked(wait) if settings.hardware.strategy != "ddp" else nullcontext():
        code = identity.code_fingerprint(settings)
        dataset = load_data(settings)
        learner = assemble(settings, dataset)
        fingerprint = code | identity.content_fingerprint(settings, dataset, learner)
        record = settings.decisive | {"fingerprint": fingerprint, "per_seed": command.per_seed}
        if folder.checkpoint.exists() or folder.results.exists():
            identity.refuse_other_run(folder, record, learner)
        else:
            refuse_unread(command, settings, dataset, learner.scenario)
        (path / FAILURE).unlink(missing_ok=True)
        class_names = dataset.class_names
        del dataset  # the tasks hold copies of its rows
        if not folder.results.exists():
            _train(settings, record, learner, folder, class_names)
    return read_json(folder.results)


def _train(
    settings: ExperimentSettings,
    record: dict[str, Any],
    learner: Learner,
    folder: RunFolder,
    class_names: list[str] | None,
) -> None:
    # These load Lightning, which a finished run or a mistyped setting should not wait for.
    from retain.experiment.board import Board
    from retain.experiment.checkpoints import Checkpoints, SharedInitialNetwork
    from retain.experiment.results import Results
    from retain.experiment.trainer import fit, trainer_options

    options = trainer_options(settings.hardware, learner)
    data_digest = identity.training_digest(learner)
    with threads(settings.hardware, learner):
        if folder.checkpoint.exists():
            checkpoint = load_checkpoint(folder.checkpoint)
            identity.refuse_other_data(checkpoint, folder.path, data_digest)
            learner.restore(checkpoint)
        write_json(folder.settings, record)

        board = Board(learner, folder.path, settings.decisive)
        callbacks = [
            board,
            Checkpoints(learner, folder, settings.run.checkpoint_seconds, data_digest),
            Results(learner, folder, board, class_names),
        ]
        if SharedInitialNetwork.applies_to(learner, settings):
            device, code = options["accelerator"], record["fingerprint"]
            callbacks.append(SharedInitialNetwork(settings, learner, device, code))
        learner.shows_progress = settings.run.progress
        fit(learner, callbacks, **options)
