"""Sampling without a sketch."""

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

import retain
from retain.core.networks import frozen_copy, outputs_of
from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.task import Task
from retain.core.terms import total_loss
from retain.models.head import refit_head
from retain.samplers.auto import Auto
from retain.samplers.gaussian import Gaussian
from retain.samplers.inferred import Inferred
from retain.sketching import Sketch
from retain.strategies.distance import DistanceLogits
from retain.strategies.sampling import Sampling


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def digits(low, high):
    inputs, labels = load_digits(return_X_y=True)
    rows = Rows(torch.tensor(inputs).float() / 16, torch.tensor(labels))
    return rows[(rows.targets >= low) & (rows.targets < high)]


def network():
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


def learn(model, strategy, low, high):
    """Teach the digits from `low` to `high` to a model that knows those below."""
    task = Task(model, digits(low, high), Objective.classification(10))
    if low:
        task.old_model, task.old_classes = frozen_copy(model), torch.arange(10) < low
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    strategy.begin_task(task)
    for _ in range(100):
        batch = task.rows[torch.randint(len(task.rows), (128,))]
        optimizer.zero_grad()
        total_loss(model, (strategy.terms if low else strategy.first_terms)(task, batch)).backward()
        optimizer.step()
    strategy.end_task(task)


def accuracy(model, low, high):
    rows = digits(low, high)
    return (outputs_of(model, rows.inputs).argmax(1) == rows.targets).float().mean()


def test_split_classes_are_all_kept_with_no_bytes():
    model, strategy = network(), DistanceLogits()
    for low, high in ((0, 4), (4, 7), (7, 10)):
        learn(model, strategy, low, high)
    assert accuracy(model, 0, 4) > 0.6
    assert accuracy(model, 0, 10) > 0.7
    assert strategy.kept_bytes == 0


def test_a_pretrained_model_keeps_its_classes_through_two_updates():
    model, sampler = network(), Auto(epsilon=None)
    learn(model, Sampling(Inferred()), 0, 4)
    learn(model, Sampling(sampler), 4, 7)
    assert Sketch.from_tensors(sampler.kept).classes == [4, 5, 6]
    learn(model, Sampling(sampler), 7, 10)
    assert min(accuracy(model, *group) for group in ((0, 4), (4, 7), (7, 10))) > 0.6


def test_a_first_sketch_for_regression_stands_for_the_old_rows_too():
    model, sampler = nn.Linear(3, 1), Auto(epsilon=None)
    rows = Rows(torch.randn(200, 3), torch.randn(200, 1))
    task = Task(model, rows, Objective.regression(), frozen_copy(model), old_share=0.75)
    sampler.begin_task(task)
    sampler.end_task(task)
    assert Sketch.from_tensors(sampler.kept).rows == 800


def test_a_batch_norm_network_is_inverted_within_the_range_and_left_unchanged():
    body = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten())
    model = nn.Sequential(nn.Flatten(), nn.Unflatten(1, (1, 8, 8)), body, nn.Linear(72, 10))
    learn(model, Sampling(Inferred()), 0, 5)
    rows, old, sampler = digits(5, 10), frozen_copy(model), Inferred()
    rows = Rows(rows.inputs.view(-1, 1, 8, 8), rows.targets)
    task = Task(model, rows, Objective.classification(10), old, torch.arange(10) < 5)
    sampler.begin_task(task)
    drawn = sampler.draw(task, rows)
    assert drawn.shape == rows.inputs.shape
    assert drawn.min() >= 0
    assert drawn.max() <= 1 + 1e-6
    assert old(drawn)[:, :5].argmax(1).bincount(minlength=5).min() > len(rows) / 10
    torch.testing.assert_close(old.state_dict(), model.state_dict())


def test_distance_is_mahalanobis_with_a_ridge():
    rows = torch.randn(100, 4) @ torch.randn(4, 4)
    centred = rows - rows.mean(0)
    precision = (rows.T.cov(correction=0) + 0.5 * torch.eye(4)).inverse()
    expected = (centred @ precision * centred).sum(1).sqrt()
    torch.testing.assert_close(Gaussian.fit(rows).distance(rows, 0.5), expected, atol=1e-3, rtol=0)


def test_refitting_the_head_recovers_a_linear_map():
    model, inputs = nn.Linear(3, 2), torch.randn(100, 3)
    targets = inputs[:, :2] + 1
    refit_head(model, inputs, targets)
    torch.testing.assert_close(model(inputs), targets, atol=0.02, rtol=0)


def test_a_plain_first_task_is_declared_and_not_inherited():
    class Mine(Sampling):
        pass

    assert Sampling.plain_first_task
    assert not Mine.plain_first_task and not DistanceLogits.plain_first_task


def test_a_linear_head_keeps_the_order_of_classes_that_are_only_inferred():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 16, 4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 6))
    labels = 5 + torch.arange(40) % 2  # the last old class has new rows, and so may learn
    images = torch.randn(40, 1, 4, 4) + labels.view(-1, 1, 1, 1) - 5
    overrides = "training.steps=20 holdout=0 optimizer.weight_decay=1e-4"
    updated = retain.update(model, images, labels, overrides=overrides).model
    assert torch.equal(updated[3].weight[:5], model[3].weight[:5])
    assert not torch.equal(updated[3].weight[5], model[3].weight[5])
