"""`retain update`, for a model file, a transformers folder or a bare file of weights."""

from pathlib import Path
from typing import Any

from retain.commands.shared import flags_for, print_report
from retain.reporting.update import Report
from retain.tables.model_file import is_model_file
from retain.updating.settings import UpdateSettings
from retain.updating.table_model import load
from retain.updating.table_updates import Columns, update_weights


def run(model: Path, data: Path, output: Path, as_json: bool, **flags: Any) -> None:
    common = {name: flags.pop(name) for name in ("check", "force", "overrides")}
    update = _folder if model.is_dir() else _model_file if is_model_file(model) else _weights
    print_report(update(model, data, output, flags, **common), output, as_json)


def _model_file(model: Path, data: Path, output: Path, flags: dict, **common: Any) -> Report:
    given = flags_for("a model file", ["encoder", "add", "categorical", "retire", "rename"], flags)
    old = load(model, encoder=given.pop("encoder"))
    updated = old.update(data, rename=dict(given.pop("rename")), **given, **common)
    updated.save(output, overwrite=True)  # the command line has checked what it replaces
    return updated.report


def _folder(model: Path, data: Path, output: Path, flags: dict, **common: Any) -> Report:
    from retain.updating.model_folder import ModelFolder  # Pillow would slow the others

    taken = ["target", "text", "labels", "rename", "sketch", "old_rows"]
    given = flags_for("a transformers folder", taken, flags)
    accelerator = UpdateSettings.compose("update", common["overrides"]).hardware.accelerator
    named = {name: given.pop(name) for name in ("target", "text", "labels")}
    folder = ModelFolder(model, **named, accelerator=accelerator)
    return folder.update(data, output, rename=dict(given.pop("rename")), **given, **common)


def _weights(model: Path, data: Path, output: Path, flags: dict, **common: Any) -> Report:
    taken = ["target", "task", "drop", "activation", "labels", "sketch", "old_rows"]
    given = flags_for("a bare file of weights", taken, flags)
    columns = Columns(given.pop("target"), given.pop("task"), given.pop("drop"))
    file = update_weights(model, data, columns, **given, **common)
    file.save(output)
    return file.events[-1].report
