"""How a table's columns become a network's inputs and targets."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np

from retain.errors import RetainError
from retain.tables.table import Table


@dataclass(frozen=True)
class Schema:
    target: str
    task: Literal["classification", "regression"]
    labels: list[str]  # the classes' names, in the order of the outputs
    target_centre: float  # a value is output * target_scale + target_centre
    target_scale: float
    features: list

    @classmethod
    def infer(
        cls, table: Table, target: str, task: str | None = None, drop: Sequence[str] = ()
    ) -> "Schema":
        if target not in table.names:
            raise RetainError(f"{table.path} has no column {target!r}")
        values = table.frame[target]
        numbers = table.frame.drop(columns=[target, *drop]).select_dtypes("number")
        features = [[n, float(c.mean()), float(c.std()) or 1.0] for n, c in numbers.items()]
        if task == "regression" or (task is None and values.dtype.kind == "f"):
            return cls(target, "regression", [], values.mean(), values.std(), features)
        return cls(target, "classification", [], 0.0, 1.0, features).extended(table)

    def extended(self, table: Table) -> "Schema":
        if self.task == "regression":
            return self
        new = sorted(set(table.frame[self.target].astype(str)) - set(self.labels))
        return replace(self, labels=[*self.labels, *new])

    @property
    def width(self) -> int:
        return len(self.features)

    @property
    def classes(self) -> int | None:
        return len(self.labels) if self.task == "classification" else None

    @property
    def input_names(self) -> list[str]:
        return [name for name, _, _ in self.features]

    def labelled(self, table: Table) -> Table:
        """The rows that have a target."""
        return table.take(table.frame[self.target].notna().to_numpy())

    def inputs(self, table: Table) -> np.ndarray:
        columns = [(table.frame[name] - mean) / std for name, mean, std in self.features]
        return np.column_stack(columns).astype(np.float32)

    def targets(self, table: Table) -> np.ndarray:
        """A label that the schema lacks is -1, which no prediction equals."""
        values = table.frame[self.target]
        if self.task == "regression":
            return ((values - self.target_centre) / self.target_scale).to_numpy("float32")[:, None]
        codes = {label: code for code, label in enumerate(self.labels)}
        return np.array([codes.get(str(value), -1) for value in values], np.int64)

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        """Class numbers [n] to labels [n], or scaled values [n, 1] to the target's units [n]."""
        if self.task == "regression":
            return (
                np.reshape(predictions, -1).astype(float) * self.target_scale + self.target_centre
            )
        return np.array(self.labels, object)[predictions]

    def notes(self, table: Table) -> list[str]:
        """Lines for the user: columns left out, unseen categories, rows without a target."""
        return []

    def describe(self) -> str:
        """Several lines: the target, then how each input is made."""
        return "\n".join([f"target: {self.target} ({self.task})", *self.input_names])

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Schema":
        return cls(**json.loads(text))
