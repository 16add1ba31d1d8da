import sys
from types import SimpleNamespace

import absl.logging
import numpy as np
import pytest
import torch

from retain.core.startup import prepare_process
from retain.experiment import app
from retain.experiment.run import run
from retain.sketching import accounting

prepare_process()
# Hydra closes every logging handler, and absl's would close pytest's captured stream with it.
absl.logging.get_absl_handler().python_handler.stream = sys.__stderr__


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the user's data or writes into the checkout."""
    monkeypatch.setenv("RETAIN_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("RETAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)


def seed_the_noise():
    """Private sketches still differ from call to call, but a test passes or fails every time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accounting, "os", SimpleNamespace(urandom=np.random.default_rng(0).bytes))
        yield


noise_of_fixtures = pytest.fixture(
    seed_the_noise, scope="module", autouse=True, name="module_noise"
)
noise_of_tests = pytest.fixture(seed_the_noise, autouse=True, name="test_noise")


@pytest.fixture
def train(tmp_path):
    """Run overrides in process, into the folder `name`, and return results.json."""

    def train(overrides, name="run"):
        return run([*overrides.split(), "run.progress=false"], tmp_path / name)

    return train


@pytest.fixture
def command_line(monkeypatch):
    """Call the Hydra app in process, as train.py does."""

    def command_line(*arguments):
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
        monkeypatch.setattr(sys, "argv", ["train.py", *arguments])
        app.main()

    return command_line
