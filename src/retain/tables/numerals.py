"""Numbers as people write them: 1,234.5 and 1.234,5 and 1 234,5 and $12 and 12% and (12)."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retain.tables.cells import (
    MISSING,
    NO_AND_YES,
    NO_NUMBER,
    Distinct,
    is_among,
    matches,
    to_floats,
)
from retain.tables.conventions import UNKNOWN, Conventions
from retain.tables.spread import Range
from retain.tables.table import Ambiguous, Mark, Table

LARGEST = 1e150  # its square is still finite
_CURRENCIES = "$€£¥₹"
_ODD_SPACES = "\u00a0\u202f\u2009"
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_INFINITY = r"(?i)[+-]?(inf|infinity|∞)"
_MANY_VALUES = 20


@dataclass(frozen=True)
class Reading:
    """A column read as numbers or dates. `values` is NaN where a cell is missing or unreadable."""

    values: np.ndarray
    unreadable: np.ndarray
    conventions: Conventions  # those that this table shows
    bare_numbers: str | None = None  # in a column of percentages, what those were taken for


def _pattern(mark: str) -> str:
    groups = "|".join(rf"([{gap}]\d{{3}})+" for gap in ".,' " if gap != mark)
    thousands = rf"[1-9]\d{{0,2}}({groups})"
    lakhs = r"[1-9]\d?(,\d\d)+,\d{3}(\.\d*)?"
    grouped = rf"[+-]?{thousands}([{mark}]\d*)?"
    plain = rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?"
    return f"{plain}|{grouped}" + (f"|[+-]?{lakhs}" if mark == "." else "")


def _bare(texts: pa.Array) -> pa.Array:
    """Without signs of currency and percent, and with one kind of minus, space and apostrophe."""
    if pc.match_substring_regex(texts, "[０-９]").true_count:
        texts = pc.utf8_normalize(texts, "NFKC")
    if not pc.match_substring_regex(texts, rf"[{_ODD_SPACES}{_CURRENCIES}’−–%(]|\d-$").true_count:
        return texts
    for pattern, replacement in (
        (f"[{_ODD_SPACES}]", " "),
        ("’", "'"),
        ("[−–]", "-"),
        (r"^\((.*)\)$", r"-\1"),
        (rf"^([+-]?)[{_CURRENCIES}] ?", r"\1"),
        (rf" ?[{_CURRENCIES}%]$", ""),
        (r"^([\d.,]+)-$", r"-\1"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _spellings(bare: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which texts are numbers if the decimal mark is a point, and which if it is a comma."""
    return matches(bare, _pattern(".")), matches(bare, _pattern(","))


def look_like_numbers(texts: pa.Array) -> np.ndarray:
    return np.logical_or(*_spellings(_bare(texts)))


def decimal_mark_of(texts: pa.Array) -> Mark | None:
    """The mark that some of these numbers prove, unless others prove the other one."""
    point, comma = _spellings(_bare(texts))
    proves_point, proves_comma = (point & ~comma).any(), (comma & ~point).any()
    return None if proves_point == proves_comma else "." if proves_point else ","


def plain_numbers(cells: pa.ChunkedArray, mark: Mark | None) -> np.ndarray | None:
    """The quick way, for a column in which every cell is missing or needs no tidying."""
    if pa.types.is_floating(cells.type):
        return np.asarray(cells.chunk(0) if cells.num_chunks == 1 else cells, np.float64)
    if mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None  # the point may separate thousands
    cells = pc.replace_substring(cells, ",", ".") if mark == "," else cells
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64()).to_numpy()
    with suppress(pa.ArrowInvalid):
        cells = pc.ascii_trim_whitespace(cells)
        return pc.if_else(is_among(cells, MISSING), None, cells).cast(pa.float64()).to_numpy()
    return None


def read_numbers(
    table: Table, name: str, known: Conventions = UNKNOWN, seen: Range | None = None
) -> Reading:
    """Text that is no number is only marked, since the column may turn out to hold labels.

    `known` and `seen` are the conventions and the range of the column in earlier tables.
    """
    cells = table.cells(name)
    mark: Mark | Literal["mixed"] | None
    bare_numbers = None
    if (values := plain_numbers(cells, table.decimal_mark)) is not None:
        mark = table.decimal_mark or (None if table.source == "text" else ".")
        if known.decimal_mark not in (None, mark):
            could_be_doubtful = (values != values.round()) & (values == values.round(3))
            mark = mark if table.source == "text" and could_be_doubtful.any() else None
        if known.unit == "%":
            values, bare_numbers = _as_shares(
                table, name, values, np.zeros(len(values), bool), seen
            )
        shown = Conventions(decimal_mark=mark, unit="")
        return Reading(values, np.zeros(len(cells), bool), shown, bare_numbers)

    distinct = Distinct.of(cells)
    values, mark = numbers_of(distinct, table, name, known, seen)
    if known.binary:
        for value, words in enumerate(zip(*NO_AND_YES, strict=True)):
            values[is_among(distinct.texts, words)] = value
    signs = {
        sign: np.asarray(pc.match_substring(distinct.texts, sign)) & ~np.isnan(values)
        for sign in (*_CURRENCIES, "%", "")
    }
    rows = {sign: distinct.counts[has_sign].sum() for sign, has_sign in signs.items()}
    currency = max(_CURRENCIES, key=rows.__getitem__)
    for other in set(_CURRENCIES) - {currency}:
        values[signs[other]] = np.nan  # amounts in two currencies do not compare
    if known.unit:
        for other in (sign for sign in signs if sign not in ("", known.unit)):
            problem = (
                f"is in {other}, and the model learned this column in {known.unit}: convert it"
            )
            table.refuse(name, signs[other][distinct.codes], problem)

    unit: str | None = currency if rows[currency] else ""
    if rows["%"]:  # among bare numbers it is no convention of the column
        unit = "%" if 2 * rows["%"] > distinct.counts[signs[""] & (values != 0)].sum() else None
    unreadable = np.isnan(values) & ~is_among(distinct.texts, NO_NUMBER)
    values, is_percent = values[distinct.codes], signs["%"][distinct.codes]
    if known.unit == "" and seen and 2 < _size(seen) >= np.abs(values[is_percent]).max(initial=0):
        problem = "has a percent sign, and the model learned this column without: remove the signs"
        table.refuse(name, is_percent, problem)
    values[is_percent] /= 100
    if "%" in (known.unit, unit):
        values, bare_numbers = _as_shares(table, name, values, is_percent, seen)
    shown = Conventions(decimal_mark=mark, unit=unit)
    return Reading(values, unreadable[distinct.codes], shown, bare_numbers)


def _size(seen: Range) -> float:
    return max(map(abs, seen))


def _as_shares(
    table: Table, name: str, values: np.ndarray, has_sign: np.ndarray, seen: Range | None
) -> tuple[np.ndarray, str | None]:
    """In a column of percentages a bare 35 is 35%, and a spreadsheet stores that as 0.35."""
    bare = ~has_sign & (np.abs(values) > 0)
    largest = np.abs(values[has_sign]).max(initial=_size(seen) if seen else 0)
    if np.abs(values[bare]).max(initial=0) > 2 * largest:
        return np.where(bare, values / 100, values), "percentages"
    if table.source != "sheet" and len(np.unique(values[bare])) < _MANY_VALUES:
        problem = "could be a share or a percentage: write it with %, as before"
        table.refuse(name, bare, problem, Ambiguous)
    return values, "shares" if bare.any() else None


def numbers_of(
    distinct: Distinct, table: Table, name: str, known: Conventions, seen: Range | None = None
) -> tuple[np.ndarray, Mark | Literal["mixed"] | None]:
    """The value of each distinct text or NaN, whatever its unit, and the decimal mark in use."""
    bare = _bare(distinct.texts)
    point, comma = _spellings(bare)
    either = matches(bare, _EITHER_WAY)
    uses_comma = comma & ~point
    if (point & ~comma).any() or uses_comma.any():
        mark = decimal_mark_of(bare)
    elif table.decimal_mark or not either.any():
        mark = table.decimal_mark
    elif known.decimal_mark:
        mark = _known_mark(bare.filter(either), known.decimal_mark, seen)
    else:
        mark = _customary_mark(bare, either, table)
    if mark is None and either.any() and (point | comma).mean() > 0.5:
        text = bare[int(either.argmax())].as_py()
        whole, fraction = text[:-4], text[-3:]
        fix = f"write the column's numbers like {whole}{fraction} or {whole}.{fraction}0"
        problem = f"could have a thousands separator or a decimal mark: {fix}"
        table.refuse(name, either[distinct.codes], problem, Ambiguous)
    uses_comma |= either & (mark == ",")

    plain = pc.replace_substring_regex(bare, "[, ']", "")
    if uses_comma.any():
        swapped = pc.replace_substring(pc.replace_substring_regex(bare, "[. ']", ""), ",", ".")
        plain = pc.if_else(uses_comma, swapped, plain)
    values = to_floats(plain, point | comma)
    values[matches(bare, _INFINITY)] = np.inf
    # A mark that no cell needed to be told is no reason to doubt the known one.
    return values, mark if either.any() else known.decimal_mark or mark


def _known_mark(
    doubtful: pa.Array, mark: Mark | Literal["mixed"], seen: Range | None
) -> Mark | None:
    """The mark of earlier tables, unless only the other one gives values like theirs."""
    if mark == "mixed":
        return None
    if seen:
        digits = np.abs(pc.replace_substring_regex(doubtful, "[.,]", "").cast(pa.float64()))
        thousands = ~matches(doubtful, f".*[{mark}].*")
        if (thousands & (digits > 100 * _size(seen))).all():
            return None
    return mark


def _customary_mark(bare: pa.Array, either: np.ndarray, table: Table) -> Mark | None:
    """Where nothing proves a mark, 1.234 is a fraction, except beside 987 or among semicolons."""
    suspect = table.semicolons or matches(bare, r"[+-]?\d{3}").any()
    return None if suspect or matches(bare.filter(either), ".*,.*").any() else "."


def require_numbers(
    table: Table, name: str, known: Conventions = UNKNOWN, seen: Range | None = None
) -> Reading:
    reading, fix = read_numbers(table, name, known, seen), "correct it or leave the cell empty"
    table.refuse(name, reading.unreadable, f"is not a number, in a column of numbers: {fix}")
    table.refuse(name, np.abs(reading.values) > LARGEST, f"is infinite or too large: {fix}")
    return reading
