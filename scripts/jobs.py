"""Many runs into one folder, which several copies of a script can fill side by side."""

import argparse
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from retain.experiment.folder import write_json
from retain.experiment.run import run
from retain.experiment.sweep import job_name
from retain.reporting.runs import RESULTS, Run, find_runs, read_json

_CPU_TIME = "cpu_seconds.json"


@dataclass(frozen=True)
class Setting:
    """Overrides, separated by spaces, to run for seeds 0 to `seeds` − 1."""

    overrides: str
    seeds: int

    def folder(self, root: Path, seed: int) -> Path:
        return root / job_name(self.overrides.split()) / f"seed={seed}"

    def runs(self, root: Path) -> list[Run]:
        """Every seed's run, or none until all have finished."""
        runs = [run for seed in range(self.seeds) for run in find_runs(self.folder(root, seed))]
        return runs if len(runs) == self.seeds else []

    def finals(self, root: Path) -> list[float]:
        return [run.results["final"] for run in self.runs(root)]

    def cpu_seconds(self, root: Path) -> list[float]:
        paths = [run.folder / _CPU_TIME for run in self.runs(root)]
        return [read_json(path) for path in paths if path.exists()]


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where the runs go")
    parser.add_argument("--only", default="", help="run only jobs whose overrides match this")


def complete(settings: Sequence[Setting], root: Path, only: str = "") -> bool:
    """Run what has not finished and matches `only`, on one thread. True once all have finished."""
    common = ["hardware=cpu", "hardware.threads=1", "run.progress=false"]
    common.append(f"run.initial_networks='{root / 'initial'}'")
    for setting in settings:
        for seed in range(setting.seeds):
            folder, overrides = setting.folder(root, seed), f"{setting.overrides} seed={seed}"
            if not re.search(only, overrides):
                continue
            try:
                with FileLock(folder / ".claimed", blocking=False):
                    if not (folder / RESULTS).exists():
                        _run(overrides.split() + common, folder)
            except Timeout:
                continue  # another copy has it
    return all(setting.runs(root) for setting in settings if setting.seeds)


def _run(overrides: list[str], folder: Path) -> None:
    started = time.process_time()
    results = run(overrides, folder)
    seconds = time.process_time() - started
    if not results["resumed_from"]:
        write_json(folder / _CPU_TIME, seconds)
    print(
        f"{results['final']:.4f} {seconds:6.1f} s  {folder.parent.name} {folder.name}", flush=True
    )
