"""The experiments of Huh (2022), and their part of the page."""

from pathlib import Path
from typing import Any

import numpy as np
from jobs import Setting
from matplotlib.image import imread
from pages import Page, largest, spread

from retain.reporting import plots
from retain.reporting.runs import Run, find_runs

STATISTICS = ("mean", "std", "min", "q1", "median", "q3", "max")
PAPER = {
    "fashion": {
        "SGD": (0.77, 0.026, 0.55, 0.76, 0.77, 0.79, 0.85),
        "backward query": (0.81, 0.019, 0.66, 0.81, 0.82, 0.83, 0.85),
    },
    "kmnist": {
        "SGD": (0.75, 0.024, 0.62, 0.73, 0.75, 0.76, 0.79),
        "backward query": (0.81, 0.020, 0.73, 0.80, 0.82, 0.83, 0.85),
    },
}
METHODS = {
    "SGD": "strategy=finetune",
    "backward query": "strategy=backward_query",
    "SGD at half the rate": "strategy=finetune optimizer.lr=0.005",
}
CONTROLS = {
    "class means for queries": "strategy=class_means",
    **{f"true gradient, {name}": f"{o} model.error_rule=gradient" for name, o in METHODS.items()},
    **{f"class order, {name}": f"{o} scenario.order=class" for name, o in METHODS.items()},
    "class order, sampling": "strategy=sampling scenario.order=class",
}
FASHION_CLASSES = "T-shirt Trouser Pullover Dress Coat Sandal Shirt Sneaker Bag Boot"
DESCENTS = {"full batch": "null", "mini-batch of 32": "32", "single sample": "1"}
_DESCENT_TABLE = "Accuracy after the last epoch"


class SecondPaper:
    """In quick mode the bundled digits stand in for every data set, so nothing is downloaded."""

    def __init__(self, root: Path, quick: bool, official_kmnist: bool) -> None:
        self.root, self.quick, self.official_kmnist = root, quick, official_kmnist
        self.seeds = 1 if quick else 3
        kmnist = "kmnist" if official_kmnist else "kmnist_test_split"
        self.streams = {
            key: {name: self._stream(f"{data}_stream", o) for name, o in METHODS.items()}
            for key, data in (("fashion", "fashion"), ("kmnist", kmnist))
        }
        self.controls = {
            name: self._stream("fashion_stream", f"{overrides} eval.every=250")
            for name, overrides in CONTROLS.items()
        }
        self.best = self._stream("fashion_stream_best", "")
        self.descents = {
            key: {name: self._descent(data, rows, size) for name, size in DESCENTS.items()}
            for key, data, rows in (
                ("fashion", "fashion", 60000),
                ("kmnist", kmnist, 60000 if official_kmnist else 8000),
            )
        }

    def _stream(self, experiment: str, overrides: str) -> Setting:
        if self.quick:
            overrides += " data=digits ~data.pixels scenario.initial_rows=300"
            overrides += " scenario.initial_epochs=2 scenario.length=500"
        return Setting(f"experiment={experiment} {overrides}".strip(), self.seeds)

    def _descent(self, data: str, rows: int, batch_size: str) -> Setting:
        overrides = f"data={data} eval.every_initial={10 * rows}"
        if self.quick:
            overrides = "data=digits ~data.pixels scenario.epochs=2 eval.every_initial=1000"
        return Setting(
            f"experiment=fashion_descent {overrides} scenario.batch_size={batch_size}", 1
        )

    def settings(self) -> list[Setting]:
        groups = (*self.streams.values(), self.controls, {"": self.best}, *self.descents.values())
        return [setting for group in groups for setting in group.values()]

    def parts(self, page: Page) -> dict[str, Any]:
        for run in self._first_runs("fashion")["backward query"]:
            _draw_queries(run, page.figures / "queries.png", self.quick)
        if all(s.runs(self.root) for by_name in self.descents.values() for s in by_name.values()):
            self._draw_descents(page.figures / "descents.png")
        for data in self.streams:
            if all((runs := self._first_runs(data)).values()):
                self._draw_stream(data, runs, page.figures / f"{data}-stream.png")
        columns = ("initial", "mean", "std", "min")
        controls = {
            **self.streams["fashion"],
            **self.controls,
            "`fashion_stream_best`": self.best,
        }
        return {
            "seeds": self.seeds,
            "official_kmnist": self.official_kmnist,
            "tables": {data: self._statistics(page, data) for data in self.streams},
            "controls": page.table(
                ["Control", *columns, "at the end", "bytes kept"],
                [
                    [
                        name,
                        *(spread(self._values(setting, key), digits=3) for key in columns),
                        spread(setting.finals(self.root), digits=3),
                        largest([run.results["kept_bytes"] for run in setting.runs(self.root)]),
                    ]
                    for name, setting in controls.items()
                ],
            ),
            "descents": page.table(
                [_DESCENT_TABLE, *DESCENTS],
                [
                    [
                        self._title(data),
                        *(spread(s.finals(self.root), digits=3) for s in by.values()),
                    ]
                    for data, by in self.descents.items()
                ],
            ),
            # The verdicts read the tables, so that they too survive a partial run.
            "descent": lambda data, name: page.number(_DESCENT_TABLE, self._title(data), name),
            "fashion": lambda name, key="mean": page.number("Control", name, key),
            "kmnist": lambda name, key="mean": page.number(
                self._title("kmnist"), key, f"{name}, ours"
            ),
        }

    def _title(self, data: str) -> str:
        if data == "fashion":
            return "Fashion-MNIST"
        return "KMNIST" if self.official_kmnist else "KMNIST, small split of its test images"

    def _values(self, setting: Setting, key: str) -> list[float]:
        return [run.results["stream"][key] for run in setting.runs(self.root)]

    def _first_runs(self, data: str) -> dict[str, list[Run]]:
        """Seed 0 of each method on a stream."""
        return {name: find_runs(s.folder(self.root, 0)) for name, s in self.streams[data].items()}

    def _statistics(self, page: Page, data: str) -> str:
        columns = {}
        for name, setting in self.streams[data].items():
            if name in PAPER[data]:
                columns[f"{name}, paper"] = ["", *map(str, PAPER[data][name]), "5,000"]
            ours = [
                spread(self._values(setting, key), digits=3) for key in ("initial", *STATISTICS)
            ]
            columns[f"{name}, ours"] = [*ours, largest(self._values(setting, "count"))]
        rows = zip(("initial", *STATISTICS, "evaluations"), *columns.values(), strict=True)
        return page.table([self._title(data), *columns], list(rows))

    def _draw_stream(self, data: str, runs: dict[str, list[Run]], path: Path) -> None:
        """A panel for each method, since their curves would hide each other."""
        figure, (*panels, boxes) = plots.new_figure(12, 3.4, columns=len(runs) + 1)
        scores = {}
        for index, (axes, (name, (run,))) in enumerate(zip(panels, runs.items(), strict=True)):
            (start, _), *curve = run.curve()
            scores[name] = [tasks[-1] for _, tasks in curve]
            seen = [(count - start) / 1000 for count, _ in curve]
            axes.plot(seen, scores[name], color=plots.colour(index), linewidth=0.5)
            axes.set(title=name, xlabel="thousands of samples streamed")
            axes.grid(axis="y", alpha=0.3)
        every_score = np.concatenate(list(scores.values()))
        for axes in panels:
            axes.set_ylim(every_score.min() - 0.01, every_score.max() + 0.01)
        panels[0].set_ylabel("test accuracy")
        plots.boxes(boxes, scores)
        boxes.set(xlabel="test accuracy", title="All evaluations")
        figure.suptitle(f"{self._title(data)}, seed 0")
        figure.savefig(path, dpi=100)

    def _draw_descents(self, path: Path) -> None:
        figure, all_axes = plots.new_figure(11, 3.4, columns=2)
        for axes, (data, by_name) in zip(all_axes, self.descents.items(), strict=True):
            plots.curves(axes, {name: s.runs(self.root) for name, s in by_name.items()})
            axes.set(title=self._title(data), ylabel="test accuracy")
        all_axes[0].legend()
        figure.savefig(path, dpi=100)


def _draw_queries(run: Run, path: Path, are_digits: bool) -> None:
    names = list("0123456789") if are_digits else FASHION_CLASSES.split()
    strip = imread(run.pictures()["queries"])
    figure, (axes,) = plots.new_figure(9, 1.25)
    axes.imshow(strip)
    axes.set_xticks((np.arange(len(names)) + 0.5) * strip.shape[1] / len(names), names)
    axes.set(yticks=[], frame_on=False)
    figure.savefig(path, dpi=100)
