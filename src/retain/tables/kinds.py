"""Telling what a column holds."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa

from retain.tables.cells import Distinct, Reading
from retain.tables.dates import look_like_dates, read_dates
from retain.tables.labels import Labels, read_labels
from retain.tables.numerals import read_numbers
from retain.tables.table import Table, key_of

Kind = Literal["number", "date", "category", "empty", "identifier", "dropped"]
MAX_NEW_CATEGORIES = 256  # for a column, from one table
_FEW = 20
_USUAL_ROWS = 5
_IDENTIFIER_NAME = re.compile(r"(.*[ _.-])?id|index|row")
_ADDRESS = re.compile(r"\S@\S+\.\w|://|\bwww\.")


def kind_of(table: Table, name: str) -> Kind:
    numbers = read_numbers(table, name)
    filled = numbers.values[~np.isnan(numbers.values)]
    if not len(filled) and not numbers.unreadable.any():
        return "empty"
    # Dates written as 20241231 are numbers too.
    if not len(filled) or numbers.unreadable.any() or 19e6 < filled.min() <= filled.max() < 21e6:
        distinct = Distinct.of(table.cells(name))
        if 2 * look_like_dates(distinct.texts)[distinct.codes].sum() > numbers.unreadable.sum():
            dates = read_dates(table, name)
            if not dates.unreadable.any() or (not len(filled) and is_mostly(table, name, dates)):
                return "date"
    is_named_identifier = _IDENTIFIER_NAME.fullmatch(key_of(name)) or name.endswith(("Id", "ID"))
    if is_mostly(table, name, numbers):
        counts = is_named_identifier and np.array_equal(filled, filled.round())
        return "identifier" if counts and _FEW < len(filled) == len(np.unique(filled)) else "number"
    return "identifier" if _identifies_rows(table, name) else "category"


def is_mostly(table: Table, name: str, reading: Reading) -> bool:
    """Whether unreadable cells are mistakes, and not labels such as the last of 1, 2, 3+."""
    if not reading.unreadable.any():
        return True
    values = reading.values[~np.isnan(reading.values)]
    words = table.cells(name).filter(pa.array(reading.unreadable))
    if len(words) <= max(1, len(values) // 20):
        return len(values) > len(words)
    return len(np.unique(values)) > max(10, len(words.unique()))


def storable_categories(labels: Labels) -> list[str]:
    """Rare values teach nothing and may be personal, as addresses are, so they are not stored."""
    counts = labels.counts
    keys = []
    for index in sorted(np.flatnonzero(counts > 1), key=lambda i: (-counts[i], labels.keys[i])):
        key = labels.keys[index]
        is_plain = len(counts) <= _FEW and len(key) <= 30 and key.count(" ") < 3
        if (is_plain or counts[index] >= _USUAL_ROWS) and not _ADDRESS.search(key):
            keys.append(key)
    return keys[:MAX_NEW_CATEGORIES]


def _identifies_rows(table: Table, name: str) -> bool:
    """Whether most rows hold something that cannot be a category."""
    if len(table.cells(name).unique()) > max(1000, 0.9 * len(table)):
        return True  # so many distinct cells need no closer look
    labels = read_labels(table, name)
    stored = labels.numbered(dict.fromkeys(storable_categories(labels), 0)) == 0
    return bool(2 * stored.sum() < labels.counts.sum())
