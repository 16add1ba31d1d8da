"""Updating a scikit-learn, LightGBM or XGBoost estimator: a clone is fitted to the new rows and to
samples of the old inputs, which the old estimator labels."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import ValidationError

from retain.core.errors import RetainError, one_line
from retain.core.rows import Rows
from retain.reporting.update import Report
from retain.sketching import Sketch
from retain.sketching.borrowing import borrowing_from
from retain.training.history import FRAME_KEY, History
from retain.updating import verdict
from retain.updating.frame_encoding import FrameEncoding
from retain.updating.learning import set_aside
from retain.updating.metrics import Comparison
from retain.updating.network import Update
from retain.updating.report import AGREEMENT_SAMPLES, agreement, summaries
from retain.updating.settings import UpdateSettings

_MOST_SAMPLES = 200_000
_FEW_CLASSES = 20


def sketch_frame(frame: pd.DataFrame, targets: Any, task: str | None, **options: Any) -> Sketch:
    """`options` are those of `Sketch.build`."""
    if task not in (None, "classification", "regression"):
        raise RetainError(f"task={task!r} should be 'classification' or 'regression'")
    frame, targets = _checked(frame, targets)
    encoding, labels = FrameEncoding().extended(frame), None
    if targets is not None and task != "regression" and (task or _look_like_classes(targets)):
        encoding, labels = encoding.numbered(targets)
    return _described(Sketch.build(encoding.encode(frame), labels, **options), encoding)


def as_array_sketch(sketch: Sketch) -> Sketch:
    """The sketch of a DataFrame of plain numbers, in their own units, as a network takes them."""
    encoding = _stored_encoding(sketch)
    kinds = [column.kind for column in encoding.columns], [one.kind for one in encoding.inputs]
    labels = encoding.labels or (0,)
    are_numbered = all(isinstance(label, int | float) and label % 1 == 0 for label in labels)
    if {*kinds[0]} != {"number"} or {*kinds[1]} != {"value"} or not are_numbered:
        raise RetainError("a network takes only numbers, and this sketch is of a table with others")
    centre, scale = torch.tensor([(column.centre, column.scale) for column in encoding.columns]).T
    mixtures = {int(labels[n]): own.rescaled(scale, centre) for n, own in sketch.mixtures.items()}
    metadata = {key: value for key, value in sketch.metadata.items() if key != FRAME_KEY}
    return replace(sketch, mixtures=dict(sorted(mixtures.items())), metadata=metadata)


def update_estimator(
    estimator: Any,
    inputs: Any,
    targets: Any,
    history: History,
    check: Any,
    settings: UpdateSettings,
    force: bool,
) -> Update:
    began, sketch = time.perf_counter(), history.sketch
    if not hasattr(estimator, "get_params"):
        raise RetainError(
            f"a {type(estimator).__name__} cannot be cloned: pass an estimator with "
            "scikit-learn's interface, such as an LGBMRegressor or an XGBClassifier"
        )
    if sketch is None:
        raise RetainError("an estimator is updated from a sketch: pass sketch=retain.sketch(old)")
    if settings.names["strategy"] != "sampling":
        raise RetainError("an estimator is updated by strategy=sampling alone")
    frame, targets = _checked(inputs, targets, needs_targets=True)
    known = _encoding_of(sketch, frame)
    frame = known.ordered(frame)
    encoding = known.extended(frame)
    encoded, labels = encoding.encode(frame), None
    if sketch.labelled:
        encoding, labels = encoding.numbered(targets)
    sketch = sketch.widened(encoded.shape[1])

    refit = _Refit.of(estimator, known, targets, isinstance(inputs, pd.DataFrame), settings.seed)
    old_rows = history.rows_beside(len(frame), None)
    if (share := settings.strategy.get("share")) is not None:
        old_rows = round(len(frame) * share / max(1 - share, 1e-6))
    count = min(old_rows, _MOST_SAMPLES)
    source = replace(sketch, mixtures=borrowing_from(sketch.mixtures, encoded, labels))
    drawn = source.sample(count + AGREEMENT_SAMPLES, settings.seed).cpu()
    table = known.decode(drawn, frame, refit.generator)
    fresh, table = table[:AGREEMENT_SAMPLES], table[AGREEMENT_SAMPLES:]
    new, truth = table[count:], refit.truth(targets)
    answers = np.concatenate([refit.answers(table[:count]), truth])

    held_out, notes = None, list[str]()
    aside = set_aside(Rows(encoded, torch.from_numpy(truth)), settings.holdout, settings.seed)
    if aside.any():
        kept = np.concatenate([np.ones(count, bool), ~aside.numpy()])
        trial = refit.fitted(table[kept], answers[kept])
        held_out = refit.compare(trial, new[aside.numpy()], truth[aside.numpy()])
        if (before := refit.old_predictions(new)) is not None:
            notes = verdict.objections(held_out, before, truth, force)
    model, checked = refit.fitted(table, answers), None
    if check is not None:
        if not isinstance(check, tuple | list) or len(check) != 2:
            raise RetainError("check should be (inputs, targets)")
        old, old_targets = _checked(check[0], check[1], needs_targets=True)
        checked = refit.compare(model, encoding.ordered(old), refit.truth(old_targets))
    if count < old_rows:
        notes.append(f"{count:,} samples stand for {old_rows:,} old rows, which so weigh less")

    merged = sketch.merged(
        encoded, labels, epsilon=settings.sampler.get("epsilon", settings.sketch_epsilon)
    )
    after = History(_described(merged, encoding), (history.rows or 0) + merged.rows - sketch.rows)
    metrics, scores = summaries(held_out, checked)
    report = Report(
        "rmse" if refit.classes is None else "accuracy",
        "sampling",
        len(frame),
        history.rows,
        scores.get("held_out"),
        scores.get("check"),
        agreement(refit.predictions(estimator, fresh), refit.predictions(model, fresh), truth),
        merged.nbytes,
        time.perf_counter() - began,
        [*notes, *verdict.on_old_rows(checked)],
        metrics,
        guarantee=merged.guarantee,
    )
    return Update(model, after, report)


@dataclass(frozen=True)
class _Refit:
    """The old estimator and its clones, with classes numbered as in `classes`."""

    old: Any
    known: FrameEncoding  # of the old rows
    classes: pd.Index | None  # the old ones, then the new; None for a regressor
    takes_frames: bool
    is_flat: bool  # whether targets have one dimension
    generator: np.random.Generator

    @classmethod
    def of(
        cls,
        estimator: Any,
        known: FrameEncoding,
        targets: np.ndarray,
        takes_frames: bool,
        seed: int,
    ) -> "_Refit":
        classes = None
        if hasattr(estimator, "classes_"):
            if targets.ndim > 1:
                raise RetainError("a classifier's targets should be one class a row")
            classes = pd.Index(estimator.classes_).append(pd.Index(targets)).unique()
        return cls(
            estimator, known, classes, takes_frames, targets.ndim == 1, np.random.default_rng(seed)
        )

    def truth(self, targets: np.ndarray) -> np.ndarray:
        if self.classes is not None:
            return self.classes.get_indexer(targets)
        try:
            return targets.astype(float).reshape(len(targets), -1)
        except ValueError as error:
            raise RetainError("a regressor's targets should be numbers") from error

    def predictions(self, model: Any, frame: pd.DataFrame) -> np.ndarray:
        if model is self.old:
            with suppress(RetainError):
                return self._predictions(model, frame)
            frame = self.known.narrowed(frame)
        return self._predictions(model, frame)

    def _predictions(self, model: Any, frame: pd.DataFrame) -> np.ndarray:
        if self.classes is None:
            return self._call(model.predict, frame).astype(float).reshape(len(frame), -1)
        probabilities = np.zeros((len(frame), len(self.classes)))
        if hasattr(model, "predict_proba"):
            columns = self.classes.get_indexer(model.classes_)
            probabilities[:, columns] = self._call(model.predict_proba, frame)
        else:
            winners = self.classes.get_indexer(self._call(model.predict, frame))
            probabilities[np.arange(len(frame)), winners] = 1
        return probabilities

    def old_predictions(self, frame: pd.DataFrame) -> np.ndarray | None:
        """None if it cannot take these rows, as a one-hot encoder may not take a new category."""
        with suppress(RetainError):
            return self.predictions(self.old, frame)
        return None

    def answers(self, samples: pd.DataFrame) -> np.ndarray:
        """Classes are drawn by their probabilities, since estimators take no soft targets."""
        predictions = self.predictions(self.old, samples)
        if self.classes is None:
            return predictions
        labels = verdict.draw_classes(predictions, self.generator)
        for lost in np.setdiff1d(np.arange(len(self.old.classes_)), labels):
            is_spare = np.bincount(labels)[labels] > 1
            labels[np.where(is_spare, predictions[:, lost], -1).argmax()] = lost
        return labels

    def fitted(self, frame: pd.DataFrame, truth: np.ndarray) -> Any:
        from sklearn.base import clone  # slow to import, and a sketch does not need it

        targets = truth if self.classes is None else self.classes.to_numpy()[truth]
        targets = targets.reshape(-1) if self.is_flat else targets
        model = clone(self.old)
        self._call(model.fit, frame, targets)
        return model

    def compare(self, model: Any, frame: pd.DataFrame, truth: np.ndarray) -> Comparison:
        return Comparison(self.old_predictions(frame), self.predictions(model, frame), truth)

    def _call(self, method: Any, frame: pd.DataFrame, *targets: np.ndarray) -> Any:
        try:
            return method(frame if self.takes_frames else frame.to_numpy(), *targets)
        except (ValueError, TypeError, KeyError) as error:
            name = f"{type(self.old).__name__}.{method.__name__}"
            raise RetainError(f"{name} failed: {one_line(error)}") from error


def _checked(inputs: Any, targets: Any, needs_targets: bool = False) -> tuple[pd.DataFrame, Any]:
    if np.ndim(inputs) != 2 or 0 in np.shape(inputs) or hasattr(inputs, "toarray"):
        raise RetainError(
            "the inputs should be a DataFrame or a dense array, with rows and columns"
        )
    frame = pd.DataFrame(inputs)
    if len(set(map(str, frame))) < frame.shape[1]:
        raise RetainError("two columns of the DataFrame share a name")
    if targets is None:
        if needs_targets:
            raise RetainError("the rows have no targets")
        return frame, None
    targets = np.asarray(targets)
    if targets.shape[:1] != (len(frame),):
        raise RetainError(
            f"there are {len(frame)} rows, and targets of shape {list(targets.shape)}"
        )
    if pd.isna(targets).any():
        raise RetainError("some targets are missing")
    return frame, targets[:, 0] if targets.shape[1:] == (1,) else targets


def _look_like_classes(targets: np.ndarray) -> bool:
    """Whole numbers with many distinct values are counts or prices."""
    if targets.dtype.kind == "f" or targets.ndim > 1:
        return False
    distinct = len(pd.unique(targets))
    is_dense = targets.dtype.kind in "iu" and targets.max() + 1 == distinct <= len(targets) / 5
    return targets.dtype.kind not in "iu" or is_dense or distinct <= _FEW_CLASSES


def _described(sketch: Sketch, encoding: FrameEncoding) -> Sketch:
    return replace(sketch, metadata={**sketch.metadata, FRAME_KEY: encoding.model_dump_json()})


def _encoding_of(sketch: Sketch, frame: pd.DataFrame) -> FrameEncoding:
    if FRAME_KEY not in sketch.metadata:
        if sketch.shape != frame.shape[1:]:
            raise RetainError(
                f"the sketch's rows have the shape {list(sketch.shape)}, "
                f"and the new rows {list(frame.shape[1:])}"
            )
        return FrameEncoding.of_array(list(map(str, frame)), sketch.classes)
    return _stored_encoding(sketch)


def _stored_encoding(sketch: Sketch) -> FrameEncoding:
    try:
        return FrameEncoding.model_validate_json(sketch.metadata[FRAME_KEY])
    except ValidationError as error:
        raise RetainError("the sketch is damaged: its columns are invalid") from error
