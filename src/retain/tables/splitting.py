"""Cutting one table into tasks, and into training and test rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from retain.core.errors import RetainError
from retain.tables.columns import Column
from retain.tables.kinds import kind_of, kind_of_cells
from retain.tables.labels import read_labels
from retain.tables.limits import MAX_TASKS, require_at_most
from retain.tables.table import Table, quoted


def task_numbers(table: Table, name: str) -> np.ndarray:
    """Each row's task. Numbers and dates go by size, and text by its first row."""
    values = _comparable(table, name)
    table.refuse(name, np.isnan(values), "names no task: fill it or delete the row")
    distinct, numbers = np.unique(values, return_inverse=True)
    require_at_most(table.path, len(distinct), MAX_TASKS, f"tasks in {quoted(name)}")
    if len(distinct) < 2:
        raise RetainError(f"{table.path}: {quoted(name)} has one value, so it gives only one task")
    return numbers


def choose_test_rows(
    table: Table, left_out: Sequence[str], tasks: np.ndarray, share: float, seed: int
) -> np.ndarray:
    """A mask of `share` of each task's distinct rows. Copies of a row all go the same way."""
    ignored = {table.find(name) for name in left_out}
    groups = np.zeros(len(table), np.int64)
    for name in table.names:
        if name not in ignored and kind_of(table, name) != "identifier":
            codes, distinct = pd.factorize(_comparable(table, name), use_na_sentinel=False)
            groups = pd.factorize(groups * len(distinct) + codes)[0]

    task_of_group = tasks[np.unique(groups, return_index=True)[1]]
    generator = np.random.default_rng(seed)
    is_test = np.zeros(len(task_of_group), bool)
    for task in np.unique(task_of_group):
        own = generator.permutation(np.flatnonzero(task_of_group == task))
        is_test[own[: min(len(own) - 1, max(1, round(share * len(own))))]] = True
    is_test = is_test[groups]

    test_rows = np.bincount(tasks, is_test)
    too_small = (test_rows == 0) | (test_rows == np.bincount(tasks))
    if too_small.any():
        line = table.line(int(too_small[tasks].argmax()))
        raise RetainError(
            f"{table.path}, {line}: its task has too few distinct rows to both train and test on"
        )
    return is_test


def _comparable(table: Table, name: str) -> np.ndarray:
    """A number for each cell, which is the same for cells that mean the same; NaN if missing."""
    kind = kind_of_cells(table, name)
    if kind in ("number", "date"):
        return Column(name=name, kind=kind).values(table)
    codes = read_labels(table, name).codes
    return np.where(codes < 0, np.nan, pd.factorize(codes)[0])
