"""CPU and CUDA agree. All of these are skipped without a GPU."""

import copy
from pathlib import Path

import pytest
import torch
from torch import nn

from retain.core.terms import Term
from retain.engines.base import Job
from retain.engines.mlp import MLPEngine
from retain.engines.reference import ReferenceEngine
from retain.experiment.assembly import assemble
from retain.experiment.settings import ExperimentSettings
from retain.experiment.trainer import fit
from retain.models.mlp import MLP
from retain.training.configuration import CONF_FOLDER, compose

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

MODELS = {
    "mlp": lambda: MLP([6], 3, [5], "tanh"),
    "sequential": lambda: nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 3)),
}


def options(group):
    names = {path.stem for path in Path(CONF_FOLDER, group).glob("*.yaml")} - {"custom"}
    return [f"{group}={name}" for name in sorted(names)]


def engine_for(model, optimizer):
    engine = MLPEngine if isinstance(model, MLP) else ReferenceEngine
    return engine(Job(model, optimizer(model.parameters(), lr=0.01, fused=True)))


def terms_on(device):
    generator = torch.Generator().manual_seed(0)
    inputs, others = torch.randn(2, 40, 6, generator=generator).to(device)
    targets = torch.rand(40, 3, generator=generator).to(device)
    return [Term(inputs, targets), Term(others, targets, 0.5, "squared_error")]


@pytest.mark.parametrize("override", options("strategy") + options("sampler"))
def test_every_strategy_scores_alike_on_both_devices(override):
    """Scores and not weights, since each device draws its own random numbers."""
    finals = []
    for device in ("cpu", "cuda"):
        learner = assemble(ExperimentSettings.parse(compose([override, "scenario.steps=300"])))
        fit(learner, accelerator=device)
        finals.append(sum(learner.scorecard.matrix[-1]) / 2)
    assert finals[1] == pytest.approx(finals[0], abs=0.05)


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
@pytest.mark.parametrize("model", MODELS)
def test_steps_give_the_cpus_weights_as_the_rate_changes(model, optimizer):
    torch.manual_seed(0)
    on_cpu = MODELS[model]()
    on_gpu = copy.deepcopy(on_cpu).cuda()
    engines = {"cpu": engine_for(on_cpu, optimizer), "cuda": engine_for(on_gpu, optimizer)}
    for rate in (0.01, 0.01, 0.003):
        losses = []
        for device, engine in engines.items():
            engine.job.optimizer.param_groups[0]["lr"] = rate
            losses.append(engine.run(terms_on(device), 4).item())
        assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    torch.testing.assert_close(on_gpu.cpu().state_dict(), on_cpu.state_dict(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_no_step_waits_for_the_host(model):
    engine, terms = engine_for(MODELS[model]().cuda(), torch.optim.Adam), terms_on("cuda")
    engine.run(terms, 4)  # the first step makes the optimiser's state
    torch.cuda.set_sync_debug_mode("error")
    try:
        engine.run(terms, 4)
    finally:
        torch.cuda.set_sync_debug_mode("default")
