"""The baselines on frozen features, against their formulas on all rows at once."""

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances
from torch import nn

from retain.core.objective import Objective
from retain.core.rows import Rows
from retain.core.task import Task
from retain.strategies.nearest_mean import NearestMean
from retain.strategies.ranpac import RanPAC
from retain.strategies.streaming_lda import StreamingLDA

_RANDOM = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2, 1, 3, 0], [20, 10, 20, 10, 20, 5])  # classes return in later tasks
INPUTS = (_RANDOM.normal(size=(85, 6)) + LABELS[:, None]) @ _RANDOM.normal(size=(6, 6))
QUERIES = _RANDOM.normal(size=(9, 6))
MEANS = np.stack([INPUTS[label == LABELS].mean(0) for label in range(4)])


def scores_after_three_tasks(strategy):
    torch.manual_seed(0)
    rows = Rows(torch.tensor(INPUTS).float(), torch.tensor(LABELS))
    for part in (slice(30), slice(30, 60), slice(60, None)):
        task = Task(nn.Identity(), rows[part], Objective.classification(5))
        strategy.end_task(task)
    scores = strategy.predict(task, torch.tensor(QUERIES).float(), torch.zeros(9, 5))
    assert (scores.argmin(1) == 4).all()  # the class that has had no rows
    return scores[:, :4].numpy()


def test_the_nearest_mean():
    expected = -pairwise_distances(QUERIES, MEANS)
    np.testing.assert_allclose(scores_after_three_tasks(NearestMean()), expected, rtol=1e-5)


def test_streaming_lda():
    residuals = INPUTS - MEANS[LABELS]
    within = residuals.T @ residuals / len(INPUTS)
    weights = np.linalg.inv(0.7 * within + 0.3 * np.trace(within) / 6 * np.eye(6)) @ MEANS.T
    expected = QUERIES @ weights - np.diag(MEANS @ weights) / 2
    np.testing.assert_allclose(scores_after_three_tasks(StreamingLDA(0.3)), expected, atol=1e-4)


def test_lda_without_shrinkage_is_scikit_learns_less_the_priors():
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(INPUTS, LABELS)
    expected = theirs.decision_function(QUERIES) - np.log(theirs.priors_)
    ours = scores_after_three_tasks(StreamingLDA(1e-12))
    np.testing.assert_allclose(ours, expected, atol=1e-3 * np.abs(expected).max())


def test_ranpac():
    strategy = RanPAC(width=40, ridge=0.05)
    ours = scores_after_three_tasks(strategy)
    generator = torch.Generator().manual_seed(int(strategy.kept["seed"]))
    projection = torch.randn(6, 40, generator=generator).double().numpy()
    hidden = np.maximum(INPUTS @ projection, 0)
    ridge = Ridge(0.05 * (hidden**2).sum(0).mean(), fit_intercept=False)
    expected = ridge.fit(hidden, np.eye(4)[LABELS]).predict(np.maximum(QUERIES @ projection, 0))
    np.testing.assert_allclose(ours, expected, atol=1e-4)
    assert strategy.kept_bytes == 4 * 40 * (40 + 2 * 5) + 8 * (5 + 1)


@pytest.mark.parametrize("name", ["nearest_mean", "streaming_lda", "ranpac strategy.width=200"])
def test_a_run_scores_every_class_so_far(train, name):
    results = train(f"scenario=tasks scenario.steps=1 eval.every=null strategy={name}")
    assert min(results["matrix"][-1]) > 0.8
