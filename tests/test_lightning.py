import subprocess
import sys

import lightning
import pytest
from test_api import NEW, OLD, accuracy, mlp, trained

import retain


def test_an_update_in_a_trainer_of_ones_own():
    model = trained(mlp(3), *OLD)
    module = retain.UpdateModule(model, *NEW, sketch=retain.sketch(*OLD), lr=0.02)
    lightning.Trainer(max_epochs=40, accelerator="cpu", barebones=True).fit(module)
    assert accuracy(module.model, *OLD) > 0.95 and accuracy(module.model, *NEW) > 0.95
    lightning.Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(module)
    assert module.sketch.rows == pytest.approx(300, abs=80)  # and not 420, with the new rows twice
    assert module.sketch.classes == [0, 1, 2, 3, 4] and model[-1].out_features == 3


def test_a_library_call_imports_neither_lightning_nor_the_experiments():
    code = """
import sys, torch, retain
rows = torch.randn(20, 2), torch.arange(20) % 2
retain.update(torch.nn.Linear(2, 2), *rows, overrides=["training.steps=1"])
sys.exit(any(name in sys.modules for name in ("lightning", "retain.experiment")))"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
