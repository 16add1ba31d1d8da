"""Low-precision storage, and checked reading of stored tensors."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from retain.core.errors import RetainError

Tensors = dict[str, Tensor]


def quantised_bytes(length: int, bits: int) -> int:
    """The stored size of one vector, with its scale."""
    return (length * bits + 7) // 8 + 4


def quantise(name: str, vectors: Tensor, bits: int) -> Tensors:
    """Round each vector along the last axis to 8 or 4 bits. Zero stays exactly zero."""
    largest = 2 ** (bits - 1) - 1
    scale = vectors.abs().amax(-1, keepdim=True).float() / largest
    codes = (vectors / scale.clamp_min(1e-30)).round().clamp(-largest, largest)
    if bits == 8:
        return {name: codes.to(torch.int8), f"{name}_scale": scale}
    nibbles = torch.nn.functional.pad(codes + 8, (0, codes.shape[-1] % 2)).to(torch.uint8)
    return {name: nibbles[..., ::2] * 16 + nibbles[..., 1::2], f"{name}_scale": scale}


def dequantise(stored: Mapping[str, Tensor], name: str, *shape: int | None) -> Tensor:
    """Undo `quantise`. The last size must be given; int8 means 8 bits and uint8 means 4."""
    length = shape[-1]
    assert length is not None
    if name in stored and stored[name].dtype == torch.uint8:
        pairs = read(stored, name, *shape[:-1], (length + 1) // 2)
        codes = torch.stack([pairs // 16, pairs % 16], -1).flatten(-2)[..., :length].float() - 8
    else:
        codes = read(stored, name, *shape).float()
    return codes * read(stored, f"{name}_scale", *codes.shape[:-1], 1).float()


def read(stored: Mapping[str, Tensor], name: str, *shape: int | None) -> Tensor:
    """A stored tensor that is finite, not empty and of this shape (None is any size)."""
    require(name in stored, f"'{name}' is missing")
    tensor = stored[name]
    fits = tensor.ndim == len(shape) and all(
        size > 0 and wanted in (None, size)
        for size, wanted in zip(tensor.shape, shape, strict=True)
    )
    require(fits, f"'{name}' has the wrong shape, {list(tensor.shape)}")
    if tensor.is_floating_point():  # in float64, finite values have a finite sum
        require(math.isfinite(tensor.sum(dtype=torch.float64)), f"'{name}' is not finite")
    return tensor


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise RetainError(f"The sketch is damaged: {problem}.")


def total_bytes(stored: Mapping[str, Tensor]) -> int:
    return sum(tensor.nbytes for tensor in stored.values())
