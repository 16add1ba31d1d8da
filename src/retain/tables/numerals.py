"""Numbers as people write them: 1,234.5 and 1.234,5 and 1 234,5 and $12 and 12% and (12)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retain.tables.cells import NO_NUMBER, Distinct, Reading, is_among, matches, to_floats
from retain.tables.table import Table

LARGEST = 1e150  # its square is still finite
_CURRENCIES = "$€£¥₹"
_ODD_SPACES = "\u00a0\u202f\u2009"
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_INFINITY = r"(?i)[+-]?(inf|infinity|∞)"


def _pattern(mark: str) -> str:
    groups = "|".join(rf"([{gap}]\d{{3}})+" for gap in ".,' " if gap != mark)
    thousands = rf"[1-9]\d{{0,2}}({groups})"
    lakhs = r"[1-9]\d?(,\d\d)+,\d{3}(\.\d*)?"
    grouped = rf"[+-]?{thousands}([{mark}]\d*)?"
    plain = rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?"
    return f"{plain}|{grouped}" + (f"|[+-]?{lakhs}" if mark == "." else "")


def _bare(texts: pa.Array) -> pa.Array:
    """Without signs of currency and percent, and with one kind of minus, space and apostrophe."""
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


def decimal_mark_of(texts: pa.Array) -> str | None:
    """The mark that some of these numbers prove, unless others prove the other one."""
    point, comma = _spellings(_bare(texts))
    proves_point, proves_comma = (point & ~comma).any(), (comma & ~point).any()
    return None if proves_point == proves_comma else "." if proves_point else ","


def read_numbers(table: Table, name: str) -> Reading:
    """Text that is no number is only marked, since the column may turn out to hold labels."""
    cells = table.cells(name)
    if cells.type == pa.float64():
        return Reading(cells.to_numpy(), np.zeros(len(cells), bool))
    distinct = Distinct.of(cells)
    values = numbers_of(distinct, table, name)
    unreadable = np.isnan(values) & ~is_among(distinct.texts, NO_NUMBER)
    return Reading(values[distinct.codes], unreadable[distinct.codes])


def numbers_of(distinct: Distinct, table: Table, name: str) -> np.ndarray:
    """The value of each distinct text, or NaN."""
    bare = _bare(distinct.texts)
    point, comma = _spellings(bare)
    either = matches(bare, _EITHER_WAY)
    uses_comma = comma & ~point
    if either.any():
        proves_point = (point & ~comma).any()
        if proves_point or uses_comma.any():
            mark = decimal_mark_of(bare)
        else:
            mark = table.decimal_mark or _customary_mark(bare, either, table)
        if mark is None and (point | comma).mean() > 0.5:
            text = bare[int(either.argmax())].as_py()
            whole, fraction = text[:-4], text[-3:]
            fix = f"write the column's numbers like {whole}{fraction} or {whole}.{fraction}0"
            problem = f"could have a thousands separator or a decimal mark: {fix}"
            table.refuse(name, either[distinct.codes], problem)
        uses_comma |= either & (mark == ",")

    plain = pc.replace_substring_regex(bare, "[, ']", "")
    if uses_comma.any():
        swapped = pc.replace_substring(pc.replace_substring_regex(bare, "[. ']", ""), ",", ".")
        plain = pc.if_else(uses_comma, swapped, plain)
    values = to_floats(plain, point | comma)
    values[matches(bare, _INFINITY)] = np.inf
    if bare is not distinct.texts:
        values[matches(distinct.texts, r".*%\)?")] /= 100
        signed = [matches(distinct.texts, f".*[{sign}].*") for sign in _CURRENCIES]
        for other in sorted(signed, key=np.count_nonzero)[:-1]:
            values[other] = np.nan  # amounts in two currencies do not compare
    return values


def _customary_mark(bare: pa.Array, either: np.ndarray, table: Table) -> str | None:
    """Where nothing proves a mark, 1.234 is a fraction, except beside 987 or among semicolons."""
    suspect = table.semicolons or matches(bare, r"[+-]?\d{3}").any()
    return None if suspect or matches(bare.filter(either), ".*,.*").any() else "."


def require_numbers(table: Table, name: str) -> np.ndarray:
    reading, fix = read_numbers(table, name), "correct it or leave the cell empty"
    table.refuse(name, reading.unreadable, f"is not a number, in a column of numbers: {fix}")
    table.refuse(name, np.abs(reading.values) > LARGEST, f"is infinite or too large: {fix}")
    return reading.values
