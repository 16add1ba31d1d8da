"""A column read as labels, in which 1 and 1.0 and "1" are the same, and so are Red and red."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from retain.tables.cells import MISSING, NO_NUMBER, Distinct, is_among, matches
from retain.tables.numerals import numbers_of
from retain.tables.table import Table, key_of

_WHOLE = re.compile(r"([+-]?)0*([0-9]+)")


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


def read_labels(table: Table, name: str) -> Labels:
    distinct = Distinct.of(table.cells(name))
    values = numbers_of(distinct, table, name)
    values[matches(distinct.texts, r"[^\d]*|.*[^\d.,eE+ -].*")] = np.nan  # $5 and 5% are not 5
    missing = is_among(distinct.texts, NO_NUMBER)
    if np.isnan(values[~missing]).any() or missing.all():
        missing = is_among(distinct.texts, MISSING)

    texts, numbers = distinct.texts.to_pylist(), values.tolist()
    commonest_first = np.argsort(-np.bincount(distinct.codes, minlength=len(texts)), kind="stable")
    codes = np.full(len(texts), -1)
    code_of_key: dict[str, int] = {}
    spellings: list[str] = []
    merged = None
    for index in commonest_first[~missing[commonest_first]].tolist():
        spelling = _spelling(texts[index], numbers[index])
        code = codes[index] = code_of_key.setdefault(label_key(spelling), len(spellings))
        if code == len(spellings):
            spellings.append(spelling)
        elif spelling != spellings[code] and spelling.lower() == spellings[code].lower():
            merged = merged or (spellings[code], spelling)
    return Labels(list(code_of_key), spellings, codes[distinct.codes], merged)


def label_key(spelling: str) -> str:
    if whole := _WHOLE.fullmatch(spelling):
        return "-" + whole[2] if whole[1] == "-" and whole[2] != "0" else whole[2]
    return key_of(spelling)


def natural_order(key: str) -> tuple[float, str]:
    """Numbers by size, then text."""
    return (float(key) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?", key) else np.inf, key)


def _spelling(text: str, value: float) -> str:
    if not abs(value) < np.inf or _WHOLE.fullmatch(text):
        # Codes keep their leading zeros and all their digits.
        return " ".join(unicodedata.normalize("NFC", text).split())
    return str(int(value)) if value.is_integer() else repr(value)
