"""Runs that differ in their seed alone, taken together."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from retain.reporting.runs import Run, flatten

MEASURES = {  # each with its place in results.json
    "final": "final",
    "last_accuracy": "last_accuracy",
    "average_incremental_accuracy": "average_incremental_accuracy",
    "forgetting": "forgetting",
    "stream_mean": "stream.mean",
    "kept_bytes": "kept_bytes",
    "update_seconds": "seconds.update",
}


def measure_of(run: Run, measure: str) -> float | None:
    return flatten(run.results).get(MEASURES[measure])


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
        values = [measure_of(run, measure) for run in self.runs]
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
    varying = {"seed", "per_seed", *run.settings.get("per_seed", ())}
    settings = {
        key: value
        for key, value in run.settings.items()
        if key not in varying and not key.startswith("fingerprint.seeded.")
    }
    return settings | {"version": run.results["versions"]["retain"]}


def _label(settings: dict[str, Any], others: Sequence[dict[str, Any]]) -> str:
    """The settings in which groups differ, without those implied by an option such as data=."""

    def sets_apart(key: str, other: dict[str, Any]) -> bool:
        group = key.removeprefix("fingerprint.").partition(".")[0]
        causes = {"names.experiment", f"names.{group}", f"{group}._target_"} - {key}
        if key.startswith("fingerprint.") and any(
            other.get(each) != settings[each] for each in settings if each.startswith(f"{group}.")
        ):
            return False
        if any(other.get(cause) != settings.get(cause) for cause in causes):
            return False
        # A strategy that takes no sampler has no names.sampler, which is not a difference.
        return other.get(key, settings[key] if key.startswith("names.") else None) != settings[key]

    keys = [key for key in settings if any(sets_apart(key, other) for other in others)]
    # A user's own strategy goes by its class.
    name = "strategy._target_" if settings["names.strategy"] == "custom" else "names.strategy"
    parts = [
        f"{key.removeprefix('names.')}={'null' if settings[key] is None else settings[key]}"
        for key in sorted(keys, key=lambda key: not key.startswith("names."))
        if key not in (name, "names.strategy")
    ]
    return " ".join([settings[name], *parts])
