"""`retain evaluate`."""

import json
from pathlib import Path

from retain.commands.shared import labelled_rows, print_notes
from retain.model_file import ModelFile
from retain.tables import read_table
from retain.updating.report import format_score, score_of


def run(model: Path, table: Path, as_json: bool) -> None:
    file = ModelFile.load(model)
    data = read_table(table, schema=file.schema)
    rows, metric = labelled_rows(file.schema, data, file.imported), file.objective.metric
    score = score_of(file.network, file.objective, rows, file.schema.target_scale)
    print_notes(file.schema, data)
    if as_json:
        print(json.dumps({"metric": metric, "score": score, "rows": len(rows)}))
    else:
        print(f"{metric} {format_score(metric, score)} on {len(rows):,} rows")
