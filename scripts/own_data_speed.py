"""Time the commands on made-up tables of 50 columns, each in a fresh process.

python scripts/own_data_speed.py FOLDER
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from pages import DOCS, replace_block, table
from pyarrow import csv

COLUMNS = 50


def write_table(path: Path, rows: int, shift: float) -> None:
    """Five classes, which a fixed random network decides."""
    weights = np.random.default_rng(0)
    first, second = weights.normal(size=(COLUMNS, 32)) / 5, weights.normal(size=(32, 5))
    inputs = np.random.default_rng([rows, int(10 * shift)]).normal(shift, size=(rows, COLUMNS))
    columns = {f"x{number}": values.round(4) for number, values in enumerate(inputs.T)}
    csv.write_csv(pa.table(columns | {"label": (np.tanh(inputs @ first) @ second).argmax(1)}), path)


def timed(name: str, command: list[str], folder: Path) -> list[str]:
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{name} failed")
    wall, processor = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return [name, f"{wall:.2f}", f"{processor:.2f}", f"{usage.ru_maxrss * 1024 / 1e9:.2f}"]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sizes = (10_000, 100_000, 1_000_000)
    tables = {"old": (10_000, 0), "rows": (1000, 0)} | {str(size): (size, 0.3) for size in sizes}
    for name, (rows, shift) in tables.items():
        if not (folder / f"{name}.csv").exists():
            # A child's peak memory counts from its parent's, so this one must stay small.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_table, folder / f"{name}.csv", rows, shift).result()
    commands = {
        "`retain --help`": "--help",
        "`fit`, 10,000 rows": "fit old.csv --target label --task classification -o v1",
        **{f"`update`, {size:,} rows": f"update v1 {size}.csv -o v2" for size in sizes},
        "`predict`, 1,000 rows": "predict v2 rows.csv -o predictions.csv",
        "`export` to ONNX": "export v2 -o model.onnx",
    }
    rows = [timed(name, ["retain", *line.split()], folder) for name, line in commands.items()]
    for module in ("retain", "torch"):
        rows.append(timed(f"`import {module}`", [sys.executable, "-c", f"import {module}"], folder))
    header = ["Command", "Wall time, s", "Processor time, s", "Peak memory, GB"]
    replace_block(DOCS / "own-data-results.md", "speed", table(header, rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
