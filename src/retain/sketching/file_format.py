"""A sketch as named tensors, which go into its own file, a model file or a checkpoint.

Format 2 added `privacy`, `metadata`, `checksum`, and a private class's `error` and `is_found`.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from retain.core.digests import named_digest
from retain.core.errors import RetainError
from retain.sketching.mixture import Mixture
from retain.sketching.storage import Tensors, read, require, total_bytes

if TYPE_CHECKING:
    from retain.sketching.sketch import Sketch

FORMAT_VERSION = 2


def encode(sketch: Sketch) -> Tensors:
    tensors = _head(sketch) | {
        f"{label}.{name}": tensor.clone()
        for label, mixture in sketch.mixtures.items()
        for name, tensor in mixture.stored.items()
    }
    if sketch.metadata:
        tensors["metadata"] = _as_tensor(json.dumps(dict(sketch.metadata)).encode())
    return tensors | {"checksum": _as_tensor(named_digest(tensors))}


def decode(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """The fields of the sketch."""
    rest = {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
    header = read(rest, "header", None).long().tolist()
    if header[0] > FORMAT_VERSION:
        raise RetainError("The sketch was written by a newer version of retain.")
    require(len(header) >= 3 and min(header[:2] + header[3:]) > 0, "its header is invalid")
    version, budget, labelled, *shape = header
    fields = {"shape": tuple(shape), "bytes_per_class": budget, "labelled": bool(labelled)}
    if version > 1:
        stated = rest.pop("checksum", torch.empty(0))
        require(stated.tolist() == list(named_digest(rest)), "its checksum is wrong")
        epsilon, unprotected = read(rest, "privacy", 2).tolist()
        require(min(epsilon, unprotected) >= 0, "its guarantee is invalid")
        fields |= {"epsilon": epsilon or None, "unprotected_rows": int(unprotected)}
        del rest["privacy"]
        if "metadata" in rest:
            fields["metadata"] = _metadata(rest.pop("metadata"))

    by_class: dict[int, Tensors] = {}
    for key in rest.keys() - {"header"}:
        label, _, name = key.partition(".")
        require(label.removeprefix("-").isdecimal(), f"{key!r} is unknown")
        by_class.setdefault(int(label), {})[name] = rest[key]
    require(bool(by_class), "it has no classes")
    mixtures = {label: Mixture(by_class[label]) for label in sorted(by_class)}
    widest = max(mixture.columns.width for mixture in mixtures.values())
    require(widest <= math.prod(shape), "a class is wider than its inputs")
    return fields | {"mixtures": mixtures}


def overhead_bytes(sketch: Sketch) -> int:
    """The size of all but the classes and the metadata."""
    return total_bytes(_head(sketch)) + hashlib.sha256().digest_size


def _head(sketch: Sketch) -> Tensors:
    header = [FORMAT_VERSION, sketch.bytes_per_class, sketch.labelled, *sketch.shape]
    privacy = [sketch.epsilon or 0, sketch.unprotected_rows]
    return {"header": torch.tensor(header), "privacy": torch.tensor(privacy, dtype=torch.float64)}


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _metadata(tensor: Tensor) -> dict[str, str]:
    try:
        metadata = json.loads(tensor.to(torch.uint8).numpy().tobytes())
    except (ValueError, RecursionError):
        metadata = None
    is_text = isinstance(metadata, dict) and all(isinstance(v, str) for v in metadata.values())
    require(is_text, "its metadata is invalid")
    return metadata
