"""Settings that would change nothing, though the user gave them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from retain.core.errors import RetainError
from retain.core.files import user_path
from retain.data.dataset import Dataset
from retain.experiment.settings import ExperimentSettings
from retain.reporting.runs import flatten
from retain.training.configuration import key_of
from retain.training.scenario import Scenario


@dataclass(frozen=True)
class Command:
    """What resolved settings no longer show of how they were given."""

    typed: set[str]  # the keys of the overrides
    interpolated: set[str]  # the keys that others refer to
    per_seed: list[str]  # the keys that refer to the seed
    swept: Sequence[str] = ()

    @classmethod
    def of(cls, config: DictConfig, overrides: Sequence[str], swept: Sequence[str]) -> "Command":
        raw = flatten(OmegaConf.to_container(config))  # type: ignore[arg-type]
        text = " ".join([*map(str, raw.values()), *overrides])
        return cls(
            set(map(key_of, overrides)),
            set(re.findall(r"\$\{(?:oc\.select:)?\s*\.*([\w.]+)", text)),
            [key for key, value in raw.items() if "${seed}" in str(value)],
            swept,
        )

    def refers_to(self, key: str) -> bool:
        return any(f"{key}.".startswith(f"{name}.") for name in self.interpolated)


def refuse_unread(
    command: Command, settings: ExperimentSettings, dataset: Dataset, scenario: Scenario
) -> None:
    for key in flatten(settings.model_extra or {}):
        if not command.refers_to(key):
            raise RetainError(f"{key} is not a setting, and no other refers to it; see --help")
    for key, cause, is_unread, why in _rules(settings, dataset, scenario, command.typed):
        given = [each for each in command.typed if f"{each}.".startswith(f"{key}.")]
        # Where a sweep varies the cause, its other jobs may read the key.
        is_needed = {cause, "experiment"} & set(command.swept)
        if is_unread and given and not is_needed and not command.refers_to(min(given)):
            raise RetainError(f"{min(given)} has no effect: {why}")


def _rules(
    settings: ExperimentSettings, dataset: Dataset, scenario: Scenario, typed: set[str]
) -> list[tuple[str, str, bool, str]]:
    """A key, the setting that can make it idle, whether that does so here, and why."""
    cut, tasks = settings.scenario, len(scenario.stages)
    counts_classes = cut.get("first") or cut.get("increment")
    by_parts = cut.get("by") == "auto" and dataset.train_parts is not None and not counts_classes
    has_order = cut.get("class_order") is not None
    shuffles = cut.get("by") in ("auto", "classes") and not by_parts and not has_order
    is_regression = dataset.classes is None
    folder = user_path(Path(str(settings.data.get("path"))))
    has_test_rows = bool(settings.data.get("test_path")) or any(folder.glob("[Tt]rain*/*/"))
    has_total, first = bool(settings.strategy.get("buffer_size")), settings.first_task
    is_resized = dataset.is_encoded and settings.names.get("data") == "folder"
    return [
        ("data.test_share", "data.path", has_test_rows, "the data has test rows of its own"),
        ("data.size", "model", is_resized, "an encoder takes model.image_size"),
        ("strategy.buffer_per_class", "strategy.buffer_size", has_total, "buffer_size is set"),
        (
            "first_task.steps",
            "first_task.epochs",
            bool(first.epochs and first.steps),
            "epochs is set",
        ),
        ("sampler", "strategy", "sampler" not in settings.strategy, "this strategy has no sampler"),
        ("scenario.tasks", "data", cut.get("tasks") != tasks, f"there are {tasks} tasks"),
        (
            "scenario.shuffle_classes",
            "data",
            bool(cut.get("shuffle_classes")) and not shuffles,
            "the order of the classes is given, or the tasks are not groups of classes",
        ),
        (
            "scenario.steps",
            "scenario",
            bool(cut.get("epochs") and cut.get("steps")) and "scenario.epochs" not in typed,
            "scenario.epochs counts in its place; set that to null",
        ),
        (
            "eval.validation_share",
            "eval.split",
            settings.eval.split == "test",
            "eval.split is test",
        ),
        ("objective.low", "data", is_regression, "the targets are values"),
        ("objective.high", "data", is_regression, "the targets are values"),
        ("objective.single_output", "data", is_regression, "the targets are values"),
    ]
