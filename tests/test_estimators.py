"""RetainClassifier and RetainRegressor."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from retain import RetainClassifier, RetainRegressor

QUICK = {
    "hidden_layer_sizes": (16,),
    "epsilon": None,
    "overrides": ("training.steps=30", "optimizer.lr=0.05", "hardware=cpu"),
}


@parametrize_with_checks([RetainClassifier(**QUICK), RetainRegressor(**QUICK)])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


def blobs(labels, seed):
    centres = {"NA": (0, 0), "b": (4, 0), "a": (0, 4), "A": (4, 4)}
    y = np.resize(labels, 100)
    return np.random.default_rng(seed).normal([centres[label] for label in y], 0.5), y


def test_partial_fit_takes_unannounced_classes_and_keeps_the_old_ones():
    classifier = RetainClassifier((32,))
    for seed, labels in enumerate([["b", "NA"], ["a"], ["A"]]):
        classifier.partial_fit(*blobs(labels, seed))
    assert list(classifier.classes_) == ["A", "NA", "a", "b"]
    assert classifier.score(*blobs(classifier.classes_, 9)) > 0.9


def test_announced_classes_get_a_column_before_they_are_met():
    x, y = blobs(["b", "a"], 0)
    probabilities = RetainClassifier(**QUICK).partial_fit(x, y, ["a", "A", "b"]).predict_proba(x)
    assert not probabilities[:, 0].any() and (probabilities.argmax(1) == 1 + (y == "b")).all()


def test_a_regressor_takes_categories_and_keeps_the_old_ones():
    def towns(names):
        return pd.DataFrame({"town": np.resize(names, 90)})

    regressor = RetainRegressor((32,), epsilon=None)
    regressor.partial_fit(towns(["Oslo", "Lima"]), np.resize([10, 20], 90))
    regressor.partial_fit(towns(["Rome"]), np.full(90, 30))
    assert regressor.predict(towns(["Oslo", "Lima", "Rome"]))[:3] == pytest.approx(
        [10, 20, 30], 0.1
    )


def test_a_named_index_is_no_input():
    frame = pd.DataFrame({"x": np.arange(30.0)}, pd.Index(np.arange(30.0) ** 2, name="leak"))
    assert RetainRegressor(**QUICK).fit(frame, frame["x"]).model_.schema.input_names == ["x"]
