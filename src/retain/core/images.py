"""Images that stay bytes until a step needs them."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from retain.core.rows import Rows


class ImageRows(Rows):
    """Holds uint8 `pixels`, and gives them from 0 to 1 as `inputs`.

    Index first and read `inputs` last, so that only the rows in use become floats.
    """

    pixels: Tensor

    def __init__(self, pixels: Tensor, targets: Tensor) -> None:
        vars(self).update(pixels=pixels, targets=targets)  # Rows is frozen

    @cached_property
    def inputs(self) -> Tensor:
        return self.pixels.float().div_(255)

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: Tensor | slice) -> Rows:
        return decoded(Rows(self.pixels, self.targets)[index])

    def to(self, device: torch.device) -> Rows:
        return ImageRows(self.pixels.to(device), self.targets.to(device))


def decoded(rows: Rows) -> Rows:
    """Rows with float `inputs`, from rows that may be uint8 images."""
    return ImageRows(rows.inputs, rows.targets) if rows.inputs.dtype == torch.uint8 else rows
