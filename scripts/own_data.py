"""Measure the file commands on four tables, and rewrite their part of the results page.

python scripts/own_data.py FOLDER [--seeds 3] [--only tables|chain] [--validation]

A finished measurement is kept in FOLDER, so the same command goes on where it stopped.
"""

import argparse
import contextlib
import io
import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from own_tables import TABLES, Shift
from pages import DOCS, replace_block, spread, table
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from retain import cli
from retain.core.files import replacing

Results = list[dict[str, Any]]  # one for each seed
TESTS = ("old_test", "new_test")
UPDATES = 10
METHODS = {
    "old": "`fit` on the old file",
    "sampling": "then `update`",
    "finetune": "then `update strategy=finetune`",
    "both": "`fit` on both files",
    "sklearn": "scikit-learn's MLP on both",
}


class Commands:
    """`retain` on one table's files."""

    def __init__(self, shift: Shift, folder: Path, seed: int) -> None:
        shift.write(folder)
        self.shift, self.folder, self.settings = shift, folder, f"seed={seed}"

    def run(self, line: str) -> dict[str, Any]:
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(io.StringIO()) as printed:
            cli.main([*line.split(), "--json"])
        return json.loads(printed.getvalue())

    def fit(self, name: str) -> None:
        columns = f"--target {self.shift.target} --task {self.shift.task}"
        self.run(f"fit {name}.csv -o {name}.retain {columns} {self.settings}")

    def update(self, model: str, name: str, output: str, strategy: str) -> dict[str, Any]:
        files = f"{model}.retain {name}.csv -o {output}.retain --overwrite"
        return self.run(f"update {files} strategy={strategy} {self.settings}")

    def scores(self, model: str) -> list[float]:
        return [self.run(f"evaluate {model}.retain {test}.csv")["score"] for test in TESTS]


def measure_table(shift: Shift, folder: Path, seed: int) -> dict[str, Any]:
    commands = Commands(shift, folder, seed)
    commands.fit("old")
    commands.fit("both")
    agreement = {
        strategy: commands.update("old", "new", strategy, strategy)["agreement"]
        for strategy in ("sampling", "finetune")
    }
    scores = {model: commands.scores(model) for model in METHODS if model != "sklearn"}
    return scores | {"sklearn": scikit_learn(shift, seed), "agreement": agreement}


def scikit_learn(shift: Shift, seed: int) -> list[float]:
    """Its defaults on the numeric columns, scaled, with a regression's target scaled too."""
    network, metric = MLPClassifier(random_state=seed), accuracy_score
    if shift.task == "regression":
        regressor = MLPRegressor(random_state=seed)
        network = TransformedTargetRegressor(regressor, transformer=StandardScaler())
        metric = root_mean_squared_error
    parts = {
        name: (frame.drop(columns=shift.target).select_dtypes("number"), frame[shift.target])
        for name, frame in shift.parts().items()
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = make_pipeline(StandardScaler(), network).fit(*parts["both"])
    return [float(metric(parts[test][1], model.predict(parts[test][0]))) for test in TESTS]


def measure_chain(shift: Shift, folder: Path, seed: int) -> dict[str, Any]:
    commands, frame = Commands(shift, folder, seed), shift.parts()["both"]
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), UPDATES + 1)):
        frame.iloc[rows].to_csv(folder / f"{number}.csv", index=False)
    commands.fit("0")
    commands.fit("both")
    sizes = []
    for number in range(1, UPDATES + 1):
        commands.update("chain" if number > 1 else "0", str(number), "chain", "sampling")
        sizes.append(commands.run("info chain.retain"))
    scores = {model: commands.scores(model) for model in ("0", "chain", "both")}
    return scores | {key: max(size[key] for size in sizes) for key in ("bytes", "sketch_bytes")}


def remembered(path: Path, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if not path.exists():
        result = json.dumps(measure())
        with replacing(path) as draft:
            draft.write_text(result)
        print(path.stem, result[:1000], flush=True)
    return json.loads(path.read_text())


def cells(results: Results, key: str, is_accuracy: bool = True) -> list[str]:
    """The old score, the new score and their mean."""
    columns = [[r[key][0] for r in results], [r[key][1] for r in results]]
    columns.append([fmean(r[key]) for r in results])
    if is_accuracy:
        return [spread(values, 100) for values in columns]
    return [spread(values, digits=3 if fmean(values) < 10 else 1) for values in columns]


def shortfalls(results: Results, ours: str, theirs: str, is_accuracy: bool) -> list[str]:
    """How much worse `ours` is on the old rows, on the new rows and on their mean."""
    first, second = (np.mean([r[key] for r in results], axis=0) for key in (ours, theirs))
    pairs = [*zip(first, second, strict=True), (first.mean(), second.mean())]
    if is_accuracy:
        return [f"{100 * (b - a):+.1f} points" for a, b in pairs]
    return [f"{a / b - 1:+.1%}" for a, b in pairs]


def table_blocks(results: dict[str, Results], is_accuracy: dict[str, bool]) -> dict[str, str]:
    scores, gaps, agreement = [], [], []
    for name, runs in results.items():
        accuracy = is_accuracy[name]
        title = f"{name}, {'accuracy %' if accuracy else 'RMSE'}"
        for key, method in METHODS.items():
            scores.append([title if key == "old" else "", method, *cells(runs, key, accuracy)])
        against_peer = shortfalls(runs, "both", "sklearn", accuracy)[-1]
        gaps.append([name, *shortfalls(runs, "sampling", "both", accuracy), against_peer])
        kept, lost = ([r["agreement"][key] for r in runs] for key in ("sampling", "finetune"))
        wins = f"{sum(np.greater(kept, lost))} of {len(runs)}"
        agreement.append([name, spread(kept, digits=3), spread(lost, digits=3), wins])
    return {
        "scores": table(["Table", "Model", "Old", "New", "Mean"], scores),
        "gaps": table(["Table", "Old", "New", "Mean", "Joint `fit` against scikit-learn"], gaps),
        "agreement": table(["Table", "`sampling`", "`finetune`", "Seeds in that order"], agreement),
    }


def chain_block(runs: Results) -> str:
    names = {"0": "`fit` on the first part", "chain": "then ten updates", "both": "`fit` on all"}
    rows = [[name, *cells(runs, key)] for key, name in names.items()]
    file, sketch = (max(run[key] for run in runs) for key in ("bytes", "sketch_bytes"))
    return (
        table(["Model", "First half", "Second half", "Mean"], rows)
        + f"\n\nThe largest sketch took {sketch:,} bytes, and the largest file {file:,}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["tables", "chain"])
    parser.add_argument("--validation", action="store_true", help="use no test rows; only print")
    options = parser.parse_args()
    folder = options.folder / "validation" if options.validation else options.folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)

    def over_seeds(name: str, measure: Callable[[int], dict[str, Any]]) -> Results:
        seeds = range(options.seeds)
        return [remembered(folder / f"{name}-{s}.json", partial(measure, s)) for s in seeds]

    def on_table(measure: Callable[..., dict[str, Any]], name: str, seed: int) -> dict[str, Any]:
        shift = TABLES[name]().for_validation(seed) if options.validation else TABLES[name]()
        return measure(shift, folder / "files" / name, seed)

    blocks = {}
    if options.only in (None, "tables"):
        results = {n: over_seeds(n, partial(on_table, measure_table, n)) for n in TABLES}
        blocks |= table_blocks(results, {n: TABLES[n]().task != "regression" for n in TABLES})
    if options.only in (None, "chain"):
        blocks["chain"] = chain_block(
            over_seeds("chain", partial(on_table, measure_chain, "elec2"))
        )
    for name, block in blocks.items():
        if options.validation:
            print(f"\n{block}")
        else:
            replace_block(DOCS / "own-data-results.md", name, block)


if __name__ == "__main__":
    main()
