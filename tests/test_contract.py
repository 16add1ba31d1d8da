import copy
from pathlib import Path

import pytest
import torch
from torch import nn

from retain.core.errors import RetainError
from retain.core.terms import Term
from retain.engines import output_gradients
from retain.strategies.constraint import Constraint
from retain.strategies.ewc import ElasticWeights
from retain.strategies.references import Finetune
from retain.training.configuration import CONF_FOLDER, build, compose
from retain.training.contract import check_strategy


def options(group):
    return sorted({path.stem for path in Path(CONF_FOLDER, group).glob("*.yaml")} - {"custom"})


@pytest.mark.parametrize(
    "override",
    [
        f"strategy={name}"
        for name in options("strategy")
        if name not in ("sampling", "ewc", "ranpac")
    ]
    + ["strategy=ranpac strategy.width=30"]  # the default keeps 400 MB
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


def test_a_fast_engine_that_errs_is_caught(monkeypatch):
    true = output_gradients.coefficients
    monkeypatch.setattr(output_gradients, "coefficients", lambda *given: 2 * true(*given))
    with pytest.raises(AssertionError, match="mlp engine disagrees"):
        check_strategy(lambda: ElasticWeights(strength=10))


class FeatureDistillation(Finetune):
    def step_loss(self, task, step):
        if task.old_model is not None:
            return (step.features - task.old_features(step.inputs)).square().mean()
        return None


def test_the_contract_takes_a_model_and_leaves_it_alone():
    layers = [nn.Conv2d(3, 2, 8, 8), nn.BatchNorm2d(2), nn.Flatten(), nn.Dropout()]
    model = nn.Sequential(*layers, nn.Linear(32, 4))
    before = copy.deepcopy(model.state_dict())
    check_strategy(FeatureDistillation, model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    with pytest.raises(AssertionError, match="same as finetune"):  # its features are its inputs
        check_strategy(FeatureDistillation, lambda outputs: nn.Linear(7, outputs))


def test_a_model_whose_rows_cannot_be_guessed_needs_some():
    model = nn.Sequential(nn.Unflatten(1, (2, 3)), nn.Linear(3, 2), nn.Flatten())
    with pytest.raises(RetainError, match="inputs="):
        check_strategy(Constraint, model)
    check_strategy(Constraint, model, torch.randn(9, 6))
