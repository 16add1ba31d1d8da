"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from retain.reporting.summary import Estimate, Group


def format_score(value: float | None, metric: str) -> str:
    if value is None:
        return "not measured"
    return f"{100 * value:.1f}%" if metric == "accuracy" else f"{value:.4g}"


def format_estimate(estimate: Estimate | None, metric: str) -> str:
    if estimate is None or estimate.error is None:
        return format_score(estimate.mean if estimate else None, metric)
    if metric == "accuracy":
        return f"{100 * estimate.mean:.1f} ± {100 * estimate.error:.1f}%"
    return f"{estimate.mean:.4g} ± {estimate.error:.2g}"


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
        rows.append(["old", *(format_score(fmean(row[:-1]), metric) for row in matrix[-2:])])
        rows.append(["new", *(format_score(row[-1], metric) for row in matrix[-2:])])
    rows.append(["final", "", format_score(results["final"], metric)])
    if stream := results["stream"]:
        rows += [
            [f"stream {key}", "", format_score(stream[key], metric)] for key in ("mean", "min")
        ]
    rows.append(["forgetting", "", format_score(results["forgetting"], metric)])
    rows.append(["bytes kept", "", f"{results['kept_bytes']:,}"])
    notes = [f"Note: {note}." for note in results["notes"]]
    title = f"{names['strategy']} on {names['data']}"
    return "\n".join([title, align(rows), *notes, f"Results are in {folder}"])


def comparison_rows(groups: Sequence[Group]) -> list[list[str]]:
    """A header, then a row for each setting: the mean ± the standard error over its seeds."""
    scores = ["final", "forgetting"]
    if any(group.estimate("stream_mean") for group in groups):
        scores.append("stream_mean")
    names = [name.replace("_", " ") for name in scores]
    rows = [["setting", "seeds", "metric", *names, "bytes kept", "update time"]]
    for group in groups:
        kept, seconds = group.estimate("kept_bytes"), group.estimate("update_seconds")
        assert kept is not None and seconds is not None
        rows.append(
            [
                group.label,
                str(len(group.runs)),
                group.metric,
                *(format_estimate(group.estimate(name), group.metric) for name in scores),
                f"{kept.mean:,.0f}",
                f"{seconds.mean:.1f} s",
            ]
        )
    return rows


def describe_groups(groups: Sequence[Group]) -> str:
    return align(comparison_rows(groups))
