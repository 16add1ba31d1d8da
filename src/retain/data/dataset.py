"""A data set, before a scenario cuts it into tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.core.rows import Rows, hold_out


@dataclass(frozen=True)
class Dataset:
    """`train_parts` numbers each row's task from 0, where the data itself says which is which.

    If only the training rows have parts, all tasks share the test set.
    Images may be uint8 [n, channels, height, width], where 255 stands for 1.
    """

    train: Rows
    test: Rows
    classes: int | None  # None for regression
    train_parts: Tensor | None = None
    test_parts: Tensor | None = None
    target_scale: float = 1.0  # what scaled targets were divided by, to report errors in units
    class_names: list[str] | None = None
    items: Sequence[Any] | None = None  # texts or images yet to be read; inputs are their numbers
    is_encoded: bool = False  # whether the inputs are a pretrained encoder's features

    def for_validation(self, share: float) -> "Dataset":
        """Replace the test set by training rows that are set aside, the same for every seed."""
        aside = hold_out(len(self.train), max(1, round(share * len(self.train))), seed=0)
        parts = self.train_parts
        return replace(
            self,
            train=self.train[~aside],
            test=self.train[aside],
            train_parts=None if parts is None else parts[~aside],
            test_parts=None if parts is None else parts[aside],
        )

    def with_items(self, items: Sequence[Any]) -> "Dataset":
        """Let `items` stand for the training rows and then the test rows."""
        train, test = torch.arange(len(items))[:, None].tensor_split([len(self.train)])
        train_rows, test_rows = Rows(train, self.train.targets), Rows(test, self.test.targets)
        return replace(self, train=train_rows, test=test_rows, items=items)

    def with_inputs(self, inputs: Tensor) -> "Dataset":
        """Put one row of `inputs` in the place of each item."""
        train, test = (Rows(inputs[r.inputs[:, 0]], r.targets) for r in (self.train, self.test))
        return replace(self, train=train, test=test, items=None)


def labelled_items(
    items: Sequence[Any],
    labels: Tensor,
    is_test: Tensor,
    class_names: list[str],
    classes: int | None = None,
    per_class: int | None = None,
) -> Dataset:
    """Only the first `classes`, if given, and the first `per_class` training rows of each."""
    if classes is not None and classes > len(class_names):
        raise RetainError(f"data.classes={classes} is more than the data's {len(class_names)}")
    names = class_names[:classes]
    if len(names) < 2:
        raise RetainError(f"the data needs two classes or more, and has only {names[0]!r}")
    is_kept = labels < len(names)
    for label, name in enumerate(names):
        own = ((labels == label) & ~is_test).nonzero()[:, 0]
        if not len(own):
            raise RetainError(f"the class {name!r} has no training rows")
        is_kept[own[per_class or len(own) :]] = False
    labels, is_test = labels[is_kept], is_test[is_kept]
    if not is_test.any():
        raise RetainError("the data has too few distinct rows to both train and test on")
    rows = Rows(torch.arange(len(labels))[:, None], labels)
    kept = [items[row] for row in is_kept.nonzero()[:, 0].tolist()]
    return Dataset(rows[~is_test], rows[is_test], len(names), class_names=names, items=kept)


def draw_test_rows(labels: Tensor, share: float, seed: int) -> Tensor:
    """A mask of `share` of each class: at least one of its rows, but never the only one."""
    generator = torch.Generator().manual_seed(seed)
    is_test = torch.zeros(len(labels), dtype=torch.bool)
    for label in labels.unique():
        own = (labels == label).nonzero()[:, 0]
        count = min(len(own) - 1, max(1, round(share * len(own))))
        is_test[own[torch.randperm(len(own), generator=generator)[:count]]] = True
    return is_test
