"""The model file: weights, schema, sketch and history in one safetensors file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from retain.core.digests import named_digest
from retain.core.errors import RetainError
from retain.core.files import Stamp, replacing
from retain.core.objective import Objective
from retain.core.outputs import kind_of_file
from retain.models.mlp import MLP, Activation
from retain.sketching import Sketch
from retain.tables import Schema
from retain.tables.events import Event
from retain.tables.table import listed
from retain.training.history import History

FORMAT = 2
MOST_BYTES = 2**30
_MOST_ROWS = 2**53
_FORMAT_KEY = "retain_format"


class StoredEncoder(BaseModel):
    """Names the pretrained encoder whose features come before the table's own inputs."""

    model_config = ConfigDict(strict=True, frozen=True)

    name: str = Field(min_length=1)  # on the Hugging Face Hub, or a folder
    kind: Literal["text", "image"]
    fingerprint: str
    width: PositiveInt


class _Document(BaseModel):
    """Format 1 has only the keys that have no default."""

    model_config = ConfigDict(strict=True)

    activation: Activation
    output_activation: Activation
    imported: bool
    history: list[Event] = Field(min_length=1)
    rows: int | None = None
    encoder: StoredEncoder | None = None
    has_text_labels: bool = False
    has_rare_values: bool = True


@dataclass(frozen=True)
class ModelFile:
    network: MLP
    schema: Schema
    history: History
    events: list[Event]
    imported: bool = False  # first trained elsewhere, so it takes the columns unscaled
    encoder: StoredEncoder | None = None
    has_text_labels: bool = False  # they were strings, even those that spell numbers
    has_rare_values: bool = False  # format 1 stored exact extremes and categories of few rows
    format: int = FORMAT  # in which it was read

    @property
    def sketch(self) -> Sketch:
        assert self.history.sketch is not None
        return self.history.sketch

    @property
    def rows(self) -> int:
        """How many it has learned."""
        assert self.history.rows is not None
        return self.history.rows

    @property
    def takes_images(self) -> bool:
        return self.encoder is not None and self.encoder.kind == "image"

    def describe_columns(self) -> str:
        described = self.schema.describe()
        target, _, inputs = described.partition("\n")
        if self.imported:
            names = ", ".join(map(repr, self.schema.input_names))
            return f"{target}\ninputs, unscaled and in this order: {names}"
        if encoder := self.encoder:
            encoded = "each image" if self.takes_images else listed(self.schema.text_columns)
            features = (
                f"encoder: {encoder.name}, whose {encoder.width} features of {encoded} are scaled "
                "to a mean square of 1 and come first"
            )
            return "\n".join([target, features, *([inputs] if self.schema.width else [])])
        return described

    def save(self, path: Path, read_at: Stamp | None = None) -> None:
        document = _Document(
            activation=self.network.activations[0],
            output_activation=self.network.activations[-1],
            imported=self.imported,
            history=self.events,
            rows=self.rows,
            encoder=self.encoder,
            has_text_labels=self.has_text_labels,
            has_rare_values=self.has_rare_values,
        )
        groups = {"network": self.network.state_dict(), "sketch": self.sketch.tensors()}
        tensors = {
            f"{group}.{name}": tensor.cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        metadata = {
            _FORMAT_KEY: str(FORMAT),
            "schema": self.schema.to_json(),
            "model": document.model_dump_json(),
        }
        content = safetensors.torch.save(
            tensors, metadata | {"sha256": checksum(tensors, metadata)}
        )
        require_size(path, len(content))
        with replacing(path, read_at) as draft:
            draft.write_bytes(content)

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        tensors, metadata = read_safetensors(path)
        version = metadata.get(_FORMAT_KEY)
        if version is None:
            raise RetainError(f"{path} holds tensors, but is not a model file of retain")
        if version.isdecimal() and len(version) < 9 and int(version) > FORMAT:
            raise RetainError(
                f"{path} has format {version}, which is newer than this retain's {FORMAT}; "
                "upgrade retain"
            )
        try:
            return cls._parsed(tensors, metadata)
        except RetainError as error:
            raise RetainError(f"{path} is damaged: {error}") from error

    @classmethod
    def _parsed(cls, tensors: dict[str, Tensor], metadata: dict[str, str]) -> "ModelFile":
        if metadata.pop("sha256", None) != checksum(tensors, metadata):
            raise RetainError("its checksum does not match")
        if metadata[_FORMAT_KEY] not in ("1", "2"):
            raise RetainError("its format is unknown")
        try:
            document = _Document.model_validate_json(metadata.get("model", ""))
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "description"
            raise RetainError(f"its {place} is invalid") from error
        schema = Schema.from_json(metadata.get("schema", ""))
        sketch = Sketch.from_tensors(_group(tensors, "sketch."))
        weights = _group(tensors, "network.layers.")
        layers: list[tuple[Tensor, Tensor | None]] = []
        while (weight := weights.pop(f"{len(layers)}.weight", None)) is not None:
            layers.append((weight, weights.pop(f"{len(layers)}.bias", None)))
        network = mlp_from_layers(layers, document.activation, document.output_activation)
        ends = network.linears[0].in_features, network.linears[-1].out_features
        classes_fit = sketch.labelled == bool(schema.classes) and all(
            0 <= label < ends[1] for label in sketch.classes
        )
        encoder, encoded = document.encoder, len(schema.text_columns)
        width = schema.width + (encoder.width * encoded if encoder else 0)
        fits = ends == (width, schema.classes or 1) and sketch.shape == (width,)
        if weights or not fits or not classes_fit or bool(encoder) != bool(encoded):
            raise RetainError("its network, schema and sketch do not fit each other")
        rows = document.rows
        if rows is None:  # format 1, in which an import of unknown age has as many old as new
            last = document.history[-1].report
            rows = last.new_rows + (last.new_rows if last.old_rows is None else last.old_rows)
        if not 0 < rows < _MOST_ROWS or sketch.rows > _MOST_ROWS:
            raise RetainError("its count of rows is impossible")
        return cls(
            network,
            schema,
            History(sketch, rows, tuple(range(len(schema.labels))) or None),
            document.history,
            document.imported,
            encoder,
            document.has_text_labels,
            document.has_rare_values,
            int(metadata[_FORMAT_KEY]),
        )


def objective_of(schema: Schema) -> Objective:
    classes = schema.classes
    return Objective.regression() if classes is None else Objective.classification(classes)


def is_model_file(path: Path) -> bool:
    """True as well for one whose tensors are cut short, so that it is reported as damaged."""
    return path.suffix == ".retain" or kind_of_file(path) == "model"


def read_safetensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    require_readable(path)
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, file.metadata() or {}
    except (SafetensorError, RuntimeError, ValueError, TypeError) as error:
        raise RetainError(f"{path} is damaged or is not a model file ({error})") from error


def require_readable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise RetainError(f"{path} is not a file")
    path.open("rb").close()  # safetensors' own errors do not name the file
    require_size(path, path.stat().st_size)


def mlp_from_layers(
    layers: Sequence[tuple[Tensor, Tensor | None]],
    activation: Activation,
    output_activation: Activation = "identity",
) -> MLP:
    """The MLP with these weights and biases. Its size comes from tensors that exist already."""
    tensors = [tensor for layer in layers for tensor in layer if tensor is not None]
    if not all(t.is_floating_point() and t.element_size() > 1 for t in tensors):
        raise RetainError("its weights are not floating-point numbers of 16 bits or more")
    shaped = all(
        weight.ndim == 2 and weight.numel() and (bias is None or bias.shape == weight.shape[:1])
        for weight, bias in layers
    )
    if not layers or not shaped or not chained([weight for weight, _ in layers]):
        raise RetainError("its layers' shapes do not make an MLP")
    if not all(tensor.float().isfinite().all() for tensor in tensors):
        raise RetainError("its weights hold NaN or infinite values")
    *hidden, outputs = (len(weight) for weight, _ in layers)
    has_bias = any(bias is not None for _, bias in layers)
    network = MLP([layers[0][0].shape[1]], outputs, hidden, activation, output_activation, has_bias)
    with torch.no_grad():
        for linear, (weight, bias) in zip(network.linears, layers, strict=True):
            linear.weight.copy_(weight)
            if has_bias:
                linear.bias.copy_(torch.zeros(len(weight)) if bias is None else bias)
    return network.eval()


def chained(weights: Sequence[Tensor]) -> bool:
    return all(len(first) == second.shape[1] for first, second in pairwise(weights))


def checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    """Safetensors notices a file that is cut short, but not a changed byte."""
    return named_digest(tensors, json.dumps(metadata, sort_keys=True).encode()).hex()


def _group(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): tensor for k, tensor in tensors.items() if k.startswith(prefix)}


def require_size(path: Path | str, size: int) -> None:
    if size > MOST_BYTES:
        raise RetainError(f"{path} is too large: {size:,} bytes, and the limit is {MOST_BYTES:,}")
