"""`retain evaluate`."""

import json
import sys
from pathlib import Path

from retain.commands.shared import classes_beyond, labelled_rows, print_notes
from retain.reporting.update import format_score
from retain.tables import read_table
from retain.tables.model_file import ModelFile
from retain.updating.report import SKEW_NOTE, balanced_accuracy, is_skewed, score_of


def run(model: Path, table: Path, as_json: bool) -> None:
    file = ModelFile.load(model)
    data = read_table(table, schema=file.schema)
    rows, metric = labelled_rows(file.schema, data, file.imported), file.objective.metric
    score = score_of(file.network, file.objective, rows, file.schema.target_scale)
    print_notes(file.schema, data)
    if unknown := classes_beyond(file.schema, data):
        print(
            f"note: {table}: the model has no class {unknown}, so those rows count as wrong",
            file=sys.stderr,
        )
    if is_skewed(rows):
        balanced = balanced_accuracy(file.network, file.objective, rows)
        print(f"note: {SKEW_NOTE} {balanced:.1%}", file=sys.stderr)
    if as_json:
        print(json.dumps({"metric": metric, "score": score, "rows": len(rows)}))
    else:
        print(f"{metric} {format_score(metric, score)} on {len(rows):,} rows")
