"""Audit the sketch, and measure what privacy costs: python scripts/privacy.py FOLDER

The audit attacks sketches of made-up rows whose distribution the attacker knows, and the network
that was trained on them. The cost is Split MNIST and Fashion-MNIST at several epsilons, read from
$RETAIN_DATA. Results are kept in FOLDER, and the tables and the plot of docs/privacy.md rewritten.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import few_rows
import torch
from audit import READ_BACKS, membership, network_membership
from jobs import Setting, add_job_options, complete
from matplotlib.figure import Figure
from pages import DOCS, replace_block, spread, table

from retain.experiment.folder import write_json
from retain.reporting.runs import read_json
from retain.sketching import DEFAULT_EPSILON

PAGE = DOCS / "privacy.md"
# Rows a class, and columns.
SIZES = ((10, 10), (10, 500), (30, 30), (100, 500), (1000, 30), (5000, 10), (5000, 500))
NETWORK_SIZES = ((30, 30), (1000, 30))
SKETCHES = {"exact": None, "default": DEFAULT_EPSILON}
DATA = {"MNIST": "split_mnist", "Fashion-MNIST": "split_fashion"}
SEEDS = {0.5: 1, 2: 1, 5: 3, None: 1}
RUNS = {
    (data, epsilon): Setting(
        f"experiment={experiment} sampler=sketch sampler.epsilon={epsilon or 'null'}",
        seeds if data == "MNIST" or epsilon == DEFAULT_EPSILON else 0,
    )
    for epsilon, seeds in SEEDS.items()
    for data, experiment in DATA.items()
}


def kept(path: Path, measure: Callable[[], list[float]]) -> list[float]:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        write_json(path, measure())
    return read_json(path)


def audit(folder: Path) -> None:
    lines = []
    for name, epsilon in SKETCHES.items():
        for rows, width in SIZES:

            def measure(rows=rows, width=width, epsilon=epsilon) -> list[float]:
                trials = max(3, min(400 // width * 2, 60_000 // rows))
                correlations = [
                    fmean(attack(rows, width, epsilon) for _ in range(trials))
                    for attack in READ_BACKS.values()
                ]
                return [*membership(rows, width, epsilon), *correlations]

            auc, found, *correlations = kept(folder / f"{name}-{rows}x{width}.json", measure)
            cells = [f"{auc:.2f}", f"{found:.1%}", *(f"{value:z.2f}" for value in correlations)]
            lines.append([name, f"{rows:,} × {width}", *cells])
            print(*lines[-1], flush=True)
    header = ["Sketch", "Rows a class × columns", "AUC", "Found", *READ_BACKS]
    replace_block(PAGE, "audit", table(header, lines))

    lines = []
    for rows, width in NETWORK_SIZES:
        path = folder / f"network-{rows}x{width}.json"
        auc, found = kept(path, partial(network_membership, rows, width))
        lines.append([f"{rows:,} × {width}", f"{auc:.2f}", f"{found:.1%}"])
    replace_block(PAGE, "network", table(["Rows a class × columns", "AUC", "Found"], lines))


def small_classes(folder: Path) -> None:
    lines = []
    for number, name in enumerate(few_rows.DATA):
        for rows in (10, 30):
            runs = [
                kept(
                    folder / f"{number}-{rows}-{seed}.json",
                    partial(few_rows.accuracies, name, rows, seed),
                )
                for seed in range(3)
            ]
            lines.append([name, rows, *(spread(scores, 100) for scores in zip(*runs, strict=True))])
            print(*lines[-1], flush=True)
    replace_block(
        PAGE, "few rows", table(["Data", "Rows a class", "No sketch", "Default", "Exact"], lines)
    )


def accuracy(folder: Path) -> None:
    names = [f"{epsilon:g}" if epsilon else "exact" for epsilon in SEEDS]
    finals = {data: [RUNS[data, epsilon].finals(folder) for epsilon in SEEDS] for data in DATA}
    lines = [[data, *(spread(values, 100) for values in runs)] for data, runs in finals.items()]
    replace_block(PAGE, "accuracy", table(["ε", *names], lines))

    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    places = [math.log(epsilon or 20) for epsilon in SEEDS]
    measured = zip(places, finals["MNIST"], strict=True)
    # Seed 0, which every point has.
    points = [(place, 100 * values[0]) for place, values in measured if values]
    axes.plot(*zip(*points, strict=True), "o-")
    axes.set_xticks(places, names)
    axes.set(xlabel="ε (smaller is more private)", ylabel="Final accuracy, %", title="Split MNIST")
    axes.grid(alpha=0.3)
    figure.savefig(DOCS / "figures/accuracy-against-epsilon.png", dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_job_options(parser)
    parser.add_argument("--part", choices=["audit", "few-rows", "accuracy"], help="only this one")
    options = parser.parse_args()
    if options.part in (None, "audit"):
        audit(options.folder / "audit")
    if options.part in (None, "few-rows"):
        small_classes(options.folder / "few-rows")
    runs = list(RUNS.values())
    if options.part in (None, "accuracy") and complete(runs, options.folder, options.only):
        accuracy(options.folder)


if __name__ == "__main__":
    main()
