"""A data set, before a scenario cuts it into tasks."""

from dataclasses import dataclass

from torch import Tensor

from retain.core.rows import Rows, hold_out


@dataclass(frozen=True)
class Dataset:
    """`train_parts` numbers each row's task from 0, where the data itself says which is which.

    If only the training rows have parts, all tasks share the test set.
    """

    train: Rows
    test: Rows
    classes: int | None  # None for regression
    train_parts: Tensor | None = None
    test_parts: Tensor | None = None
    target_scale: float = 1.0  # what scaled targets were divided by, to report errors in units

    def for_validation(self, share: float) -> "Dataset":
        """Replace the test set by training rows that are set aside, the same for every seed."""
        aside = hold_out(len(self.train), max(1, round(share * len(self.train))), seed=0)
        parts = self.train_parts
        return Dataset(
            self.train[~aside],
            self.train[aside],
            self.classes,
            None if parts is None else parts[~aside],
            None if parts is None else parts[aside],
            self.target_scale,
        )
