"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from retain.reporting.summary import Group

SPREAD = "Each ± is the standard deviation over seeds."
_HEADINGS = {
    "final": "final",
    "last_accuracy": "last",
    "average_incremental_accuracy": "avg. incremental",
    "forgetting": "forgetting",
    "stream_mean": "stream mean",
}


def format_score(metric: str, *values: float | None) -> str:
    """One score, or the mean ± the standard deviation of several."""
    scores = [value for value in values if value is not None]
    if not scores:
        return "not measured"
    parts = [fmean(scores), stdev(scores)] if len(scores) > 1 else scores
    if metric == "accuracy":
        return " ± ".join(f"{100 * part:.1f}" for part in parts) + "%"
    return " ± ".join(f"{part:.4g}" for part in parts)


def align(rows: Sequence[Sequence[str]]) -> str:
    """Columns of text: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in rows
    )


def describe_run(results: Mapping[str, Any], names: Mapping[str, str], folder: Path) -> str:
    metric, matrix = results["metric"], results["matrix"]
    rows = [[metric, "before", "after"]]
    if len(matrix) > 1:
        rows.append(["old", *(format_score(metric, fmean(row[:-1])) for row in matrix[-2:])])
        rows.append(["new", *(format_score(metric, row[-1]) for row in matrix[-2:])])
    stream = results["stream"]
    scores = {"final": results["final"]}
    if results.get("last_accuracy") is not None and not stream:
        scores |= {name: results[key] for key, name in _HEADINGS.items() if "accuracy" in key}
    scores |= {f"stream {key}": stream[key] for key in ("mean", "min") if stream}
    scores["forgetting"] = results["forgetting"]
    rows += [[name, "", format_score(metric, score)] for name, score in scores.items()]
    rows.append(["bytes kept", "", f"{results['kept_bytes']:,}"])
    notes = [f"Note: {note}." for note in results["notes"]]
    title = f"{names['strategy']} on {names['data']}"
    return "\n".join([title, align(rows), *notes, f"Results are in {folder}"])


def score_columns(groups: Sequence[Group]) -> dict[str, str]:
    """The scores that some run has measured, with their headings."""
    return {key: name for key, name in _HEADINGS.items() if any(g.values(key) for g in groups)}


def comparison_rows(groups: Sequence[Group]) -> list[list[str]]:
    """A header, then a row for each setting."""
    scores = score_columns(groups)
    rows = [["setting", "seeds", "metric", *scores.values(), "bytes kept", "update time"]]
    for group in groups:
        row = [group.label, str(len(group.runs)), group.metric]
        row += [format_score(group.metric, *group.values(name)) for name in scores]
        kept, seconds = (fmean(group.values(name)) for name in ("kept_bytes", "update_seconds"))
        rows.append([*row, f"{kept:,.0f}", f"{seconds:.1f} s"])
    return rows


def describe_groups(groups: Sequence[Group]) -> str:
    return f"{align(comparison_rows(groups))}\n{SPREAD}"
