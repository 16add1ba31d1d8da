"""What a multirun adds to its jobs: lasting folder names, a record of failures and a summary."""

import hashlib
import re
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from retain.core.errors import RetainError, one_line
from retain.reporting.runs import FAILURE, find_failures, find_runs
from retain.reporting.summary import group_runs
from retain.reporting.text import describe_groups
from retain.training.configuration import key_of

_NAME_LENGTH = 120
_SWEPT = "RETAIN_SWEPT_KEYS"


def job_name(overrides: Sequence[str]) -> str:
    """A folder name from all of a job's settings."""
    full = _identity(overrides)
    name = _as_name(full)
    return name if name == full else f"{name}-{_short_hash(full)}"


def job_folder(overrides: Sequence[str], sweep_folder: str, swept: str) -> str:
    """The values that set a job apart, then a hash by which a later sweep finds it again."""
    ending = _short_hash(_identity(overrides))
    earlier = [Path(sweep_folder, job_name(overrides)), *Path(sweep_folder).glob(f"*-{ending}")]
    if found := [path.name for path in earlier if path.is_dir()]:
        return found[0]
    values = {key_of(text): text.partition("=")[2].strip("'") for text in overrides}
    parts = [f"{key.rpartition('.')[2]}={values.get(key)}" for key in swept.split()]
    return f"{_as_name(','.join(parts))}-{ending}" if parts else job_name(overrides)


OmegaConf.register_new_resolver("job_folder", job_folder, replace=True)


def _identity(overrides: Sequence[str]) -> str:
    decisive = sorted(text for text in overrides if not text.startswith(("run.", "launcher=")))
    return ",".join(decisive) or "defaults"


def _as_name(text: str) -> str:
    return re.sub(r"[^\w=,.+-]", "_", text)[:_NAME_LENGTH]


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def telling_swept_keys(overrides: Sequence[str]) -> list[str]:
    """An override that tells each job which keys the sweep varies, as Hydra does not."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    keys = [each.key_or_group for each in parsed if each.is_sweep_override()]
    keys.sort(key=lambda key: key == "seed")
    return [f"++hydra.job.env_set.{_SWEPT}='{' '.join(keys)}'"] if keys else []


def swept_keys(hydra_config: Any) -> list[str]:
    return hydra_config.job.env_set.get(_SWEPT, "").split()


def adapt(values: dict[str, Any], hydra_config: Any) -> None:
    """Share the sweep's initial networks, and refuse what a sweep must not do."""
    if values["run"]["initial_networks"] is None:
        values["run"]["initial_networks"] = str(Path(hydra_config.sweep.dir) / "initial")
    if values["hardware"]["strategy"] == "ddp" and "submitit" not in hydra_config.launcher._target_:
        raise RetainError(
            "hardware.strategy=ddp would repeat the sweep for each rank; use ddp_spawn"
        )
    if "Joblib" in hydra_config.launcher._target_ and values["hardware"]["devices"] != 1:
        raise RetainError("launcher=joblib runs each job in one process, so not with hardware=ddp")
    is_search = "BasicSweeper" not in hydra_config.sweeper._target_
    if is_search and values["eval"]["split"] != "validation":
        raise RetainError("a search must not tune on the test set; add eval.split=validation")


@contextmanager
def plain_worker_errors() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise RetainError(
            "a worker was killed, perhaps for lack of memory; run the sweep again with the same "
            "hydra.sweep.dir to go on, and lower hydra.launcher.n_jobs if it recurs"
        ) from error


@contextmanager
def surviving_failure(folder: Path) -> Iterator[None]:
    """Write a job's error into its folder, and let the sweep go on."""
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
            print(f"\n{describe_groups(group_runs(runs))}\n\nFor plots: retain report {folder}")
        # An older failure belongs to a job that this sweep no longer has.
        lines = [
            f"error: job {job.name} failed: {reason}"
            for job, reason in find_failures(folder).items()
            if (job / FAILURE).stat().st_mtime >= self.started - 1
        ]
        if lines:
            sys.exit("\n".join(lines))  # Hydra would turn an Exception here into a warning
