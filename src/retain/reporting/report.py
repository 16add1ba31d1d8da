"""`retain report`: a page, tables and figures for all the runs below a folder."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.figure import Figure

from retain.core.errors import RetainError
from retain.core.files import replacing
from retain.reporting import paper, plots
from retain.reporting.runs import Run, find_failures, find_runs
from retain.reporting.summary import Group, group_runs
from retain.reporting.text import SPREAD, comparison_rows, describe_groups

_MOST_LINES = 20  # in one plot, which has as many colours
_PROBLEM = ["data._target_", "data.path", "data.target"]
_PROBLEM += [f"scenario.{key}" for key in ("kind", "by", "tasks", "first", "increment")]


def write_report(folder: Path) -> str:
    """Returns the comparison as text."""
    runs = find_runs(folder)
    if not runs:
        raise RetainError(f"there is no finished run in or below {folder}")
    groups = group_runs(runs)
    comparisons = [(title, _figures(members)) for title, members in _by_problem(groups)]
    texts = {
        "report.html": _page(folder, groups, comparisons),
        "table.tex": paper.latex_table(groups),
        "summary.csv": paper.summary_csv(groups),
        "seeds.csv": paper.seeds_csv(groups),
    }
    for name, text in texts.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(text.encode())
    (folder / "figures").mkdir(exist_ok=True)
    for number, (_, figures) in enumerate(comparisons, 1):
        for name, figure in figures.items():
            _save(figure, folder / "figures" / (name if number == 1 else f"{name}-{number}"))
    left_out = [f"Left out: {job}: {why}" for job, why in find_failures(folder).items()]
    written = f"Wrote {', '.join(texts)} and figures/ in {folder}"
    return "\n".join([describe_groups(groups), "", *left_out, written])


def _save(figure: Figure, stem: Path) -> None:
    figure.set_layout_engine(None)  # the page has laid it out, which doubles the time to draw
    for suffix in (".pdf", ".svg"):
        # Publishers refuse Matplotlib's default, Type 3 fonts.
        with rc_context({"pdf.fonttype": 42}), replacing(stem.with_suffix(suffix)) as draft:
            figure.savefig(draft)


def _page(
    folder: Path, groups: Sequence[Group], comparisons: list[tuple[str, dict[str, Figure]]]
) -> str:
    header, *rows = comparison_rows(groups)
    environment = Environment(loader=PackageLoader("retain.reporting", "."), autoescape=True)
    return environment.get_template("report.html.j2").render(
        title=folder.resolve().name,
        folder=folder,
        spread=SPREAD,
        header=header,
        rows=rows,
        failures={job.relative_to(folder): why for job, why in find_failures(folder).items()},
        comparisons=comparisons,
        embed=_embed,
        groups=[(group, _images(group)) for group in groups],
    )


def _by_problem(groups: Sequence[Group]) -> list[tuple[str, list[Group]]]:
    """Only scores of one kind, on the same tasks, share a plot."""
    varied = [key for key in _PROBLEM if len({g.settings.get(key) for g in groups}) > 1]
    by_title: dict[str, list[Run]] = {}
    for group in groups:
        settings = group.settings
        problem = [settings["names.data"], settings["names.scenario"]]
        problem += [f"{key}={settings[key]}" for key in varied if settings.get(key) is not None]
        title = f"{', '.join(problem)}: {settings['eval.split']} {group.metric}"
        by_title.setdefault(title, []).extend(group.runs)
    regrouped = {title: group_runs(runs) for title, runs in by_title.items()}  # for shorter labels
    return [
        (title, members[start : start + _MOST_LINES])
        for title, members in regrouped.items()
        for start in range(0, len(members), _MOST_LINES)
    ]


def _figures(groups: Sequence[Group]) -> dict[str, Figure]:
    metric, is_stream = groups[0].metric, all(group.runs[0].results["stream"] for group in groups)
    runs = {group.label: group.runs for group in groups}
    figures = {}
    scored = {g.label: g.runs for g in groups if len(g.values("last_accuracy")) == len(g.runs)}
    if scored and not is_stream:
        figures["accuracy"], (only,) = plots.new_figure(5.5, 3.2 + 0.1 * len(scored))
        plots.accuracy_by_classes(only, scored)
        columns = 1 if max(map(len, scored)) > 28 else 2
        figures["accuracy"].legend(loc="outside lower center", ncols=columns, frameon=False)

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
    return figures | {"curves": curves, "spread": spread}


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
