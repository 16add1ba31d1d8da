"""The report's scores, against scikit-learn's, and the rules that judge an update."""

import numpy as np
import pytest
from sklearn import metrics as reference

from retain.updating import verdict
from retain.updating.metrics import Comparison, measure, measure_constant


def guesses(shares, rows=400, seed=0):
    """Calibrated probabilities with many ties, and classes drawn from them."""
    generator = np.random.default_rng(seed)
    weights = np.exp(generator.integers(0, 5, (rows, len(shares)))) * shares
    probabilities = weights / weights.sum(1, keepdims=True)
    return probabilities, np.array([generator.choice(len(shares), p=p) for p in probabilities])


@pytest.mark.parametrize(
    ("shares", "positives"), [([9, 1], [1]), ([1, 2], [1]), ([1, 30], [0]), ([3, 2, 1], [0, 1, 2])]
)
def test_classes_are_scored_as_scikit_learn_scores_them(shares, positives):
    def expected(probabilities):
        pairs = [(truth == label, probabilities[:, label]) for label in positives]
        return {
            "accuracy": reference.accuracy_score(truth, probabilities.argmax(1)),
            "balanced_accuracy": reference.balanced_accuracy_score(truth, probabilities.argmax(1)),
            "log_loss": reference.log_loss(truth, probabilities),
            "auc": np.mean([reference.roc_auc_score(*pair) for pair in pairs]),
            "average_precision": np.mean([reference.average_precision_score(*p) for p in pairs]),
        }

    probabilities, truth = guesses(shares)
    constant = np.tile(np.bincount(truth) / len(truth), (len(truth), 1))
    assert measure(np.array_split(probabilities, 3), truth) == pytest.approx(
        expected(probabilities)
    )
    assert measure_constant(truth) == pytest.approx(expected(constant))


def test_values_get_their_errors_and_the_best_constants():
    truth, predictions = np.array([[1.0], [2], [9]]), np.array([[2.0], [2], [5]])
    assert measure([predictions], truth) == pytest.approx(
        {"rmse": (17 / 3) ** 0.5, "mae": 5 / 3, "bias": -1}
    )
    assert measure_constant(truth) == pytest.approx(
        {"rmse": (38 / 3) ** 0.5, "mae": 8 / 3, "bias": 0}
    )


def test_a_class_that_the_model_lacks_counts_as_wrong():
    scores = measure([np.array([[0.0, 1.0], [0.0, 1.0]])], np.array([1, -1]))
    assert scores["accuracy"] == 0.5 and scores["log_loss"] == pytest.approx(-np.log(1e-15) / 2)


def test_association_is_in_standard_errors_of_shuffled_targets():
    probabilities, truth = guesses([20, 2, 1], rows=150)
    generator = np.random.default_rng(0)
    shuffled = [
        verdict.association(probabilities, generator.permutation(truth)) for _ in range(600)
    ]
    assert np.mean(shuffled) == pytest.approx(0, abs=0.15)
    assert np.std(shuffled) == pytest.approx(1, abs=0.1)
    assert verdict.association(probabilities, truth) > 4


def test_objections_are_to_shuffled_targets_and_to_a_worse_model_alone():
    old, truth = guesses([1, 1])
    constant, shuffled = np.full_like(old, 0.5), np.random.default_rng(0).permutation(truth)

    def objection(before, after, truth):
        trial = Comparison(before, after, truth)
        return "".join(verdict.objections(trial, before, truth, force=True, is_tuned=True))

    assert objection(old, old, truth) == ""
    assert "shuffled" in objection(old, constant, shuffled)  # although its loss has fallen
    assert "worse" in objection(old, constant, truth)
    assert objection(old, constant, 1 - truth) == ""  # the opposite pattern is a pattern
    assert objection(constant, constant, shuffled) == ""  # there never was one

    before, after = np.eye(3)[np.zeros_like(truth)], np.pad(old, [(0, 0), (1, 0)])  # new classes
    assert objection(before, after, 1 + truth) == ""
    assert "shuffled" in objection(before, after, 1 + shuffled)
