"""`retain report`."""

from pathlib import Path

from retain.reporting.report import write_report


def run(folder: Path) -> None:
    print(write_report(folder))
