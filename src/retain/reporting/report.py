"""`retain report`: summary.csv and one self-contained page for all the runs below a folder."""

import base64
import csv
import io
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from retain.core.errors import RetainError
from retain.core.files import as_cell, replacing
from retain.reporting import plots
from retain.reporting.runs import Run, find_failures, find_runs
from retain.reporting.summary import MEASURES, Group, group_runs
from retain.reporting.text import align, comparison_rows

_MOST_LINES = 20  # in one plot, which has as many colours
_PROBLEM = ("data.path", "data.target", "scenario.kind", "scenario.by", "scenario.tasks")


def write_report(folder: Path) -> str:
    """Returns the comparison as text."""
    runs = find_runs(folder)
    if not runs:
        raise RetainError(f"there is no finished run in or below {folder}")
    groups = group_runs(runs)
    page = _page(folder, groups)
    with replacing(folder / "summary.csv") as draft:
        _write_summary(draft, groups)
    with replacing(folder / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return f"{align(comparison_rows(groups))}\n\nWrote report.html and summary.csv in {folder}"


def _write_summary(path: Path, groups: Sequence[Group]) -> None:
    rows = []
    for group in groups:
        row: dict[str, Any] = {"setting": group.label, "seeds": len(group.runs)}
        row["metric"] = group.metric
        for measure in MEASURES:
            values = group.values(measure)
            row[f"{measure}_mean"] = fmean(values) if values else None
            row[f"{measure}_stderr"] = stdev(values) / len(values) ** 0.5 if values[1:] else None
        rows.append(row | {k.removeprefix("names."): v for k, v in group.settings.items()})
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        lines: list[list[Any]] = [columns, *([row.get(key) for key in columns] for row in rows)]
        for line in lines:
            writer.writerow(as_cell(value) if isinstance(value, str) else value for value in line)


def _page(folder: Path, groups: Sequence[Group]) -> str:
    header, *rows = comparison_rows(groups)
    environment = Environment(loader=PackageLoader("retain.reporting", "."), autoescape=True)
    return environment.get_template("report.html.j2").render(
        title=folder.resolve().name,
        folder=folder,
        header=header,
        rows=rows,
        failures={job.relative_to(folder): why for job, why in find_failures(folder).items()},
        comparisons=_comparisons(groups),
        groups=[(group, _images(group)) for group in groups],
    )


def _comparisons(groups: Sequence[Group]) -> list[dict[str, str]]:
    """Only scores of one kind, on the same tasks, share a plot."""
    varied = [key for key in _PROBLEM if len({g.settings.get(key) for g in groups}) > 1]
    by_title: dict[str, list[Group]] = {}
    for group in groups:
        settings = group.settings
        problem = [settings["names.data"], settings["names.scenario"]]
        problem += [f"{key}={settings[key]}" for key in varied if settings.get(key) is not None]
        title = f"{', '.join(problem)}: {settings['eval.split']} {group.metric}"
        by_title.setdefault(title, []).append(group)
    return [
        _comparison(title, members[start : start + _MOST_LINES])
        for title, members in by_title.items()
        for start in range(0, len(members), _MOST_LINES)
    ]


def _comparison(title: str, groups: Sequence[Group]) -> dict[str, str]:
    groups = group_runs([run for group in groups for run in group.runs])  # for shorter labels
    metric, is_stream = groups[0].metric, all(group.runs[0].results["stream"] for group in groups)
    runs = {group.label: group.runs for group in groups}
    curves, axes = plots.new_figure(11, 3.8 + 0.12 * len(groups), columns=1 if is_stream else 2)
    plots.curves(axes[0], runs)
    axes[0].set(ylabel=metric, title="Over the stream" if is_stream else "Mean over tasks so far")
    curves.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    if not is_stream:
        plots.curves(axes[1], runs, task=0)
        axes[1].set(title="First task")

    spread, (box_axes,) = plots.new_figure(11, 1 + 0.35 * len(groups))
    plots.boxes(box_axes, {label: _scores(each, is_stream) for label, each in runs.items()})
    box_axes.set_xlabel(f"{metric} at {'every evaluation' if is_stream else 'the end, by seed'}")
    return {"title": title, "curves": _embed(curves), "boxes": _embed(spread)}


def _scores(runs: Sequence[Run], is_stream: bool) -> list[float]:
    if not is_stream:
        return [run.results["final"] for run in runs]
    return [scores[-1] for run in runs for _, scores in run.curve() if len(scores) > 1]


def _images(group: Group) -> dict[str, Any]:
    figure, (axes,) = plots.new_figure(3.2, 3)
    plots.heat_map(axes, np.mean([run.results["matrix"] for run in group.runs], 0), group.metric)
    pictures = {name: _png(path.read_bytes()) for name, path in group.runs[0].pictures().items()}
    return {"matrix": _embed(figure), "pictures": pictures}


def _embed(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return _png(buffer.getvalue())


def _png(content: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"
