"""The tables that go into a paper or a spreadsheet."""

import csv
import io
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from retain.core.files import as_cell
from retain.reporting.summary import MEASURES, Group, measure_of
from retain.reporting.text import SPREAD, format_score, score_columns

_LATEX = {ord(sign): f"\\{sign}" for sign in "#$%&_{}"} | {
    ord("\\"): r"\textbackslash{}",
    ord("^"): r"\textasciicircum{}",
    ord("~"): r"\textasciitilde{}",
    ord("<"): r"\textless{}",
    ord(">"): r"\textgreater{}",
    ord("|"): r"\textbar{}",
    ord("±"): r"$\pm$",
    ord("["): "{[}",  # at the start of a row, it or * would be read as an argument of \\
    ord("*"): "{*}",
}


def latex_table(groups: Sequence[Group]) -> str:
    r"""A table for \input, which needs the booktabs package."""
    columns = score_columns(groups)
    if all(group.values("last_accuracy") for group in groups):
        del columns["final"]
    rows = [["Method", "Seeds", *map(str.capitalize, columns.values()), "Bytes kept"]]
    for group in groups:
        scores = [format_score(group.metric, *group.values(name)) for name in columns]
        kept = f"{fmean(group.values('kept_bytes')):,.0f}"
        rows.append([group.label, str(len(group.runs)), *scores, kept])
    header, *body = (" & ".join(map(_as_latex, row)) + r" \\" for row in rows)
    scored = sorted({f"{group.settings['eval.split']} {group.metric}" for group in groups})
    caption = f"{', '.join(scored).capitalize()}. {SPREAD}"
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_as_latex(caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def summary_csv(groups: Sequence[Group]) -> str:
    """A row for each setting."""
    rows = []
    for group in groups:
        row: dict[str, Any] = {"setting": group.label, "seeds": len(group.runs)}
        row["metric"] = group.metric
        for measure in MEASURES:
            values = group.values(measure)
            deviation = stdev(values) if len(values) > 1 else None
            row[f"{measure}_mean"] = fmean(values) if values else None
            row[f"{measure}_std"] = deviation
            row[f"{measure}_stderr"] = deviation and deviation / len(values) ** 0.5
        rows.append(row | _settings(group))
    return _as_csv(rows)


def seeds_csv(groups: Sequence[Group]) -> str:
    """A row for each run."""
    rows = [
        {"setting": group.label, "seed": run.settings["seed"], "metric": group.metric}
        | {measure: measure_of(run, measure) for measure in MEASURES}
        | {key: run.results.get(key) for key in ("incremental_accuracy", "task_classes")}
        | _settings(group)
        for group in groups
        for run in group.runs
    ]
    return _as_csv(rows)


def _settings(group: Group) -> dict[str, Any]:
    return {key.removeprefix("names."): value for key, value in group.settings.items()}


def _as_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _as_csv(rows: Sequence[dict[str, Any]]) -> str:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines: list[list[Any]] = [columns, *([row.get(key) for key in columns] for row in rows)]
    file = io.StringIO()
    csv.writer(file).writerows(
        [as_cell(str(value)) if isinstance(value, str | list) else value for value in line]
        for line in lines
    )
    return file.getvalue()
