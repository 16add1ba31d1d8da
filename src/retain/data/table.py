"""A user's own table as a data set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.data.dataset import Dataset
from retain.tables import Schema, read_table
from retain.tables.splitting import choose_test_rows, task_numbers
from retain.tables.target import Target, TaskType

Name = str | int  # the columns of a file without a header are numbered


@checked
def table(
    path: Path,
    target: Name,
    seed: int,
    task_column: Name | None = None,
    task: TaskType | None = None,
    drop: Sequence[Name] | Name = (),
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2,
) -> Dataset:
    """Encoded as `retain fit` would the first task, and `retain update` each later one."""
    source = read_table(path, str(target))
    left_out = [str(name) for name in ([drop] if isinstance(drop, Name) else drop)]
    try:
        predicted = Target.of(source, str(target), task)
    except RetainError as error:
        raise RetainError(str(error).replace("--task ", "data.task=")) from error
    source, task = predicted.labelled(source), predicted.task

    parts = np.zeros(len(source), np.int64)
    if task_column is not None:
        parts = task_numbers(source, str(task_column))
        left_out.append(str(task_column))
    is_test = choose_test_rows(source, left_out, parts, test_share, seed)

    schema = Schema.infer(source.take(~is_test & (parts == 0)), str(target), task, left_out)
    for part in range(1, parts.max() + 1):
        schema = schema.extended(source.take(~is_test & (parts == part)))
    schema = schema.with_labels_of(source)  # a rare class may occur only among the test rows

    rows = Rows(torch.from_numpy(schema.inputs(source)), torch.from_numpy(schema.targets(source)))
    test, tasks = torch.from_numpy(is_test), torch.from_numpy(parts)
    dataset = Dataset(
        rows[~test],
        rows[test],
        schema.classes,
        target_scale=schema.target_scale,
        class_names=list(schema.labels) or None,
    )
    if task_column is None:
        return dataset
    return replace(dataset, train_parts=tasks[~test], test_parts=tasks[test])
