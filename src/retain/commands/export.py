"""`retain export`."""

from pathlib import Path

from retain.tables.exports import export
from retain.tables.model_file import ModelFile


def run(model: Path, output: Path) -> None:
    usage = export(ModelFile.load(model), output)
    print(f"Wrote {output}\n{usage}")
