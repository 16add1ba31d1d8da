"""A run's results are those of its own settings, code and data, whatever ran before it."""

import copy
import importlib
import json
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.data.dataset import Dataset
from retain.experiment.assembly import assemble
from retain.experiment.fingerprint import code_digest
from retain.experiment.folder import load_checkpoint, save_checkpoint
from retain.experiment.run import load_model
from retain.experiment.settings import ExperimentSettings
from retain.reporting.runs import find_runs
from retain.reporting.summary import group_runs
from retain.strategies.references import Finetune
from retain.training.configuration import compose

QUICK = f"data._target_={__name__}.rows strategy=finetune scenario.steps=4 eval.every=null"
METHOD = """
import torch
import helper
from retain import Strategy

OPTIONS = {"power": 1}
calls = []

def weight(task):
    calls.append(task)
    return helper.scale() ** OPTIONS["power"]

class Mine(Strategy):
    @torch.no_grad()
    def terms(self, task, batch):
        return [task.labelled(batch, weight(task))]
"""
HELPER = "def scale():\n    return 0.5\n"


def rows():
    """Drawn from three global generators, none of which it seeds."""
    inputs = torch.randn(40, 5) + np.random.rand() + random.random()
    data = Rows(inputs, torch.arange(40) % 4)
    test = Rows(inputs + float(Path("shift").read_text()), data.targets) if shifted() else data
    return Dataset(data, test, 4)


def shifted():
    return Path("shift").exists()


class Network(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.body, self.head = nn.Linear(5, 5), nn.Linear(5, outputs)
        self.offsets = nn.ParameterList()

    def forward(self, inputs):
        features = self.body(inputs)
        return {"logits": self.head(features) + sum(self.offsets), "features": features}


class Growing(Finetune):
    def begin_task(self, task):
        task.model.offsets.append(nn.Parameter(torch.zeros(4)))
        self.scale = nn.Parameter(torch.ones(task.index + 1))

    def penalty(self, model):
        self.log("noise", noise := np.random.rand())
        return noise * self.scale.sum() * model.head.bias.square().sum()

    def end_task(self, task):
        task.model.body.requires_grad_(False)


class HeadOnly(Finetune):
    def begin_task(self, task):
        task.model.layers[0].requires_grad_(False)


GROWING = (
    f"{QUICK} model=custom model._target_={__name__}.Network strategy._target_={__name__}.Growing"
)


def learner_for(overrides):
    return assemble(ExperimentSettings.parse(compose(overrides.split())))


@pytest.fixture
def write_method(monkeypatch):
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(method=METHOD, helper=HELPER):
        for name, text in (("helper", helper), ("method", method)):
            Path(f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("method").Mine

    yield write
    del sys.modules["helper"], sys.modules["method"]


def test_a_methods_digest_follows_all_that_it_uses_and_nothing_else(write_method):
    digest = code_digest(write_method())
    harmless = "# A comment.\n" + METHOD.replace("    return helper", "\n    return helper")
    assert code_digest(write_method(harmless + "class Other: ...\n")) == digest
    changed = [
        write_method(METHOD.replace("weight(task))]", "1 - weight(task))]")),
        write_method(METHOD.replace('"power": 1', '"power": 2')),
        write_method(METHOD + "    restart = True\n"),
        write_method(helper=HELPER.replace("0.5", "0.6")),
    ]
    assert len({digest, *map(code_digest, changed)}) == 5


def test_a_changed_method_or_test_set_is_refused_and_an_unchanged_one_is_not(train, write_method):
    write_method()
    command = f"{QUICK} strategy._target_=method.Mine"
    assert train(command) == train(command)
    Path("shift").write_text("1")
    with pytest.raises(RetainError, match="the data has changed"):
        train(command)
    Path("shift").unlink()
    write_method(helper=HELPER.replace("0.5", "0.6"))
    with pytest.raises(RetainError, match=r"the code of method\.Mine has changed"):
        train(command)
    train(f"{command} seed=1", "edited")
    assert len({group.label for group in group_runs(find_runs(Path()))}) == 2


def test_a_setting_that_follows_the_seed_does_not_split_a_reports_row(train):
    for seed in "01":
        train(f"{QUICK} seed={seed} scenario.class_order=${{seed}}", seed)
    assert [len(group.runs) for group in group_runs(find_runs(Path()))] == [2]


def test_a_method_that_changes_the_first_task_hands_it_to_no_other_job(train):
    shared = f"{QUICK} run.initial_networks=networks"
    train(f"{shared} strategy._target_={__name__}.HeadOnly", "mine")
    assert not train(shared, "after")["shared_initial"]


def test_a_network_that_another_run_has_trained_is_refused(monkeypatch):
    network = Network(4)
    monkeypatch.setattr(sys.modules[__name__], "made", lambda: network, raising=False)
    learner_for(command := f"{QUICK} model=custom model._target_={__name__}.made")
    with pytest.raises(RetainError, match="layers that an earlier run had"):
        learner_for(command)


def test_added_parameters_train_and_survive_a_stop_at_any_point(train, tmp_path):
    command = f"{GROWING} scenario.tasks=3 scenario.anneal=true scenario.steps=2"
    unbroken, snapshots = learner_for(command), []
    unbroken.run(lambda: snapshots.append(copy.deepcopy(unbroken.snapshot())))
    assert all(offset.any() for offset in unbroken.model.offsets)
    assert (unbroken.strategy.scale != 1).all()
    assert [name for _, name, _ in unbroken.scalars] == ["strategy/noise"] * 6
    for snapshot in snapshots[:-1]:
        (resumed := learner_for(command)).restore(snapshot)
        resumed.run()
        torch.testing.assert_close(
            resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0
        )
    train(command)
    loaded = load_model(tmp_path / "run")
    torch.testing.assert_close(loaded.state_dict(), unbroken.model.state_dict())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+lr=0.1", "lr is not a setting"),
        ("+mine.lr=0.1 +mine.rate=1 optimizer.lr=${mine.lr}", "mine.rate is not a setting"),
        ("sampler.bytes_per_class=9999", "this strategy has no sampler"),
        ("scenario.increment=1 scenario.tasks=3", "there are 4 tasks"),
        ("strategy=replay strategy.buffer_size=8 strategy.buffer_per_class=2", "buffer_size is"),
        ("first_task.steps=1 first_task.epochs=1", "first_task.steps has no effect"),
        ("eval.validation_share=0.3", "eval.split is test"),
    ],
)
def test_a_key_that_nothing_reads_is_refused(train, overrides, message):
    with pytest.raises(RetainError, match=message):
        train(f"{QUICK} {overrides}")


def test_a_checkpoint_with_a_flipped_bit_is_refused_or_unharmed(tmp_path):
    path, weights = tmp_path / "checkpoint.pt", torch.arange(1.0, 9)
    save_checkpoint(path, {"model": weights})
    assert torch.equal(torch.load(path, weights_only=True)["model"], weights)
    content, refused = path.read_bytes(), 0
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :])
        try:
            assert torch.equal(load_checkpoint(path)["model"], weights)
        except RetainError:
            refused += 1
    assert refused > weights.nbytes


def old_run(folder, overrides):
    """A finished run with the settings that 0.1.0 stored for these overrides."""
    stored = json.loads((Path(__file__).parent / "fixtures/format1_settings.json").read_text())
    folder.mkdir()
    (folder / "settings.json").write_text(json.dumps(stored[overrides]))
    (folder / "results.json").write_text('{"final": 0.5}')


@pytest.mark.parametrize("overrides", ["", "strategy=derpp", "sampler=inferred data=ionosphere"])
def test_a_run_from_before_a_setting_existed_had_it_at_its_default(train, tmp_path, overrides):
    old_run(tmp_path / "run", overrides)
    assert train(overrides) == {"final": 0.5}
    with pytest.raises(RetainError, match="holds a run with hold_batch_norm=True, not False"):
        train(f"{overrides} hold_batch_norm=false")


def test_an_old_run_on_a_table_that_is_now_encoded_differently_says_so(train, tmp_path):
    Path("rows.csv").write_text("x,y\n" + "".join(f"{n % 7},{'ab'[n % 2]}\n" for n in range(60)))
    command = "data=table data.path=rows.csv data.target=y strategy=finetune scenario.steps=1"
    results, folder = train(command), tmp_path / "run"
    stored = json.loads((folder / "settings.json").read_text())
    del stored["fingerprint"]
    (folder / "settings.json").write_text(json.dumps(stored))
    save_checkpoint(folder / "checkpoint.pt", {"data": "of other inputs"})
    assert train(command) == results
    (folder / "results.json").unlink()
    with pytest.raises(RetainError, match="encodes its columns differently"):
        train(command)
