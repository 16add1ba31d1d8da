"""Run iCaRL, A-GEM and ER-ACE on Split MNIST here and in Avalanche, for docs/methods.md.

    python scripts/baselines.py --avalanche PYTHON [--steps N]

It takes a quarter of an hour on one thread. With fewer steps it only prints the table.
"""

import argparse
import subprocess
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pages import DOCS, replace_block, table

from retain.core.errors import one_line_errors
from retain.experiment.run import run
from retain.training.configuration import build, compose

METHODS = ("icarl", "agem", "er_ace")
STEPS, BUFFER_SIZE = 2000, 1000
_WORKER = Path(__file__).parent / "benchmarks" / "avalanche_methods.py"


def ours(method: str, steps: int, folder: Path) -> tuple[float, float]:
    """The accuracy, and the CPU seconds of the whole run."""
    overrides = f"experiment=split_mnist strategy={method} strategy.buffer_size={BUFFER_SIZE}"
    overrides += f" scenario.steps={steps} hardware=cpu hardware.threads=1 run.progress=false"
    started = time.process_time()
    results = run(overrides.split(), folder / method)
    return results["final"], time.process_time() - started


def theirs(method: str, steps: int, python: Path, tensors: Path) -> tuple[float, float]:
    command = [python, _WORKER, tensors, method, str(steps), str(BUFFER_SIZE)]
    accuracy, seconds = subprocess.check_output(command, text=True).split()
    return float(accuracy), float(seconds)


def as_table(results: dict[str, tuple[float, float, float, float]]) -> str:
    header = [
        "Method",
        "Accuracy, %",
        "In Avalanche",
        "CPU seconds",
        "In Avalanche",
        "Times faster",
    ]
    rows = [
        [f"`{name}`", f"{100 * a:.1f}", f"{100 * b:.1f}", f"{s:.0f}", f"{t:.0f}", f"{t / s:.1f}"]
        for name, (a, s, b, t) in results.items()
    ]
    return table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--avalanche", type=Path, required=True, help="a Python with avalanche-lib")
    parser.add_argument("--steps", type=int, default=STEPS, help="in each of the five tasks")
    arguments = parser.parse_args()
    steps, python = arguments.steps, arguments.avalanche.absolute()
    import_module("retain.experiment.trainer")  # neither side's imports are timed
    data = build("data", compose(["data=mnist"])["data"], seed=0)
    with TemporaryDirectory() as name:
        folder, tensors = Path(name), Path(name, "mnist.pt")
        torch.save([(r.inputs.flatten(1), r.targets) for r in (data.train, data.test)], tensors)
        results = {m: ours(m, steps, folder) + theirs(m, steps, python, tensors) for m in METHODS}
    print(as_table(results))
    if steps == STEPS:
        replace_block(DOCS / "methods.md", "avalanche", as_table(results))


if __name__ == "__main__":
    with one_line_errors():
        main()
