from functools import partial

import numpy as np
import pytest
import torch

from retain import theory
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.experiment.trainer import fit
from retain.models.mlp import MLP
from retain.samplers.simple import NewInputs, OldInputs
from retain.strategies.combine import Combine
from retain.strategies.constraint import Constraint
from retain.strategies.references import Frozen, Scratch
from retain.strategies.replay import Joint
from retain.strategies.sampling import Sampling
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.schedule import Plan, Stage

SEEDS = pytest.mark.parametrize("seed", range(12))


def problem(seed, singular=False):
    """Two sets with their own sizes, means and slopes; the last column is the bias's."""
    rng = np.random.default_rng(seed)
    width, sets = rng.integers(1, 6), []
    for count in rng.integers(12, 60, 2):
        x = rng.normal(rng.normal(size=width), rng.uniform(0.5, 2, width), (count, width))
        x = np.column_stack([x, *([x[:, 0], np.zeros(count)] if singular else []), np.ones(count)])
        sets.append((x, x @ rng.normal(size=(x.shape[1], 2)) + rng.normal(size=(count, 2))))
    return *sets[0], *sets[1], rng


def fitted(x, y):
    return np.linalg.pinv(x, rtol=1e-10) @ y


def close(actual, expected, atol=1e-8):
    np.testing.assert_allclose(actual, expected, atol=atol)


def test_the_papers_example():
    r1, p1, r2, p2 = [[2, 1], [1, 2]], [1, 1], [[2, -1], [-1, 2]], [-1, 1]
    w1 = theory.least_squares(r1, p1)
    close(w1, [1 / 3, 1 / 3])
    close(theory.optimum(r1, p1, r2, p2), [0, 1 / 2])
    close(theory.sampling(r2, p2, w1, r3=r1), [0, 1 / 2])
    close(theory.sampling(r2, p2, w1, r3=r2), [0, 1 / 3])


@SEEDS
@pytest.mark.parametrize("singular", [False, True])
def test_sampling_with_the_old_moments_is_the_joint_optimum(seed, singular):
    x1, y1, x2, y2, _ = problem(seed, singular)
    (r1, p1), (r2, p2) = theory.moments(x1, y1), theory.moments(x2, y2)
    share, joint = len(x1) / (len(x1) + len(x2)), fitted(np.vstack([x1, x2]), np.vstack([y1, y2]))
    close(theory.optimum(r1, p1, r2, p2, share), joint)
    close(theory.sampling(r2, p2, theory.least_squares(r1, p1), r1, share), joint)


@SEEDS
@pytest.mark.parametrize("singular", [False, True])
def test_sampling_the_new_inputs_is_the_constraint_is_combining(seed, singular):
    x1, y1, x2, y2, rng = problem(seed, singular)
    w1, (r2, p2), share = fitted(x1, y1), theory.moments(x2, y2), rng.uniform(0.05, 0.95)
    alpha = share / (1 - share)
    root = np.sqrt(alpha)
    minimiser_of_eq_5 = fitted(np.vstack([x2, root * x2]), np.vstack([y2, root * x2 @ w1]))
    close(theory.constraint(r2, p2, w1, alpha), minimiser_of_eq_5)
    close(theory.sampling(r2, p2, w1, r2, share), minimiser_of_eq_5)
    close(theory.combine(w1, fitted(x2, y2), alpha / (alpha + 1)), minimiser_of_eq_5)


@SEEDS
def test_sampling_anywhere_is_the_fit_to_the_mixed_rows(seed):
    x1, y1, x2, y2, rng = problem(seed)
    w1, x3 = fitted(x1, y1), rng.normal(size=(rng.integers(1, 40), x1.shape[1]))
    share = len(x3) / (len(x3) + len(x2))
    sampled = theory.sampling(*theory.moments(x2, y2), w1, x3.T @ x3 / len(x3), share)
    close(sampled, fitted(np.vstack([x2, x3]), np.vstack([y2, x3 @ w1])))


@SEEDS
def test_combining_nears_the_optimum_as_the_moments_meet(seed):
    x1, y1, x2, y2, _ = problem(seed)
    (r1, p1), (far, _), w2 = theory.moments(x1, y1), theory.moments(x2, y2), fitted(x2, y2)
    gaps = []
    for distance in (1e-1, 1e-3, 1e-5, 0):
        r2 = r1 + distance * (far - r1)
        optimum = theory.optimum(r1, p1, r2, r2 @ w2)
        gaps.append(np.linalg.norm(theory.combine(fitted(x1, y1), w2) - optimum))
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] < 1e-9 < gaps[-2]


def test_directions_that_the_new_data_lacks_keep_the_old_weights():
    close(theory.constraint([[1, 0], [0, 0]], [3, 0], w1=[1, 7]), [2, 7])


@pytest.mark.parametrize(("hidden", "is_same"), [([], True), ([6], False)])
def test_averaging_weights_combines_outputs_only_when_linear(hidden, is_same):
    torch.manual_seed(0)
    first, second, merged = (MLP([3], 2, hidden, "tanh", init_range=1.0) for _ in range(3))
    merged.load_state_dict(
        {
            name: (value + second.state_dict()[name]) / 2
            for name, value in first.state_dict().items()
        }
    )
    x = torch.randn(50, 3)
    gap = (merged(x) - (first(x) + second(x)) / 2).abs().max()
    assert gap < 1e-6 if is_same else gap > 0.1


@pytest.mark.parametrize(
    "name", ["old", "new", "joint", "old_inputs", "new_inputs", "constraint", "combine"]
)
def test_training_converges_to_the_closed_form(name):
    rng = np.random.default_rng(0)
    x1, x2 = rng.normal(0.5, 1, (20, 2)), rng.normal(-0.5, 1.3, (40, 2))
    y1, y2 = (x @ rng.normal(size=(2, 1)) + rng.normal(size=(len(x), 1)) for x in (x1, x2))
    (r1, p1), (r2, p2) = (
        theory.moments(np.column_stack([x, np.ones(len(x))]), y) for x, y in ((x1, y1), (x2, y2))
    )
    w1, w2 = theory.least_squares(r1, p1), theory.least_squares(r2, p2)
    strategy, expected = {
        "old": (Frozen(), w1),
        "new": (Scratch(), w2),
        "joint": (Joint(), theory.optimum(r1, p1, r2, p2, 1 / 3)),
        "old_inputs": (Sampling(OldInputs()), theory.optimum(r1, p1, r2, p2, 1 / 3)),
        "new_inputs": (Sampling(NewInputs(), 0.2), theory.sampling(r2, p2, w1, r2, 0.2)),
        "constraint": (Constraint(2), theory.constraint(r2, p2, w1, 2)),
        "combine": (Combine(), theory.combine(w1, w2, 1 / 3)),
    }[name]
    stages = [
        Stage(Rows(torch.tensor(x).float(), torch.tensor(y).float()), Plan(None, steps=400))
        for x, y in ((x1, y1), (x2, y2))
    ]
    optimizer = partial(torch.optim.SGD, lr=0.2)
    learner = Learner(MLP([2], 1), strategy, Scenario(stages), Objective.regression(), optimizer)
    fit(learner)
    probes = torch.tensor([[1.0, 0], [0, 1], [0, 0]])
    served = strategy.served(learner.task, probes, learner.model(probes).detach())
    close(served, np.column_stack([probes, np.ones(3)]) @ expected, atol=1e-4)
