"""`retain info`."""

import json
from pathlib import Path

from retain.tables.model_file import ModelFile


def run(model: Path, as_json: bool) -> None:
    file = ModelFile.load(model)
    network, schema, sketch = file.network, file.schema, file.sketch
    widths = [network.linears[0].in_features, *(layer.out_features for layer in network.linears)]
    size = model.stat().st_size
    if as_json:
        facts = {
            "format": file.format,
            "bytes": size,
            "target": schema.target,
            "task": schema.task,
            "labels": list(schema.labels),
            "inputs": schema.input_names,
            "widths": widths,
            "activations": network.activations,
            "rows": file.rows,
            "sketch_bytes": sketch.nbytes,
            "epsilon": sketch.epsilon,
            "unprotected_rows": sketch.unprotected_rows,
            "encoder": file.encoder and file.encoder.model_dump(),
            "history": [event.model_dump() for event in file.events],
        }
        print(json.dumps(facts))
        return
    activation = f", {network.activations[0]}" if len(widths) > 2 else ""
    print(f"{model}: format {file.format}, {size:,} bytes")
    print(f"network: MLP {'-'.join(map(str, widths))}{activation}, from {file.rows:,} rows")
    print(f"sketch: {sketch.nbytes:,} bytes, {sketch.guarantee}")
    print(file.describe_columns())
    for event in file.events:
        print(f"\n{' '.join([event.time, event.data, *event.overrides])}\n{event.report}")
