"""`auto` takes a fast engine only where it is right; a named one says why it cannot run."""

import copy
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.optim import SGD, Adam

from retain.core.errors import RetainError
from retain.core.terms import Term, total_loss
from retain.engines import limits
from retain.engines.base import Job
from retain.engines.choice import choose_engine
from retain.models.mlp import MLP

TERMS = [Term(torch.zeros(2, 4), torch.zeros(2, 4))]


class Subclass(MLP):
    pass


def job_for(model=None, **options):
    model = model or MLP([4], 4, [4])
    return Job(model, SGD(model.parameters(), **options))


def changed(change):
    model = MLP([4], 4, [4])
    change(model)
    return job_for(model)


def with_optimizer(make):
    job = job_for()
    return replace(job, optimizer=make(list(job.model.parameters())))


def with_step_hook():
    job = job_for()
    job.optimizer.register_step_post_hook(print)
    return job


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (job_for(Subclass([4], 4)), "own MLP"),
        (changed(lambda m: parametrizations.weight_norm(m.linears[0])), "own MLP"),
        (changed(lambda m: prune.identity(m.linears[0], "weight")), "replaced"),
        (changed(lambda m: setattr(m.linears[1], "weight", m.linears[0].weight)), "tied"),
        (changed(lambda m: m.linears[1].register_forward_hook(print)), "hooks"),
        (changed(lambda m: m.linears[1].weight.register_hook(print)), "hooks"),
        (changed(lambda m: m.linears[0].bias.requires_grad_(False)), "frozen"),
        (changed(lambda m: m.double()), "float32"),
        (with_optimizer(lambda p: SGD(p[:2])), "not the model's"),
        (replace(job_for(), distributed_backward=print), "processes"),
        (replace(job_for(), precision="bf16"), "precision"),
    ],
)
def test_what_no_fast_engine_can_run_goes_to_autograd_or_is_refused(job, reason):
    assert choose_engine("auto", job, TERMS, 1).name == "autograd"
    for choice in ("mlp", "fused"):
        with pytest.raises(RetainError, match=reason):
            choose_engine(choice, job, TERMS, 1)


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (job_for(nn.Linear(4, 4)), "own MLP"),
        (changed(lambda m: m.to("meta")), "CPU"),
        (job_for(momentum=0.9), "momentum"),
        (job_for(weight_decay=0.1), "weight_decay"),
        (job_for(maximize=True), "maximize"),
        (with_optimizer(Adam), "Adam"),
        (with_optimizer(lambda p: SGD([{"params": p[:2]}, {"params": p[2:]}])), "groups"),
        (with_step_hook(), "optimiser has hooks"),
        (replace(job_for(), penalty=print), "parameters at every step"),
        (replace(job_for(), after_step=print), "parameters at every step"),
    ],
)
def test_what_only_fused_cannot_run_goes_to_mlp_or_is_refused(job, reason):
    assert choose_engine("auto", job, TERMS, 1).name == "mlp"
    with pytest.raises(RetainError, match=reason):
        choose_engine("fused", job, TERMS, 1)


@pytest.mark.parametrize(
    ("choice", "remove"),
    [
        ("mlp", lambda patch: patch.delattr(torch, "_foreach_add_")),
        ("auto", lambda patch: patch.setattr(limits, "_MODULE_HOOKS", ["renamed_hooks"])),
        ("auto", lambda patch: patch.setitem(sys.modules, "retain.engines.fused.engine", None)),
        ("fused", lambda patch: patch.setitem(sys.modules, "retain.engines.fused.engine", None)),
    ],
)
def test_without_a_private_name_the_reference_engine_trains(choice, remove, monkeypatch):
    job, terms = job_for(lr=0.1), [Term(torch.ones(1, 4), torch.eye(1, 4))]
    expected = copy.deepcopy(job.model)
    total_loss(expected, terms).backward()
    SGD(expected.parameters(), lr=0.1).step()
    remove(monkeypatch)
    with pytest.warns(UserWarning, match="plain PyTorch"):
        engine = choose_engine(choice, job, terms, 1)
    engine.run(terms, 1)
    assert engine.name == "autograd"
    torch.testing.assert_close(job.model.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_a_loss_function_of_ones_own_cannot_be_fused():
    with pytest.raises(RetainError, match="loss function"):
        choose_engine("fused", job_for(), [replace(TERMS[0], loss=torch.sub)], 1)


@pytest.mark.parametrize(
    ("choice", "batch_size", "name"),
    [
        ("auto", 1, "fused"),
        ("auto", 32, "fused"),
        ("auto", 512, "mlp"),
        ("fused", 512, "fused"),
        ("autograd", 1, "autograd"),
    ],
)
def test_auto_takes_fused_for_small_steps_and_loads_it_untimed(choice, batch_size, name):
    start_ups = []

    @contextmanager
    def starting_up():
        start_ups.append(name)
        yield

    job = job_for(MLP([784], 10, [256, 128, 100]))
    assert choose_engine(choice, job, TERMS, batch_size, starting_up).name == name
    assert bool(start_ups) == (name == "fused")


def test_numba_is_not_imported_for_other_engines():
    script = """
import sys, torch
from retain.engines.base import Job
from retain.engines.choice import choose_engine
from retain.models.mlp import MLP
from retain.core.terms import Term
model, terms = MLP([2], 2), [Term(torch.ones(1, 2), torch.ones(1, 2))]
choose_engine("auto", Job(model, torch.optim.Adam(model.parameters())), terms, 1).run(terms, 1)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
