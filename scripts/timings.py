"""Time every interface beside its usual alternative, and write the tables in docs/performance.md.

    python scripts/timings.py FOLDER [--only PATTERN] [--patience SECONDS]

Each timing is a fresh process. Keep the machine quiet meanwhile. The texts and photographs are
Banking77 and CIFAR-100, under $RETAIN_DATA. A finished case is kept in FOLDER.
"""

import argparse
import compileall
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from pages import DOCS, replace_block, table

ROUNDS = 3
SCRIPTS = Path(__file__).resolve().parent
PROGRAMS = {
    "retain": [sys.executable, Path(sys.executable).with_name("retain")],
    "train.py": [sys.executable, SCRIPTS.parent / "train.py"],
    "python": [sys.executable],
    "alternative": [sys.executable, SCRIPTS / "timed" / "alternatives.py"],
    "api": [sys.executable, SCRIPTS / "timed" / "api_calls.py"],
    "call": [sys.executable, SCRIPTS / "timed" / "calls.py"],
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
        "`retain fit --text`",
        "texts",
        500,
        "retain fit {n}.texts --target category --text text -o fitted",
        "transformers, logistic regression",
        "alternative texts {n}.texts",
        ("{n}.texts",),
    ),
    Case(
        "`retain fit FOLDER`, ResNet-18",
        "images",
        50,
        "retain fit {n}.images --encoder timm/resnet18.a1_in1k -o fitted",
        "timm, logistic regression",
        "alternative images {n}.images",
        ("{n}.images",),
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
        20_000,
        "api update {n}.npz",
        "PyTorch loop, with the old rows",
        "alternative rehearse {n}.npz",
        ("128.pt", "old.sketch", "old.npz", "{n}.npz"),
    ),
    Case(
        "`retain.update`, `holdout=0`",
        "rows",
        20_000,
        "api update {n}.npz holdout=0",
        "PyTorch loop that forgets",
        "alternative finetune {n}.npz",
        ("128.pt", "old.sketch", "{n}.npz"),
    ),
]
# Timed inside a process that has imported everything, as in a notebook.
CALLS = [
    Case(
        name, "rows", small, f"call {call} {{n}}.csv", rival, f"call {call}_rival {{n}}.csv", inputs
    )
    for name, call, small, rival in (
        ("`retain.fit`", "fit", 1000, "scikit-learn's MLP"),
        ("`model.update`", "update", 1000, "The same, on old and new rows"),
        ("`model.predict`", "predict", 10_000, "scikit-learn's MLP"),
        ("`partial_fit`", "partial_fit", 100, "One pass of scikit-learn's, which forgets"),
        ("`retain.update`, LightGBM", "trees", 10_000, "LightGBM on old and new rows"),
    )
    for inputs in [("128.retain", "old.joblib", "{n}.csv")]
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
    "`retain predict`, 300,000 rows": (
        "retain predict 128.retain 300000.csv -o predictions.csv",
        ("128.retain", "300000.csv"),
    ),
    "`retain predict`, 3,000,000 rows": (
        "retain predict 128.retain 3000000.csv -o predictions.csv",
        ("128.retain", "3000000.csv"),
    ),
    "`retain update`, 1,000 rows": (
        "retain update 128.retain 1000.csv -o updated",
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
    seconds = time.perf_counter() - began
    if program == "call":
        seconds = float(Path("last.log").read_text().split()[-1])
    return seconds, usage.ru_maxrss * 1024 / 1e9


def in_turns(lines: list[str], inputs: list[str], patience: float) -> list[tuple[float, float]]:
    """Each command's median time and memory. One that outlasts `patience` is timed once."""
    if missing := [name for name in inputs if not Path(name).exists()]:
        measure(f"make {' '.join(missing)}")
    timings: dict[str, list[tuple[float, float]]] = {line: [] for line in lines}
    is_slow = set()
    for line in lines * ROUNDS:
        if line not in is_slow:
            began = time.perf_counter()
            timings[line].append(measure(line))
            is_slow |= {line} if time.perf_counter() - began > patience else set()
    return [tuple(map(median, zip(*each, strict=True))) for each in timings.values()]


def remembered(name: str, make_rows: Callable[[], list]) -> list:
    path = Path("timed", re.sub(r"[^\w.]+", "-", name) + ".json")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(make_rows()))
    return json.loads(path.read_text())


def both(small: float, large: float) -> str:
    return " / ".join(f"{value:.1f}" if value >= 1 else f"{value:.2g}" for value in (small, large))


def compare(case: Case, patience: float) -> list[str]:
    sizes = (case.small, 10 * case.small)
    lines = [line.format(n=n) for n in sizes for line in (case.ours, case.theirs)]
    inputs = [name.format(n=n) for n in sizes for name in case.inputs]
    (small, _), (their_small, _), (large, _), (their_large, _) = in_turns(lines, inputs, patience)
    row = [case.name, f"{sizes[0]:,} / {sizes[1]:,} {case.unit}", both(small, large)]
    row += [case.rival, both(their_small, their_large)]
    row += [both(their_small / small, their_large / large), f"{large / small:.1f}"]
    print(*row, sep=" | ", flush=True)
    return row


def alone(patience: float) -> list[list[str]]:
    lines = [line for line, _ in ALONE.values()]
    inputs = [name for _, names in ALONE.values() for name in names]
    figures = zip(ALONE, in_turns(lines, inputs, patience), strict=True)
    rows = [[name, f"{seconds:.2f}", f"{memory:.2f}"] for name, (seconds, memory) in figures]
    print(*rows, sep="\n", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the made-up inputs go")
    parser.add_argument("--only", default="", help="time what matches this, and write no table")
    parser.add_argument("--patience", type=float, default=6, help="time slower commands once")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.folder)
    compileall.compile_dir(SCRIPTS.parent / "src", quiet=1)  # as installing a wheel does

    header = ["Interface", "Small / large", "Seconds", "Alternative", "Its seconds"]
    header += ["Times faster", "Large over small"]
    blocks = {}
    for block, cases in {"interfaces": CASES, "calls": CALLS}.items():
        chosen = [case for case in cases if re.search(arguments.only, case.name)]
        rows = [remembered(c.name, partial(compare, c, arguments.patience)) for c in chosen]
        blocks[block] = table(header, rows)
    if re.search(arguments.only, "alone"):
        rows = remembered("alone", partial(alone, arguments.patience))
        blocks["alone"] = table(["Command", "Seconds", "Peak memory, GB"], rows)
    for name, block in {} if arguments.only else blocks.items():
        replace_block(DOCS / "performance.md", name, block)


if __name__ == "__main__":
    main()
