import errno
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from retain.core.errors import RetainError
from retain.experiment.checkpoints import Stopped
from retain.experiment.folder import RunFolder, load_checkpoint
from retain.training.learner import Learner

# Two or three chunks a task.
TASKS = "scenario.tasks=3 scenario.steps=20 scenario.batch_size=512 model.hidden=[8]"
STREAM = (
    "scenario=stream scenario.initial_epochs=20 scenario.length=9000 scenario.batch_size=4 "
    "optimizer=sgd model.hidden=[8] eval.every=1000"
)


@pytest.fixture
def signal_in_every_chunk(monkeypatch):
    def start(number):
        step = Learner.train_chunk

        def signalled(self):
            os.kill(os.getpid(), number)
            step(self)

        monkeypatch.setattr(Learner, "train_chunk", signalled)

    return start


def assert_same_run(first, second):
    ends = [load_checkpoint(folder / "checkpoint.pt") for folder in (first, second)]
    for part in ("model", "strategy"):
        torch.testing.assert_close(ends[0][part], ends[1][part], rtol=0, atol=0)
    assert ends[0]["scorecard"] == ends[1]["scorecard"]
    boards = [EventAccumulator(str(folder)).Reload() for folder in (first, second)]
    for tag in ("train/loss", "accuracy/mean"):
        one, other = ([(e.step, e.value) for e in board.Scalars(tag)] for board in boards)
        assert one == other


@pytest.mark.parametrize(
    ("overrides", "number"),
    [
        (TASKS, signal.SIGINT),
        (f"{TASKS} strategy=si", signal.SIGTERM),
        (f"{STREAM} engine=fused", signal.SIGTERM),
        (f"{STREAM} engine=autograd scenario.batch_size=50", signal.SIGINT),
    ],
)
def test_a_run_stopped_after_every_chunk_ends_as_an_unbroken_one(
    train, tmp_path, signal_in_every_chunk, overrides, number
):
    unbroken, handler = train(overrides, "unbroken"), signal.getsignal(number)
    signal_in_every_chunk(number)
    positions = [0]
    while positions[-1] < unbroken["samples"]:
        with pytest.raises(Stopped):
            train(overrides, "broken")
        positions.append(load_checkpoint(tmp_path / "broken/checkpoint.pt")["progress"]["seen"])
        assert positions[-1] > positions[-2]
    resumed = train(overrides, "broken")
    assert len(positions) > 5
    assert (unbroken["resumed_from"], resumed["resumed_from"]) == (0, positions[-1])
    assert resumed["matrix"] == unbroken["matrix"]
    assert signal.getsignal(number) is handler
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_a_full_disk_leaves_the_last_checkpoint_usable(train, tmp_path, monkeypatch):
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if (path.parent / "checkpoint.pt").exists():
            write_bytes(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(OSError, match="No space"):
            train(TASKS, "full")
    assert not list((tmp_path / "full").glob(".*draft*"))
    assert train(TASKS, "full")["resumed_from"] == 20 * 512
    train(TASKS, "unbroken")
    assert_same_run(tmp_path / "unbroken", tmp_path / "full")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"not a checkpoint", "is damaged"),
        ({"format": 2}, "needs a newer retain"),
        ({"format": 1, "data": "other"}, "the data has changed"),
        ({"format": 1, "code": RunFolder(Path())}, "is damaged"),  # never unpickled
    ],
)
def test_an_unusable_checkpoint_is_named(train, tmp_path, content, message):
    train("scenario.steps=1")
    folder = RunFolder(tmp_path / "run")
    folder.results.unlink()
    if isinstance(content, bytes):
        folder.checkpoint.write_bytes(content)
    else:
        torch.save(content, folder.checkpoint)
    with pytest.raises(RetainError, match=message):
        train("scenario.steps=1")


def test_two_runs_cannot_write_to_one_folder(train, tmp_path):
    with RunFolder(tmp_path / "run").locked(), pytest.raises(RetainError, match="another run"):
        train("scenario.steps=1")


def test_a_shared_initial_network_changes_no_result(train, tmp_path):
    shared = f"{TASKS} run.initial_networks=networks"
    train(TASKS, "alone")
    assert not train(f"{shared} strategy=finetune", "first")["shared_initial"]
    assert train(shared, "second")["shared_initial"]
    assert_same_run(tmp_path / "alone", tmp_path / "second")


def test_an_initial_network_is_shared_only_when_nothing_that_makes_it_differs(train):
    shared = "scenario.steps=2 strategy=finetune run.initial_networks=networks"
    changes = ["", "seed=1", "optimizer.lr=0.1", "model.activation=tanh", "scenario.steps=3"]
    changes += ["eval.split=validation", "scenario.kind=task", "strategy=si"]
    changes += ["objective.loss=squared_error", "scenario.tasks=5", "hardware.precision=bf16"]
    for number, change in enumerate(changes):
        assert not train(f"{shared} {change}", str(number))["shared_initial"], change


def test_a_checkpoint_of_format_1_goes_on_from_inside_its_task(train, tmp_path):
    shutil.copytree(Path(__file__).parent / "fixtures/format1_run", tmp_path / "stored")
    overrides = f"{TASKS} data=ionosphere scenario.tasks=2 sampler.bytes_per_class=2048"
    resumed, unbroken = train(overrides, "stored"), train(overrides, "unbroken")
    assert 20 * 512 < resumed["resumed_from"] < resumed["samples"]
    assert resumed["final"] == pytest.approx(unbroken["final"], abs=0.03)
    assert resumed["kept_bytes"] > 0


def test_a_format_1_class_split_under_the_inferred_sampler_goes_on_as_distance(train, tmp_path):
    shutil.copytree(Path(__file__).parent / "fixtures/format1_inferred_run", tmp_path / "run")
    overrides = "scenario.steps=10 scenario.batch_size=512 model.hidden=[8] eval.every=null"
    with pytest.raises(RetainError, match="holds a run with strategy=distance, not sampling"):
        train(f"{overrides} sampler=inferred")
    resumed = train(f"{overrides} strategy=distance")
    assert 10 * 512 < resumed["resumed_from"] < resumed["samples"]
    assert resumed["final"] == pytest.approx(0.389, abs=0.01)  # as 0.1.0 ended it
