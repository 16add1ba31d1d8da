"""A column read as labels. Red is red, and 1 is 1.0 unless the column holds codes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from retain.tables.cells import (
    MISSING,
    NO_AND_YES,
    NO_NUMBER,
    Distinct,
    as_shown,
    is_among,
    matches,
)
from retain.tables.conventions import UNKNOWN, Conventions
from retain.tables.numerals import look_like_numbers, numbers_of
from retain.tables.table import Table, key_of, listed

_WHOLE = re.compile(r"([+-]?)0*([0-9]+)")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?(e[+-][0-9]{1,3})?")
_SHORTEST = re.compile(r"-?(0|[1-9][0-9]*)([.,](0|[0-9]*[1-9]))?")  # as programs write numbers
_NOT_PLAIN = r"[^\d]*|.*[^\d.,eE+ -].*"  # $5 and 5% are not 5


@dataclass(frozen=True)
class Labels:
    """Row i has the label `keys[codes[i]]`, or none where its code is -1."""

    keys: list[str]
    spellings: list[str]  # the commonest of each
    codes: np.ndarray
    merged: tuple[str, str] | None  # two spellings that differ in letter case, if there are any

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.keys) + 1)[1:]

    def numbered(self, numbers: dict[str, int]) -> np.ndarray:
        """Each row's number by its label's key; -1 if it has none."""
        return np.array([*(numbers.get(key, -1) for key in self.keys), -1], np.int64)[self.codes]


def label_conventions(table: Table, name: str, known: Conventions | None = None) -> Conventions:
    """Labels are codes in a column that also holds text, or whose numbers have leading zeros.

    Numbers `known` from an earlier table may come again with zeros, as long as each does so alike.
    """
    distinct = Distinct.of(table.cells(name))
    texts = distinct.texts.filter(~is_among(distinct.texts, NO_NUMBER))
    has_text = not look_like_numbers(texts).all() or matches(texts, _NOT_PLAIN).any()
    has_zeros = bool(matches(texts, r"0\d.*").any())
    if known is not None and has_zeros:
        has_zeros = len(set(map(label_key, texts.to_pylist()))) < len(texts.unique())
    known = known or UNKNOWN
    if known.codes or has_text or has_zeros:
        return known.changed(codes=True)
    mark = numbers_of(distinct, table, name, known)[1] or (None if table.source == "text" else ".")
    return known.joined(Conventions(decimal_mark=mark)).changed(codes=False)


def read_labels(
    table: Table, name: str, conventions: Conventions | None = None, known: Collection[str] = ()
) -> Labels:
    """A label that is another way to write one of the `known` keys gets that key."""
    conventions = conventions or label_conventions(table, name)
    distinct = Distinct.of(table.cells(name))
    values = np.full(len(distinct.texts), np.nan)
    if not conventions.codes:
        values = numbers_of(distinct, table, name, conventions)[0]
        values[matches(distinct.texts, _NOT_PLAIN)] = np.nan
    missing = is_among(distinct.texts, NO_NUMBER)
    only_numbers = look_like_numbers(distinct.texts)[~missing].all()
    if not (all(map(_NUMBER.fullmatch, known)) if known else only_numbers and not missing.all()):
        missing = is_among(distinct.texts, MISSING)

    texts, numbers = as_shown(distinct.texts).to_pylist(), values.tolist()
    commonest_first = np.argsort(-distinct.counts, kind="stable")
    codes = np.full(len(texts), -1)
    code_of_key: dict[str, int] = {}
    spellings: list[str] = []
    merged = None
    for index in commonest_first[~missing[commonest_first]].tolist():
        spelling = _spelling(texts[index], numbers[index])
        key = label_key(spelling, conventions)
        code = codes[index] = code_of_key.setdefault(key, len(spellings))
        if code == len(spellings):
            spellings.append(spelling)
        elif spelling != spellings[code] and spelling.lower() == spellings[code].lower():
            merged = merged or (spellings[code], spelling)
    labels = Labels(list(code_of_key), spellings, codes[distinct.codes], merged)

    ours, theirs = _pair_holding(known), _pair_holding(labels.keys)
    if ours and theirs and ours != theirs:
        keys = [ours[theirs.index(key)] for key in labels.keys]
        return replace(labels, keys=keys, spellings=keys)
    if conventions.codes and (only_numbers or table.source == "sheet"):
        return _with_lost_zeros(labels, known, table, name)
    return labels


def _pair_holding(keys: Collection[str]) -> tuple[str, str] | None:
    return next((pair for pair in NO_AND_YES if keys and set(keys) <= set(pair)), None)


def _with_lost_zeros(labels: Labels, known: Collection[str], table: Table, name: str) -> Labels:
    """Spreadsheets and pandas turn the code 02134 into the number 2134."""
    unmatched = defaultdict(list)
    for key in set(known).difference(labels.keys):
        if _NUMBER.fullmatch(key):
            unmatched[Decimal(key.replace(",", "."))].append(key)
    keys = list(labels.keys)
    for code, key in enumerate(keys if unmatched else ()):
        if key not in known and _SHORTEST.fullmatch(key):
            meant = sorted(unmatched.pop(Decimal(key.replace(",", ".")), [key]))
            if len(meant) > 1:
                problem = f"could be any of the codes {listed(meant)}: save the column as text"
                table.refuse(name, labels.codes == code, problem)
            keys[code] = meant[0]
    return replace(labels, keys=keys)


def label_key(spelling: str, conventions: Conventions = UNKNOWN) -> str:
    if not conventions.codes and (whole := _WHOLE.fullmatch(spelling)):
        return "-" + whole[2] if whole[1] == "-" and whole[2] != "0" else whole[2]
    return key_of(spelling)


def natural_order(key: str) -> tuple[float, str]:
    """Numbers by size, then text."""
    return (float(key) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?", key) else np.inf, key)


def _spelling(text: str, value: float) -> str:
    if not abs(value) < np.inf or _WHOLE.fullmatch(text):
        # A whole number keeps its leading zeros and all its digits.
        return " ".join(unicodedata.normalize("NFC", text).split())
    return str(int(value)) if value.is_integer() else repr(value)
