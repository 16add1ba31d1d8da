"""Every strategy trains any network, and leaves its inputs and frozen weights alone."""

from functools import cache, partial
from pathlib import Path

import pytest
import torch
from torch import nn

from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.training.configuration import CONF_FOLDER, build, compose
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.schedule import Plan, Stage
from retain.training.scorecard import Scorecard

CLASSES = 4


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(3, 4, batch_first=True), nn.GRU(4, 4, batch_first=True)
        self.head = nn.Linear(4, CLASSES)

    def forward(self, inputs):
        return self.head(self.gru(self.lstm(inputs.view(-1, 2, 3))[0])[0][:, -1])


class Transformer(nn.Module):
    """Token ids, a bare position parameter, attention and dropout."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(5, 4), nn.Parameter(torch.randn(6, 4))
        self.block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.head = nn.Linear(4, CLASSES)

    def forward(self, inputs):
        return self.head(self.block(self.tokens(inputs.long()) + self.positions).mean(1))


class Awkward(nn.Module):
    """Writes into its inputs, branches on a value, and has tied, frozen and unused weights."""

    def __init__(self):
        super().__init__()
        self.frozen, self.unused = nn.Linear(6, 6).requires_grad_(False), nn.Linear(2, 2)
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.norm, self.head = nn.BatchNorm1d(6), nn.Linear(6, CLASSES)

    def forward(self, inputs):
        inputs -= 2
        assert inputs.isfinite().all()
        return self.head(self.second(self.norm(self.first(self.frozen(inputs))).relu_()))


def convolutional():
    layers = [nn.Unflatten(1, (1, 2, 3)), nn.Conv2d(1, 3, 2), nn.BatchNorm2d(3), nn.Dropout()]
    head = nn.utils.parametrizations.weight_norm(nn.Linear(5, CLASSES))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(6, 5), nn.Tanh(), head)


def options(group):
    names = {path.stem for path in Path(CONF_FOLDER, group).glob("*.yaml")}
    return [f"{group}={name}" for name in sorted(names - {"custom", "sampling", "auto"})]


@cache
def settings(override):
    return compose([override, *["strategy.width=50"] * ("ranpac" in override)])["strategy"]


@pytest.mark.parametrize("override", options("strategy") + options("sampler"))
@pytest.mark.parametrize("make_model", [Recurrent, Transformer, Awkward, convolutional])
def test_every_strategy_trains_every_architecture(make_model, override):
    torch.manual_seed(0)
    model, strategy = make_model(), build("strategy", settings(override))
    inputs = torch.randint(5, (2, 12, 6)).float()
    untouched = inputs.clone()
    tasks = [Rows(inputs[task], 2 * task + torch.arange(12) % 2) for task in range(2)]
    stages = [Stage(rows, Plan(batch_size=4, steps=2), rows) for rows in tasks]
    learner = Learner(
        model,
        strategy,
        Scenario(stages, CLASSES),
        Objective.classification(CLASSES),
        partial(torch.optim.Adam, lr=0.01),
        scorecard=Scorecard(stages),
    )
    learner.run()

    assert torch.equal(inputs, untouched)
    assert len(learner.scorecard.matrix) == 2
    old = dict(learner.task.old_model.named_parameters())
    for name, parameter in model.named_parameters():
        assert parameter.isfinite().all()
        if name.startswith("frozen") or not strategy.learns:
            assert torch.equal(parameter, old[name]), name
        elif "weight" in name and not name.startswith("unused"):
            assert not torch.equal(parameter, old[name]), name
