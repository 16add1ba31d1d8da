"""Stored rows, at one byte a value where that loses nothing, as for images."""

import torch
from torch import Tensor


def pack(inputs: Tensor) -> dict[str, Tensor]:
    low, high = torch.aminmax(inputs)
    step = (high - low).clamp_min(1e-12) / 255
    codes = ((inputs - low) / step).round_()
    if (codes * step + low - inputs).abs_().max() > 1e-3 * step:
        return {"inputs": inputs.clone()}
    return {"inputs": codes.to(torch.uint8), "scale": torch.stack([low, step])}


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
    return pack(torch.cat([unpack(kept), inputs]) if kept else inputs)
