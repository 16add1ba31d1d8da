"""A model file's network in a form that is served without retain."""

import io
from pathlib import Path

import safetensors.torch
import torch

from retain.core.errors import RetainError
from retain.core.files import replacing
from retain.tables.model_file import ModelFile

_LAYERS = {"relu": "ReLU", "sigmoid": "Sigmoid", "tanh": "Tanh", "identity": "Identity"}
_CELLS = {
    "number": "a number",
    "date": "days since 1970-01-01",
    "category": "its place from 0 in {categories}, or -1 for another",
}


def export(file: ModelFile, path: Path) -> str:
    """Write the format that the path's suffix names, and return how to call the result."""
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".pt", ".pth", ".safetensors"):
        raise RetainError(f"{path} should end in .onnx, .pt, .pth or .safetensors")
    if suffix == ".onnx" and file.encoder:
        raise RetainError(
            f"an ONNX graph would lack the encoder {file.encoder.name}; "
            "export the layers above it to a .pt file"
        )
    content, usage = _as_onnx(file) if suffix == ".onnx" else _as_state_dict(file, suffix)
    with replacing(path) as draft:
        draft.write_bytes(content)
    return usage


def _as_onnx(file: ModelFile) -> tuple[bytes, str]:
    from retain.tables.onnx_graph import columns_of, needs_float64, to_onnx

    columns = columns_of(file.schema)
    number = "float64" if needs_float64(file.schema) else "float32"
    missing = "" if file.imported else ", NaN where missing"
    lines = [
        f"inputs: {number} [rows, {len(columns)}]{missing}",
        *(
            f"  {place} {column['name']}: {_CELLS[column['kind']].format(**column)}"
            for place, column in enumerate(columns)
        ),
        "outputs: " + ("probabilities, prediction" if file.schema.classes else "prediction"),
    ]
    return to_onnx(file).SerializeToString(), "\n".join(lines)


def _as_state_dict(file: ModelFile, suffix: str) -> tuple[bytes, str]:
    """Of a plain `nn.Sequential`, so that loading it needs torch alone."""
    network, tensors, layers = file.network, dict[str, torch.Tensor](), list[str]()
    for linear, activation in zip(network.linears, network.activations, strict=True):
        tensors |= linear.state_dict(prefix=f"{len(layers)}.")
        bias = ", bias=False" if linear.bias is None else ""
        layers.append(f"nn.Linear({linear.in_features}, {linear.out_features}{bias})")
        layers.append(f"nn.{_LAYERS[activation]}()")
    code = ", ".join(layers).removesuffix(", nn.Identity()")
    usage = f"It is the state dict of nn.Sequential({code})\n{file.describe_columns()}"
    if suffix == ".safetensors":
        return safetensors.torch.save(tensors), usage
    buffer = io.BytesIO()
    torch.save(tensors, buffer)
    return buffer.getvalue(), usage
