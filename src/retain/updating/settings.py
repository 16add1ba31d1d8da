"""The settings of `conf/fit.yaml` and `conf/update.yaml`."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, Self

from pydantic import Field, PositiveInt

from retain.core.errors import RetainError
from retain.training.configuration import compose
from retain.training.settings import Section, Settings

_remembered = lru_cache(maxsize=32)(compose)  # Hydra takes longer than a small update does


def epsilon_override(epsilon: float | None) -> str:
    return f"sketch_epsilon={'null' if epsilon is None else epsilon}"


class TrainingSettings(Section):
    steps: PositiveInt | None
    batch_size: PositiveInt | None


class UpdateSettings(Settings):
    holdout: float = Field(ge=0, le=0.5)
    sketch_epsilon: float | None
    training: TrainingSettings

    @classmethod
    def compose(cls, name: Literal["fit", "update"], overrides: Sequence[str]) -> Self:
        # An interpolation may read the environment, which can change between calls.
        find = compose if any("$" in override for override in overrides) else _remembered
        settings = cls.parse(copy.deepcopy(find(tuple(overrides), name)))
        if settings.hardware.ranks > 1:
            raise RetainError(f"{name} runs on one device; `retain train` can use several")
        return settings
