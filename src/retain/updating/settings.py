"""The settings of `conf/fit.yaml` and `conf/update.yaml`."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from retain.core.checks import explain
from retain.core.errors import RetainError
from retain.experiment.settings import HardwareSettings
from retain.training.configuration import compose


class TrainingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    steps: PositiveInt | None
    batch_size: PositiveInt | None


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    seed: NonNegativeInt = Field(lt=2**63)
    engine: Literal["auto", "autograd", "fused"]
    holdout: float = Field(ge=0, le=0.5)
    training: TrainingSettings
    hardware: HardwareSettings
    names: dict[str, str]
    optimizer: dict[str, Any]
    sampler: dict[str, Any]
    strategy: dict[str, Any] = {}  # only an update has one
    model: dict[str, Any] = {}  # only a fit has one

    @classmethod
    def compose(cls, name: Literal["fit", "update"], overrides: Sequence[str]) -> "Settings":
        try:
            settings = cls(**compose(overrides, name))
        except ValidationError as error:
            raise explain(error) from error
        if settings.hardware.devices * settings.hardware.num_nodes > 1:
            raise RetainError(f"{name} runs on one device; `retain train` can use several")
        return settings
