"""What several commands do alike."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from retain.core.errors import RetainError
from retain.reporting.update import Report
from retain.updating.predictor import Predictor
from retain.updating.table_model import load


def flags_for(kind: str, taken: Collection[str], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that this `kind` of model takes. Any other that was given is refused."""
    for name, value in flags.items():
        if name not in taken and value not in (None, []):
            flag = name.replace("_", "-")
            raise RetainError(f"--{flag} is for other kinds of model; {kind} does not take it")
    return {name: flags[name] for name in taken if name in flags}


def open_model(model: Path, flags: Mapping[str, Any]) -> Predictor:
    if not model.is_dir():
        return load(model, **flags_for("a model file", ["encoder"], flags))
    from retain.updating.model_folder import ModelFolder  # Pillow would slow the others

    taken = flags_for("a transformers folder", ["target", "text", "labels"], flags)
    return ModelFolder(model, **taken)


def print_report(report: Report, output: Path, as_json: bool) -> None:
    print(json.dumps(report.as_dict()) if as_json else f"{report}\nWrote {output}")
