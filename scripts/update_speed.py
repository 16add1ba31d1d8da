"""An update of a user's own model beside fine-tuning it on all the data again.

    python scripts/update_speed.py FOLDER

FOLDER is that of own_models.py. Run it on a quiet machine.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
from own.models import KINDS, old_model
from own_models import NAMES, PAGE
from pages import replace_block, table

import retain

_EVERY = 10  # fine-tuning is timed on a tenth of one epoch, and scaled


def compare(name: str, folder: Path) -> list[str]:
    kind, model = KINDS[name], old_model(name, 0, folder)
    inputs, labels = kind.shuffled(0)["train"]
    is_new = labels >= (int(labels.max()) + 1) // 2

    began = time.perf_counter()
    kind.make(int(labels.max()) + 1)
    loading = time.perf_counter() - began
    began = time.perf_counter()
    replace(kind, epochs=1).train(inputs[::_EVERY], labels[::_EVERY], seed=0)
    fine_tuning = (time.perf_counter() - began - loading) * _EVERY * kind.epochs

    sketch = retain.sketch(kind.prepare(inputs[~is_new]), labels[~is_new], model=model)
    began = time.perf_counter()
    retain.update(model, kind.prepare(inputs[is_new]), labels[is_new], sketch=sketch)
    updating = time.perf_counter() - began
    figures = f"{fine_tuning:.0f} s", f"{updating:.1f} s", f"{fine_tuning / updating:.1f}"
    return [NAMES[name], str(kind.epochs), *figures]


if __name__ == "__main__":
    rows = [compare(name, Path(sys.argv[1])) for name in ("bert", "resnet")]
    text = table(["Model", "Epochs", "Fine-tuning", "Update", "Times as fast"], rows)
    print(f"{text}\non {torch.get_num_threads()} threads")
    replace_block(PAGE, "speed", text)
