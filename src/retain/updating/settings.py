"""The settings of `conf/fit.yaml` and `conf/update.yaml`."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, PositiveInt

from retain.core.errors import RetainError
from retain.training.configuration import compose
from retain.training.settings import Section, Settings


class TrainingSettings(Section):
    steps: PositiveInt | None
    batch_size: PositiveInt | None


class UpdateSettings(Settings):
    holdout: float = Field(ge=0, le=0.5)
    sketch_epsilon: float | None
    training: TrainingSettings

    @classmethod
    def compose(cls, name: Literal["fit", "update"], overrides: Sequence[str]) -> Self:
        settings = cls.parse(compose(overrides, name))
        if settings.hardware.ranks > 1:
            raise RetainError(f"{name} runs on one device; `retain train` can use several")
        return settings
