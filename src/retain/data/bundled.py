"""Small data sets that need no download."""

from importlib.resources import files
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt

from retain.core.checks import checked
from retain.core.rows import Rows
from retain.data.dataset import Dataset


def digits() -> Dataset:
    """scikit-learn's 1,797 digits of 8×8 pixels. Every fourth of each class is a test row."""
    from sklearn.datasets import load_digits

    data = load_digits()
    rows = Rows(torch.tensor(data.images[:, None] / 16).float(), torch.tensor(data.target).long())
    place_in_class = torch.nn.functional.one_hot(rows.targets).cumsum(0)
    is_test = place_in_class.gather(1, rows.targets[:, None])[:, 0] % 4 == 0
    return Dataset(rows[~is_test], rows[is_test], classes=10)


def diabetes() -> Dataset:
    """Regression: scikit-learn's 442 patients, one sex and then the other, standardised."""
    from sklearn.datasets import load_diabetes

    inputs, targets = load_diabetes(return_X_y=True, scaled=False)
    table = torch.tensor(np.column_stack([inputs, targets])).float()
    is_test = torch.arange(len(table)) % 4 == 3
    parts = (table[:, 1] == 2).long()
    table = (table - table[~is_test].mean(0)) / table[~is_test].std(0)
    rows = Rows(table[:, :-1], table[:, -1:])
    return Dataset(rows[~is_test], rows[is_test], None, parts[~is_test], parts[is_test])


@checked
def ionosphere(split: Literal["classic", "worded"] = "classic") -> Dataset:
    """351 radar returns (Sigillito, Wing, Hutton and Baker, 1989; UCI, CC BY 4.0). 1 is good.

    The old rows are the first 100. `classic` takes the next 100 as new and tests on the last 151;
    `worded` follows the paper's text: the last 100 are new and the middle 151 are the test.
    """
    lines = files("retain.data").joinpath("ionosphere.csv").read_text().splitlines()[1:]
    table = np.loadtxt(lines, delimiter=",", converters={34: lambda name: name == "good"})
    rows = Rows(torch.tensor(table[:, :34]).float(), torch.tensor(table[:, 34]).long())
    number = torch.arange(len(rows))
    is_test = number >= 200 if split == "classic" else (number >= 100) & (number < 251)
    return Dataset(rows[~is_test], rows[is_test], 2, (number[~is_test] >= 100).long())


@checked
def gaussians(
    seed: int,
    old_rows: PositiveInt = 2000,
    new_rows: PositiveInt = 2000,
    test_rows: PositiveInt = 5000,
    regression: bool = False,
) -> Dataset:
    """Two unit Gaussians at ±(1, 1), then at ±(−1, 1), as in §4.1 of the first paper.

    With `regression` the targets are the values ±1, not two classes.
    """
    generator = torch.Generator().manual_seed(seed)
    centres = torch.tensor([[1.0, 1.0], [-1.0, 1.0]])

    def draw(*counts: int) -> tuple[Rows, torch.Tensor]:
        parts = torch.repeat_interleave(torch.tensor(counts))
        labels = torch.arange(len(parts)) % 2
        signs = 2.0 * labels[:, None] - 1
        inputs = signs * centres[parts] + torch.randn(len(parts), 2, generator=generator)
        return Rows(inputs, signs if regression else labels), parts

    (train, train_parts), (test, test_parts) = draw(old_rows, new_rows), draw(test_rows, test_rows)
    return Dataset(train, test, None if regression else 2, train_parts, test_parts)
