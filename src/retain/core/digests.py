"""Digests of tensors. Stored files hold these, so none may ever change."""

import hashlib
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor


def tensor_digest(tensors: Iterable[Tensor]) -> str:
    """Of the values alone, in order."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(_bytes_of(tensor))
    return digest.hexdigest()


def named_digest(tensors: Mapping[str, Tensor], prefix: bytes = b"") -> bytes:
    """Of `prefix`, and every name, type, shape and value."""
    digest = hashlib.sha256(prefix)
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(_bytes_of(tensor))
    return digest.digest()


def fingerprint(weights: Iterable[Tensor]) -> str:
    """The same on any device, and for any names or order that a library gives the weights."""
    floats = (_bytes_of(each.float()) for each in weights if each.is_floating_point())
    digests = sorted(hashlib.sha256(values).digest() for values in floats)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def _bytes_of(tensor: Tensor) -> memoryview | bytes:
    if not tensor.numel():
        return b""
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
