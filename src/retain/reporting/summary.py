"""Runs that differ in their seed alone, taken together."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from retain.reporting.runs import Run, flatten

MEASURES = {  # each with its place in results.json
    "final": "final",
    "forgetting": "forgetting",
    "stream_mean": "stream.mean",
    "kept_bytes": "kept_bytes",
    "update_seconds": "seconds.update",
}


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

    def values(self, measure: str) -> list[float]:
        """One for each seed that measured it."""
        values = [flatten(run.results).get(MEASURES[measure]) for run in self.runs]
        return [value for value in values if value is not None]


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
    """The settings in which groups differ, without those implied by an option such as data=."""

    def sets_apart(key: str, other: dict[str, Any]) -> bool:
        causes = {"names.experiment", f"names.{key.partition('.')[0]}"} - {key}
        if any(other.get(cause) != settings.get(cause) for cause in causes):
            return False
        # A strategy that takes no sampler has no names.sampler, which is not a difference.
        return other.get(key, settings[key] if key.startswith("names.") else None) != settings[key]

    keys = [key for key in settings if any(sets_apart(key, other) for other in others)]
    parts = [
        f"{key.removeprefix('names.')}={'null' if settings[key] is None else settings[key]}"
        for key in sorted(keys, key=lambda key: not key.startswith("names."))
        if key != "names.strategy"
    ]
    return " ".join([settings["names.strategy"], *parts])
