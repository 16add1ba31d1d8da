"""Runs that differ in their seed alone, taken together."""

import json
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from retain.reporting.runs import Run

MEASURES: dict[str, Callable[[dict[str, Any]], float | None]] = {
    "final": lambda results: results["final"],
    "forgetting": lambda results: results["forgetting"],
    "stream_mean": lambda results: results["stream"] and results["stream"]["mean"],
    "kept_bytes": lambda results: results["kept_bytes"],
    "update_seconds": lambda results: results["seconds"]["update"],
}


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float | None  # the standard error; None from a single value

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
        return cls(statistics.fmean(values), error)


@dataclass(frozen=True)
class Group:
    label: str  # what sets it apart from the other groups
    runs: list[Run]  # one a seed

    @property
    def settings(self) -> dict[str, Any]:
        return _without_seed(self.runs[0])

    @property
    def metric(self) -> str:
        return self.runs[0].results["metric"]

    def estimate(self, measure: str) -> Estimate | None:
        values = [MEASURES[measure](run.results) for run in self.runs]
        measured = [value for value in values if value is not None]
        return Estimate.of(measured) if measured else None


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """A repeat of the same settings and seed counts once: it says nothing about the spread."""
    by_settings: dict[str, dict[int, Run]] = {}
    for run in runs:
        key = json.dumps(_without_seed(run), sort_keys=True)
        by_settings.setdefault(key, {})[run.settings["seed"]] = run
    members = [[seeds[seed] for seed in sorted(seeds)] for seeds in by_settings.values()]
    all_settings = [_without_seed(group[0]) for group in members]
    return [
        Group(_label(settings, all_settings), group)
        for settings, group in zip(all_settings, members, strict=True)
    ]


def _without_seed(run: Run) -> dict[str, Any]:
    settings = {key: value for key, value in run.settings.items() if key != "seed"}
    return settings | {"version": run.results["versions"]["retain"]}


def _label(settings: dict[str, Any], others: Sequence[dict[str, Any]]) -> str:
    """Each setting in which another group differs, unless the options chosen explain that."""

    def sets_apart(key: str, other: dict[str, Any]) -> bool:
        causes = {"names.experiment", f"names.{key.partition('.')[0]}"} - {key}
        if any(other.get(cause) != settings.get(cause) for cause in causes):
            return False
        # A sampler's name is absent because of the strategy; any other key because it was not set.
        return other.get(key, settings[key] if key.startswith("names.") else None) != settings[key]

    keys = [key for key in settings if any(sets_apart(key, other) for other in others)]
    parts = [
        f"{key.removeprefix('names.')}={'null' if settings[key] is None else settings[key]}"
        for key in sorted(keys, key=lambda key: not key.startswith("names."))
        if key != "names.strategy"
    ]
    return " ".join([settings["names.strategy"], *parts])
