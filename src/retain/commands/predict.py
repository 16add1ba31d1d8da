"""`retain predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from retain.commands.shared import open_model


def run(
    model: Path, data: Path, output: Path, probabilities: bool, keep: Sequence[str], **flags: Any
) -> None:
    rows = open_model(model, flags).write_predictions(
        data, output, probabilities=probabilities, keep=keep, overwrite=True
    )
    print(f"Wrote {rows:,} predictions to {output}")
