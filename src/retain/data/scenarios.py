"""Ways to cut a data set into tasks."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, InstanceOf, PositiveFloat, PositiveInt
from torch import Tensor

from retain.core.checks import checked
from retain.core.errors import RetainError
from retain.core.rows import Rows
from retain.data.dataset import Dataset
from retain.training.scenario import Scenario
from retain.training.schedule import Plan, Stage

Kind = Literal["class", "domain", "task"]


@checked
def task_sequence(
    dataset: InstanceOf[Dataset],
    seed: int,
    by: Literal["auto", "classes", "parts", "permutation", "rotation"] = "auto",
    tasks: PositiveInt = 2,
    kind: Kind | None = None,
    shuffle_classes: bool = False,
    equal_tasks: bool = False,
    batch_size: PositiveInt | None = 64,
    steps: PositiveInt | None = 1000,
    epochs: PositiveInt | None = None,
    anneal: bool = False,
) -> Scenario:
    """One task after another: groups of classes, the data's own parts, or changes of the inputs.

    `kind` says what the network must tell. "class": every task's classes apart. "domain": only a
    class's place within its task. "task": the same, but it has a head for each task and is told
    which to use. None is "class" for groups of classes and "domain" otherwise.
    """
    plan = Plan(batch_size, steps, epochs, anneal=anneal)
    if by == "auto":
        by = "classes" if dataset.train_parts is None else "parts"
    kind = kind or ("class" if by == "classes" else "domain")
    if dataset.classes is None and (by == "classes" or kind != "domain"):
        raise RetainError("regression has no classes: it needs scenario.kind=domain and parts")
    if by == "classes":
        scenario = _by_classes(dataset, plan, tasks, kind, seed if shuffle_classes else 0)
    elif by == "parts":
        scenario = _of_kind(_by_parts(dataset, plan), dataset.classes, kind)
    else:
        scenario = _of_kind(_by_transforms(dataset, plan, by, tasks, seed), dataset.classes, kind)
    return replace(scenario, equal_tasks=equal_tasks)


@checked
def stream(
    dataset: InstanceOf[Dataset],
    seed: int,
    initial_rows: PositiveInt | None = None,
    initial_epochs: PositiveInt = 100,
    initial_batch_size: PositiveInt | None = 32,
    initial_lr: PositiveFloat | None = None,
    batch_size: PositiveInt = 1,
    length: PositiveInt | None = None,
    order: Literal["given", "shuffled", "class"] = "given",
    kind: Literal["domain"] | None = None,
    average: Annotated[float, Field(gt=0, lt=1)] | None = None,
) -> Scenario:
    """An initial set, then one pass over the other rows; a `length` past their number loops.

    The initial set is the first `initial_rows`; None takes the data's first part, or a sixth.
    `average` is the decay, a step, of a moving average of the weights that the stream serves.
    """
    train, parts = dataset.train, dataset.train_parts
    if parts is not None:
        train = train[parts.argsort(stable=True)]
    initial_rows = initial_rows or (len(train) // 6 if parts is None else int((parts == 0).sum()))
    if initial_rows >= len(train):
        raise RetainError(
            f"scenario.initial_rows={initial_rows} leaves none of the {len(train)} rows to stream"
        )
    later = train[initial_rows:]
    if order == "shuffled":
        later = later[torch.randperm(len(later), generator=torch.Generator().manual_seed(seed))]
    later = later[:length]
    if order == "class":
        later = later[later.targets.reshape(len(later), -1)[:, 0].argsort(stable=True)]
    initial_plan = Plan(initial_batch_size, epochs=initial_epochs, lr=initial_lr)
    if length is not None and length > len(later):
        plan = Plan(batch_size, steps=max(1, length // batch_size), shuffle=False)
    else:
        plan = Plan(batch_size, epochs=1, shuffle=False)
    stages = [
        Stage(train[:initial_rows], initial_plan, dataset.test),
        Stage(later, replace(plan, average=average), dataset.test),
    ]
    return Scenario(stages, dataset.classes, is_stream=True)


def _by_classes(dataset: Dataset, plan: Plan, tasks: int, kind: Kind, seed: int) -> Scenario:
    classes = dataset.classes or 0
    if tasks > classes:
        raise RetainError(f"scenario.tasks={tasks} is more than the data's {classes} classes")
    if kind != "class" and classes < 2 * tasks:
        raise RetainError(
            f"scenario.kind={kind} needs two classes in each task, "
            f"so at most scenario.tasks={classes // 2}"
        )
    order = np.random.default_rng(seed).permutation(classes) if seed else np.arange(classes)
    groups = torch.from_numpy(order).tensor_split(tasks)
    heads, places = torch.empty(2, classes, dtype=torch.int64)
    for number, group in enumerate(groups):
        heads[group], places[group] = number, torch.arange(len(group))

    def select(rows: Rows, number: int) -> Rows:
        rows = rows[(heads[rows.targets] == number).nonzero()[:, 0]]
        return Rows(rows.inputs, places[rows.targets]) if kind == "domain" else rows

    stages = [Stage(select(dataset.train, n), plan, select(dataset.test, n)) for n in range(tasks)]
    outputs = len(groups[0]) if kind == "domain" else classes
    return Scenario(stages, outputs, heads if kind == "task" else None)


def _by_parts(dataset: Dataset, plan: Plan) -> list[Stage]:
    parts, test_parts = dataset.train_parts, dataset.test_parts
    if parts is None:
        raise RetainError("scenario.by=parts needs data that says which task each row is in")
    return [
        Stage(
            dataset.train[parts == part],
            plan,
            dataset.test if test_parts is None else dataset.test[test_parts == part],
        )
        for part in parts.unique()
    ]


def _by_transforms(dataset: Dataset, plan: Plan, by: str, tasks: int, seed: int) -> list[Stage]:
    """The first task has the inputs as they are; each later one permutes or rotates them."""
    train, test, row = dataset.train, dataset.test, dataset.train.inputs[0]
    if by == "rotation" and row.ndim != 3:
        raise RetainError("scenario.by=rotation needs images")
    stages, generator = [Stage(train, plan, test)], torch.Generator().manual_seed(seed)
    for number in range(1, tasks):
        transform = partial(_rotate, degrees=180 * number / tasks)
        if by == "permutation":
            transform = partial(_permute, order=torch.randperm(row.numel(), generator=generator))
        stages.append(Stage(train, plan, Rows(transform(test.inputs), test.targets), transform))
    return stages


def _of_kind(stages: list[Stage], classes: int | None, kind: Kind) -> Scenario:
    """The tasks share their outputs under "domain"; otherwise each gets a copy of the classes."""
    if classes is None or kind == "domain":
        return Scenario(stages, classes)
    for number, stage in enumerate(stages):
        assert stage.test is not None
        train, test = (
            Rows(r.inputs, r.targets + number * classes) for r in (stage.train, stage.test)
        )
        stages[number] = replace(stage, train=train, test=test)
    heads = torch.arange(len(stages)).repeat_interleave(classes) if kind == "task" else None
    return Scenario(stages, len(stages) * classes, heads)


def _permute(inputs: Tensor, order: Tensor) -> Tensor:
    return inputs.flatten(1)[:, order].view_as(inputs)


def _rotate(inputs: Tensor, degrees: float) -> Tensor:
    from torchvision.transforms.v2 import InterpolationMode, functional

    return functional.rotate(inputs, degrees, InterpolationMode.BILINEAR, fill=float(inputs.min()))
