"""Run the split protocol for every method, and write docs/results.md.

    python scripts/results.py FOLDER [--only PATTERN]

It takes about two hours of one core. Run it again to go on, or twice at once to use two cores.
A table cell or plot whose runs are not in FOLDER stays as it is.
"""

import argparse
import math
from functools import partial
from pathlib import Path
from statistics import fmean, variance

from jobs import Setting, add_job_options, complete
from pages import DOCS, NOT_MEASURED, Page, largest, spread

from retain.core.errors import one_line_errors
from retain.reporting import plots
from retain.training.configuration import compose

SEEDS = 3
DATA = {"MNIST": "split_mnist", "Fashion-MNIST": "split_fashion"}
BUDGETS = (16384, 65536, 524288)
ROW_BYTES = 784 + 4  # an image as uint8, and its label
_GAUSSIANS = "strategy=class_gaussians scenario.steps=1"  # it never uses the network

# Name: what it keeps of the old data, and its overrides. `frozen` trains the shared first network.
METHODS = {
    "frozen": ("nothing", "strategy=frozen"),
    "finetune": ("nothing", "strategy=finetune"),
    "joint": ("every row", "strategy=joint"),
    **{
        f"replay, {budget // 1024} KB a class": (
            f"{budget // ROW_BYTES} images a class",
            f"strategy=replay strategy.buffer_per_class={budget // ROW_BYTES}",
        )
        for budget in BUDGETS
    },
    **{
        f"sketch, {budget // 1024} KB a class": (
            "statistics",
            f"sampler=sketch sampler.bytes_per_class={budget}",
        )
        for budget in BUDGETS
    },
    **{
        f"Gaussians, {budget // 1024} KB a class": (
            "statistics",
            f"{_GAUSSIANS} strategy.bytes_per_class={budget}",
        )
        for budget in BUDGETS
    },
    "distance": ("nothing", "strategy=distance"),
    "replay": ("100 images a class", "strategy=replay"),
    "derpp": ("100 images a class, with outputs", "strategy=derpp"),
    "lwf": ("nothing", "strategy=lwf"),
    "ewc": ("importances and old weights", "strategy=ewc"),
    "si": ("importances and old weights", "strategy=si"),
}
MNIST_ONLY = ("replay", "derpp", "lwf", "ewc", "si")  # checks against the literature


def _seeds(method: str, data: str) -> int:
    if method.startswith("Gaussians"):
        return 1  # nothing in it is random
    return 0 if method in MNIST_ONLY and data != "MNIST" else SEEDS


CLASS_INCREMENTAL = {
    (method, data): Setting(f"experiment={experiment} {overrides}", _seeds(method, data))
    for data, experiment in DATA.items()
    for method, (_, overrides) in METHODS.items()
}
TASK_INCREMENTAL = {
    method: Setting(f"experiment=split_mnist scenario.kind=task strategy={method}", 4)
    for method in ("finetune", "lwf", "ewc", "si")
}
# Each baseline's one free setting, tried on validation rows.
_VALIDATION = "experiment=split_mnist eval.split=validation"
TUNING = {
    (method, key, value): Setting(
        f"{_VALIDATION} scenario.kind={kind} strategy={method} strategy.{key}={value}", 1
    )
    for method, kind, key, values in (
        ("ewc", "task", "strength", (1e2, 1e4, 1e6, 1e8)),
        ("si", "task", "strength", (0.1, 1, 10, 100)),
        ("lwf", "task", "alpha", (0.3, 1, 3)),
        ("derpp", "class", "alpha", (0.01, 0.1, 1, 10)),
    )
    for value in values
} | {
    ("class_gaussians", "ridge", value): Setting(
        f"{_VALIDATION} {_GAUSSIANS} strategy.ridge={value}", 1
    )
    for value in (0.1, 0.3, 1, 3)
}


def class_incremental_table(page: Page, root: Path) -> str:
    rows = []
    for method, (keeps, overrides) in METHODS.items():
        mnist = CLASS_INCREMENTAL[method, "MNIST"]
        scores = [spread(CLASS_INCREMENTAL[method, data].finals(root), 100) for data in DATA]
        forgetting = spread([run.results["forgetting"] for run in mnist.runs(root)], 100)
        seconds = spread(mnist.cpu_seconds(root), digits=0)
        kept = largest([run.results["kept_bytes"] for run in mnist.runs(root)])
        rows.append([method, keeps, kept, *scores, forgetting, seconds, f"`{overrides}`"])
    return page.table(
        ["Method", "Keeps", "Bytes", *DATA, "Forgetting", "CPU seconds", "Overrides"], rows
    )


def task_incremental_table(page: Page, root: Path) -> str:
    plain = TASK_INCREMENTAL["finetune"].finals(root)
    rows = []
    for method, setting in TASK_INCREMENTAL.items():
        finals = setting.finals(root)
        gain = NOT_MEASURED
        if finals and plain:
            error = math.sqrt((variance(finals) + variance(plain)) / len(plain))
            gain = f"{100 * (fmean(finals) - fmean(plain)):+.1f} ± {100 * error:.1f}"
        rows.append([method, spread(finals, 100), "" if method == "finetune" else gain])
    return page.table(["Method", "Accuracy", "Gain over finetune ± its standard error"], rows)


def tuning_table(page: Page, root: Path) -> str:
    tried: dict[tuple[str, str], dict[float, list[float]]] = {}
    for (method, key, value), setting in TUNING.items():
        tried.setdefault((method, key), {})[value] = setting.finals(root)
    rows = []
    for (method, key), finals in tried.items():
        scores = "; ".join(f"{value:g}: {spread(each, 100)}" for value, each in finals.items())
        default = compose([f"strategy={method}"])["strategy"][key]
        rows.append([method, key, scores if all(finals.values()) else NOT_MEASURED, f"{default:g}"])
    return page.table(["Method", "Setting", "Value: validation accuracy", "Default"], rows)


def leads_over_gaussians(page: Page, data: str) -> str:
    sketch, control = (
        [page.number("Method", f"{name}, {budget // 1024} KB a class", data) for budget in BUDGETS]
        for name in ("sketch", "Gaussians")
    )
    return ", ".join(f"{score - max(control[: n + 1]):+.1f}" for n, score in enumerate(sketch))


def draw_accuracy_against_bytes(page: Page) -> None:
    families = {
        "sampling a sketch": [name for name in METHODS if name.startswith("sketch")],
        "replay": [name for name in METHODS if name.startswith("replay")],
        "Gaussians alone": [name for name in METHODS if name.startswith("Gaussians")],
        "derpp": ["derpp"],
        "distance": ["distance"],
        "joint": ["joint"],
        "finetune, lwf, ewc, si": ["finetune", "lwf", "ewc", "si"],
    }
    figure, all_axes = plots.new_figure(11, 4, columns=2)
    for axes, data in zip(all_axes, DATA, strict=True):
        for index, (family, methods) in enumerate(families.items()):
            points = sorted(
                (page.number("Method", method, "Bytes"), page.number("Method", method, data))
                for method in methods
                if CLASS_INCREMENTAL[method, data].seeds
            )
            style = "o-" if index < 3 else "o"
            axes.plot(*zip(*points, strict=True), style, color=plots.colour(index), label=family)
        axes.set_xscale("symlog", linthresh=1e5, linscale=0.5)
        axes.set(title=f"Split {data}", xlabel="bytes kept", ylabel="final accuracy, %")
        axes.set(xlim=(-2e4, 1e8), ylim=(15, 100))
        axes.grid(alpha=0.25)
    all_axes[0].legend(loc="center right")
    figure.savefig(DOCS / "figures" / "accuracy-against-bytes.png", dpi=100)


def draw_forgetting(root: Path) -> None:
    labels = {
        "sketch, 64 KB a class": "network sampling, 64 KB of sketch a class",
        "replay, 64 KB a class": "replay, 64 KB of images a class",
        "finetune": "fine-tuning",
    }
    if not all(CLASS_INCREMENTAL[method, "MNIST"].runs(root) for method in labels):
        return
    figure, (axes,) = plots.new_figure(7.5, 2.8)
    for index, (method, label) in enumerate(labels.items()):
        matrices = [run.results["matrix"] for run in CLASS_INCREMENTAL[method, "MNIST"].runs(root)]
        scores = [100 * fmean(fmean(m[task][: task + 1]) for m in matrices) for task in range(5)]
        axes.plot([2, 4, 6, 8, 10], scores, "o-", color=plots.colour(index), label=label)
    axes.set(xlabel="MNIST digits learned, two at a time", ylabel="accuracy on all so far, %")
    axes.set(xticks=[2, 4, 6, 8, 10], ylim=(0, 103))
    axes.legend(loc=(0.52, 0.42), frameon=False)
    figure.savefig(DOCS / "figures" / "forgetting.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_job_options(parser)
    arguments = parser.parse_args()
    root: Path = arguments.folder
    settings = [*TUNING.values(), *CLASS_INCREMENTAL.values(), *TASK_INCREMENTAL.values()]
    complete(settings, root, arguments.only)
    page = Page(DOCS / "results.md")
    page.write(
        seeds=SEEDS,
        task_seeds=TASK_INCREMENTAL["finetune"].seeds,
        class_incremental=class_incremental_table(page, root),
        task_incremental=task_incremental_table(page, root),
        tuning=tuning_table(page, root),
        leads=partial(leads_over_gaussians, page),
    )
    draw_accuracy_against_bytes(page)
    draw_forgetting(root)


if __name__ == "__main__":
    with one_line_errors():
        main()
