"""Settings for a process that runs one command. Call it before torch is imported."""

import atexit
import gc
import os


def prepare_process() -> None:
    # Importing torch makes millions of objects, which the collector would search again and again,
    # and once more at exit. That is a quarter of the time of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # At each operation torch's threads would spin for milliseconds, waiting for one that a busy
    # machine has not scheduled. A command can then take twenty times as long.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
