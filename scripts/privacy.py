"""Measure whether a sketch gives its rows away: python scripts/privacy.py OUT.json

A sketch is built on a random half of a data set's distinct rows. The AUC says how well a row's
distance to the nearest sample, or to the nearest component mean, tells that half from the other.
0.5 is chance. The data sets are read from $RETAIN_DATA.
"""

import argparse
import gzip
import json
import os
import statistics
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from retain.sketching import Sketch

BUDGETS = (65536, 524288)
SEEDS = (0, 1, 2)
SAMPLES = 30_000
# Rows scored from each half, which puts the AUC's standard error near 0.01.
PROBES = 2000


def read_mnist(root: Path) -> tuple[Tensor, Tensor]:
    def read(name: str, header: int) -> np.ndarray:
        packed = (root / "mnist" / f"train-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    images, labels = read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)
    distinct = list({image.tobytes(): index for index, image in enumerate(images)}.values())
    return torch.tensor(images[distinct]) / 255, torch.tensor(labels[distinct]).long()


def read_wine(root: Path) -> tuple[Tensor, None]:
    files = [root / "wine-quality" / f"winequality-{colour}.csv" for colour in ("red", "white")]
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the JSON file to write")
    output = parser.parse_args().output
    if "RETAIN_DATA" not in os.environ:
        parser.error("set RETAIN_DATA to the folder that holds mnist/ and wine-quality/")

    results = []
    for name, read in (("wine", read_wine), ("mnist", read_mnist)):
        inputs, labels = read(Path(os.environ["RETAIN_DATA"]))
        for budget in BUDGETS:
            runs = [measure(inputs, labels, budget, seed) for seed in SEEDS]
            result: dict[str, object] = {"data": name, "bytes_per_class": budget, "seeds": SEEDS}
            for key in runs[0]:
                values = [run[key] for run in runs]
                mean, std = statistics.mean(values), statistics.stdev(values)
                result[key] = {"mean": mean, "std": std, "values": values}
            print(json.dumps(result), flush=True)
            results.append(result)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
