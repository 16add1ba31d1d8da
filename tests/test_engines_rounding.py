"""The 16-bit pass of dense evaluation, against float64."""

import copy
from contextlib import nullcontext

import pytest
import torch

from retain.core.terms import Term
from retain.engines.base import Job, Watch
from retain.engines.fused.engine import Fused
from retain.models.mlp import MLP


def watched(model, inputs, winner_only):
    recorded, row = {}, torch.zeros(1, 7)
    watch = Watch(inputs, [1], recorded.__setitem__, nullcontext, winner_only)
    job = Job(model, torch.optim.SGD(model.parameters(), lr=0.0))
    Fused(job).run([Term(row, torch.zeros(1, 5))], 1, watch)
    return recorded[1]


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
@pytest.mark.parametrize(("hidden", "bias", "size"), [([65, 33], True, 1), ([401], False, 30)])
def test_rounding_never_changes_the_winner(activation, hidden, bias, size):
    torch.manual_seed(0)
    model = MLP([7], 5, hidden, activation, bias=bias, init_range=size).requires_grad_(False)
    # Two classes that nearly tie, so that rounding alone would sometimes pick the wrong one.
    model.linears[-1].weight[1] = model.linears[-1].weight[0] + 3e-2 * size * torch.randn(
        hidden[-1]
    )
    if bias:
        model.linears[-1].bias[1] = model.linears[-1].bias[0]
    inputs = torch.randn(20_003, 7)
    expected = copy.deepcopy(model).double()(inputs.double())
    rough = watched(model.requires_grad_(True), inputs, True)

    assert not torch.equal(rough, watched(model, inputs, False))
    assert (rough - expected).abs().max() < 2e-3 * expected.abs().max()
    best, second = expected.topk(2).values.T
    is_decided = best - second > 1e-5 * expected.abs().max()  # beyond float32's own rounding
    assert torch.equal(rough.argmax(1)[is_decided], expected.argmax(1)[is_decided])


def test_unbounded_activations_are_never_rounded():
    torch.manual_seed(0)
    model, inputs = MLP([7], 5, [65, 33], "relu"), torch.randn(20_000, 7)
    assert torch.equal(watched(model, inputs, True), watched(model, inputs, False))
