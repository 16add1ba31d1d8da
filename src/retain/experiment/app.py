"""The Hydra app behind `python train.py` and `retain train`. It imports torch only to train."""

import math
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import wraps
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from retain.core.errors import one_line_errors
from retain.experiment import sweep
from retain.reporting.text import describe_run
from retain.training.configuration import CONF_FOLDER, HYDRA_VERSION, plain_errors, quoted, resolve

_HELP = """Teach a trained network new data without forgetting the old.

  python train.py strategy=sampling
  python train.py experiment=split_mnist strategy=replay
  python train.py -m strategy=finetune,sampling "seed=range(5)"

--hydra-help lists Hydra's own options.

Groups, as group=option:
"""


def job(config: DictConfig) -> float:
    """Run one job. Returns a score for sweepers to maximise: accuracy, or minus the error."""
    hydra_config = HydraConfig.get()
    folder = Path(hydra_config.runtime.output_dir)
    is_sweep = hydra_config.mode == RunMode.MULTIRUN
    with sweep.surviving_failure(folder) if is_sweep else nullcontext():
        return _run(config, folder, is_sweep)
    return -math.inf  # the job failed, and NaN would end an Optuna study


def _run(config: DictConfig, folder: Path, is_sweep: bool) -> float:
    from retain.experiment.run import run_settings
    from retain.experiment.settings import ExperimentSettings
    from retain.experiment.unread import Command

    hydra_config = HydraConfig.get()
    values = resolve(config, hydra_config.runtime.choices)
    if is_sweep:
        sweep.adapt(values, hydra_config)
    settings = ExperimentSettings.parse(values)
    overrides = [*hydra_config.overrides.task, *hydra_config.overrides.hydra]
    command = Command.of(config, overrides, sweep.swept_keys(hydra_config))
    try:
        results = run_settings(settings, command, folder, wait=is_sweep)
    except (SystemExit, KeyboardInterrupt):
        key, where = ("sweep", hydra_config.sweep.dir) if is_sweep else ("run", folder)
        print(f"Stopped. To go on, run it again with hydra.{key}.dir={where}", file=sys.stderr)
        raise
    if os.environ.get("LOCAL_RANK", "0") == "0":  # under plain ddp, every rank gets here
        print(describe_run(results, settings.names, folder))
    return results["final"] if results["metric"] == "accuracy" else -results["final"]


def _print_help() -> None:
    """Hydra's own help takes a second, as it copies its whole repository for each group."""
    print(_HELP)
    for group in sorted(filter(Path.is_dir, Path(CONF_FOLDER).iterdir())):
        print(f"{group.name}: {', '.join(sorted(path.stem for path in group.glob('*.yaml')))}")
    print("\nSettings, as key=value:\n")


def main(arguments: Sequence[str] | None = None) -> None:
    """`arguments` are for Hydra, and default to all of the command's."""
    typed = sys.argv[1:]
    words = list(typed if arguments is None else arguments)
    places = [n for n, word in enumerate(words) if "=" in word and not word.startswith("-")]
    for place in places:
        words[place] = quoted(words[place])
    overrides = [words[place] for place in places]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, so they can be shortened

    @wraps(job)
    def job_as_typed(config: DictConfig) -> float:
        if HydraConfig.get().mode != RunMode.MULTIRUN:
            sys.argv[1:] = typed  # with which Lightning starts the other ranks
        return job(config)

    with one_line_errors(), plain_errors(), sweep.plain_worker_errors():
        if {"-h", "--help"} & set(words):
            _print_help()
            words = [*overrides, "--cfg", "job"]
        elif places:
            words[places[0] : places[0]] = sweep.telling_swept_keys(overrides)
        sys.argv[1:] = words  # Hydra reads them from there
        hydra.main(CONF_FOLDER, "config", HYDRA_VERSION)(job_as_typed)()
