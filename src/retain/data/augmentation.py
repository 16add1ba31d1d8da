"""Random changes of training inputs. Each takes a batch, and draws anew for every row."""

from collections.abc import Callable

import torch
from pydantic import NonNegativeInt
from torch import Tensor

from retain.core.checks import checked
from retain.core.errors import RetainError


class CropFlip:
    """Pad with zeros, crop back to size at a random place, and mirror half of the images."""

    @checked
    def __init__(self, padding: NonNegativeInt = 4, flip: bool = True) -> None:
        self.padding, self.flip = padding, flip

    def __call__(self, images: Tensor) -> Tensor:
        if images.ndim != 4:
            raise RetainError(f"augment needs images, but a row has shape {list(images.shape[1:])}")
        count, _, height, width = images.shape
        padded = torch.nn.functional.pad(images, [self.padding] * 4)
        crops = padded.unfold(2, height, 1).unfold(3, width, 1)  # a view of every possible crop
        top, left = torch.randint(2 * self.padding + 1, (2, count))
        images = crops[torch.arange(count), :, top, left]
        if self.flip:
            mirrored = torch.rand(count) < 0.5
            images[mirrored] = images[mirrored].flip(-1)
        return images


class EachRow:
    """Applies a transform of one input, such as torchvision's, to the rows of a batch in turn."""

    @checked
    def __init__(self, transform: Callable[[Tensor], Tensor]) -> None:
        self.transform = transform

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.stack([self.transform(row) for row in inputs.clone()])  # it may work in place
