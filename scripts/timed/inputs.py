"""Make the named inputs of scripts/timings.py in the current folder. A name's stem is its size."""

import json
import shutil
import sys
from pathlib import Path

import alternatives
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import retain
from retain.cli import main as command
from retain.data.images import data_root
from retain.experiment.run import run

COLUMNS, OLD_ROWS = 50, 10_000
STRATEGIES = ("finetune", "sampling", "constraint", "replay")


def rows_for(stem: str) -> tuple[np.ndarray, np.ndarray]:
    """Five classes, which a fixed random network decides. New rows are shifted."""
    count, shift = (OLD_ROWS, 0.0) if stem == "old" else (int(stem), 0.3)
    weights = np.random.default_rng(0)
    first, second = weights.normal(size=(COLUMNS, 32)) / 5, weights.normal(size=(32, 5))
    inputs = np.random.default_rng([count, stem == "old"]).normal(shift, size=(count, COLUMNS))
    return inputs.round(4), (np.tanh(inputs @ first) @ second).argmax(1)


def copy_runs(folder: Path, count: int) -> None:
    """A report takes as long for copies of a run as for different runs."""
    for name in STRATEGIES:
        run([f"strategy={name}", "run.progress=false"], f"originals/{name}")
        for seed in range(count // len(STRATEGIES)):
            copy = shutil.copytree(f"originals/{name}", folder / f"{name}-{seed}")
            settings = copy / "settings.json"
            settings.write_text(json.dumps(json.loads(settings.read_text()) | {"seed": seed}))


def make(name: str) -> str:
    path = Path(name)
    if path.exists():
        return name
    match path.suffix:
        case ".csv":
            inputs, labels = rows_for(path.stem)
            columns = {f"x{number}": values for number, values in enumerate(inputs.T)}
            csv.write_csv(pa.table(columns | {"label": labels}), path)
        case ".npz":
            inputs, labels = rows_for(path.stem)
            np.savez(path, inputs.astype(np.float32), labels)
        case ".sketch":
            retain.sketch(*rows_for(path.stem)).save(path)
        case ".retain":
            columns = ["--target", "label", "--task", "classification"]
            hidden = f"model.hidden=[{path.stem},{path.stem}]"
            command(["fit", make("old.csv"), *columns, "-o", name, hidden, "holdout=0"])
        case ".pt":
            command(["export", make(f"{path.stem}.retain"), "-o", name])
        case ".joblib":
            alternatives.fit(name, make("old.csv"))
        case ".texts":
            texts = pd.read_csv(data_root() / "banking77/train.csv")
            texts.sample(int(path.stem), random_state=0).to_csv(path, index=False)
        case ".images":
            for folder in sorted((data_root() / "cifar100-images/train").iterdir())[:5]:
                (path / folder.name).mkdir(parents=True)
                for image in sorted(folder.iterdir())[: int(path.stem) // 5]:
                    shutil.copy(image, path / folder.name)
        case ".runs":
            copy_runs(path, int(path.stem))
    return name


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        make(wanted)
