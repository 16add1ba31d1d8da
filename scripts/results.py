"""Run the split protocol for every method, and write docs/results.md.

    python scripts/results.py FOLDER [--only PATTERN] [--no-run]

It takes about two hours of one core. Run it again to go on, or twice at once to use two cores.
"""

import argparse
from pathlib import Path

from jobs import Setting, run_missing

SEEDS = 3
DATA = {"MNIST": "split_mnist", "Fashion-MNIST": "split_fashion"}
BUDGETS = (16384, 65536, 524288)
ROW_BYTES = 784 + 4  # an image as uint8, and its label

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
    "inferred": ("nothing", "sampler=inferred"),
    "replay": ("100 images a class", "strategy=replay"),
    "derpp": ("100 images a class, with outputs", "strategy=derpp"),
    "lwf": ("nothing", "strategy=lwf"),
    "ewc": ("importances and old weights", "strategy=ewc"),
    "si": ("importances and old weights", "strategy=si"),
}
CLASS_INCREMENTAL = {
    (method, data): Setting(f"experiment={experiment} {overrides}", SEEDS)
    for data, experiment in DATA.items()
    for method, (_, overrides) in METHODS.items()
}
TASK_INCREMENTAL = {
    method: Setting(f"experiment=split_mnist scenario.kind=task strategy={method}", 5)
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
        ("derpp", "class", "alpha", (0.01, 0.1, 1)),
    )
    for value in values
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="run only jobs whose overrides match this")
    parser.add_argument("--no-run", action="store_true", help="only write the page")
    arguments = parser.parse_args()
    if not arguments.no_run:
        settings = [*TUNING.values(), *CLASS_INCREMENTAL.values(), *TASK_INCREMENTAL.values()]
        run_missing(settings, arguments.folder, arguments.only)


if __name__ == "__main__":
    main()
