"""Plots of runs. Each draws on the axes that it is given."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import or_

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import ArrayLike

from retain.reporting.runs import Run

_COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]


def colour(index: int) -> tuple[float, ...]:
    return _COLOURS[index % len(_COLOURS)]


def new_figure(width: float, height: float, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = list(figure.subplots(1, columns, squeeze=False)[0])
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def curves(axes: Axes, groups: Mapping[str, Sequence[Run]], task: int | None = None) -> None:
    """The score on one task, or the mean over those met so far; a band of one deviation."""
    for index, (label, runs) in enumerate(groups.items()):
        lines = [
            [(seen, np.mean(s) if task is None else s[task]) for seen, s in run.curve()]
            for run in runs
        ]
        # Seeds that pair classes differently evaluate at different counts of samples.
        seen = np.array(lines[0])[:, 0]
        scores = np.array([np.interp(seen, *np.array(line).T) for line in lines])
        _mean_with_band(axes, seen, scores, label, index)
    axes.set_xlabel("samples seen")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def accuracy_by_classes(axes: Axes, groups: Mapping[str, Sequence[Run]]) -> None:
    """After each task, the accuracy on all the classes seen by then; a band of one deviation."""
    counts = {
        label: [len(seen) for seen in accumulate(map(set, runs[0].results["task_classes"]), or_)]
        for label, runs in groups.items()
    }
    adds_classes = all(len(set(each)) == len(each) for each in counts.values())
    for index, (label, runs) in enumerate(groups.items()):
        scores = 100 * np.array([run.results["incremental_accuracy"] for run in runs])
        across = np.array(counts[label]) if adds_classes else np.arange(scores.shape[1]) + 1
        _mean_with_band(axes, across, scores, label, index)
    seen = "classes" if adds_classes else "tasks"
    axes.set(xlabel=f"{seen} seen", ylabel=f"accuracy on the {seen} seen, %", ylim=(0, 102))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))


def _mean_with_band(
    axes: Axes, across: np.ndarray, scores: np.ndarray, label: str, index: int
) -> None:
    mean = scores.mean(0)
    marker, width = ("." if len(across) < 15 else ""), (0.6 if len(across) > 1000 else 1.5)
    axes.plot(across, mean, label=plain(label), color=colour(index), marker=marker, lw=width)
    if len(scores) > 1:
        deviation = scores.std(0, ddof=1)
        band = (mean - deviation, mean + deviation)
        axes.fill_between(across, *band, color=colour(index), alpha=0.2, linewidth=0)


def boxes(axes: Axes, groups: Mapping[str, Sequence[float]]) -> None:
    drawn = axes.boxplot(
        list(groups.values()),
        tick_labels=[plain(label) for label in groups],
        orientation="horizontal",
        patch_artist=True,
        widths=0.6,
        medianprops={"color": "black"},
        flierprops={"markersize": 2, "alpha": 0.4, "rasterized": True},
    )
    for index, box in enumerate(drawn["boxes"]):
        box.set_facecolor(colour(index))
    axes.invert_yaxis()


def heat_map(axes: Axes, matrix: ArrayLike, metric: str) -> None:
    scores = np.asarray(matrix)
    low, high = (0, 1) if metric == "accuracy" else (0, scores.max() or 1)
    axes.imshow(scores, vmin=low, vmax=high, cmap="Blues" if metric == "accuracy" else "Oranges")
    if len(scores) <= 10:
        for (row, column), score in np.ndenumerate(scores):
            text = f"{100 * score:.0f}" if metric == "accuracy" else f"{score:.3g}"
            ink = "white" if score > 0.6 * high else "black"
            axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=8)
    ticks = range(0, len(scores), 1 + len(scores) // 11)
    axes.set_xticks(ticks, [str(tick + 1) for tick in ticks])
    axes.set_yticks(ticks, [str(tick + 1) for tick in ticks])
    axes.set(xlabel="scored on task", ylabel="after task")


def separating_lines(
    axes: Axes, weights: Mapping[str, ArrayLike], clouds: Sequence[ArrayLike]
) -> None:
    """The lines wᵀx = 0 in the plane, over clouds of points."""
    for index, points in enumerate(clouds):
        across, up = np.asarray(points).T
        axes.scatter(across, up, s=3, alpha=0.25, color=colour(index), linewidths=0)
    for index, (label, weight) in enumerate(weights.items()):
        first, second = np.asarray(weight)
        axes.axline((0, 0), (-second, first), label=label, color=colour(index))
    axes.set(xlim=(-4, 4), ylim=(-4, 4), aspect="equal", xlabel="x₁", ylabel="x₂")
    axes.legend(loc="upper center")


def plain(text: str) -> str:
    """Matplotlib reads text between dollar signs as a formula."""
    return text.replace("$", r"\$")
