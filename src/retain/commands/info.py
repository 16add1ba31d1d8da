"""`retain info`."""

import json
from pathlib import Path

from retain.tables.model_file import FORMAT, ModelFile


def run(model: Path, as_json: bool) -> None:
    file = ModelFile.load(model)
    network, schema, sketch = file.network, file.schema, file.sketch
    widths = [schema.width, *(layer.out_features for layer in network.linears)]
    size = model.stat().st_size
    if as_json:
        facts = {
            "format": FORMAT,
            "bytes": size,
            "target": schema.target,
            "task": schema.task,
            "labels": list(schema.labels),
            "inputs": schema.input_names,
            "widths": widths,
            "activations": network.activations,
            "rows": file.rows,
            "sketch_bytes": sketch.nbytes,
            "history": [event.model_dump() for event in file.history],
        }
        print(json.dumps(facts))
        return
    activation = f", {network.activations[0]}" if len(widths) > 2 else ""
    print(f"{model}: format {FORMAT}, {size:,} bytes")
    print(f"network: MLP {'-'.join(map(str, widths))}{activation}, from {file.rows:,} rows")
    print(f"sketch: {sketch.nbytes:,} bytes")
    print(file.describe_columns())
    for event in file.history:
        print(f"\n{' '.join([event.time, event.data, *event.overrides])}\n{event.report}")
