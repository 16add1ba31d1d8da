"""Deciding what is to be predicted: classes or a value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, cast, get_args

import numpy as np

from retain.core.errors import RetainError
from retain.tables.columns import varies
from retain.tables.kinds import is_mostly
from retain.tables.labels import Labels, label_key, natural_order, read_labels
from retain.tables.limits import MAX_CLASSES, require_at_most
from retain.tables.numerals import read_numbers, require_numbers
from retain.tables.table import Table, quoted

TaskType = Literal["classification", "regression"]
_MOST_LIKELY_CLASSES = 20
_NO_AND_YES = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))


def lacks_target(table: Table, name: str, task: TaskType) -> np.ndarray:
    if task == "regression":
        return np.isnan(require_numbers(table, name))
    return read_labels(table, name).codes < 0


def rows_with_target(table: Table, name: str, task: TaskType) -> Table:
    missing = lacks_target(table, name, task)
    if missing.all():
        raise RetainError(f"{table.path}: no row has a value for {quoted(name)}")
    return table.take(~missing) if missing.any() else table


def choose_task(table: Table, name: str, asked: str | None) -> TaskType:
    if asked in get_args(TaskType):
        return cast(TaskType, asked)
    if asked is not None:
        raise RetainError(f"the task is classification or regression, not {quoted(asked)}")

    reading = read_numbers(table, name)
    if not is_mostly(table, name, reading) or np.isnan(reading.values).all():
        counts = read_labels(table, name).counts
        if len(counts) > max(_MOST_LIKELY_CLASSES, counts.sum() / 2):
            raise RetainError(
                f"{table.path}: the target {quoted(name)} is text that differs on most rows: "
                "choose another column, or give --task classification"
            )
        return "classification"
    values = require_numbers(table, name)
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > _MOST_LIKELY_CLASSES or not np.array_equal(distinct, distinct.round()):
        return "regression"
    if len(distinct) > 2:
        raise RetainError(
            f"{table.path}: the target {quoted(name)} has {len(distinct)} distinct whole numbers, "
            "which could be classes or amounts: give --task classification or --task regression"
        )
    return "classification"


def centre_and_scale(table: Table, name: str) -> tuple[float, float]:
    values = require_numbers(table, name)
    centre = float(values.mean())
    if varies(values.min(), values.max()):
        return centre, float(values.std())
    return centre, max(abs(centre), 1.0)


def labels_like(known: Sequence[str], table: Table, name: str) -> Labels:
    """The target's labels, with a yes and a no respelled as the `known` labels have them."""
    labels = read_labels(table, name)
    ours, theirs = (_pair_holding(keys) for keys in (list(map(label_key, known)), labels.keys))
    if ours and theirs and ours != theirs:
        keys = [ours[theirs.index(key)] for key in labels.keys]
        return replace(labels, keys=keys, spellings=keys)
    return labels


def _pair_holding(keys: Sequence[str]) -> tuple[str, str] | None:
    return next((pair for pair in _NO_AND_YES if keys and set(keys) <= set(pair)), None)


def with_new_labels(known: Sequence[str], table: Table, name: str) -> tuple[str, ...]:
    labels = labels_like(known, table, name)
    spellings = dict(zip(labels.keys, labels.spellings, strict=True))
    new = sorted(spellings.keys() - set(map(label_key, known)), key=natural_order)
    require_at_most(table.path, len(known) + len(new), MAX_CLASSES, "classes")
    return (*known, *(spellings[key] for key in new))
