"""The network's inputs. Each is made from one column, by a rule that never changes."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_serializer

from retain.tables.table import quoted

LINEAR_RANGE = 4.0
Part = Literal[
    "value", "days", "year_sin", "year_cos", "week_sin", "week_cos", "day_sin", "day_cos"
]
Side = Literal["above", "below"]
PERIOD_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}
Finite = Annotated[float, Field(ge=-1e152, le=1e152)]
Scale = Annotated[float, Field(ge=1e-152, le=1e152)]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    @model_serializer(mode="wrap")
    def _given_fields(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """So that a format 1 schema is written again as it was, without the later fields."""
        given = {"kind", *self.model_fields_set}
        return {name: value for name, value in serialize(self).items() if name in given}


class Scaled(Stored):
    """A number or a part of a date. With a `side` it is 0 on the other side of the centre."""

    kind: Literal["scaled"] = "scaled"
    column: str
    part: Part
    centre: Finite
    scale: Scale
    side: Side | None = None

    @property
    def name(self) -> str:
        part = "" if self.part == "value" else f" {self.part}"
        return self.column + part + (f" {self.side} {self.centre:g}" if self.side else "")

    @property
    def rule(self) -> str:
        value = quoted(self.column)
        value = value if self.part == "value" else f"{self.part}({value})"
        scaled = f"({value} {'+' if self.centre < 0 else '-'} {abs(self.centre):.10g})"
        scaled += f" / {self.scale:.8g}"
        if self.side:
            scaled = f"{'max' if self.side == 'above' else 'min'}(0, {scaled})"
        return f"squash({scaled})"

    def scaled(self, series: np.ndarray) -> np.ndarray:
        """The input for these values of its `part`."""
        scaled = (series - self.centre) / self.scale
        scaled[np.isnan(scaled)] = 0
        if self.side:
            scaled = np.maximum(scaled, 0) if self.side == "above" else np.minimum(scaled, 0)
        # Far values are drawn in, so that one of them cannot swamp the network or its sketch.
        far = np.abs(scaled) > LINEAR_RANGE
        excess = np.abs(scaled[far]) - LINEAR_RANGE
        scaled[far] = np.sign(scaled[far]) * (LINEAR_RANGE + np.log1p(excess))
        return scaled


class Flag(Stored):
    """`present` serves a column that was once wholly empty, so that those rows stay 0."""

    kind: Literal["missing", "present"]
    column: str

    @property
    def name(self) -> str:
        return f"{self.column} {self.kind}"

    @property
    def rule(self) -> str:
        return f"1 if {quoted(self.column)} is {self.kind}, else 0"


class Category(Stored):
    kind: Literal["category"] = "category"
    column: str
    key: str | None  # None once a rare value has been erased; the input is then always 0

    @property
    def name(self) -> str:
        return f"{self.column} (erased)" if self.key is None else f"{self.column}={self.key}"

    @property
    def rule(self) -> str:
        if self.key is None:
            return "0"
        return f"1 if {quoted(self.column)} is {self.key!r}, else 0"


Input = Annotated[Scaled | Flag | Category, Field(discriminator="kind")]

SQUASH_RULE = (
    f"squash(z) is z up to ±{LINEAR_RANGE:g}, then ±({LINEAR_RANGE:g} + "
    f"ln(|z| - {LINEAR_RANGE - 1:g})), and 0 for a missing cell."
)
DATE_RULE = (
    "days(d) counts from 1970-01-01 00:00. year_sin(d) is sin(2π days(d) / 365.2425); "
    "week has 7 and day has 1 in its place, and cos is alike."
)


def part_of(values: np.ndarray, part: Part) -> np.ndarray:
    if part in ("value", "days"):
        return values
    cycle, wave = part.split("_")
    angle = 2 * np.pi * (values % PERIOD_DAYS[cycle]) / PERIOD_DAYS[cycle]
    return np.round(np.sin(angle) if wave == "sin" else np.cos(angle), 9)
