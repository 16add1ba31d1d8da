"""The ONNX graph encodes cells as the schema does, in each state that a schema can reach."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

from retain.models.mlp import MLP
from retain.tables import Schema, read_table
from retain.tables.model_file import ModelFile
from retain.tables.onnx_graph import columns_of, to_onnx
from retain.tables.upgrade import without_rare_values

CHANGES = {
    "held": lambda schema: schema,
    "retired": lambda schema: schema.retired(["size", "town"]),
    "bent": lambda schema: schema.changed(target_bend=0.5),
    "erased": lambda schema: without_rare_values(schema, np.arange(schema.width) % 2 / 2, 40),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_graph_agrees_with_the_schema(change):
    noise = np.random.default_rng(0).normal(size=40)
    days = pd.date_range("2024-01-01", periods=40, freq="3D")
    frame = pd.DataFrame({"size": noise, "town": ["a", "b"] * 20, "day": days, "y": noise})
    schema = CHANGES[change](Schema.infer(read_table(frame), "y"))
    torch.manual_seed(0)
    network = MLP([schema.width], 1, [8]).eval()
    file = ModelFile.load(Path(__file__).parent / "fixtures" / "format1.retain")
    graph = to_onnx(replace(file, network=network, schema=schema))

    later = frame.assign(size=np.r_[np.nan, 5 * noise[1:]], day=days + pd.Timedelta(days=60))
    columns = {column["name"]: column["categories"] for column in columns_of(schema)}
    towns = {town: place for place, town in enumerate(columns.get("town", []))}
    cells = later.assign(
        town=[towns.get(town, -1) for town in later["town"]],
        day=(later["day"] - pd.Timestamp("1970-01-01")).dt.days,
    )
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    (predictions,) = session.run(None, {"inputs": cells[list(columns)].to_numpy(float)})
    outputs = network(torch.from_numpy(schema.inputs(read_table(later)))).detach().numpy()
    np.testing.assert_allclose(predictions, schema.decode(outputs), atol=1e-5)
