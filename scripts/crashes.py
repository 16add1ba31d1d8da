"""Kill runs and sweeps, time a parallel sweep, and write the figures into docs/sweeps.md.

    python scripts/crashes.py

It takes about five minutes, on bundled data. The timing needs two idle cores.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from pages import DOCS, replace_block, table

from retain.experiment.folder import load_checkpoint
from retain.reporting.runs import RESULTS, find_runs, read_json

TRAIN = [sys.executable, str(DOCS.parent / "train.py")]
KILLS = 10
RUNS = {
    "a stream": "scenario=stream optimizer=sgd scenario.length=1000000 eval.every=5000",
    "five tasks": "scenario=tasks scenario.steps=3000",
}
SWEEP = "-m strategy=finetune,sampling seed=range(10) scenario.steps=5000 launcher=joblib"


def finish(arguments: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(
        [*TRAIN, *arguments, "run.progress=false"], check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - started


def kill(arguments: list[str], is_ready: Callable[[], bool], delay: float) -> None:
    with subprocess.Popen(
        [*TRAIN, *arguments, "run.progress=false"], stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not is_ready():
            time.sleep(0.02)
        time.sleep(delay)
        if process.poll() is not None:
            raise SystemExit("the run ended before it could be killed")
        process.kill()


def position(folder: Path) -> tuple[int, bool]:
    """The samples seen at the checkpoint, and whether that is inside a task."""
    if not (folder / "checkpoint.pt").exists():
        return 0, False
    checkpoint = load_checkpoint(folder / "checkpoint.pt")
    return checkpoint["progress"]["seen"], checkpoint["optimizer"] is not None


def killed_run(overrides: str, root: Path) -> list[object]:
    whole, broken = root / "whole", root / "broken"
    arguments = [*overrides.split(), "run.checkpoint_seconds=0.1"]
    finish([*arguments, f"hydra.run.dir={whole}"])
    expected = read_json(whole / RESULTS)
    longest = max(0.0, sum(expected["seconds"].values()) / KILLS - 0.2)
    arguments.append(f"hydra.run.dir={broken}")
    chance, stops = random.Random(0), [(0, False)]
    for _ in range(KILLS):
        kill(arguments, lambda: position(broken)[0] > stops[-1][0], chance.uniform(0, longest))
        stops.append(position(broken))
    finish(arguments)
    results = read_json(broken / RESULTS)
    ends = [load_checkpoint(folder / "checkpoint.pt") for folder in (whole, broken)]
    same_weights = all(torch.equal(v, ends[1]["model"][k]) for k, v in ends[0]["model"].items())
    places = [seen for seen, _ in stops]
    return [
        results["engine"],
        f"{KILLS}, {sum(inside for _, inside in stops)} inside a task",
        answer(places == sorted(set(places)) and results["resumed_from"] == places[-1]),
        answer(same_weights and ends[0]["scorecard"] == ends[1]["scorecard"]),
    ]


def killed_sweep(root: Path) -> str:
    arguments = ["-m", "seed=range(6)", f"hydra.sweep.dir={root}"]
    kill(arguments, lambda: len(list(root.rglob(RESULTS))) >= 3, 0.1)
    before = {path: path.stat().st_mtime_ns for path in root.rglob(RESULTS)}
    finish(arguments)
    repeated = sum(path.stat().st_mtime_ns != written for path, written in before.items())
    return (
        f"A sweep killed after {len(before)} jobs and run again ended with "
        f"{len(find_runs(root))} of 6, and repeated {repeated}."
    )


def parallel_sweep(root: Path) -> str:
    seconds, matrices = [], []
    for cores in (1, 2):
        folder = root / str(cores)
        options = [f"hydra.launcher.n_jobs={cores}", f"hydra.sweep.dir={folder}"]
        seconds.append(finish([*SWEEP.split(), *options]))
        matrices.append([run.results["matrix"] for run in find_runs(folder)])
    return (
        f"The {len(matrices[0])} jobs of `{SWEEP}` took {seconds[0]:.0f} s on one core and "
        f"{seconds[1]:.0f} s on two, {seconds[0] / seconds[1]:.2f} times as fast, with "
        f"{'identical' if matrices[0] == matrices[1] else 'different'} results."
    )


def answer(holds: bool) -> str:
    return "yes" if holds else "**no**"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        header = ["Run", "Engine", "SIGKILLs", "Went on from further each time", "Same bits"]
        rows = [
            [name, *killed_run(overrides, root / str(number))]
            for number, (name, overrides) in enumerate(RUNS.items())
        ]
        parts = [table(header, rows), killed_sweep(root / "sweep"), parallel_sweep(root / "joblib")]
    text = "\n\n".join(parts)
    print(text)
    replace_block(DOCS / "sweeps.md", "crashes", text)


if __name__ == "__main__":
    main()
