"""`retain fit`."""

from pathlib import Path
from typing import Any

from retain.commands.shared import print_report
from retain.updating.table_model import fit


def run(data: Path, output: Path, as_json: bool, **options: Any) -> None:
    model = fit(data, **options)
    model.save(output, overwrite=True)  # the command line has checked what it replaces
    print_report(model.report, output, as_json)
