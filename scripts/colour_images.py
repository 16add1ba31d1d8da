"""Train a small CNN from scratch on ten classes of CIFAR-100, for the table in docs/paper.md.

    python scripts/colour_images.py FOLDER [--only PATTERN]

Run it again to go on, or twice at once to use two cores.
"""

import argparse
from pathlib import Path

from jobs import Setting, add_job_options, complete
from pages import DOCS, replace_block, spread, table

from retain.core.errors import one_line_errors

SEEDS = 3
BUFFER = "strategy.buffer_per_class=21"  # as many images as fit into a class's 64 KB sketch
METHODS = {
    "Fine-tuning": ("nothing", "strategy=finetune"),
    "Joint": ("every image", "strategy=joint"),
    "Replay": ("21 images a class", f"strategy=replay {BUFFER}"),
    "iCaRL": ("21 images a class", f"strategy=icarl {BUFFER}"),
    "DER++": ("21 images a class, with logits", f"strategy=derpp {BUFFER}"),
    "ER-ACE": ("21 images a class", f"strategy=er_ace {BUFFER}"),
    "Network sampling": ("an exact sketch of the pixels", "strategy=sampling"),
}
SETTINGS = {
    name: Setting(f"experiment=small_cifar {overrides}", SEEDS)
    for name, (_, overrides) in METHODS.items()
}


def results_table(root: Path) -> str:
    rows = []
    for name, setting in SETTINGS.items():
        results = [run.results for run in setting.runs(root)]
        scores = [
            spread([each[key] for each in results], 100)
            for key in ("last_accuracy", "average_incremental_accuracy")
        ]
        kept = max(each["kept_bytes"] for each in results)
        rows.append([name, METHODS[name][0], f"{kept:,}", *scores])
    return table(["Method", "Keeps", "Bytes", "Last, %", "Average incremental, %"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_job_options(parser)
    arguments = parser.parse_args()
    if complete(list(SETTINGS.values()), arguments.folder, arguments.only):
        replace_block(DOCS / "paper.md", "colour", results_table(arguments.folder))


if __name__ == "__main__":
    with one_line_errors():
        main()
