"""A model file as one ONNX graph, from a table's own numbers to its predictions.

The graph is written directly: tracing would take seconds, and the schema is not made of torch.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from retain.tables import Schema
from retain.tables.inputs import LINEAR_RANGE, PERIOD_DAYS, Category, Flag, Scaled
from retain.tables.model_file import ModelFile
from retain.tables.spread import Range

_OPSET, _IR_VERSION = 17, 8
_ACTIVATIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "identity": "Identity"}
_FLOAT32_REACH = 1e3  # a column this many scales from 0 loses digits that matter in float32


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Append a node and return its output's name. Inputs that are not names are constants."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def columns_of(schema: Schema) -> list[dict[str, Any]]:
    """The graph's input columns. A category is given as its place in `categories`."""
    columns = [column for column in schema.used_columns if column.kind != "text"]
    categories: dict[str, list[str]] = {column.name: [] for column in columns}
    for one in schema.encoding:
        if isinstance(one, Category) and one.key is not None and one.column in categories:
            categories[one.column].append(one.key)
    return [
        {"name": column.name, "kind": column.kind, "categories": categories[column.name]}
        for column in columns
    ]


def needs_float64(schema: Schema) -> bool:
    return abs(schema.target_centre) > _FLOAT32_REACH * schema.target_scale or any(
        one.part != "value" or abs(one.centre) > _FLOAT32_REACH * one.scale
        for one in schema.encoding
        if isinstance(one, Scaled)
    )


def to_onnx(file: ModelFile) -> ModelProto:
    schema, graph, columns = file.schema, _Graph(), columns_of(file.schema)
    number = TensorProto.DOUBLE if needs_float64(schema) else TensorProto.FLOAT
    values = "inputs" if file.imported else _encoded(graph, schema, columns)
    for layer, activation in zip(file.network.linears, file.network.activations, strict=True):
        parameters = [parameter.detach().numpy() for parameter in layer.parameters()]
        sums = graph.add("Gemm", values, *parameters, transB=1)
        values = graph.add(_ACTIVATIONS[activation], sums)

    describe = helper.make_tensor_value_info
    if schema.classes is None:
        values = graph.add("Cast", graph.add("Squeeze", values, [1]), to=TensorProto.DOUBLE)
        values = graph.add(
            "Add", graph.add("Mul", values, schema.target_scale), schema.target_centre
        )
        if schema.target_bend:  # runtimes have no Sinh for float64
            halves = graph.add("Exp", values), graph.add("Exp", graph.add("Neg", values))
            values = graph.add("Mul", graph.add("Sub", *halves), schema.target_bend / 2)
        graph.add("Cast", values, to=number, output="prediction")
        outputs = [describe("prediction", number, ["rows"])]
    else:
        graph.add("Softmax", values, axis=1, output="probabilities")
        winners = graph.add("ArgMax", values, axis=1, keepdims=0)
        graph.add("Gather", np.array(schema.labels, object), winners, output="prediction")
        outputs = [
            describe("probabilities", TensorProto.FLOAT, ["rows", schema.classes]),
            describe("prediction", TensorProto.STRING, ["rows"]),
        ]
    inputs = [describe("inputs", number, ["rows", len(columns)])]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "retain", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="retain",
    )
    helper.set_model_props(
        model, {"columns": json.dumps(columns), "labels": json.dumps(schema.labels)}
    )
    return model


def _encoded(graph: _Graph, schema: Schema, columns: Sequence[dict[str, Any]]) -> str:
    """`Schema.inputs`: each kind of input is made in one block, then put into its place."""
    table = graph.add("Cast", "inputs", to=TensorProto.DOUBLE)
    numbers = {column["name"]: number for number, column in enumerate(columns)}
    blocks, places = [], []
    by_name = {column.name: column for column in schema.columns}
    is_zero = [low == high for low, high in zip(*schema.bounds(), strict=True)]  # retired or erased
    for kind in (Scaled, Flag, Category):
        own = [place for place, one in enumerate(schema.encoding) if isinstance(one, kind)]
        own = [place for place in own if not is_zero[place]]
        if not own:
            continue
        inputs: list[Any] = [schema.encoding[place] for place in own]
        cells = graph.add("Gather", table, [numbers[one.column] for one in inputs], axis=1)
        if kind is Scaled:
            block = _scaled(graph, cells, inputs, [by_name[one.column].limits for one in inputs])
        elif kind is Flag:
            block = graph.add("Xor", _missing(graph, cells), [o.kind == "present" for o in inputs])
        else:
            codes = [columns[numbers[one.column]]["categories"].index(one.key) for one in inputs]
            block = graph.add("Equal", cells, np.array(codes, float))
        blocks.append(graph.add("Cast", block, to=TensorProto.FLOAT))
        places += own
    order = np.full(schema.width, len(places))  # the place of a last column of zeros
    order[places] = np.arange(len(places))
    padded = graph.add("Pad", graph.add("Concat", *blocks, axis=1), [0, 0, 0, 1])
    return graph.add("Gather", padded, order, axis=1)


def _scaled(graph: _Graph, cells: str, inputs: Sequence[Scaled], limits: Sequence[Range]) -> str:
    add, (lows, highs) = graph.add, np.array(limits, float).T
    values = add("Min", add("Max", cells, lows), highs)
    periods = [PERIOD_DAYS.get(one.part.partition("_")[0], math.inf) for one in inputs]
    if (is_wave := np.isfinite(periods)).any():
        phases = [math.pi / 2 * one.part.endswith("cos") for one in inputs]
        angles = add("Add", add("Mul", cells, 2 * math.pi / np.array(periods)), phases)
        values = add("Where", is_wave, add("Sin", angles), values)
    values = add("Sub", values, [float(one.centre) for one in inputs])
    values = add("Div", values, [float(one.scale) for one in inputs])
    values = add("Where", _missing(graph, cells), 0.0, values)
    values = add("Max", values, [0.0 if one.side == "above" else -math.inf for one in inputs])
    values = add("Min", values, [0.0 if one.side == "below" else math.inf for one in inputs])
    inside = add("Max", add("Min", values, LINEAR_RANGE), -LINEAR_RANGE)
    excess = add("Abs", add("Sub", values, inside))
    return add("Add", inside, add("Mul", add("Sign", values), add("Log", add("Add", excess, 1.0))))


def _missing(graph: _Graph, cells: str) -> str:
    return graph.add("IsNaN", graph.add("Cast", cells, to=TensorProto.FLOAT))
