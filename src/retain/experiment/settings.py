"""The settings of a run that no `_target_` checks."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveInt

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

    @cached_property
    def decisive(self) -> dict[str, Any]:
        """All that determines the result, beyond rounding, with the content of a user's table."""
        values = self.model_dump(exclude={"run": True, "sampler": True, "hardware": {"threads"}})
        if "sampler" not in self.strategy:
            values["names"].pop("sampler", None)
        if (path := Path(str(self.data.get("path")))).is_file():
            with path.open("rb") as file:
                values["data"]["content"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return values
