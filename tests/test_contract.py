from pathlib import Path

import pytest
import torch

from retain.core.errors import RetainError
from retain.core.terms import Term
from retain.strategies.constraint import Constraint
from retain.strategies.references import Finetune
from retain.training.configuration import CONF_FOLDER, build, compose
from retain.training.contract import check_strategy


def options(group):
    return sorted({path.stem for path in Path(CONF_FOLDER, group).glob("*.yaml")} - {"custom"})


@pytest.mark.parametrize(
    "override",
    [f"strategy={name}" for name in options("strategy") if name not in ("sampling", "ewc")]
    + ["strategy=ewc strategy.strength=10"]  # the default is too stiff for plain SGD
    + [f"sampler={name}" for name in options("sampler")]
    + ["strategy.points=7"],
)
def test_every_strategy_keeps_the_contract(override):
    node = compose(override.split())["strategy"]
    check_strategy(lambda: build("strategy", node))


class Idle(Finetune):
    pass


class Unseeded(Constraint):
    generator = torch.Generator()

    def terms(self, task, batch):
        return [task.labelled(batch, torch.rand(len(batch), generator=self.generator))]


class Forgetful(Constraint):
    def end_task(self, task):
        self.alpha += 1


class Meddling(Constraint):
    def terms(self, task, batch):
        next(task.old_model.parameters()).mul_(2)
        return super().terms(task, batch)


@pytest.mark.parametrize(
    ("strategy", "rule"),
    [
        (Idle, "same as finetune"),
        (Unseeded, "same seed"),
        (Forgetful, "self.kept"),
        (Meddling, "changed the old network"),
    ],
)
def test_the_contract_names_the_broken_rule(strategy, rule):
    with pytest.raises(AssertionError, match=rule):
        check_strategy(strategy)


def test_labels_in_place_of_targets_are_refused():
    class Unencoded(Finetune):
        def terms(self, task, batch):
            return [Term(batch.inputs, batch.targets)]

    with pytest.raises(RetainError, match=r"term 1 has targets of shape \[16\].*\[16, 6\]"):
        check_strategy(Unencoded)
