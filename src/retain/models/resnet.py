"""torchvision's ResNet-18, fitted to the data's images."""

from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveInt
from torch import nn

from retain.core.checks import checked
from retain.core.errors import RetainError

_LARGEST_SMALL_SIDE = 64


@checked
def resnet18(
    input_shape: Sequence[PositiveInt],
    outputs: PositiveInt,
    stem: Literal["auto", "cifar", "imagenet"] = "auto",
) -> nn.Module:
    """Untrained. The "cifar" stem is one 3×3 convolution; "imagenet" shrinks each side by 4."""
    from torchvision import models

    if len(input_shape) != 3:
        raise RetainError(f"model=resnet18 needs images, but a row has shape {list(input_shape)}")
    channels, *sides = input_shape
    model = models.resnet18(num_classes=outputs)
    if stem == "cifar" or (stem == "auto" and max(sides) <= _LARGEST_SMALL_SIDE):
        model.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        model.maxpool = nn.Identity()
    elif channels != 3:
        model.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    return model
