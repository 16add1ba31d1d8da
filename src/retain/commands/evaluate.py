"""`retain evaluate`."""

import json
from pathlib import Path
from typing import Any

from retain.commands.shared import open_model
from retain.reporting.update import format_metrics, format_score


def run(model: Path, data: Path, as_json: bool, **flags: Any) -> None:
    scores = open_model(model, flags).evaluate(data)
    metric, score, rows = scores["metric"], scores["score"], scores["rows"]
    lines = [
        f"{metric} {format_score(metric, score)} on {rows:,} rows",
        *format_metrics({"after": scores, "constant": scores["constant"]}),
    ]
    print(json.dumps(scores) if as_json else "\n".join(lines))
