"""Every engine against a float64 loop that shares no code with them."""

import copy
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from retain.core.errors import RetainError
from retain.core.terms import Term
from retain.engines.base import Evaluation, Job
from retain.engines.ema import EMA
from retain.engines.fused.compiling import LANES
from retain.engines.fused.engine import FusedEngine
from retain.engines.mlp import MLPEngine
from retain.engines.reference import ReferenceEngine
from retain.models.mlp import MLP

FUNCTIONS = {
    "identity": (lambda z: z, torch.ones_like),
    "relu": (torch.relu, lambda a: (a > 0).double()),
    "sigmoid": (torch.sigmoid, lambda a: a * (1 - a)),
    "tanh": (torch.tanh, lambda a: 1 - a * a),
}
every_engine = pytest.mark.parametrize("engine", [ReferenceEngine, MLPEngine, FusedEngine])


class Float64Loop:
    """SGD with the backward pass written out, as in the second paper's listing."""

    def __init__(self, model, decay=0.0):
        self.model, self.decay = model, decay
        self.parameters = {n: p.detach().double() for n, p in model.named_parameters()}
        self.means = dict(self.parameters)

    def forward(self, inputs, parameters):
        values = [inputs.double()]
        for layer, name in enumerate(self.model.activations):
            sums = values[-1] @ parameters[f"layers.{layer}.weight"].T
            values.append(FUNCTIONS[name][0](sums + parameters.get(f"layers.{layer}.bias", 0)))
        return values

    def step(self, terms, rows, rate):
        after, total = dict(self.parameters), 0.0
        for term in terms:
            values = self.forward(term.inputs[rows], self.parameters)
            outputs = values[-1].requires_grad_()
            loss = self.loss(term, rows, outputs)
            (error,) = torch.autograd.grad(loss, outputs)
            total += loss.item()
            for layer, name in reversed(list(enumerate(self.model.activations))):
                delta = error * FUNCTIONS[name][1](values[layer + 1].detach())
                weight, bias = f"layers.{layer}.weight", f"layers.{layer}.bias"
                after[weight] = after[weight] - rate * delta.T @ values[layer]
                if bias in after:
                    after[bias] = after[bias] - rate * delta.sum(0)
                error = error if self.model.error_rule == "raw" else delta
                error = error @ self.parameters[weight]
        self.parameters = after
        self.means = {n: self.decay * self.means[n] + (1 - self.decay) * after[n] for n in after}
        return total

    @staticmethod
    def loss(term, rows, outputs):
        classes = torch.tensor(True) if term.classes is None else term.classes
        classes, targets = classes.expand_as(term.targets)[rows], term.targets[rows]
        if term.loss == "squared_error":
            losses = ((outputs - targets) ** 2 * classes).sum(1) / 2
        else:
            normaliser = (outputs.exp() * classes).sum(1, keepdim=True).log()
            losses = (targets * (normaliser - outputs)).sum(1)
        return (losses * torch.as_tensor(term.weight).expand(len(term.targets))[rows]).mean()


def random_term(inputs, outputs, loss, weighted, mask):
    rows = len(inputs)
    classes = None
    if mask != "none":
        classes = torch.rand((rows, outputs) if mask == "rows" else (outputs,)) < 0.6
        classes[..., -1] = True
    targets = torch.rand(rows, outputs) * (1 if classes is None else classes) / outputs
    return Term(inputs, targets, torch.rand(rows) if weighted else 0.7, loss, classes)


def job_for(model, rate, decay=None):
    average = None if decay is None else EMA(model, decay)
    return Job(model, torch.optim.SGD(model.parameters(), rate), ema=average)


def check_against_reference(engine, model, terms, batch_size, every, decay=None, rate=0.02):
    steps = len(terms[0].inputs) // batch_size
    stops = range(every, steps + 1, every)
    test_inputs = torch.randn(21, terms[0].inputs.shape[1])
    reference, expected, losses = Float64Loop(model, decay or 0.0), {}, []
    for step in range(steps):
        losses.append(
            reference.step(terms, slice(step * batch_size, (step + 1) * batch_size), rate)
        )
        if step + 1 in stops:
            expected[step + 1] = reference.forward(test_inputs, reference.means)[-1].float()

    job, recorded = job_for(model, rate, decay), {}
    evaluation = (
        Evaluation(test_inputs, stops, recorded.__setitem__, nullcontext) if stops else None
    )
    loss = engine(job).run(terms, batch_size, evaluation)

    close = {"rtol": 1e-5, "atol": 3e-6, "check_dtype": False}
    torch.testing.assert_close(dict(model.named_parameters()), reference.parameters, **close)
    torch.testing.assert_close(recorded, expected, **close)
    assert loss.item() == pytest.approx(sum(losses) / steps, rel=1e-5, abs=1e-6)
    if job.ema:
        torch.testing.assert_close(job.ema.means, list(reference.means.values()), **close)


widths = st.sampled_from([1, 2, 5, 15, 16, 17, 32, 33, 50])
activations = st.sampled_from(list(FUNCTIONS))
term_kinds = st.tuples(
    st.integers(0, 2),  # which inputs
    st.sampled_from(["cross_entropy", "squared_error"]),
    st.booleans(),
    st.sampled_from(["none", "shared", "rows"]),
)


@every_engine
@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    shape=st.lists(widths, min_size=2, max_size=5),
    network=st.tuples(
        activations, activations, st.booleans(), st.sampled_from(["gradient", "raw"])
    ),
    kinds=st.lists(term_kinds, min_size=1, max_size=3),
    batch_size=st.sampled_from([1, 1, 2, 3, 7, 32]),
    steps=st.integers(1, 40),
    every=st.sampled_from([1, 3, 17, 100]),
    decay=st.sampled_from([None, 0.9]),
)
def test_any_network_and_terms(engine, shape, network, kinds, batch_size, steps, every, decay):
    torch.manual_seed(steps)
    model = MLP(shape[:1], shape[-1], shape[1:-1], *network)
    sources = list(torch.randn(3, steps * batch_size, shape[0]) / 2)
    terms = [random_term(sources[source], shape[-1], *kind) for source, *kind in kinds]
    check_against_reference(engine, model, terms, batch_size, every, decay)


@pytest.mark.parametrize("decay", [None, 0.99])
@pytest.mark.parametrize("every", [7, 200], ids=["dense", "sparse"])
def test_a_chunk_of_several_spans(every, decay):
    torch.manual_seed(0)
    model = MLP([60], 4, [40, 9], "tanh")
    terms = [random_term(x, 4, "cross_entropy", True, "none") for x in torch.randn(2, 530, 60)]
    check_against_reference(FusedEngine, model, terms, 1, every, decay, rate=0.005)


@pytest.mark.skipif(LANES == 16, reason="the other tests have run these kernels")
def test_the_kernels_of_a_processor_with_narrower_vectors():
    script = f"""
import runpy
tests = runpy.run_path({__file__!r})
assert tests["LANES"] == 16
tests["test_a_chunk_of_several_spans"](7, 0.99)
"""
    environment = os.environ | {"ATEN_CPU_CAPABILITY": "avx2"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_activations_over_their_whole_range(name):
    model = MLP([1], 1, output_activation=name, bias=False)
    torch.nn.init.ones_(model.linears[0].weight)
    inputs = torch.cat([torch.linspace(-20, 20, 4001), torch.tensor([-1e30, -99, 99, 1e30])])
    recorded, zero = {}, torch.zeros(1, 1)
    evaluation = Evaluation(inputs[:, None], [1], recorded.__setitem__, nullcontext)
    FusedEngine(job_for(model, 0.0)).run([Term(zero, zero)], 1, evaluation)
    expected = FUNCTIONS[name][0](inputs.double()).float()
    torch.testing.assert_close(recorded[1][:, 0], expected, rtol=0, atol=3e-7)


@every_engine
@pytest.mark.parametrize("decay", [None, 0.9])
def test_evaluating_and_a_new_engine_change_no_bit(engine, decay):
    torch.manual_seed(0)
    plain = MLP([30], 3, [20, 20])
    evaluated = copy.deepcopy(plain)
    jobs = job_for(plain, 0.05, decay), job_for(evaluated, 0.05, decay)
    lasting = engine(jobs[0])
    for inputs in torch.randn(3, 70, 30):
        terms = [random_term(inputs, 3, "cross_entropy", False, "none")]
        evaluation = Evaluation(inputs, [4, 9, 50], lambda *_: None, nullcontext)
        assert lasting.run(terms, 1) == engine(jobs[1]).run(terms, 1, evaluation)
    torch.testing.assert_close(plain.state_dict(), evaluated.state_dict(), rtol=0, atol=0)


@every_engine
@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_one_nan_input_makes_the_loss_nan(engine, activation, loss):
    torch.manual_seed(0)
    inputs = torch.randn(5, 6)
    inputs[-1, 2] = torch.nan
    job = job_for(MLP([6], 3, [8], activation, activation), 0.01)
    assert engine(job).run([random_term(inputs, 3, loss, False, "none")], 1).isnan()


@every_engine
def test_a_diverging_run_gives_a_non_finite_loss(engine):
    torch.manual_seed(0)
    terms = [random_term(torch.randn(100, 6), 3, "squared_error", False, "none")]
    assert not engine(job_for(MLP([6], 3, [8], "identity"), 50.0)).run(terms, 1).isfinite()


@every_engine
@pytest.mark.parametrize(("features", "outputs"), [(7, 3), (6, 4)])
def test_terms_of_the_wrong_shape_are_refused(engine, features, outputs):
    terms = [Term(torch.zeros(4, features), torch.zeros(4, outputs))]
    with pytest.raises((RuntimeError, RetainError)):
        engine(job_for(MLP([6], 3), 0.01)).run(terms, 1)
