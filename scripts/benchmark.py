"""Time retain beside its peers, and write the figures to JSON and into docs/performance.md.

    python scripts/benchmark.py [SECTION …] [--avalanche PYTHON]

Everything runs on one thread. Keep the machine quiet meanwhile.
"""

import argparse
import platform
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from benchmarks.peers import Avalanche
from benchmarks.sections import SECTIONS, Bench, Table
from pages import DOCS, replace_block, table
from threadpoolctl import threadpool_limits

from retain.experiment.folder import write_json
from retain.reporting.runs import read_json


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "numba"))
    instructions = torch.backends.cpu.get_cpu_capability()
    return f"{next(names, platform.machine())} ({instructions}), {packages}"


def as_markdown(rows: Table) -> str:
    if not rows:
        return "Not measured."
    body = table(list(rows[0]), [list(row.values()) for row in rows])
    return f"{body}\n\nMeasured on {machine()}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--avalanche", type=Path, help="a Python that has avalanche-lib")
    parser.add_argument("--rounds", type=int, default=3, help="timings behind each median")
    parser.add_argument("--json", type=Path, default=Path("outputs/benchmark.json"))
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")

    torch.set_num_threads(1)
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    measured = read_json(arguments.json) if arguments.json.exists() else {}
    with TemporaryDirectory() as name, threadpool_limits(1), ExitStack() as stack:
        bench = Bench(Path(name), arguments.rounds, avalanche=None)
        if arguments.avalanche:
            worker = Avalanche(arguments.avalanche.absolute(), bench.folder)
            bench.avalanche = stack.enter_context(closing(worker))
        for section in arguments.sections or SECTIONS:
            rows = SECTIONS[section](bench)
            print(f"\n{section}\n{as_markdown(rows)}", flush=True)
            measured[section] = {"machine": machine(), "rows": rows}
            write_json(arguments.json, measured)
            replace_block(DOCS / "performance.md", section, as_markdown(rows))


if __name__ == "__main__":
    main()
