"""Time every interface beside its usual alternative, and write the tables in docs/performance.md.

    python scripts/timings.py FOLDER [--only PATTERN] [--rounds N]

Each timing is a fresh process, start-up included. Keep the machine quiet meanwhile.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from pages import DOCS, replace_block, table

SCRIPTS = Path(__file__).resolve().parent
PROGRAMS = {
    "retain": [sys.executable, Path(sys.executable).with_name("retain")],
    "train.py": [sys.executable, SCRIPTS.parent / "train.py"],
    "python": [sys.executable],
    "alternative": [sys.executable, SCRIPTS / "timed" / "alternatives.py"],
    "api": [sys.executable, SCRIPTS / "timed" / "api_calls.py"],
    "make": [sys.executable, SCRIPTS / "timed" / "inputs.py"],
}


@dataclass(frozen=True)
class Case:
    """In the commands, `{n}` stands for the size: `small`, and then ten times that."""

    name: str
    unit: str
    small: int
    ours: str
    rival: str
    theirs: str
    inputs: tuple[str, ...] = ()


_TRAIN = "train.py strategy=finetune run.progress=false hydra.run.dir=scratch"
_FIT = "--target label --task classification"
CASES = [
    Case(
        "`train.py`, mini-batches",
        "steps",
        4000,
        f"{_TRAIN} scenario.tasks=1 scenario.steps={{n}}",
        "PyTorch loop",
        "alternative train {n} 64 Adam",
    ),
    Case(
        "`train.py`, a stream",
        "samples",
        10_000,
        f"{_TRAIN} scenario=stream optimizer=sgd scenario.length={{n}}",
        "PyTorch loop",
        "alternative train {n} 1 SGD",
    ),
    Case(
        "`retain fit`",
        "rows",
        10_000,
        f"retain fit {{n}}.csv {_FIT} -o fitted",
        "pandas, scikit-learn",
        "alternative fit fitted.joblib {n}.csv",
        ("{n}.csv",),
    ),
    Case(
        "`retain update`",
        "rows",
        10_000,
        "retain update 128.retain {n}.csv -o updated",
        "The same, on old and new rows",
        "alternative fit updated.joblib old.csv {n}.csv",
        ("128.retain", "{n}.csv"),
    ),
    Case(
        "`retain predict`",
        "rows",
        100_000,
        "retain predict 128.retain {n}.csv -o predictions.csv",
        "pandas, scikit-learn",
        "alternative predict old.joblib {n}.csv",
        ("128.retain", "old.joblib", "{n}.csv"),
    ),
    Case(
        "`retain evaluate`",
        "rows",
        100_000,
        "retain evaluate 128.retain {n}.csv",
        "pandas, scikit-learn",
        "alternative evaluate old.joblib {n}.csv",
        ("128.retain", "old.joblib", "{n}.csv"),
    ),
    Case(
        "`retain info`",
        "units a layer",
        128,
        "retain info {n}.retain",
        "`torch.load`",
        "alternative info {n}.pt",
        ("{n}.retain", "{n}.pt"),
    ),
    Case(
        "`retain export`",
        "units a layer",
        128,
        "retain export {n}.retain -o model.onnx",
        "`torch.onnx.export`",
        "alternative export {n}.pt",
        ("{n}.retain", "{n}.pt"),
    ),
    Case(
        "`retain report`",
        "runs",
        20,
        "retain report {n}.runs",
        "pandas, pyplot",
        "alternative report {n}.runs",
        ("{n}.runs",),
    ),
    Case(
        "`retain.sketch`",
        "rows",
        10_000,
        "api sketch {n}.npz",
        "`GaussianMixture`",
        "alternative mixture {n}.npz",
        ("{n}.npz",),
    ),
    Case(
        "`retain.update`",
        "rows",
        40_000,
        "api update {n}.npz",
        "PyTorch loop, with the old rows",
        "alternative rehearse {n}.npz",
        ("128.pt", "old.sketch", "old.npz", "{n}.npz"),
    ),
    Case(
        "`retain.update`, `holdout=0`",
        "rows",
        40_000,
        "api update {n}.npz holdout=0",
        "PyTorch loop that forgets",
        "alternative finetune {n}.npz",
        ("128.pt", "old.sketch", "{n}.npz"),
    ),
]
# Name: the command, and its inputs.
ALONE = {
    "`retain --help`": ("retain --help", ()),
    "`python train.py --help`": ("train.py --help", ()),
    "`import retain`": ("python -c 'import retain'", ()),
    "`import torch`": ("python -c 'import torch'", ()),
    "`retain predict`, 1,000 rows": (
        "retain predict 128.retain 1000.csv -o predictions.csv",
        ("128.retain", "1000.csv"),
    ),
    "`python train.py`": ("train.py hydra.run.dir=scratch", ()),
    "`retain update`, 1,000,000 rows": (
        "retain update 128.retain 1000000.csv -o updated",
        ("128.retain", "1000000.csv"),
    ),
}


def measure(line: str) -> tuple[float, float]:
    """Seconds, and the peak memory in GB. That counts from this process's, which stays small."""
    shutil.rmtree("scratch", ignore_errors=True)
    program, *arguments = shlex.split(line)
    with Path("last.log").open("w") as log:
        began = time.perf_counter()
        process = subprocess.Popen([*PROGRAMS[program], *arguments], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{line} failed:\n{Path('last.log').read_text()}")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


def in_turns(lines: list[str], inputs: list[str], rounds: int) -> list[tuple[float, float]]:
    """Each command's median time and memory."""
    if missing := [name for name in inputs if not Path(name).exists()]:
        measure(f"make {' '.join(missing)}")
    turns = [[measure(line) for line in lines] for _ in range(rounds)]
    return [
        (median(seconds for seconds, _ in each), median(memory for _, memory in each))
        for each in zip(*turns, strict=True)
    ]


def compare(case: Case, rounds: int) -> list[str]:
    sizes = (case.small, 10 * case.small)
    lines = [line.format(n=n) for n in sizes for line in (case.ours, case.theirs)]
    inputs = [name.format(n=n) for n in sizes for name in case.inputs]
    (small, _), (their_small, _), (large, _), (their_large, _) = in_turns(lines, inputs, rounds)
    row = [case.name, f"{sizes[0]:,} / {sizes[1]:,} {case.unit}", f"{small:.1f} / {large:.1f}"]
    row += [case.rival, f"{their_small:.1f} / {their_large:.1f}"]
    row += [f"{their_large / large:.2f}", f"{large / small:.1f}"]
    print(*row, sep=" | ", flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the made-up inputs go")
    parser.add_argument("--only", default="", help="time what matches this, and write no table")
    parser.add_argument("--rounds", type=int, default=3, help="timings behind each median")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.folder)

    chosen = {name: job for name, job in ALONE.items() if re.search(arguments.only, name)}
    lines = [line for line, _ in chosen.values()]
    inputs = [name for _, names in chosen.values() for name in names]
    figures = zip(chosen, in_turns(lines, inputs, arguments.rounds), strict=True)
    rows = [[name, f"{seconds:.2f}", f"{memory:.2f}"] for name, (seconds, memory) in figures]
    alone = table(["Command", "Seconds", "Peak memory, GB"], rows)
    print(alone, flush=True)

    rows = [compare(c, arguments.rounds) for c in CASES if re.search(arguments.only, c.name)]
    header = ["Interface", "Small / large", "Seconds", "Alternative", "Its seconds"]
    header += ["Times faster, large", "Large over small"]
    if not arguments.only:
        replace_block(DOCS / "performance.md", "alone", alone)
        replace_block(DOCS / "performance.md", "interfaces", table(header, rows))


if __name__ == "__main__":
    main()
