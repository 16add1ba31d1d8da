"""Dates and times as people write them, read as days since 1970 on the clock that they show."""

import re
from contextlib import suppress
from datetime import date
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retain.tables.cells import NO_NUMBER, Distinct, is_among, matches, to_floats
from retain.tables.conventions import UNKNOWN, Conventions, DateOrder
from retain.tables.numerals import Reading
from retain.tables.table import Ambiguous, Table

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _YEAR, _GAP = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)", "[-/., ]+"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])",
        r"(?:19|20)\d\d[01]\d[0-3]\d",
        rf"\d\d?[-/]\d\d?[-/]{_YEAR}",
        r"\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",  # but 1.2.10 is a version
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}|\d\d{_MONTH}\d{{4}}",
        rf"{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR}",
        rf"\d{{4}}{_GAP}{_MONTH}{_GAP}{_DAY}|{_MONTH}{_GAP}\d{{4}}",
    ]
)
_TIME = (
    r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:[+-]\d\d(?::?\d\d)?)?"
)
_MOMENT = rf"(?i)(?:{_WEEKDAY}(?P<date>{_DATE}))?(?:(?:^|t|,? +){_TIME})?"
_EPOCH = date(1970, 1, 1)


def look_like_dates(texts: pa.Array) -> np.ndarray:
    return matches(texts, _MOMENT) & ~matches(texts, "")


def read_dates(table: Table, name: str, known: Conventions = UNKNOWN) -> Reading:
    """A time with no date falls on day 0."""
    distinct = Distinct.of(table.cells(name))
    shaped = look_like_dates(distinct.texts)
    parts = pc.extract_regex(pc.utf8_lower(distinct.texts.filter(shaped)), f"^(?:{_MOMENT})$")
    dates = pc.dictionary_encode(parts.field("date"))
    texts, date_codes = dates.dictionary.to_pylist(), dates.indices.to_numpy()

    readings: dict[DateOrder, np.ndarray] = {}
    for order in get_args(DateOrder):
        readings[order] = np.full(len(shaped), np.nan)
        readings[order][shaped] = np.array([_day_number(text, order) for text in texts])[date_codes]
    failures = {order: np.isnan(days).sum() for order, days in readings.items()}
    possible = [order for order in readings if failures[order] == min(failures.values())]
    order = next((one for one in possible if one == known.date_order), possible[0])
    days = readings[order]
    differs = {one: ~np.isclose(days, readings[one], rtol=0, equal_nan=True) for one in readings}
    for other in possible if order != known.date_order else ():
        problem = "does not show which part is the day: write dates like 2024-12-31"
        table.refuse(name, differs[other][distinct.codes], problem, Ambiguous)

    days[shaped] += _share_of_day(parts)
    unreadable = np.isnan(days) & ~is_among(distinct.texts, NO_NUMBER)
    shown = Conventions(date_order=order) if np.any(list(differs.values())) else UNKNOWN
    return Reading(days[distinct.codes], unreadable[distinct.codes], shown)


def require_dates(table: Table, name: str, known: Conventions = UNKNOWN) -> Reading:
    reading = read_dates(table, name, known)
    problem = "is not a date like the column's others: write dates like 2024-12-31"
    table.refuse(name, reading.unreadable, problem)
    return reading


def _day_number(text: str, order: str) -> float:
    """`order` applies where the text itself does not say; NaN if there is no such day."""
    if not text:
        return 0.0
    numbers = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall("[0-9]+", text)
    if named := re.search(_MONTH, text):
        month = str(_MONTHS.index(named[0][:3]) + 1)
        numbers, order = [month, *numbers], "myd" if len(numbers[0]) == 4 else "mdy"
    elif len(numbers[0]) == 4:
        order = "ymd"
    elif "." in text:
        order = "dmy"  # no country puts the month first between points
    elif order == "ymd" and ("/" in text or len(numbers[2]) == 4):
        return np.nan
    fields = dict(zip(order, numbers, strict=False))
    year = int(fields["y"])
    if len(fields["y"]) <= 2:
        year += 2000 if year < 69 else 1900  # as in POSIX
    with suppress(ValueError):
        return float((date(year, int(fields["m"]), int(fields.get("d", 1))) - _EPOCH).days)
    return np.nan


def _share_of_day(parts: pa.StructArray) -> np.ndarray:
    hour, minute, second = (
        np.nan_to_num(to_floats(parts.field(unit), matches(parts.field(unit), ".+")))
        for unit in ("hour", "minute", "second")
    )
    half = parts.field("half")
    hour = np.where(matches(half, ""), hour, hour % 12 + 12 * matches(half, "pm"))
    return (hour * 3600 + minute * 60 + second) / 86400
