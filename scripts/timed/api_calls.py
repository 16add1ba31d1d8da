"""Scripts that call the Python API. scripts/timings.py runs each in a fresh process."""

import sys

import numpy as np
from alternatives import load_network

import retain


def sketch(arrays: str) -> None:
    retain.sketch(*np.load(arrays).values())


def update(arrays: str, *overrides: str) -> None:
    old = retain.Sketch.load("old.sketch")
    retain.update(
        load_network("128.pt"), *np.load(arrays).values(), sketch=old, overrides=overrides
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
