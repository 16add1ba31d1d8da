"""scikit-learn estimators whose `partial_fit` does not forget."""

import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from retain.sketching import DEFAULT_EPSILON
from retain.sketching.budget import FEWEST_ROWS
from retain.updating.table_model import Model, fit

_TARGET = "(target)"


class _RetainEstimator(BaseEstimator):
    _task: Literal["classification", "regression"]

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (128, 128),
        *,
        epsilon: float | None = DEFAULT_EPSILON,
        overrides: Sequence[str] = (),
        random_state: Any = 0,
    ) -> None:
        """Args:
        hidden_layer_sizes: The widths of the network's hidden layers.
        epsilon: The privacy of the sketch that stands for earlier rows; None makes it exact,
            and `partial_fit` repeatable.
        overrides: Further settings, such as "optimizer.lr=1e-3".
        random_state: Seeds the training, and not the sketch's noise.
        """
        self.hidden_layer_sizes = hidden_layer_sizes
        self.epsilon = epsilon
        self.overrides = overrides
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _read(self, X: Any, y: Any, reset: bool) -> tuple[pd.DataFrame, np.ndarray]:
        if y is None:
            raise ValueError("the estimator requires y to be passed, but the target y is None")
        frame = self._frame(X, reset)
        dtype = float if self._task == "regression" else None
        targets = column_or_1d(check_array(y, ensure_2d=False, dtype=dtype), warn=True)
        check_consistent_length(frame, targets)
        return frame, targets

    def _frame(self, X: Any, reset: bool = False) -> pd.DataFrame:
        """A DataFrame keeps its categories and dates. Anything else must hold numbers."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            fewest = FEWEST_ROWS if reset else 1
            X = validate_data(
                self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=fewest
            )
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])
        return pd.DataFrame(X).set_axis(names, axis=1).reset_index(drop=True)

    def _learn(self, frame: pd.DataFrame, targets: Any, reset: bool) -> None:
        given = self.overrides.split() if isinstance(self.overrides, str) else self.overrides
        overrides = ["holdout=0", *given]
        if reset:
            self._seed = int(check_random_state(self.random_state).randint(2**31))
            hidden = np.ravel(self.hidden_layer_sizes).astype(int).tolist()
            overrides.insert(0, f"model.hidden={hidden}")
        options: dict[str, Any] = {
            "epsilon": self.epsilon,
            "seed": self._seed,
            "overrides": overrides,
        }
        frame = frame.assign(**{_TARGET: targets})
        with _without_notes():
            if reset:
                self.model_ = fit(frame, _TARGET, task=self._task, **options)
            else:
                # A loop of partial_fit may pass the same rows again, and must not be interrupted.
                self.model_ = self.model_.update(frame, force=True, **options)

    def _ask(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self)
        # scikit-learn allows less than float32's rounding between batches of different sizes.
        file = self.model_.file
        exact = Model(
            replace(file, network=copy.deepcopy(file.network).double()), self.model_.inputs
        )
        with _without_notes():
            return getattr(exact, method)(self._frame(X))


class RetainClassifier(ClassifierMixin, _RetainEstimator):
    """A neural network that learns batch after batch, and class after class, without forgetting.

    It keeps a sketch and no rows. `model_` is the `retain.Model`, with its report.
    """

    _task = "classification"

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh on these rows."""
        return self._fit(X, y, None, reset=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn these rows too, of any classes. `classes` only adds columns to `predict_proba`."""
        return self._fit(X, y, classes, reset=not self.__sklearn_is_fitted__())

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, classes], with the columns in the order of `classes_`."""
        learned = self._ask("predict_proba", X)
        places = [self._labels[int(number)] for number in self.model_.schema.labels]
        probabilities = np.zeros((len(learned), len(self.classes_)))
        probabilities[:, np.searchsorted(self.classes_, places)] = learned
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        winners = self.predict_proba(X).argmax(1)
        return self.classes_[winners]

    def _fit(self, X: Any, y: Any, classes: Any, reset: bool) -> Self:
        frame, targets = self._read(X, y, reset)
        check_classification_targets(targets)
        others = ([] if reset else [self.classes_]) + ([] if classes is None else [classes])
        all_classes = unique_labels(targets, *others)
        # The model gets numbers, since it would take "NA" for a gap, and "a" and "A" for one class.
        labels = pd.Index([*([] if reset else self._labels), *np.unique(targets)]).unique()
        self._learn(frame, labels.get_indexer(targets), reset)
        self.classes_: np.ndarray = all_classes
        self._labels: list[Any] = labels.tolist()
        return self


class RetainRegressor(RegressorMixin, _RetainEstimator):
    """A neural network that learns batch after batch without forgetting.

    It keeps a sketch and no rows. `model_` is the `retain.Model`, with its report.
    """

    _task = "regression"

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh on these rows."""
        self._learn(*self._read(X, y, reset=True), reset=True)
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn these rows too."""
        reset = not self.__sklearn_is_fitted__()
        self._learn(*self._read(X, y, reset), reset)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A value for each row."""
        return self._ask("predict", X)


@contextmanager
def _without_notes() -> Iterator[None]:
    """Notes on a table would be repeated for every fold and batch."""
    logger = logging.getLogger("retain")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
