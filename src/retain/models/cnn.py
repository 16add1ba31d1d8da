"""A small convolutional network for images."""

from collections.abc import Sequence

from pydantic import PositiveInt
from torch import nn

from retain.core.checks import checked
from retain.core.errors import RetainError


@checked
def small_cnn(
    input_shape: Sequence[PositiveInt],
    outputs: PositiveInt,
    channels: Sequence[PositiveInt] = (16, 32),
    hidden: Sequence[PositiveInt] = (64,),
    batch_norm: bool = False,
) -> nn.Sequential:
    """A 3×3 convolution and 2×2 pooling for each of `channels`, then fully connected layers."""
    if len(input_shape) != 3:
        raise RetainError(f"model=cnn needs images, but a row has the shape {list(input_shape)}")
    depth, height, width = input_shape
    layers: list[nn.Module] = []
    for count in channels:
        layers.append(nn.Conv2d(depth, count, 3, padding=1))
        if batch_norm:
            layers.append(nn.BatchNorm2d(count))
        layers += [nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
        depth, height, width = count, (height + 1) // 2, (width + 1) // 2
    layers.append(nn.Flatten())
    features = depth * height * width
    for count in hidden:
        layers += [nn.Linear(features, count), nn.ReLU()]
        features = count
    return nn.Sequential(*layers, nn.Linear(features, outputs))
