"""Run the experiments on pretrained encoders, and write their table in docs/pretrained.md.

    python scripts/pretrained.py FOLDER [--only PATTERN]

It needs Banking77, CLINC150 and CIFAR-100 (or its stored ViT features) under RETAIN_DATA.
"""

import argparse
from pathlib import Path

from jobs import Setting, add_job_options, complete
from pages import DOCS, replace_block, spread, table

SEEDS = 3
EXPERIMENTS = {
    "split_banking77": "Banking77",
    "split_clinc150": "CLINC150",
    "split_cifar100": "CIFAR-100",
}
_CLOSED_FORM = "scenario.steps=1"  # these ignore the top, so it need not be trained
METHODS = {
    "Network sampling, exact sketch": "strategy=sampling",
    "Network sampling, `sampler.epsilon=5`": "sampler.epsilon=5",
    "`nearest_mean`": f"strategy=nearest_mean {_CLOSED_FORM}",
    "`streaming_lda`": f"strategy=streaming_lda {_CLOSED_FORM}",
    "`ranpac`, `strategy.width=5000`, one seed": (
        f"strategy=ranpac strategy.width=5000 {_CLOSED_FORM}"
    ),
    "The same top on all rows at once": "strategy=joint scenario.tasks=1 scenario.steps=3000",
}


def setting(experiment: str, overrides: str) -> Setting:
    seeds = 1 if "ranpac" in overrides else SEEDS  # it is slow, and the class order leaves it alone
    return Setting(f"experiment={experiment} {overrides}", seeds)


def cells(measured: Setting, root: Path) -> list[str]:
    results = [run.results for run in measured.runs(root)]
    if not results:
        return ["not measured", ""]
    megabytes = max(result["kept_bytes"] for result in results) / 1e6
    return [spread([result["last_accuracy"] for result in results], 100, 2), f"{megabytes:.3g}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_job_options(parser)
    options = parser.parse_args()
    settings = [setting(name, method) for method in METHODS.values() for name in EXPERIMENTS]
    complete(settings, options.folder, options.only)
    header = ["", *(cell for name in EXPERIMENTS.values() for cell in (f"{name}, %", "MB kept"))]
    rows = [
        [name, *(c for e in EXPERIMENTS for c in cells(setting(e, method), options.folder))]
        for name, method in METHODS.items()
    ]
    replace_block(DOCS / "pretrained.md", "results", table(header, rows))


if __name__ == "__main__":
    main()
