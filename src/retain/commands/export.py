"""`retain export`."""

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


def run(model: Path, output: Path) -> None:
    suffix = output.suffix.lower()
    if suffix not in (".onnx", ".pt", ".pth", ".safetensors"):
        raise RetainError(f"{output} should end in .onnx, .pt, .pth or .safetensors")
    file = ModelFile.load(model)
    content, usage = _as_onnx(file) if suffix == ".onnx" else _as_state_dict(file, suffix)
    with replacing(output) as draft:
        draft.write_bytes(content)
    print(f"Wrote {output}\n{usage}")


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
