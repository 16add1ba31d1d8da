"""A DataFrame as numbers for a sketch, and samples as a DataFrame for an estimator.

An estimator takes its columns as they are, so this keeps each value's type and spelling and can
be undone, unlike the encoding that a network gets.
"""

from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from retain.core.errors import RetainError
from retain.tables.spread import MIN_ROWS, blurred, centre_and_scale, ordinary, varies
from retain.updating.verdict import draw_classes

Value = bool | int | float | str
_MOST_CATEGORIES = 256
_DAY = pd.Timedelta(days=1)


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Column(_Stored):
    name: str
    kind: Literal["number", "date", "category"]
    centre: float = 0.0  # a private sketch needs its columns on one scale
    scale: float = 1.0
    is_whole: bool = True
    is_signed: bool = False


class Input(_Stored):
    column: int
    kind: Literal["value", "missing", "category"]
    category: Value | None = None


class FrameEncoding(_Stored):
    """Inputs are only ever appended, and are 0 in earlier rows, so that a sketch stays valid."""

    columns: tuple[Column, ...] = ()
    inputs: tuple[Input, ...] = ()
    labels: tuple[Value, ...] = ()  # the targets that the sketch's class numbers stand for

    @classmethod
    def of_array(cls, names: list[str], classes: list[int]) -> "FrameEncoding":
        """For a sketch that was made from an array, and says nothing of its columns."""
        return cls(
            columns=tuple(
                Column(name=n, kind="number", is_whole=False, is_signed=True) for n in names
            ),
            inputs=tuple(Input(column=place, kind="value") for place in range(len(names))),
            labels=tuple(range(max(classes, default=-1) + 1)),
        )

    def numbered(self, targets: np.ndarray) -> tuple["FrameEncoding", Tensor]:
        """With any new labels appended, and each target's class number."""
        codes, distinct = pd.factorize(targets)
        given = [_plain(label) for label in distinct.tolist()]
        labels = list(dict.fromkeys([*self.labels, *sorted(given, key=str)]))
        number_of = {label: number for number, label in enumerate(labels)}
        numbers = torch.tensor([number_of[label] for label in given])
        return self.model_copy(update={"labels": tuple(labels)}), numbers[codes]

    def extended(self, frame: pd.DataFrame) -> "FrameEncoding":
        """With whatever these rows add. The first frame settles the columns."""
        columns = list(self.columns or (_column(str(name), frame[name]) for name in frame))
        inputs = list(self.inputs)
        for place, (column, cells) in enumerate(zip(columns, frame.items(), strict=True)):
            series = cells[1]
            if column.kind == "category":
                counts = series.value_counts().head(_MOST_CATEGORIES)
                common = sorted(counts.index[counts >= MIN_ROWS].tolist(), key=str)
                wanted = [Input(column=place, kind="category", category=_plain(c)) for c in common]
            else:
                values = _numbers(column, series).dropna()
                facts = {
                    "is_whole": column.is_whole and bool((values % 1 == 0).all()),
                    "is_signed": column.is_signed or bool((values < 0).any()),
                }
                columns[place] = column.model_copy(update=facts)
                wanted = [Input(column=place, kind="value")]
            if series.isna().any():
                wanted.append(Input(column=place, kind="missing"))
            known = {one for one in self.inputs if one.column == place}
            inputs += [one for one in wanted if one not in known]
        return self.model_copy(update={"columns": tuple(columns), "inputs": tuple(inputs)})

    def ordered(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with its columns in the sketch's order."""
        given, names = {str(name): name for name in frame}, [c.name for c in self.columns]
        if different := sorted(given.keys() ^ set(names)):
            raise RetainError(f"the sketch and the rows differ in the columns {different[:10]}")
        return frame[[given[name] for name in names]]

    def encode(self, frame: pd.DataFrame) -> Tensor:
        encoded = np.empty((len(frame), len(self.inputs)), np.float32)
        for place, column in enumerate(self.columns):
            series = frame.iloc[:, place]
            codes, distinct = pd.factorize(series)
            code_of = {_plain(value): code for code, value in enumerate(distinct.tolist())}
            for number, one in self._inputs_of(place).items():
                if one.kind == "value":
                    scaled = (_numbers(column, series) - column.centre) / column.scale
                    encoded[:, number] = scaled.fillna(0)
                else:
                    code = -1 if one.category is None else code_of.get(one.category, -2)
                    encoded[:, number] = codes == code
        return torch.from_numpy(encoded)

    def decode(
        self, samples: Tensor, like: pd.DataFrame, generator: np.random.Generator
    ) -> pd.DataFrame:
        """The samples and then the rows of `like`, in one frame with the types of `like`."""
        columns, values = {}, samples.double().numpy()
        for place, (name, series) in enumerate(like.items()):
            column, inputs = self.columns[place], self._inputs_of(place)
            if column.kind == "category":
                drawn = _decode_category(
                    [*inputs.values()], values[:, [*inputs]], series, generator
                )
            else:
                drawn = _decode_number(column, values[:, [*inputs]], series)
            columns[name] = _joined(drawn, series)
        return pd.DataFrame(columns)

    def narrowed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With categorical types cut to the stored categories, as XGBoost refuses any others."""
        frame = frame.copy()
        for place, (name, series) in enumerate(frame.items()):
            if isinstance(series.dtype, pd.CategoricalDtype):
                stored = {one.category for one in self._inputs_of(place).values()}
                others = [c for c in series.cat.categories.tolist() if _plain(c) not in stored]
                frame[name] = series.cat.remove_categories(others) if stored - {None} else series
        return frame

    def _inputs_of(self, column: int) -> dict[int, Input]:
        return {number: one for number, one in enumerate(self.inputs) if one.column == column}


def _column(name: str, series: pd.Series) -> Column:
    if pd.api.types.is_datetime64_any_dtype(series):
        column = Column(name=name, kind="date")
    elif pd.api.types.is_numeric_dtype(series):
        column = Column(name=name, kind="number")
    else:
        return Column(name=name, kind="category")
    values = _numbers(column, series).dropna().to_numpy()
    if len(values) < MIN_ROWS or np.isin(values, (0, 1)).all():
        return column
    usual = ordinary(values)
    centre, scale = centre_and_scale(usual)
    if not varies(usual.min(), usual.max()):
        scale = max(abs(centre), 1.0)
    centre, scale = blurred(centre, scale / 4), blurred(scale, scale / 4)  # they bear no noise
    return column.model_copy(update={"centre": centre, "scale": scale})


def _numbers(column: Column, series: pd.Series) -> pd.Series:
    try:
        if column.kind == "date":
            series = (series - pd.Timestamp(0, tz=series.dt.tz)) / _DAY
        return series.astype(float).replace([np.inf, -np.inf], np.nan)
    except (AttributeError, TypeError, ValueError) as error:
        raise RetainError(f"the column {column.name!r} should hold {column.kind}s") from error


def _plain(value: Any) -> Value:
    return value if isinstance(value, Value) else str(value)


def _decode_number(column: Column, values: np.ndarray, like: pd.Series) -> pd.Series:
    """`values` has the number, and then a flag if any was ever missing."""
    numbers = values[:, 0] * column.scale + column.centre
    numbers = numbers if column.is_signed else numbers.clip(0)
    numbers = numbers.round() if column.is_whole else numbers
    numbers[(values[:, 1:] > 0.5).any(1)] = np.nan
    if column.kind == "date":
        return pd.Series(pd.Timestamp(0, tz=like.dt.tz) + pd.to_timedelta(numbers, "D"))
    return pd.Series(numbers.clip(0, 1) if pd.api.types.is_bool_dtype(like) else numbers)


def _decode_category(
    inputs: list[Input], values: np.ndarray, like: pd.Series, generator: np.random.Generator
) -> pd.Series:
    """A column with no stored category, such as one of names, takes the new rows' values."""
    if all(one.category is None for one in inputs):
        return pd.Series(generator.choice(like.to_numpy(object), len(values)), dtype=object)
    options = np.array([np.nan if i.category is None else i.category for i in inputs], object)
    return pd.Series(options[draw_classes(values.clip(1e-9), generator)], dtype=object)


def _joined(drawn: pd.Series, like: pd.Series) -> pd.Series:
    """Both, in the type of `like` where that can hold the drawn values."""
    dtype = like.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        added = pd.Index(drawn.dropna().unique().tolist()).difference(dtype.categories)
        dtype = pd.CategoricalDtype([*dtype.categories, *added], dtype.ordered)
    elif dtype.kind in "biu":
        limits = (0, 1) if dtype.kind == "b" else _limits(dtype)
        values = drawn if isinstance(dtype, np.dtype) else drawn.dropna()  # pandas' own take gaps
        if not (values.between(*limits) & (values % 1 == 0)).all():
            dtype = np.dtype(float)
    return pd.concat([drawn.astype(dtype), like.astype(dtype)], ignore_index=True)


def _limits(dtype: Any) -> tuple[int, int]:
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return limits.min, limits.max
