"""Whole runs: the engines agree, and the moving average and whitening do what they say."""

import copy
import io
from contextlib import nullcontext

import pytest
import torch

from retain.core.errors import RetainError
from retain.core.terms import Term, total_loss
from retain.core.whitening import Whitening
from retain.engines.base import Evaluation, Job
from retain.engines.choice import choose_engine
from retain.engines.ema import EMA
from retain.experiment.assembly import assemble
from retain.experiment.settings import ExperimentSettings
from retain.experiment.trainer import fit
from retain.models.mlp import MLP
from retain.strategies.whitened import WhitenedFinetune
from retain.training.configuration import compose
from retain.training.contract import check_strategy
from retain.training.schedule import make_chunks

STREAM = (
    "scenario=stream optimizer=sgd model.hidden=[20] model.activation=tanh eval.every=7 "
    "scenario.initial_epochs=3 scenario.length=150"
)
every_engine = pytest.mark.parametrize("engine", ["autograd", "mlp", "fused"])


def learner_for(overrides, chunk_rows=64):
    learner = assemble(ExperimentSettings.parse(compose(f"{STREAM} {overrides}".split())))
    learner.chunks = make_chunks(learner.scenario.stages, chunk_rows)
    return learner


def trained(*arguments):
    fit(learner := learner_for(*arguments))
    return learner


@pytest.mark.parametrize(
    ("overrides", "chunk_rows"),
    [
        ("strategy=finetune", 1000),
        ("strategy=constraint objective.loss=squared_error", 31),
        ("strategy=backward_query model.error_rule=raw", 64),
        ("strategy=sampling scenario.batch_size=4", 50),
        ("strategy=derpp scenario.order=class", 97),
        ("strategy=combine", 64),
        ("strategy=whitened strategy.gain=5 scenario.average=0.9", 40),
    ],
)
@pytest.mark.parametrize("engine", ["mlp", "fused"])
def test_a_fast_engine_gives_the_reference_run(engine, overrides, chunk_rows):
    fast, autograd = (trained(f"{overrides} engine={e}", chunk_rows) for e in (engine, "autograd"))
    assert (fast.engine_name, autograd.engine_name) == (engine, "autograd")
    torch.testing.assert_close(fast.model.state_dict(), autograd.model.state_dict())
    torch.testing.assert_close(fast.losses, autograd.losses, rtol=1e-4, atol=1e-6)
    # One test row of the digits may lie on a boundary.
    torch.testing.assert_close(fast.scorecard.curve, autograd.scorecard.curve, rtol=0, atol=0.004)


@every_engine
def test_a_stream_ends_with_its_average_and_keeps_no_copy(engine):
    learners = [
        trained(f"strategy=finetune engine={engine} {overrides}")
        for overrides in (
            "scenario.length=1 optimizer.lr=0 scenario.initial_lr=0.01",
            "scenario.length=1",
            "scenario.length=1 scenario.average=0.75",
        )
    ]
    before, after, served = (learner.model.linears[0].weight for learner in learners)
    assert (before - after).abs().max() > 1e-4
    torch.testing.assert_close(served, 0.75 * before + 0.25 * after, rtol=0, atol=1e-7)
    assert learners[2].strategy.kept_bytes == 0


@every_engine
def test_the_average_and_the_whitening_resume_bit_for_bit(engine):
    saved = io.BytesIO()

    def save_inside_the_stream():
        if unbroken.chunks_done == len(unbroken.chunks) - 2:
            torch.save(unbroken.snapshot(), saved)

    overrides = f"engine={engine} strategy=whitened strategy.gain=5 scenario.average=0.99"
    unbroken, resumed = learner_for(overrides), learner_for(overrides)
    unbroken.run(save_inside_the_stream)
    resumed.restore(torch.load(io.BytesIO(saved.getvalue())))
    fit(resumed)
    states = (learner.model.state_dict() for learner in (unbroken, resumed))
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert resumed.scorecard.curve == unbroken.scorecard.curve


def test_the_whitened_strategy_inverts_the_old_inputs_second_moments():
    learner = learner_for("strategy=whitened strategy.gain=3 strategy.damping=0.5")
    learner.chunks = [chunk for chunk in learner.chunks if chunk.stage == 0]
    fit(learner)
    inputs = learner.scenario.stages[0].train.inputs.flatten(1)
    identity = torch.eye(inputs.shape[1])
    expected = 3 * torch.linalg.inv(identity + inputs.T @ inputs / len(inputs) / 0.5)
    rates = learner.strategy.whitening().apply(identity, 1)
    torch.testing.assert_close(rates, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("engine", "layer"), [("autograd", 0), ("mlp", 0), ("fused", 0), ("autograd", 1), ("mlp", 1)]
)
def test_whitening_multiplies_one_layers_steps_and_nothing_else(engine, layer):
    torch.manual_seed(0)
    directions, shrinkage = torch.linalg.qr(torch.randn(6, 2)).Q.T, torch.tensor([0.1, 0.5])
    rates = 4 * (torch.eye(6) - directions.T @ torch.diag(1 - shrinkage) @ directions)
    model, inputs, targets = MLP([6], 3, [6], "tanh"), torch.randn(20, 6), torch.rand(20, 3)
    reference = copy.deepcopy(model)
    optimizer, mean = torch.optim.SGD(reference.parameters(), 0.05), copy.deepcopy(model)
    for x, y in zip(inputs.split(1), targets.split(1), strict=True):
        optimizer.zero_grad()
        total_loss(reference, [Term(x, y)]).backward()
        reference.linears[layer].weight.grad = reference.linears[layer].weight.grad @ rates
        optimizer.step()
        for averaged, weight in zip(mean.parameters(), reference.parameters(), strict=True):
            averaged.data = 0.8 * averaged.data + 0.2 * weight.data

    job = Job(
        model,
        torch.optim.SGD(model.parameters(), 0.05),
        ema=EMA(model, 0.8),
        whitening=Whitening(directions, shrinkage, 4.0, model.linears[layer]),
    )
    terms, recorded = [Term(inputs, targets)], {}
    evaluation = Evaluation(inputs, [20], recorded.__setitem__, nullcontext)
    choose_engine(engine, job, terms, 1).run(terms, 1, evaluation)
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
    torch.testing.assert_close(job.ema.means, list(mean.parameters()))
    torch.testing.assert_close(recorded[20], mean(inputs))


def test_whitened_refuses_a_network_without_a_linear_layer():
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 6, 32), torch.nn.Flatten())
    with pytest.raises(RetainError, match="whitened needs"):
        check_strategy(WhitenedFinetune, model)
