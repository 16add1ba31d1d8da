"""The settings of a run that no `_target_` checks."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from retain.core.checks import explain


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class ObjectiveSettings(_Section):
    loss: Literal["auto", "cross_entropy", "squared_error"]
    low: float
    high: float
    single_output: bool


class EvalSettings(_Section):
    every: PositiveInt | Literal["auto"] | None
    every_initial: PositiveInt | Literal["auto"] | None
    split: Literal["test", "validation"]
    validation_share: float = Field(gt=0, lt=1)


class HardwareSettings(_Section):
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: PositiveInt
    num_nodes: PositiveInt
    strategy: Literal["auto", "ddp", "ddp_spawn"]
    precision: Literal[32, "bf16"]
    threads: PositiveInt | None


class RunSettings(_Section):
    """How a run is carried out. None of these changes its result."""

    checkpoint_seconds: NonNegativeFloat
    initial_networks: str | None
    progress: bool


class Settings(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)  # a user's keys may serve interpolations

    seed: NonNegativeInt = Field(lt=2**63)
    engine: Literal["auto", "autograd", "fused"]
    objective: ObjectiveSettings
    eval: EvalSettings
    hardware: HardwareSettings
    run: RunSettings
    names: dict[str, str]
    data: dict[str, Any]
    scenario: dict[str, Any]
    model: dict[str, Any]
    optimizer: dict[str, Any]
    strategy: dict[str, Any]
    sampler: dict[str, Any]

    @classmethod
    def parse(cls, values: dict[str, Any]) -> "Settings":
        try:
            return cls(**values)
        except ValidationError as error:
            raise explain(error) from error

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
