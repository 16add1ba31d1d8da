"""Stored rows, at one byte a value where that loses nothing, as for images."""

from collections.abc import Iterator

import torch
from torch import Tensor

_SAMPLE = 65536  # values of a channel from which its grey levels are found
_FEWEST_LEVELS = 32  # of an 8-bit image; coarser values are counts or flags


def pack(inputs: Tensor) -> dict[str, Tensor]:
    """`inputs` as they are, or as bytes with the `scale` [low, step] that restores them."""
    candidates = (_as_bytes(inputs, scale) for scale in _scales(inputs))
    return next(filter(None, candidates), None) or {"inputs": inputs.clone()}


def unpack(kept: dict[str, Tensor], index: Tensor | None = None) -> Tensor:
    inputs = kept["inputs"]
    if index is not None:
        inputs = inputs.index_select(0, index.to(inputs.device))
    if "scale" not in kept:
        return inputs
    low, step = kept["scale"]
    return torch.addcmul(low, inputs.float(), step)


def packed_with(kept: dict[str, Tensor], inputs: Tensor) -> dict[str, Tensor]:
    """The rows in `kept`, if any, followed by `inputs`."""
    if "scale" in kept and (packed := _as_bytes(inputs, kept["scale"])):
        return packed | {"inputs": torch.cat([kept["inputs"], packed["inputs"]])}
    return pack(torch.cat([unpack(kept), inputs]) if kept else inputs)


def _as_bytes(inputs: Tensor, scale: Tensor) -> dict[str, Tensor] | None:
    low, step = scale
    levels = (inputs - low).div_(step)
    codes = levels.round().clamp_(0, 255)
    is_exact = (levels.sub_(codes).abs_() <= 1e-3).all()
    return {"inputs": codes.to(torch.uint8), "scale": scale} if is_exact else None


def _scales(inputs: Tensor) -> Iterator[Tensor]:
    """Those of pixels / 255, of pixels stretched over any range, and of normalised channels."""
    low, high = torch.aminmax(inputs)
    if high > 0.5 / 255:  # or small numbers would pass for black
        yield inputs.new_tensor([0, 1 / 255])
    yield torch.stack([low, (high - low).clamp_min(1e-12) / 255])
    if inputs.ndim == 4:
        yield torch.stack([_scale_of(channel) for channel in inputs.unbind(1)], 1)[..., None, None]


def _scale_of(channel: Tensor) -> Tensor:
    """A channel need not reach black or white, so the step comes from its closest two values."""
    low, high = torch.aminmax(channel)
    span = (high - low).clamp_min(1e-12)
    gaps = channel.flatten()[:_SAMPLE].unique().diff() / span
    steps = (1 / gaps[gaps > 1 / 512]).round()  # smaller gaps are rounding errors
    count = int(steps.max()) if len(steps) else 0
    return torch.stack([low, span / (count if count >= _FEWEST_LEVELS else 255)])
