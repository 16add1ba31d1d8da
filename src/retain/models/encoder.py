"""What every pretrained encoder does: turn texts or images into rows of features."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from tqdm import tqdm

from retain.core.digests import fingerprint
from retain.core.errors import RetainError

Kind = Literal["text", "image"]


def encoder_device(accelerator: str) -> str:
    """A pretrained encoder is always large enough to gain from a GPU."""
    return "cuda" if accelerator != "cpu" and torch.cuda.is_available() else "cpu"


def unit_scale(features: Tensor) -> Tensor:
    """Each row to a mean square of 1, so that one learning rate suits every encoder."""
    return nn.functional.normalize(features).mul_(features.shape[1] ** 0.5)


class Encoder(nn.Module):
    """A network without its head, and the preparation of its inputs."""

    kind: Kind
    width: int  # features a row

    def __init__(self, name: str, network: nn.Module) -> None:
        super().__init__()
        self.name = name
        self.network = network
        self.eval()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def preparation(self) -> Any:
        """All besides the weights that decides the features, as JSON's types."""
        raise NotImplementedError

    def batches(self, items: Sequence[Any]) -> Iterator[tuple[Iterable[int], Tensor]]:
        """Row numbers with their features, in whichever order is fastest."""
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        """The same for a copy in any folder, and for any names that a library gives the weights."""
        parts = [fingerprint(self.state_dict().values()), self.preparation()]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    @torch.no_grad()
    def encode(self, items: Sequence[Any], progress: bool = True) -> Tensor:
        """Float32 [n, width] on the CPU. Beyond these, only one batch is in memory at a time."""
        features = torch.empty(len(items), self.width)
        hidden = None if progress else True  # None shows the bar on a terminal only
        with tqdm(
            total=len(items), desc="encoding", unit=f" {self.kind}s", leave=False, disable=hidden
        ) as bar:
            for rows, batch in self.batches(items):
                if not batch.isfinite().all():
                    raise RetainError(f"the encoder {self.name} gives features that are not finite")
                features[list(rows)] = batch.float().cpu()
                bar.update(len(batch))
        return features
