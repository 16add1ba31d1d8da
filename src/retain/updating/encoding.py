"""From a caller's batches to float rows: through the model's encoder, if it has one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from retain.core.errors import RetainError, one_line
from retain.core.networks import evaluating, has_bfloat16
from retain.models.calling import call
from retain.models.cut import Cut, find_cut
from retain.sketching import Sketch
from retain.updating.batches import Batch, count_rows, joined, padding_of, read_batches

_PROBE_ROWS = 4
_MOST_SKETCHED_VALUES = 4096  # in a row; larger inputs are sketched as features
_ENCODER_LAYERS = (nn.modules.conv._ConvNd, nn.RNNBase, nn.MultiheadAttention)
_WORTH_BFLOAT16 = 10**6  # weights
_SORTED_TEXTS, _BATCH_TOKENS = 4096, 512
_MODEL_ERRORS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError)


class Encoding:
    """Decides on the cut from the first rows that it reads. Without a cut, rows pass as they are.

    A sketch fixes the cut to its own. Otherwise `layer` does, where "" means no cut.
    """

    def __init__(
        self, model: nn.Module | None, layer: str | None = None, sketch: Sketch | None = None
    ) -> None:
        self.model = model
        self.layer, self.sketch = layer, sketch
        if sketch is not None:
            self.layer = sketch.metadata.get("layer", "")
            if layer not in (None, self.layer):
                raise RetainError(f"the sketch was made at layer={self.layer!r}, not {layer!r}")
        self.cut: Cut | None = None
        self.metadata: dict[str, str] = {}  # by which a sketch knows its encoder
        self.probe: Batch | None = None  # the first few rows, as they were given
        self._takes_integers = False

    def rows(self, data: Any, targets: Any) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Float32 inputs or features, with their targets, a batch at a time."""
        batches = read_batches(data, targets, self.model)
        if (first := next(batches, None)) is None:
            raise RetainError("the Dataset has no rows")
        if self.probe is None:
            self._decide(first[torch.arange(_PROBE_ROWS) % len(first)])
        batches = map(self._typed, chain([first], batches))
        if self.cut is None:
            yield from ((batch.tensors[0], batch.targets) for batch in batches)
            return
        # Only for transformers is it known that the mask makes padding count for nothing.
        is_text = isinstance(first.inputs, dict) and "attention_mask" in first.inputs
        is_text = is_text and hasattr(self.model, "config")
        with tqdm(total=count_rows(data), desc="encoding", leave=False, disable=None) as bar:
            for batch in self._blocks(batches) if is_text else batches:
                features = self._sorted_by_length(batch) if is_text else self._features(batch)
                yield features, batch.targets
                bar.update(len(batch))

    @torch.no_grad()
    def probe_outputs(self, scale: float = 1.0) -> Tensor:
        """The whole model's outputs on the first few rows."""
        assert self.model is not None and self.probe is not None
        inputs = self._typed(self.probe).inputs
        if scale != 1 and isinstance(inputs, Tensor):
            inputs = inputs * scale
        with evaluating(self.model), _refusing(self.probe):
            return call(self.model, inputs).float()

    def _decide(self, probe: Batch) -> None:
        self.probe, model = probe, self.model
        is_tensor = isinstance(probe.inputs, Tensor)
        if model is None:
            if not is_tensor:
                raise RetainError("dicts are sketched by their features: pass model= too")
            return
        with evaluating(model):
            self._takes_integers = is_tensor and _needs_integers(model, probe.tensors[0])
            is_floats = is_tensor and not self._takes_integers
            embeds = any(isinstance(part, nn.Embedding) for part in model.modules())
            is_large = probe.tensors[0][0].numel() > _MOST_SKETCHED_VALUES
            has_encoder = any(isinstance(part, _ENCODER_LAYERS) for part in model.modules())
            has_encoder |= embeds and not probe.tensors[0].is_floating_point()  # token ids
            if is_floats and not self.layer and (self.layer == "" or not (has_encoder or is_large)):
                return
            if self.layer == "":
                raise RetainError("such inputs need a sketch from retain.sketch(data, model=model)")
            with _refusing(probe):
                self.cut = find_cut(model, self._typed(probe).inputs, self.layer)
        if self.cut is not None:
            self.metadata = {"layer": self.cut.layer, "encoder": self.cut.encoder_fingerprint()}
        elif self.layer or not is_floats:
            place = f"layer={self.layer!r}" if self.layer else "its last nn.Linear"
            raise RetainError(
                f"the model cannot be cut at {place}: from there on, its outputs must follow from "
                "one tensor of features, through one module after another"
            )
        if self.sketch and self.sketch.metadata.get("encoder") != self.metadata.get("encoder"):
            raise RetainError(
                "the sketch belongs to another encoder: this model's weights before "
                f"{self.layer!r} are not those that it was made with"
            )

    def _typed(self, batch: Batch) -> Batch:
        if isinstance(batch.inputs, dict) or self._takes_integers:
            return batch
        return Batch(batch.inputs.float(), batch.targets)

    def _features(self, batch: Batch) -> Tensor:
        assert self.cut is not None
        model = self.cut.model
        weight = next(model.parameters())
        is_heavy = sum(p.numel() for p in model.parameters()) > _WORTH_BFLOAT16
        in_bfloat16 = is_heavy and batch.tensors[0].ndim == 4 and has_bfloat16(weight.device)
        precision = torch.autocast(weight.device.type, torch.bfloat16, enabled=in_bfloat16)
        with evaluating(model), precision, _refusing(batch):
            return self.cut.features(batch.inputs)

    def _blocks(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        waiting: list[Batch] = []
        for batch in batches:
            waiting.append(batch)
            if sum(map(len, waiting)) >= _SORTED_TEXTS:
                yield joined(waiting, padding_of(self.model))
                waiting = []
        if waiting:
            yield joined(waiting, padding_of(self.model))

    def _sorted_by_length(self, block: Batch) -> Tensor:
        """Texts of like length are encoded together, without the padding after the longest."""
        assert isinstance(block.inputs, dict)
        mask = block.inputs["attention_mask"]
        lengths = (mask * torch.arange(1, mask.shape[1] + 1)).amax(1).clamp_min(1)
        waiting = order = lengths.argsort(descending=True, stable=True)
        features = []
        while len(waiting):
            length = int(lengths[waiting[0]])
            count = max(1, _BATCH_TOKENS // length)
            rows, waiting = waiting[:count], waiting[count:]
            inputs = {
                name: values[rows, :length] if values.shape == mask.shape else values[rows]
                for name, values in block.inputs.items()
            }
            features.append(self._features(Batch(inputs, None)))
        return torch.cat(features)[order.argsort()]


@torch.no_grad()
def _needs_integers(model: nn.Module, inputs: Tensor) -> bool:
    """Whether these are token ids, which the model cannot take as floats."""
    if inputs.is_floating_point() or not any(isinstance(m, nn.Embedding) for m in model.modules()):
        return False
    with suppress(*_MODEL_ERRORS):
        call(model, inputs.float())
        return False
    return True


@contextmanager
def _refusing(batch: Batch) -> Iterator[None]:
    try:
        yield
    except RetainError:
        raise
    except _MODEL_ERRORS as error:
        shape = list(batch.tensors[0].shape[1:])
        what = list(batch.inputs) if isinstance(batch.inputs, dict) else f"rows of shape {shape}"
        raise RetainError(f"the model cannot take {what}: {one_line(error)}") from error
