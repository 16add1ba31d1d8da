"""Each strategy's step against its paper's equation, written out in NumPy float64."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy.special import expit, logit, softmax

from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.task import Task
from retain.experiment.trainer import fit
from retain.models.mlp import MLP
from retain.models.query import backward_queries
from retain.samplers.base import Sampler
from retain.strategies.backward_query import BackwardQuery
from retain.strategies.class_means import ClassMeans
from retain.strategies.combine import Combine
from retain.strategies.constraint import Constraint
from retain.strategies.derpp import DarkReplay
from retain.strategies.ewc import ElasticWeights, fisher_diagonal
from retain.strategies.lwf import LearningWithoutForgetting
from retain.strategies.references import Finetune
from retain.strategies.replay import Joint, Replay
from retain.strategies.sampling import Sampling
from retain.strategies.si import SynapticIntelligence
from retain.training.history import History
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.schedule import Plan, Stage

RATE = 0.5
rng = np.random.default_rng(0)
X, X3, LABELS = rng.random((3, 4)), rng.random((3, 4)), np.array([2, 0, 1])
PAPERS = Objective(3, 3, "squared_error", 0.01, 0.99)
TARGETS = np.where(np.eye(3), 0.99, 0.01)
ONE_HOT = np.eye(3)
ENGINES = pytest.mark.parametrize("engine", ["autograd", "fused"])


def tensor(array):
    return torch.tensor(array, dtype=torch.float32)


ROWS = Rows(tensor(X), torch.tensor(LABELS))


class Given(Sampler):
    def draw(self, task, batch):
        return tensor(X3).repeat(len(batch) // 3, 1)


def network(output="sigmoid", rule="gradient"):
    torch.manual_seed(0)
    return MLP([4], 3, [5, 4], "sigmoid", output, bias=False, error_rule=rule, init_range=1.0)


def weights_of(model):
    return [layer.weight.detach().double().numpy().copy() for layer in model.linears]


def forward(weights, x, logits=False):
    layers = [x]
    for weight in weights:
        sums = layers[-1] @ weight.T
        layers.append(sums if logits and weight is weights[-1] else expit(sums))
    return layers


def gradient(weights, x, error_of, logits=False, rule="gradient"):
    """Backpropagation of `error_of(outputs)`, averaged over the rows."""
    layers = forward(weights, x, logits)
    error, gradients = error_of(layers[-1]), []
    for depth in reversed(range(len(weights))):
        out = layers[depth + 1]
        delta = error if logits and out is layers[-1] else error * out * (1 - out)
        gradients.insert(0, delta.T @ layers[depth] / len(x))
        error = (error if rule == "raw" else delta) @ weights[depth]
    return gradients


def descend(weights, *weighted_gradients):
    return [
        weight - RATE * sum(share * gradients[i] for share, gradients in weighted_gradients)
        for i, weight in enumerate(weights)
    ]


def learn(model, strategy, objective, engine="autograd", stages=(ROWS,), trained=True, steps=2):
    """Two steps by default: in the first, the network still equals N1."""
    prior = History(rows=9, classes=(0, 1, 2)) if trained else None
    plan = Plan(None, steps, shuffle=False)
    scenario = Scenario([Stage(rows, plan) for rows in stages], 3, prior=prior)
    learner = Learner(
        model, strategy, scenario, objective, partial(torch.optim.SGD, lr=RATE), engine=engine
    )
    fit(learner)
    return learner


def assert_weights(model, expected):
    for actual, wanted in zip(weights_of(model), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=2e-6)


def paper_queries(weights):
    values = TARGETS
    for weight in reversed(weights):
        values = logit(values) @ weight
        values = values - values.min(1, keepdims=True)
        values = values / values.max(1, keepdims=True) * 0.98 + 0.01
    return values


@ENGINES
@pytest.mark.parametrize("rule", ["gradient", "raw"])
def test_finetune_is_eq_1(engine, rule):
    model = network(rule=rule)
    w = weights_of(model)
    for _ in range(2):
        w = descend(w, (1, gradient(w, X, lambda f: f - TARGETS[LABELS], rule=rule)))
    learn(model, Finetune(), PAPERS, engine)
    assert_weights(model, w)


@ENGINES
@pytest.mark.parametrize("rule", ["gradient", "raw"])
def test_backward_query_is_eq_2(engine, rule):
    model = network(rule=rule)
    w = weights_of(model)
    queries = paper_queries(w)[LABELS]
    for _ in range(2):
        pair = [gradient(w, x, lambda f: f - TARGETS[LABELS], rule=rule) for x in (X, queries)]
        w = descend(w, (0.5, pair[0]), (0.5, pair[1]))
    learn(model, BackwardQuery(), PAPERS, engine)
    assert_weights(model, w)


@ENGINES
def test_constraint_uses_the_error_of_section_4_2(engine):
    model = network()
    w = weights_of(model)
    f1 = forward(w, X)[-1]
    for _ in range(2):
        w = descend(w, (1, gradient(w, X, lambda f2: (f2 - TARGETS[LABELS]) + 3 * (f2 - f1))))
    learn(model, Constraint(alpha=3), PAPERS, engine)
    assert_weights(model, w)


@ENGINES
@pytest.mark.parametrize(("setting", "share"), [(0.3, 0.3), (None, 9 / 12)])
def test_sampling_mixes_new_rows_with_the_old_networks_probabilities(engine, setting, share):
    model = network("identity")
    w = weights_of(model)
    y3 = softmax(forward(w, X3, logits=True)[-1], 1)
    for _ in range(2):
        new = gradient(w, X, lambda f: softmax(f, 1) - ONE_HOT[LABELS], logits=True)
        old = gradient(w, X3, lambda f: softmax(f, 1) - y3, logits=True)
        w = descend(w, (1 - share, new), (share, old))
    learn(model, Sampling(Given(), share=setting), Objective.classification(3), engine)
    assert_weights(model, w)


def test_lwf_distils_softened_probabilities():
    model = network("identity")
    w = weights_of(model)
    soft = softmax(forward(w, X, logits=True)[-1] / 2, 1)
    for _ in range(2):
        new = gradient(w, X, lambda f: softmax(f, 1) - ONE_HOT[LABELS], logits=True)
        old = gradient(w, X, lambda f: 2 * (softmax(f / 2, 1) - soft), logits=True)
        w = descend(w, (0.25, new), (0.75, old))
    learn(model, LearningWithoutForgetting(), Objective.classification(3))
    assert_weights(model, w)


OLD_LABELS = np.array([0, 1, 2])
OLD_THEN_NEW = {"stages": (Rows(tensor(X3), torch.tensor(OLD_LABELS)), ROWS), "trained": False}


def old_gradient(w):
    return gradient(w, X3, lambda f: f - TARGETS[OLD_LABELS])


def new_gradient(w):
    return gradient(w, X, lambda f: f - TARGETS[LABELS])


def after_first_task(model):
    w = weights_of(model)
    return descend(w, (1, old_gradient(w)))


@pytest.mark.parametrize("strategy", [Joint, Replay])
def test_joint_and_replay_train_on_both_sets(strategy):
    model = network()
    w = after_first_task(model)
    learn(model, strategy(), PAPERS, steps=1, **OLD_THEN_NEW)
    assert_weights(model, descend(w, (0.5, old_gradient(w)), (0.5, new_gradient(w))))


def test_class_means_stand_in_for_queries():
    model = network()
    w = after_first_task(model)
    means = gradient(w, X3[LABELS], lambda f: f - TARGETS[LABELS])  # one old row a class
    learn(model, ClassMeans(), PAPERS, steps=1, **OLD_THEN_NEW)
    assert_weights(model, descend(w, (0.5, means), (0.5, new_gradient(w))))


def test_derpp_adds_the_mean_squared_distance_to_stored_outputs():
    objective, model = PAPERS, network()
    strategy = DarkReplay(alpha=0.7)
    task = Task(model, OLD_THEN_NEW["stages"][0], objective)
    strategy.end_task(task)
    stored = forward(weights_of(model), X3)[-1]
    with torch.no_grad():
        model.linears[0].weight.mul_(2)
    w = weights_of(model)
    dark = gradient(w, X3, lambda f: 2 * (f - stored) / 3)
    learn(model, strategy, objective, steps=1)
    shares = ((0.25, new_gradient(w)), (0.75, old_gradient(w)), (0.75 * 0.7, dark))
    assert_weights(model, descend(w, *shares))


def test_si_weighs_each_parameter_by_its_path_integral():
    model = network()
    start = w = weights_of(model)
    gain = [0 * each for each in w]
    for _ in range(2):
        gradients = old_gradient(w)
        gain = [total + RATE * g**2 for total, g in zip(gain, gradients, strict=True)]
        w = descend(w, (1, gradients))
    anchor = w
    omega = [g / ((a - s) ** 2 + 0.1) for g, a, s in zip(gain, anchor, start, strict=True)]
    for _ in range(2):
        pull = [2 * o * (now - a) for o, now, a in zip(omega, w, anchor, strict=True)]
        w = descend(w, (1, new_gradient(w)), (50, pull))
    learn(model, SynapticIntelligence(strength=50), PAPERS, **OLD_THEN_NEW)
    assert_weights(model, w)


def test_ewc_estimates_the_fisher_diagonal_of_softmax_regression():
    torch.manual_seed(0)
    model = MLP([4], 3, bias=False, init_range=2.0)
    rows = ROWS[torch.arange(1023) % 3]
    p = softmax(X @ weights_of(model)[0].T, 1)
    fisher = fisher_diagonal(Task(model, rows, Objective.classification(3)))
    np.testing.assert_allclose(fisher["layers.0.weight"], (p * (1 - p)).T @ X**2 / 3, rtol=0.2)


def test_ewc_refuses_a_network_whose_old_rows_it_never_saw():
    with pytest.raises(ValueError, match="Fisher"):
        learn(network(), ElasticWeights(strength=1), PAPERS)


def test_combine_weighs_each_tasks_network_by_its_rows():
    sizes, models = (3, 6, 12), [MLP([4], 3, [5]) for _ in range(3)]
    strategy, objective = Combine(), Objective.classification(3)
    for index in (1, 2):
        share = sum(sizes[:index]) / sum(sizes[: index + 1])
        task = Task(models[index], ROWS, objective, models[index - 1], None, share, index)
        strategy.begin_task(task)
    with torch.no_grad():
        outputs = [model(tensor(X3)) for model in models]
    expected = np.average([softmax(o.double().numpy(), 1) for o in outputs], 0, sizes)
    np.testing.assert_allclose(strategy.predict(task, tensor(X3), outputs[2]), expected, atol=1e-6)


def test_gradient_ascent_finds_each_class_inside_the_inputs_range():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.ReLU()).requires_grad_(False)
    model[0].weight.copy_(torch.eye(3))
    model[0].bias.zero_()
    inputs = torch.tensor([[1.0, 1, 1], [3, 4, 5]])
    queries = backward_queries(model, Objective.classification(3), inputs)
    np.testing.assert_allclose(queries, [[3, 1, 1], [1, 4, 1], [1, 1, 5]], atol=1e-5)
