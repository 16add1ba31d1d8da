"""Measure whether a sketch gives its rows away: python scripts/privacy.py FOLDER

A sketch is built on a random half of a data set's distinct rows. The AUC says how well a row's
distance to the nearest sample, or to the nearest component mean, tells that half from the other.
0.5 is chance. The data sets are read from $RETAIN_DATA.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pages import DOCS, replace_block, spread, table
from sklearn.metrics import roc_auc_score
from torch import Tensor

from retain.data.images import data_root, images
from retain.experiment.folder import write_json
from retain.reporting.runs import read_json
from retain.sketching import Sketch

BUDGETS = (65536, 524288)
SEEDS = (0, 1, 2)
SAMPLES = 30_000
# Rows scored from each half, which puts the AUC's standard error near 0.01.
PROBES = 2000


def read_mnist() -> tuple[Tensor, Tensor]:
    rows = images("mnist").train
    distinct = {image.tobytes(): index for index, image in enumerate(rows.inputs.numpy())}
    rows = rows[torch.tensor(list(distinct.values()))]
    return rows.inputs.flatten(1), rows.targets


def read_wine() -> tuple[Tensor, None]:
    folder = data_root() / "wine-quality"
    files = [folder / f"winequality-{colour}.csv" for colour in ("red", "white")]
    table = np.concatenate([np.loadtxt(file, delimiter=";", skiprows=1) for file in files])
    inputs = torch.tensor(np.unique(table[:, :-1], axis=0)).float()
    return (inputs - inputs.mean(0)) / inputs.std(0), None


def membership_auc(members: Tensor, others: Tensor, evidence: Tensor) -> float:
    """The chance that a member is nearer to the evidence than another row is."""
    chunks = torch.cat([members, others]).split(1000)
    distances = torch.cat([torch.cdist(chunk, evidence).amin(1) for chunk in chunks])
    return float(roc_auc_score([1] * len(members) + [0] * len(others), -distances.numpy()))


def measure(inputs: Tensor, labels: Tensor | None, budget: int, seed: int) -> dict[str, float]:
    order = torch.randperm(len(inputs), generator=torch.Generator().manual_seed(seed))
    inside, outside = order.chunk(2)
    sketch = Sketch.build(
        inputs[inside],
        None if labels is None else labels[inside],
        bytes_per_class=budget,
        seed=seed,
    )
    members, others = inputs[inside[:PROBES]], inputs[outside[:PROBES]]
    return {
        "samples_auc": membership_auc(members, others, sketch.sample(SAMPLES, seed)),
        "components_auc": membership_auc(members, others, sketch.component_means()),
    }


def measure_all() -> list[dict[str, Any]]:
    results = []
    for name, read in (("wine", read_wine), ("mnist", read_mnist)):
        inputs, labels = read()
        for budget in BUDGETS:
            runs = [measure(inputs, labels, budget, seed) for seed in SEEDS]
            values = {key: {"values": [run[key] for run in runs]} for key in runs[0]}
            results.append({"data": name, "bytes_per_class": budget, **values})
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the measurements are kept")
    path = parser.parse_args().folder / "privacy.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, measure_all())
    rows = [
        [result["data"], f"{result['bytes_per_class'] // 1024} KB"]
        + [spread(result[key]["values"], digits=3) for key in ("samples_auc", "components_auc")]
        for result in read_json(path)
    ]
    header = ["Data", "Budget", "AUC by distance to samples", "AUC by distance to components"]
    replace_block(DOCS / "sketch.md", "privacy", table(header, rows))


if __name__ == "__main__":
    main()
