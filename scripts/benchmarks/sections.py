"""The comparisons. Each returns a table: a list of rows, which map column names to values."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import torch

from benchmarks import peers
from benchmarks.workloads import Workload, table
from retain.experiment.run import run
from retain.reporting.runs import CURVE, RESULTS, read_json

Table = list[dict[str, object]]

_STREAM_STEPS = 50_000
_PREFIX_STEPS = 2000  # of the stream, for the peers
_MINI_BATCH_STEPS = 300
# The initial task is cut short, since it is not what is timed.
_STREAM = "experiment=fashion_stream scenario.initial_epochs=5"
_ONLINE = "scenario=stream optimizer=sgd scenario.initial_epochs=1"
_SPLIT = f"experiment=split_mnist scenario.steps={_MINI_BATCH_STEPS // 2}"
_SPLIT_LATER_STEPS = 4 * (_MINI_BATCH_STEPS // 2)

# A child's peak memory starts at its parent's, so a small process stands between.
_PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass
class Bench:
    folder: Path
    rounds: int
    avalanche: peers.Avalanche | None

    def overrides(self, text: str) -> list[str]:
        common = "strategy=finetune eval.every=null hardware=cpu hardware.threads=1"
        chosen = {item.partition("=")[0]: item for item in f"{common} {text}".split()}
        initial = f"run.initial_networks='{self.folder / 'initial'}'"
        return [*chosen.values(), initial, "run.progress=false"]

    def run(self, text: str) -> dict:
        folder = Path(mkdtemp(dir=self.folder))
        return run(self.overrides(text), folder) | {"curve": read_json(folder / CURVE)}

    def ours(self, text: str, steps: int) -> float:
        return self.run(text)["seconds"]["update"] / steps

    def compare(self, case: str, ours: Callable[[], float], others: dict) -> Table:
        """All contenders take turns in each round, so that a slow spell falls on all of them."""
        contenders = {"retain": ours} | others
        times = [{name: time() for name, time in contenders.items()} for _ in range(self.rounds)]
        medians = {name: 1e6 * median(each[name] for each in times) for name in contenders}
        return [_row(case, medians["retain"], name, medians[name]) for name in others]

    def with_avalanche(self, work: Workload, steps: int) -> dict:
        return {"Avalanche": partial(self.avalanche, work, steps)} if self.avalanche else {}


def _row(case: str, ours: float, peer: str, theirs: float) -> dict[str, object]:
    return {
        "Case": case,
        "retain, µs a step": round(ours, 1),
        "Peer": peer,
        "Peer, µs a step": round(theirs, 1),
        "Times faster": round(theirs / ours, 1),
    }


def stream(bench: Bench) -> Table:
    work, rows = Workload(_STREAM), []
    for method in ("finetune", "backward_query", "constraint", "sampling"):
        others = {"PyTorch loop": partial(peers.pytorch, work, _PREFIX_STEPS, method)}
        if method == "finetune":
            others |= {
                "Lightning loop": partial(peers.lightning, work, _PREFIX_STEPS),
                "NumPy float32": partial(peers.numpy_loop, work, _PREFIX_STEPS),
                "scikit-learn": partial(peers.scikit_learn, work, _PREFIX_STEPS // 2),
            } | bench.with_avalanche(work, _PREFIX_STEPS)
        ours = partial(bench.ours, f"{_STREAM} strategy={method}", _STREAM_STEPS)
        rows += bench.compare(f"`{method}`", ours, others)
    return rows


def shapes(bench: Bench) -> Table:
    rows = []
    for overrides in (
        f"{table(20)} model.hidden=[32]",
        f"{table(300)} model.hidden=[100,100,50] model.activation=tanh",
        "data=mnist model.hidden=[400,400]",
    ):
        work = Workload(f"{_ONLINE} {overrides}")
        case = f"{'-'.join(map(str, work.widths))}, {work.settings['model']['activation']}"
        ours = partial(bench.ours, work.overrides, _STREAM_STEPS)
        plain = partial(peers.pytorch, work, _PREFIX_STEPS)
        rows += bench.compare(case, ours, {"PyTorch loop": plain})
    return rows


def dense(bench: Bench) -> Table:
    """retain's one whole run stands between the rounds of the plain loop."""
    work = Workload(_STREAM)

    def plain_rounds() -> list[tuple[float, float]]:
        return [
            (peers.pytorch(work, _PREFIX_STEPS), peers.pytorch(work, 200, evaluate_every=10))
            for _ in range(2)
        ]

    times = plain_rounds()
    results = bench.run(f"{_STREAM} eval.every=10")
    update, both = (1e6 * median(each) for each in zip(*times, *plain_rounds(), strict=True))
    ours = {phase: 1e6 * seconds / _STREAM_STEPS for phase, seconds in results["seconds"].items()}

    # A run that ends at a point has the same weights there, and scores them afresh.
    lengths = (1230, 4090, 20_470, 33_330)
    fresh = {n: bench.run(f"{_STREAM} scenario.length={n}")["final"] for n in lengths}
    fresh[_STREAM_STEPS] = results["final"]
    initial_samples = results["samples"] - _STREAM_STEPS
    curve = {seen - initial_samples: scores[-1] for seen, scores in results["curve"]}
    gap = f"{max(abs(curve[n] - score) for n, score in fresh.items()):.4f}"
    column = f"Largest gap to a fresh score, of {len(fresh)}"
    return [
        _row("Update", ours["update"], "PyTorch loop", update) | {column: ""},
        _row("Update and evaluation", ours["update"] + ours["evaluate"], "PyTorch loop", both)
        | {column: gap},
    ]


def mini_batch(bench: Bench) -> Table:
    rows = []
    small = f"{table(20)} model.hidden=[64] scenario.steps=3000"
    for case, overrides, steps in (
        ("Split MNIST, batch 128", _SPLIT, _SPLIT_LATER_STEPS),
        ("20-64-4, batch 64", small, 3000),
    ):
        work = Workload(overrides)
        plain = partial(peers.pytorch, work, _MINI_BATCH_STEPS)
        others = {"PyTorch loop": plain, "PyTorch loop, fused Adam": partial(plain, fused=True)}
        others |= bench.with_avalanche(work, _MINI_BATCH_STEPS)
        rows += bench.compare(case, partial(bench.ours, overrides, steps), others)
    return rows


def length(bench: Bench) -> Table:
    bench.run(f"{_STREAM} scenario.length=1")  # so that neither run trains the initial network
    rows: Table = []
    for steps in (_STREAM_STEPS, 10 * _STREAM_STEPS):
        folder = Path(mkdtemp(dir=bench.folder))
        command = [sys.executable, "-c", _PEAK_MEMORY, sys.executable]
        command += [str(Path(__file__).parents[2] / "train.py"), f"hydra.run.dir='{folder}'"]
        command += bench.overrides(f"{_STREAM} scenario.length={steps}")
        peak = int(subprocess.check_output(command, text=True).split()[-1])
        seconds = read_json(folder / RESULTS)["seconds"]["update"]
        rows.append(
            {
                "Samples": f"{steps:,}",
                "Update, s": round(seconds, 2),
                "µs a step": round(1e6 * seconds / steps, 1),
                "Peak memory of the process, MiB": peak >> (20 if sys.platform == "darwin" else 10),
            }
        )
    return rows


def gpu(bench: Bench) -> Table:
    if not torch.cuda.is_available():
        return []
    work = Workload("experiment=split_mnist")
    ours = partial(bench.ours, f"{work.overrides} hardware=gpu", 4 * 2000)
    plain = partial(peers.pytorch, work, _MINI_BATCH_STEPS, device="cuda")
    case = f"Split MNIST, batch 128, {torch.cuda.get_device_name()}"
    return bench.compare(case, ours, {"PyTorch loop": plain})


SECTIONS = {each.__name__: each for each in (stream, shapes, dense, mini_batch, length, gpu)}
