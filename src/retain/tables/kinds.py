"""Telling what a column holds."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retain.tables.cells import NO_NUMBER, Distinct, is_among, matches
from retain.tables.dates import look_like_dates, read_dates
from retain.tables.labels import Labels, read_labels
from retain.tables.numerals import Reading, read_numbers
from retain.tables.spread import MIN_ROWS
from retain.tables.table import Table, key_of

Kind = Literal["number", "date", "category", "text", "empty", "identifier", "dropped"]
MAX_NEW_CATEGORIES = 256  # for a column, from one table
_FEW = 20
_PADDED_SHARE = 0.05
_IDENTIFIER_NAME = re.compile(r"(.* )?id|index|row")
_CODE_NAME = re.compile(r"(.* )?(id|(?<!of )code|zip|(zip|post|postal) ?code|plz|fips|sku)")
_ADDRESS = re.compile(r"\S@\S+\.\w|://|\bwww\.")


def kind_of(table: Table, name: str) -> Kind:
    kind = kind_of_cells(table, name)
    if kind != "number":
        return kind
    if table.find(name) in table.categorical:
        return "category"
    has_zeros = has_leading_zeros(table, name)
    if not (has_zeros or _CODE_NAME.fullmatch(_words(name)) or _is_digit_string(table, name)):
        return "number"
    values = read_numbers(table, name).values
    filled = values[~np.isnan(values)]
    if np.array_equal(filled, filled.round()) and not _identifies_rows(table, name):
        return "category"
    return "identifier" if has_zeros and _FEW < len(filled) == len(np.unique(filled)) else "number"


def has_leading_zeros(table: Table, name: str) -> bool:
    """Whether zeros pad the column's whole numbers, as in 02134, and are not one cell's slip."""
    if (digits := _digits(table, name)) is None:
        return False
    padded = matches(digits, r"0\d+")
    return bool(padded.any() and (_one_length(digits) or padded.mean() >= _PADDED_SHARE))


def _is_digit_string(table: Table, name: str) -> bool:
    """Codes of one length, with more digits than a float has or held as text in a typed file."""
    digits, fewest = _digits(table, name), 5 if table.source == "typed" else 16
    return digits is not None and _one_length(digits) and len(digits[0].as_py()) >= fewest


def _digits(table: Table, name: str) -> pa.Array | None:
    """The distinct cells of a column of text, if they hold nothing but digits."""
    if pa.types.is_floating(table.columns[table.find(name)].type):
        return None
    texts = Distinct.of(table.cells(name)).texts
    texts = texts.filter(~is_among(texts, NO_NUMBER))
    return texts if matches(texts, r"\d+").all() else None


def _one_length(texts: pa.Array) -> bool:
    return len(pc.utf8_length(texts).unique()) == 1


def _words(name: str) -> str:
    """customerID and CUSTOMER_ID are both "customer id", and AMOUNT_PAID does not end in "id"."""
    return key_of(re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[_.-]", " ", name))


def kind_of_cells(table: Table, name: str) -> Kind:
    """The kind, if all that looks like a number is taken for one."""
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
    is_named_identifier = _IDENTIFIER_NAME.fullmatch(_words(name))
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


def storable_categories(labels: Labels, min_rows: int = MIN_ROWS) -> list[str]:
    """Rare values teach nothing and may be personal, as addresses are, so they are not stored."""
    counts, keys = labels.counts, labels.keys
    common = sorted(np.flatnonzero(counts >= min_rows), key=lambda i: (-counts[i], keys[i]))
    return [keys[i] for i in common if not _ADDRESS.search(keys[i])][:MAX_NEW_CATEGORIES]


def _identifies_rows(table: Table, name: str) -> bool:
    """Whether most rows hold something that cannot be a category, even in a longer table."""
    if len(table.cells(name).unique()) > max(1000, 0.9 * len(table)):
        return True  # so many distinct cells need no closer look
    labels = read_labels(table, name)
    keys = storable_categories(labels)
    if len(labels.keys) <= _FEW:
        keys += [k for k in storable_categories(labels, 2) if len(k) <= 30 and k.count(" ") < 3]
    stored = labels.numbered(dict.fromkeys(keys, 0)) == 0
    return bool(2 * stored.sum() < labels.counts.sum())
