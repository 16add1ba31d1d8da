"""The reference engine and the MLP engine against an ordinary PyTorch loop."""

import copy
from dataclasses import replace
from functools import partial
from itertools import product

import pytest
import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW

from retain.core.terms import Term, total_loss
from retain.engines.base import Job
from retain.engines.choice import choose_engine
from retain.engines.limits import why_not_mlp
from retain.engines.mlp import MLPEngine
from retain.engines.reference import ReferenceEngine
from retain.models.mlp import MLP

BATCH = 4


class Skipping(nn.Module):
    """Leaves a layer without a gradient in every other step."""

    def __init__(self):
        super().__init__()
        self.always, self.sometimes, self.calls = nn.Linear(6, 3), nn.Linear(6, 3), 0

    def forward(self, inputs):
        self.calls += 1
        return self.always(inputs) + (self.sometimes(inputs) if self.calls % 2 else 0)


def hooked():
    model = MLP([6], 3, [5])
    model.linears[0].register_forward_hook(lambda _, __, outputs: 2 * outputs)
    return model


def stack():
    relu = nn.ReLU(inplace=True)
    layers = [nn.Linear(6, 5), relu, nn.Linear(5, 4, bias=False), nn.Linear(4, 4), relu]
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(4, 3), nn.Tanh())


def tied():
    layer = nn.Linear(6, 6)
    return nn.Sequential(layer, nn.Tanh(), layer, nn.Linear(6, 3))


MODELS = {
    "stack": stack,
    "tied": tied,
    "two activations": lambda: nn.Sequential(nn.Linear(6, 3), nn.Tanh(), nn.Sigmoid()),
    "mlp": lambda: MLP([6], 3, [5, 5], "tanh"),
    "raw": lambda: MLP([6], 3, [5], "sigmoid", error_rule="raw"),
    "sequential": lambda: nn.Sequential(nn.Linear(6, 5), nn.GELU(), nn.Linear(5, 3)),
    "linear": lambda: nn.Linear(6, 3),
    "skipping": Skipping,
    "hooked": hooked,
}
PLAIN = ["stack", "mlp", "raw", "linear"]
OPTIMIZERS = {
    "sgd": SGD,
    "momentum": partial(SGD, momentum=0.9),
    "adam": partial(Adam, betas=(0.8, 0.9), eps=1e-4, weight_decay=0.1, fused=True),
    "adamw": partial(AdamW, weight_decay=0.5, fused=True),
    "amsgrad": partial(Adam, betas=(0.9, 0.5), amsgrad=True, fused=True),
}


def named_terms(rows=8 * BATCH):
    inputs, others = torch.randn(2, rows, 6)
    targets, first_two = torch.rand(rows, 3), torch.tensor([True, True, False])
    return [
        Term(inputs, targets),
        Term(inputs, targets * first_two, 0.5, classes=first_two),
        Term(others, targets, torch.rand(rows), "squared_error"),
    ]


def absolute_error(outputs, targets):
    return (outputs - targets).abs().sum(1)


def pull_to_zero(model):
    return 0.1 * sum(p.square().sum() for p in model.parameters())


def ordinary_steps(model, optimizer, terms, penalty):
    losses = []
    for start in range(0, len(terms[0].inputs), BATCH):
        rows = slice(start, start + BATCH)
        inputs = list({id(term.inputs): term.inputs[rows] for term in terms}.items())
        outputs = model(torch.cat([part for _, part in inputs])).split(BATCH)
        outputs = dict(zip(dict(inputs), outputs, strict=True))
        parts = [
            replace(
                term,
                inputs=outputs[id(term.inputs)],
                targets=term.targets[rows],
                weight=term.weight[rows] if torch.is_tensor(term.weight) else term.weight,
            )
            for term in terms
        ]
        loss = total_loss(nn.Identity(), parts) + (penalty(model) if penalty else 0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).mean()


@pytest.mark.parametrize("penalty", [None, pull_to_zero])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("model", "choice"), [*product(MODELS, ["autograd"]), *product(PLAIN, ["mlp"])]
)
def test_it_trains_as_an_ordinary_loop_does(model, choice, optimizer, penalty):
    torch.manual_seed(0)
    ours = MODELS[model]()
    theirs = copy.deepcopy(ours)
    optimizers = [OPTIMIZERS[optimizer](each.parameters()) for each in (ours, theirs)]
    engine = choose_engine(choice, Job(ours, optimizers[0], penalty), [], BATCH)
    for rate, has_own_loss in ((0.02, True), (0.01, False), (0.01, True)):
        terms = named_terms()
        if has_own_loss:
            terms.append(Term(terms[2].inputs, terms[0].targets, 0.3, absolute_error))
        for each in optimizers:
            each.param_groups[0]["lr"] = rate
        expected = ordinary_steps(theirs, optimizers[1], terms, penalty)
        torch.testing.assert_close(engine.run(terms, BATCH), expected)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_new_engine_goes_on_with_adam_bit_for_bit():
    torch.manual_seed(0)
    models = [model := MODELS["mlp"](), copy.deepcopy(model)]
    jobs = [Job(each, OPTIMIZERS["adam"](each.parameters())) for each in models]
    lasting = MLPEngine(jobs[0])
    for terms in (named_terms(), named_terms()):
        lasting.run(terms, BATCH)
        MLPEngine(jobs[1]).run(terms, BATCH)
    torch.testing.assert_close(*(each.state_dict() for each in models), rtol=0, atol=0)


@pytest.mark.parametrize(("model", "engine"), [("mlp", MLPEngine), ("sequential", ReferenceEngine)])
def test_no_step_reads_a_value(model, engine):
    """Meta tensors have no values, so whatever would make the host wait for a GPU fails on them."""
    with torch.device("meta"):
        network, terms = MODELS[model](), named_terms(2 * BATCH)
    assert engine(Job(network, SGD(network.parameters()))).run(terms, BATCH).is_meta


def test_the_backward_pass_is_written_out_only_for_plain_layers():
    models = {name: make() for name, make in MODELS.items()}
    assert [n for n, m in models.items() if not why_not_mlp(Job(m, SGD(m.parameters())))] == PLAIN
