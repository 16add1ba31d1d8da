"""What a multirun adds to its jobs: lasting folder names, a record of failures and a summary."""

import hashlib
import re
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from retain.core.errors import RetainError, one_line
from retain.reporting.runs import FAILURE, find_failures, find_runs
from retain.reporting.summary import group_runs
from retain.reporting.text import align, comparison_rows

_NAME_LENGTH = 120


def job_name(overrides: Sequence[str]) -> str:
    """A folder name from a job's settings, so that a sweep can be run again, or extended."""
    decisive = sorted(text for text in overrides if not text.startswith(("run.", "launcher=")))
    full = ",".join(decisive) or "defaults"
    name = re.sub(r"[^\w=,.+-]", "_", full)[:_NAME_LENGTH]
    return name if name == full else f"{name}-{hashlib.sha256(full.encode()).hexdigest()[:8]}"


OmegaConf.register_new_resolver("job_name", job_name, replace=True)


def adapt(values: dict[str, Any], hydra_config: Any) -> None:
    """Share the sweep's initial networks, and refuse what a sweep must not do."""
    if values["run"]["initial_networks"] is None:
        values["run"]["initial_networks"] = str(Path(hydra_config.sweep.dir) / "initial")
    if values["hardware"]["strategy"] == "ddp" and "submitit" not in hydra_config.launcher._target_:
        raise RetainError(
            "hardware.strategy=ddp would repeat the sweep for each rank; use ddp_spawn"
        )
    is_search = "BasicSweeper" not in hydra_config.sweeper._target_
    if is_search and values["eval"]["split"] != "validation":
        raise RetainError("a search must not tune on the test set; add eval.split=validation")


@contextmanager
def surviving_failure(folder: Path) -> Iterator[None]:
    """Write a job's error into its folder, and let the sweep go on."""
    (folder / FAILURE).unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        print(f"{folder.name} failed: {one_line(error)}", file=sys.stderr)
        report = f"{one_line(error)}\n\n{traceback.format_exc()}"
        (folder / FAILURE).write_text(report, encoding="utf-8")


class Summary(Callback):
    """Ends a multirun with a table over seeds, and with the names of the jobs that failed."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        self.started = time.time()

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        if runs := find_runs(folder):
            table = align(comparison_rows(group_runs(runs)))
            print(f"\n{table}\n\nFor plots: retain report {folder}")
        # An older failure belongs to a job that this sweep no longer has.
        lines = [
            f"error: job {job.name} failed: {reason}"
            for job, reason in find_failures(folder).items()
            if (job / FAILURE).stat().st_mtime >= self.started - 1
        ]
        if lines:
            sys.exit("\n".join(lines))  # Hydra would turn an Exception here into a warning
