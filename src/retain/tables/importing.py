"""An MLP from a bare file of weights, with the schema that passes a table to it unchanged."""

import pickle
import re
import warnings
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.models.head import split_logit
from retain.models.mlp import MLP, Activation
from retain.tables import Schema, Table
from retain.tables.columns import Column
from retain.tables.inputs import Scaled
from retain.tables.labels import label_key
from retain.tables.model_file import chained, mlp_from_layers, read_safetensors, require_readable
from retain.tables.table import quoted

Layer = tuple[Tensor, Tensor | None]
_MOST_LAYERS_TO_ORDER = 7


def read_mlp(path: Path, activation: Activation | None) -> MLP:
    layers = _layers(path, _tensors(path))
    if activation is None and len(layers) > 1:
        raise RetainError(
            f"{path} does not say which activation its hidden layers use: "
            "give --activation relu, sigmoid, tanh or identity"
        )
    try:
        return mlp_from_layers(layers, activation or "identity")
    except RetainError as error:
        raise RetainError(f"{path}: {error}") from error


def schema_for(
    network: MLP,
    table: Table,
    target: str,
    task: str | None,
    drop: Sequence[str],
    labels: Sequence[str] | None,
) -> Schema:
    """Every column that is left is an input, in the file's order. One logit becomes two."""
    target, dropped = table.find(target), {table.find(name) for name in drop}
    names = [name for name in table.names if name != target]
    used = [name for name in names if name not in dropped]
    head, inputs = network.linears[-1], network.linears[0].in_features
    if len(used) != inputs:
        raise RetainError(
            f"the network takes {inputs} inputs, and {table.path} has {len(used)} columns "
            "beside the target; --drop leaves one out"
        )
    if task is None and head.out_features == 1 and labels is None:
        raise RetainError("one output could be a value or a logit: give --task")
    if task == "regression" and (head.out_features > 1 or labels is not None):
        raise RetainError("regression needs a network with one output, and takes no --labels")
    if task != "regression" and head.out_features == 1:
        split_logit(head)
    schema = Schema(
        target=target,
        task="regression" if task == "regression" else "classification",
        labels=() if task == "regression" else output_labels(labels, head.out_features),
        columns=tuple(
            Column(name=name, kind="dropped")
            if name in dropped
            else Column(name=name, kind="number", ranges={"value": (0.0, 0.0)})
            for name in names
        ),
        encoding=tuple(Scaled(column=name, part="value", centre=0, scale=1) for name in used),
    )
    schema = schema.with_labels_of(schema.labelled(table))
    if labels is None and (odd := [label for label in schema.labels if not label.isdecimal()]):
        raise RetainError(
            f"{table.path} has the label {quoted(odd[0])}: "
            "give --labels A,B,C to say what the network's outputs stand for"
        )
    return schema


def output_labels(given: Sequence[str] | None, outputs: int) -> tuple[str, ...]:
    if given is None:
        return tuple(map(str, range(outputs)))
    labels = tuple(label.strip() for label in given)
    if not all(labels) or not len(labels) == len(set(map(label_key, labels))) == outputs:
        raise RetainError(f"--labels should name {outputs} different classes, one for each output")
    return labels


def _tensors(path: Path) -> dict[str, Tensor]:
    require_readable(path)
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    if is_safetensors:
        tensors = read_safetensors(path)[0]  # which does not keep the layers' order
        return {name: tensors[name] for name in sorted(tensors, key=_numbers_by_size)}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises a dozen kinds for a damaged file
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise RetainError(
                f"{path} holds pickled objects, which are never loaded; save model.state_dict()"
            ) from error
        raise RetainError(
            f"{path} is damaged, or is not a model file, a state dict or a safetensors file"
        ) from error
    for key in ("state_dict", "model_state_dict", "model"):  # the usual checkpoints
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    if not isinstance(content, Mapping) or not all(map(torch.is_tensor, content.values())):
        raise RetainError(f"{path} is not a state dict; save model.state_dict()")
    return {str(name): tensor for name, tensor in content.items()}


def _layers(path: Path, tensors: dict[str, Tensor]) -> list[Layer]:
    """In the order of their names if the shapes allow that, else in the only order that fits."""
    layers = [
        (tensors.pop(name), tensors.pop(name.removesuffix("weight") + "bias", None))
        for name, tensor in list(tensors.items())
        if name.endswith("weight") and tensor.ndim == 2 and tensor.layout == torch.strided
    ]
    if tensors:
        raise RetainError(
            f"{path} is not a plain MLP: {quoted(next(iter(tensors)))} is no part of a linear "
            "layer. retain.update, in Python, takes any module"
        )
    if len(layers) > _MOST_LAYERS_TO_ORDER or chained([weight for weight, _ in layers]):
        return layers
    orders = [order for order in permutations(layers) if chained([weight for weight, _ in order])]
    if len(orders) > 1:
        raise RetainError(f"{path} does not show its layers' order; number them in their names")
    return list(orders[0]) if orders else layers


def _numbers_by_size(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)
