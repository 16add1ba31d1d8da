"""The step hooks, the buffer, iCaRL, A-GEM, ER-ACE and the Gaussian control, by their equations."""

import copy
from functools import partial

import pytest
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.nn.functional import binary_cross_entropy, cross_entropy, normalize, one_hot
from torch.nn.utils import parameters_to_vector

import retain
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import total_loss
from retain.strategies.agem import AveragedGEM
from retain.strategies.class_gaussians import ClassGaussians
from retain.strategies.derpp import DarkReplay
from retain.strategies.er_ace import AsymmetricReplay
from retain.strategies.ewc import ElasticWeights
from retain.strategies.icarl import ICaRL, herd
from retain.strategies.references import Finetune
from retain.strategies.replay import Replay
from retain.strategies.si import SynapticIntelligence
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.schedule import Plan, Stage

OBJECTIVE, RATE = Objective.classification(6), 0.1
ENGINES = pytest.mark.parametrize("engine", ["autograd", "mlp"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def network():
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 6))


def rows_of(labels, each=4):
    targets = torch.tensor(labels).repeat(each)
    return Rows(torch.randn(len(targets), 5) + targets[:, None] / 3, targets)


def learn(strategy, tasks, engine="auto", batch_size=None, steps=1):
    """Full-batch SGD steps, unless told otherwise."""
    stages = [Stage(rows, Plan(batch_size, steps, shuffle=False)) for rows in tasks]
    optimizer = partial(torch.optim.SGD, lr=RATE)
    learner = Learner(network(), strategy, Scenario(stages, 6), OBJECTIVE, optimizer, engine=engine)
    learner.run()
    return learner


def gradient(model, loss):
    return parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))


def start_and_gradient(learner):
    """The network as the last task began, and the gradient that its steps must have summed to."""
    start = copy.deepcopy(learner.task.old_model).requires_grad_()
    before, after = (parameters_to_vector(m.parameters()) for m in (start, learner.model))
    return start, (before - after) / RATE


def test_step_loss_sees_every_row_and_trains_through_the_features():
    class Shrinking(Replay):
        def step_loss(self, task, step):
            self.log("rows", len(step.inputs))
            is_even = step.targets.argmax(1) % 2 == 0
            return step.features[is_even].square().sum() + step.outputs[0, 0] * step.inputs[0, 0]

    old, new = rows_of([0, 1]), rows_of([2, 3])
    learner = learn(Shrinking(), [old, new])
    start, taken = start_and_gradient(learner)
    inputs, labels = torch.cat([new.inputs, old.inputs]), torch.cat([new.targets, old.targets])
    loss = cross_entropy(start(inputs)[:, :4], labels) + start(inputs)[0, 0] * inputs[0, 0]
    loss = loss + start[:2](inputs[labels % 2 == 0]).square().sum()
    torch.testing.assert_close(taken, gradient(start, loss))
    torch.testing.assert_close(learner.task.old_features(inputs), start[:2](inputs))


def test_a_users_own_trainer_runs_the_step_hooks():
    class Scaling(Finetune):
        def step_loss(self, task, step):
            return step.features.sum()

        def before_step(self, task):
            for parameter in task.model.parameters():
                parameter.grad *= 3

        def after_step(self, model):
            self.stepped = parameters_to_vector(model.parameters())

    class Descending(retain.UpdateModule):
        def configure_optimizers(self):
            return torch.optim.SGD(self.model.parameters(), RATE)

    model, rows, strategy = network(), rows_of(range(6)), Scaling()
    module = Descending(model, rows.inputs, rows.targets, strategy=strategy)
    Trainer(accelerator="cpu", max_steps=1, barebones=True).fit(module)
    loss = cross_entropy(model(rows.inputs), rows.targets) + model[:2](rows.inputs).sum()
    expected = parameters_to_vector(model.parameters()) - 3 * RATE * gradient(model, loss)
    torch.testing.assert_close(strategy.stepped, expected)


def test_logged_numbers_are_averaged_until_they_are_taken():
    strategy = Finetune()
    for value in (1, torch.tensor(2.0, requires_grad=True), torch.tensor(False)):
        strategy.log("mine", value)
    assert strategy.take_logged() == {"mine": 1.0}
    assert strategy.take_logged() == {}


@ENGINES
@pytest.mark.parametrize("conflicts", [True, False])
def test_agem_projects_only_a_gradient_that_conflicts(engine, conflicts):
    old = rows_of([0, 1])
    new = Rows(old.inputs + 0.1, 1 - old.targets if conflicts else old.targets)
    start, taken = start_and_gradient(learn(AveragedGEM(reference_rows=8), [old, new], engine))
    g, r = (gradient(start, cross_entropy(start(x.inputs)[:, :2], x.targets)) for x in (new, old))
    assert (g @ r < 0) == conflicts
    torch.testing.assert_close(taken, g - (g @ r) / (r @ r) * r if conflicts else g)


@ENGINES
def test_er_ace_keeps_new_rows_among_the_classes_of_their_batch(engine):
    """The task has the classes 2 to 5, but its one batch holds only 2 and 3."""
    old, first, rest = rows_of([0, 1], 1), rows_of([2, 3], 3), rows_of([4, 5], 1)
    first = Rows(first.inputs[:2].repeat(3, 1), first.targets)  # so that any row stands for all
    new = Rows(torch.cat([first.inputs, rest.inputs]), torch.cat([first.targets, rest.targets]))
    start, taken = start_and_gradient(learn(AsymmetricReplay(1), [old, new], engine, batch_size=6))
    stored = torch.cat([old.inputs, first.inputs[:2], rest.inputs])
    loss = cross_entropy(start(first.inputs)[:, 2:4], first.targets - 2)
    loss = (loss + cross_entropy(start(stored), torch.arange(6))) / 2
    torch.testing.assert_close(taken, gradient(start, loss))


def test_icarl_labels_new_classes_and_distils_old_ones_on_the_union():
    strategy, teacher, student = ICaRL(), network(), network()
    old, new = rows_of([0, 1], 2), rows_of([2, 3], 6)
    strategy.end_task(Task(teacher, old, OBJECTIVE))
    task = Task(student, new, OBJECTIVE, teacher, torch.arange(6) < 2)
    (term,) = strategy.terms(task, new[torch.arange(4800) % 12])

    union = torch.cat([old.inputs, new.inputs])
    which = torch.cdist(term.inputs, union).argmin(1)
    assert (torch.bincount(which) / 4800).tolist() == pytest.approx([1 / 16] * 16, abs=0.012)
    labels = one_hot(torch.cat([old.targets, new.targets])[which], 6).float()
    targets = torch.cat([teacher(term.inputs).sigmoid()[:, :2], labels[:, 2:]], 1).detach()
    expected = 6 * binary_cross_entropy(student(term.inputs).sigmoid(), targets)
    torch.testing.assert_close(total_loss(student, [term]), expected)


def test_herding_picks_the_row_that_brings_the_mean_nearest():
    features, chosen = normalize(torch.randn(30, 4).double()), []
    for _ in range(12):
        gaps = {
            row: (features[[*chosen, row]].mean(0) - features.mean(0)).norm()
            for row in set(range(30)) - set(chosen)
        }
        chosen.append(min(gaps, key=gaps.get))
    assert herd(features, 12).tolist() == chosen


def test_icarl_keeps_the_first_exemplars_and_serves_the_nearest_mean():
    old, new = rows_of([0, 1], 9), rows_of([2, 3], 9)
    learner = learn(strategy := ICaRL(buffer_size=12), [old, new], steps=5)
    body, means = learner.model[:2], []
    for label in range(4):
        rows, chooser = (old, learner.task.old_model[:2]) if label < 2 else (new, body)
        inputs = rows.inputs[rows.targets == label]
        exemplars = inputs[herd(normalize(chooser(inputs)).detach(), 3)]
        assert torch.equal(strategy.kept["inputs"][strategy.kept["targets"] == label], exemplars)
        means.append(normalize(body(exemplars)).mean(0))
    queries = torch.randn(200, 5)
    nearest = torch.cdist(normalize(body(queries)), normalize(torch.stack(means))).argmin(1)
    assert torch.equal(
        strategy.predict(learner.task, queries, torch.zeros(200, 6)).argmax(1), nearest
    )


@pytest.mark.parametrize("kind", [Replay, DarkReplay, ICaRL, AveragedGEM, AsymmetricReplay])
@pytest.mark.parametrize(("size", "counts"), [(14, [3, 3, 2, 2, 2, 2]), (3, [1, 1, 1])])
def test_a_fixed_buffer_is_shared_by_the_classes(kind, size, counts):
    tasks = [rows_of(labels, 10) for labels in ([0, 1], [2, 3], [4, 5])]
    strategy = learn(kind(buffer_size=size), tasks).strategy
    assert torch.bincount(strategy.kept["targets"]).tolist() == counts


@pytest.mark.parametrize("kind", [ElasticWeights, SynapticIntelligence])
def test_a_method_that_cannot_protect_absent_classes_says_so(kind):
    (note,) = learn(kind(strength=1), [rows_of([0, 1]), rows_of([2, 3])]).notes
    assert "will not protect old classes" in note


def test_class_gaussians_score_the_density_of_all_rows_so_far():
    tasks = [rows_of([0, 1], 20), rows_of([1, 2], 30)]
    learner = learn(strategy := ClassGaussians(ridge=0.3), tasks)
    inputs, labels = (
        torch.cat([getattr(t, name) for t in tasks]) for name in ("inputs", "targets")
    )
    classes = [inputs[labels == label].double() for label in range(3)]
    covariances = [rows.T.cov(correction=0) for rows in classes]
    ridge = 0.3 * torch.stack(covariances).diagonal(dim1=1, dim2=2).mean() * torch.eye(5)
    gaussians = [
        torch.distributions.MultivariateNormal(rows.mean(0), covariance + ridge)
        for rows, covariance in zip(classes, covariances, strict=True)
    ]
    expected = torch.stack([each.log_prob(inputs.double()) for each in gaussians], 1).log_softmax(1)
    served = strategy.predict(learner.task, inputs, torch.zeros(100, 6)).log_softmax(1)
    torch.testing.assert_close(served[:, :3], expected.float(), rtol=0, atol=0.01)


def test_class_gaussians_keep_to_their_budget():
    assert learn(ClassGaussians(60), [rows_of([0, 1], 20)]).strategy.kept_bytes == 2 * 56
