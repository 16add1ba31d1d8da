"""What is to be predicted, classes or a value, and how it becomes a network's targets."""

from collections.abc import Mapping
from typing import Literal, Self, cast, get_args

import numpy as np

from retain.core.errors import RetainError
from retain.tables import spread
from retain.tables.cells import MISSING
from retain.tables.conventions import UNKNOWN, Conventions
from retain.tables.inputs import LINEAR_RANGE, Finite, Scale, Stored
from retain.tables.kinds import has_leading_zeros, is_mostly
from retain.tables.labels import Labels, label_conventions, label_key, natural_order, read_labels
from retain.tables.limits import MAX_CLASSES, require_at_most
from retain.tables.numerals import Reading, read_numbers, require_numbers
from retain.tables.table import Table, listed, quoted

TaskType = Literal["classification", "regression"]
_MOST_LIKELY_CLASSES = 20
_STRAY_SHARE = 0.01  # more outliers than this are data, unless they are a code such as -9999
_FEWEST_FOR_A_NEW_SCALE = 20
_ABSURD = 1e4  # in standard deviations of the first table's targets


class Target(Stored):
    """The part of a schema that concerns the target."""

    target: str
    task: TaskType
    labels: tuple[str, ...] = ()  # the classes' names, in the order of the outputs
    former_labels: dict[str, int] = {}  # noqa: RUF012 (a renamed class still goes by its old name)
    target_centre: Finite = 0.0  # a value is output * target_scale + target_centre
    target_scale: Scale = 1.0
    target_bend: Scale | None = None  # if given, that is asinh(value / target_bend)
    target_conventions: Conventions = UNKNOWN

    @classmethod
    def of(cls, table: Table, name: str, task: str | None) -> "Target":
        first = Target(target=name, task=choose_task(table, name, task))
        if first.task == "classification":
            return first.changed(target_conventions=label_conventions(table, name))
        reading = require_numbers(table, name)
        values = reading.values[~np.isnan(reading.values)]
        if not len(values):
            return first  # which `labelled` refuses
        values = values[~_mistakes(values)]
        if spread.varies(values.min(), values.max()):
            centre, scale = spread.centre_and_scale(values)
        else:
            size = max(abs(float(values[0])), 1.0)
            centre, scale = spread.blurred(values[0], size / 16), spread.blurred(size, size / 4)
        conventions = reading.conventions
        return first.changed(
            target_centre=centre, target_scale=scale, target_conventions=conventions
        )

    @property
    def classes(self) -> int | None:
        return len(self.labels) if self.task == "classification" else None

    def labelled(self, table: Table, scoring: bool = False) -> Table:
        """The rows that have a target. One that is plainly a mistake is scored but not learned."""
        left_out = self.lacks_target(table)
        if left_out.all():
            raise RetainError(f"{table.path}: no row has a value for {quoted(self.target)}")
        if not scoring:
            left_out |= self.mistaken_targets(table)
        return table.take(~left_out) if left_out.any() else table

    def lacks_target(self, table: Table) -> np.ndarray:
        if self.task == "regression":
            return np.isnan(self._reading(table).values)
        return self.read_labels(table).codes < 0

    def mistaken_targets(self, table: Table) -> np.ndarray:
        """Values far from both this table's others and the first table's."""
        mistaken = np.zeros(len(table), bool)
        if self.task == "regression":
            values = self._reading(table).values
            filled = ~np.isnan(values)
            distances = np.abs(self._scaled(values[filled]))
            absurd = distances > _ABSURD
            if 2 * absurd.sum() > len(absurd):  # these are data, if there are enough to say so
                mistaken[filled] = absurd & (len(absurd) < _FEWEST_FOR_A_NEW_SCALE)
                table.refuse(self.target, mistaken, "is far beyond every target learned so far")
                absurd[:] = False
            mistaken[filled] = absurd | (_mistakes(values[filled]) & (distances > LINEAR_RANGE))
        return mistaken

    def read_labels(self, table: Table) -> Labels:
        return read_labels(table, self.target, self.target_conventions, self._class_numbers())

    def targets(self, table: Table) -> np.ndarray:
        """int64 [rows], with -1 for a label that is not known, or scaled float32 [rows, 1]."""
        if self.task == "regression":
            scaled = self._scaled(self._reading(table).values)
            table.refuse(self.target, np.isnan(scaled), "is no target: fill it or delete the row")
            table.refuse(self.target, np.abs(scaled) > 1e15, "is too far from the other targets")
            return scaled.astype(np.float32)[:, None]
        labels = self.read_labels(table)
        table.refuse(self.target, labels.codes < 0, "is no target: fill it or delete the row")
        return labels.numbered(self._class_numbers())

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        """Class numbers [n] to labels [n], or scaled values [n, 1] to the target's units [n]."""
        if self.task == "classification":
            return np.array(self.labels, object)[np.asarray(predictions)]
        values = np.asarray(predictions, np.float64).reshape(-1)
        values = values * self.target_scale + self.target_centre
        return values if self.target_bend is None else self.target_bend * np.sinh(values)

    def with_labels_of(self, table: Table) -> Self:
        """With this table's new classes appended, and what it shows of the target's conventions."""
        if self.task == "regression":
            shown = self._reading(table).conventions
            return self.changed(target_conventions=self.target_conventions.joined(shown))
        conventions = label_conventions(table, self.target, self.target_conventions)
        grown = self.changed(target_conventions=conventions)
        labels = grown.read_labels(table)
        spellings = dict(zip(labels.keys, labels.spellings, strict=True))
        new = sorted(spellings.keys() - grown._class_numbers().keys(), key=natural_order)
        require_at_most(table.path, len(self.labels) + len(new), MAX_CLASSES, "classes")
        return grown.changed(labels=(*self.labels, *(spellings[key] for key in new)))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With classes renamed, from old to new. A table may still use the old names."""
        if names and self.task == "regression":
            raise RetainError(f"{quoted(self.target)} is a value, and has no classes to rename")
        labels, numbers, former = list(self.labels), self._class_numbers(), dict(self.former_labels)
        for old, new in names.items():
            number = numbers.get(self._key(str(old).strip()))
            if number is None:
                raise RetainError(
                    f"the model has no class {quoted(str(old))}: it has {listed(self.labels)}"
                )
            former[self.labels[number]], labels[number] = number, " ".join(str(new).split())
            if labels[number].lower() in MISSING:
                raise RetainError(
                    f"{quoted(str(new))} cannot name a class, as it means a missing cell"
                )
        keys = set(map(self._key, labels))
        if len(keys) < len(labels):
            raise RetainError(f"two classes would have the same name: {listed(labels)}")
        former = {label: number for label, number in former.items() if self._key(label) not in keys}
        return self.changed(labels=tuple(labels), former_labels=former)

    def _key(self, label: str) -> str:
        return label_key(label, self.target_conventions)

    def _class_numbers(self) -> dict[str, int]:
        numbers = self.former_labels | {label: n for n, label in enumerate(self.labels)}
        return {self._key(label): number for label, number in numbers.items()}

    def _reading(self, table: Table) -> Reading:
        low, high = self.decode(np.array([-LINEAR_RANGE, LINEAR_RANGE]))
        return require_numbers(table, self.target, self.target_conventions, (low, high))

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        bent = values if self.target_bend is None else np.arcsinh(values / self.target_bend)
        return (bent - self.target_centre) / self.target_scale


def _mistakes(values: np.ndarray) -> np.ndarray:
    far = spread.outliers(values)
    if far.sum() <= max(1, _STRAY_SHARE * len(values)):
        return far
    nines = [10.0**digits - 1 for digits in range(2, 16)]
    return far & np.isin(np.trunc(np.abs(values)), nines)


def choose_task(table: Table, name: str, asked: str | None) -> TaskType:
    if asked in get_args(TaskType):
        return cast(TaskType, asked)
    if asked is not None:
        raise RetainError(f"the task is classification or regression, not {quoted(asked)}")

    reading = read_numbers(table, name)
    is_text = not is_mostly(table, name, reading) or np.isnan(reading.values).all()
    if is_text or has_leading_zeros(table, name) or table.find(name) in table.categorical:
        counts = read_labels(table, name).counts
        if len(counts) > max(_MOST_LIKELY_CLASSES, counts.sum() / 2):
            raise RetainError(
                f"{table.path}: the target {quoted(name)} is text that differs on most rows: "
                "choose another column, or give --task classification"
            )
        return "classification"
    values = require_numbers(table, name).values
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > _MOST_LIKELY_CLASSES or not np.array_equal(distinct, distinct.round()):
        return "regression"
    if len(distinct) > 2:
        raise RetainError(
            f"{table.path}: the target {quoted(name)} has {len(distinct)} distinct whole numbers, "
            "which could be classes or amounts: give --task classification or --task regression"
        )
    return "classification"
