"""Ways to cut a data set into tasks."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, InstanceOf, NonNegativeInt, PositiveFloat, PositiveInt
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
    first: PositiveInt | None = None,
    increment: PositiveInt | None = None,
    class_order: list[NonNegativeInt | str] | NonNegativeInt | None = None,
) -> Scenario:
    """One task after another: groups of classes, the data's own parts, or changes of the inputs.

    `kind` says what the network must tell. "class": every task's classes apart. "domain": only a
    class's place within its task. "task": the same, but it has a head for each task and is told
    which to use. None is "class" for groups of classes, and otherwise keeps the labels.

    `first` and `increment` count the classes of the first task and of each later one.
    `class_order` lists every class, by number or name, or is the seed of a random order.
    """
    plan = Plan(batch_size, steps, epochs, anneal=anneal)
    orders_classes = (first, increment, class_order) != (None, None, None)
    if by == "auto":
        by = "classes" if dataset.train_parts is None or orders_classes else "parts"
    if dataset.classes is None and (by == "classes" or kind not in (None, "domain")):
        raise RetainError("regression has no classes: it needs scenario.kind=domain and parts")
    if by == "classes":
        order = _class_order(dataset, class_order, seed if shuffle_classes else 0)
        groups = _class_groups(order, tasks, first, increment)
        stages = [
            Stage(_of_classes(dataset.train, group), plan, _of_classes(dataset.test, group))
            for group in groups
        ]
        scenario = _with_disjoint_classes(stages, groups, len(order), kind or "class")
    elif orders_classes:
        raise RetainError(f"scenario.first, increment and class_order do not apply to by={by}")
    elif by == "parts":
        scenario = _of_kind(_by_parts(dataset, plan), dataset.classes, kind)
    else:
        scenario = _of_kind(_by_transforms(dataset, plan, by, tasks, seed), dataset.classes, kind)
    if scenario.task_classes is None and dataset.classes is not None:
        scenario = replace(scenario, task_classes=_classes_by_task(scenario.stages))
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
    classes = None if dataset.classes is None else _classes_by_task(stages)
    return Scenario(stages, dataset.classes, is_stream=True, task_classes=classes)


def _class_order(dataset: Dataset, given: list[int | str] | int | None, seed: int) -> list[int]:
    classes = dataset.classes or 0
    if given is None:
        return (
            np.random.default_rng(seed).permutation(classes).tolist() if seed else [*range(classes)]
        )
    if isinstance(given, int):  # NumPy's legacy generator, for which papers quote their seeds
        return np.random.RandomState(given % 2**32).permutation(classes).tolist()
    numbers = {name: number for number, name in enumerate(dataset.class_names or [])}
    order = [numbers.get(each, each) if isinstance(each, str) else each for each in given]
    if unknown := [each for each in order if each not in range(classes)]:
        raise RetainError(
            f"scenario.class_order has {unknown[0]!r}, which is neither a class's name "
            f"nor a number from 0 to {classes - 1}"
        )
    if not len(order) == len(set(order)) == classes:
        raise RetainError(f"scenario.class_order must list each of the {classes} classes once")
    return list(map(int, order))


def _class_groups(
    order: list[int], tasks: int, first: int | None, increment: int | None
) -> list[list[int]]:
    """With an increment, the last task takes what is left; without, `tasks` share the classes."""
    classes, first = len(order), first or increment
    if first and first > classes:
        raise RetainError(f"a first task of {first} is more than the data's {classes} classes")
    if first and increment:
        return [order[a:b] for a, b in pairwise([0, *range(first, classes, increment), classes])]
    if not first:
        if tasks > classes:
            raise RetainError(f"scenario.tasks={tasks} is more than the data's {classes} classes")
        return [group.tolist() for group in np.array_split(order, tasks)]
    if not 0 < tasks - 1 <= classes - first:
        raise RetainError(
            f"scenario.first={first} leaves {classes - first} classes for the other "
            f"{tasks - 1} task(s); set scenario.increment or scenario.tasks"
        )
    return [order[:first], *_class_groups(order[first:], tasks - 1, None, None)]


def _of_classes(rows: Rows, classes: list[int]) -> Rows:
    return rows[torch.isin(rows.targets, torch.tensor(classes)).nonzero()[:, 0]]


def _classes_by_task(stages: list[Stage]) -> list[list[int]]:
    return [stage.train.targets.unique().tolist() for stage in stages]


def _with_disjoint_classes(
    stages: list[Stage], groups: list[list[int]], classes: int, kind: Kind
) -> Scenario:
    """A scenario of tasks that each have classes of their own, listed in `groups`."""
    if kind == "class":
        return Scenario(stages, classes, task_classes=groups)
    if min(map(len, groups)) < 2:
        raise RetainError(f"scenario.kind={kind} needs two classes in each task")
    heads, places = torch.full((2, classes), -1)
    for number, group in enumerate(groups):
        heads[group], places[group] = number, torch.arange(len(group))
        stages[number] = replace(stages[number], test=_of_classes(_test_of(stages[number]), group))
    if kind == "task":
        return Scenario(stages, classes, heads, task_classes=groups)
    stages = [_relabelled(stage, places) for stage in stages]
    return Scenario(stages, max(map(len, groups)), task_classes=groups)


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


def _of_kind(stages: list[Stage], classes: int | None, kind: Kind | None) -> Scenario:
    """A scenario of tasks that the data or a transform has defined."""
    if classes is None or kind is None:
        return Scenario(stages, classes)
    groups = _classes_by_task(stages)
    if sum(map(len, groups)) == len(set().union(*groups)):
        return _with_disjoint_classes(stages, groups, classes, kind)
    if kind == "domain" or (kind == "class" and any(group != groups[0] for group in groups)):
        return Scenario(stages, classes)
    # The labels do not tell the tasks apart, so each task gets a copy of the classes.
    stages = [_relabelled(s, n * classes + torch.arange(classes)) for n, s in enumerate(stages)]
    heads = torch.arange(len(stages)).repeat_interleave(classes) if kind == "task" else None
    return Scenario(stages, len(stages) * classes, heads)


def _relabelled(stage: Stage, labels: Tensor) -> Stage:
    train, test = (Rows(r.inputs, labels[r.targets]) for r in (stage.train, _test_of(stage)))
    return replace(stage, train=train, test=test)


def _test_of(stage: Stage) -> Rows:
    assert stage.test is not None
    return stage.test


def _permute(inputs: Tensor, order: Tensor) -> Tensor:
    return inputs.flatten(1)[:, order].view_as(inputs)


def _rotate(inputs: Tensor, degrees: float) -> Tensor:
    from torchvision.transforms.v2 import InterpolationMode, functional

    return functional.rotate(inputs, degrees, InterpolationMode.BILINEAR, fill=float(inputs.min()))
