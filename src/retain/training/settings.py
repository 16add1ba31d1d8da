"""The settings that experiments and updates share."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from retain.core.checks import explain


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class HardwareSettings(Section):
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: PositiveInt
    num_nodes: PositiveInt
    strategy: Literal["auto", "ddp", "ddp_spawn"]
    precision: Literal[32, "bf16"]
    threads: PositiveInt | None

    @property
    def ranks(self) -> int:
        return self.devices * self.num_nodes


class Settings(Section):
    """Each dictionary but `names` holds a `_target_`, which checks its own keys."""

    seed: NonNegativeInt = Field(lt=2**63)
    engine: Literal["auto", "autograd", "mlp", "fused"]
    hardware: HardwareSettings
    names: dict[str, str]  # the option chosen in each group
    optimizer: dict[str, Any]
    sampler: dict[str, Any]
    strategy: dict[str, Any] = {}
    model: dict[str, Any] = {}

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise explain(error) from error
