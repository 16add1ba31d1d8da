"""The settings of a run that no `_target_` checks."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveInt

from retain.core.files import user_path
from retain.training.settings import Section, Settings


class ObjectiveSettings(Section):
    loss: Literal["auto", "cross_entropy", "squared_error"]
    low: float
    high: float
    single_output: bool


class EvalSettings(Section):
    every: PositiveInt | Literal["auto"] | None
    every_initial: PositiveInt | Literal["auto"] | None
    split: Literal["test", "validation"]
    validation_share: float = Field(gt=0, lt=1)


class FirstTaskSettings(Section):
    """Each None is as in the later tasks."""

    epochs: PositiveInt | None
    steps: PositiveInt | None
    batch_size: PositiveInt | None
    lr: NonNegativeFloat | None
    weight_decay: NonNegativeFloat | None
    scheduler: dict[str, Any]
    checkpoint: str | None


class RunSettings(Section):
    """How a run is carried out. None of these changes its result."""

    checkpoint_seconds: NonNegativeFloat
    initial_networks: str | None
    progress: bool


class ExperimentSettings(Settings):
    model_config = ConfigDict(extra="allow", frozen=True)  # a user's keys may serve interpolations

    objective: ObjectiveSettings
    eval: EvalSettings
    run: RunSettings
    data: dict[str, Any]
    scenario: dict[str, Any]
    first_task: FirstTaskSettings
    hold_batch_norm: bool
    scheduler: dict[str, Any] | None = None
    augment: dict[str, Any] | None = None
    note: Any = None  # a label that the report shows

    @cached_property
    def decisive(self) -> dict[str, Any]:
        """All that determines the result, beyond rounding, with the content of a user's table."""
        values = self.model_dump(exclude={"run": True, "sampler": True, "hardware": {"threads"}})
        values = {key: value for key, value in values.items() if value is not None}
        if "sampler" not in self.strategy:
            values["names"].pop("sampler", None)
        if (path := user_path(Path(str(self.data.get("path"))))).is_file():
            with path.open("rb") as file:
                values["data"]["content"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return values
