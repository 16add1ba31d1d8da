"""The experiments of Huh (2022), and their part of the page."""

import shutil
from pathlib import Path
from statistics import fmean
from typing import Any

from jobs import Setting
from pages import spread, table

from retain.reporting import plots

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
DESCENTS = {"full batch": "null", "mini-batch of 32": "32", "single sample": "1"}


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

    def page(self, figures: Path) -> dict[str, Any]:
        (first, *_) = self.streams["fashion"]["backward query"].runs(self.root)
        shutil.copyfile(first.pictures()["queries"], figures / "queries.png")
        self._draw_descents(figures / "descents.png")
        for data in self.streams:
            self._draw_stream(data, figures / f"{data}-stream.png")
        columns = ("initial", "mean", "std", "min")
        controls = {
            **self.streams["fashion"],
            **self.controls,
            "`fashion_stream_best`": self.best,
        }
        return {
            "seeds": self.seeds,
            "official_kmnist": self.official_kmnist,
            "tables": {data: self._statistics(data) for data in self.streams},
            "controls": table(
                ["Fashion-MNIST stream", *columns, "at the end", "bytes kept"],
                [
                    [
                        name,
                        *(spread(self._values(setting, key), digits=3) for key in columns),
                        spread(setting.finals(self.root), digits=3),
                        self._kept(setting),
                    ]
                    for name, setting in controls.items()
                ],
            ),
            "descents": table(
                ["Accuracy after the last epoch", *DESCENTS],
                [
                    [
                        self._title(data),
                        *(spread(s.finals(self.root), digits=3) for s in by.values()),
                    ]
                    for data, by in self.descents.items()
                ],
            ),
            "descent": lambda data, name: self.descents[data][name].finals(self.root)[0],
            "fashion": lambda name, key="mean": fmean(self._values(controls[name], key)),
            "kmnist": lambda name, key="mean": fmean(
                self._values(self.streams["kmnist"][name], key)
            ),
        }

    def _title(self, data: str) -> str:
        if data == "fashion":
            return "Fashion-MNIST"
        return "KMNIST" if self.official_kmnist else "KMNIST, small split of its test images"

    def _values(self, setting: Setting, key: str) -> list[float]:
        return [run.results["stream"][key] for run in setting.runs(self.root)]

    def _kept(self, setting: Setting) -> str:
        return f"{max(run.results['kept_bytes'] for run in setting.runs(self.root)):,}"

    def _statistics(self, data: str) -> str:
        columns = {}
        for name, setting in self.streams[data].items():
            if name in PAPER[data]:
                columns[f"{name}, paper"] = ["", *PAPER[data][name], "5,000"]
            ours = [
                spread(self._values(setting, key), digits=3) for key in ("initial", *STATISTICS)
            ]
            columns[f"{name}, ours"] = [*ours, f"{self._values(setting, 'count')[0]:,}"]
        rows = zip(("initial", *STATISTICS, "evaluations"), *columns.values(), strict=True)
        return table(["", *columns], list(rows))

    def _draw_stream(self, data: str, path: Path) -> None:
        runs = {name: setting.runs(self.root) for name, setting in self.streams[data].items()}
        figure, (curves, boxes) = plots.new_figure(11, 3.6, columns=2)
        plots.curves(curves, {name: each[:1] for name, each in runs.items()})
        curves.set(ylabel="test accuracy", title="Seed 0")
        for line in curves.legend(loc="lower right").get_lines():
            line.set_linewidth(2)
        scores = {k: [s[-1] for run in v for _, s in run.curve()[1:]] for k, v in runs.items()}
        plots.boxes(boxes, scores)
        boxes.set(xlabel="test accuracy", title="All evaluations of all seeds")
        figure.suptitle(self._title(data))
        figure.savefig(path, dpi=100)

    def _draw_descents(self, path: Path) -> None:
        figure, all_axes = plots.new_figure(11, 3.4, columns=2)
        for axes, (data, by_name) in zip(all_axes, self.descents.items(), strict=True):
            plots.curves(axes, {name: s.runs(self.root) for name, s in by_name.items()})
            axes.set(title=self._title(data), ylabel="test accuracy")
        all_axes[0].legend()
        figure.savefig(path, dpi=100)
