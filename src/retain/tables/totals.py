"""A spreadsheet's row of totals, which would pass for one huge row of data."""

import re
from contextlib import suppress

import numpy as np

from retain.core.errors import RetainError
from retain.tables.numerals import read_numbers
from retain.tables.table import Table, key_of, quoted

_SUM = r"(sub|zwischen|gesamt)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt)|合計|合计|итого"
_LABEL = re.compile(rf"(.* )?(?:{_SUM}|(?P<mean>average|avg|mean|mittelwert))\b.{{0,30}}")
_LAST_ROWS = 3
_TOLERANCE = 1e-3  # the cells may show fewer digits than were added
_VALUES_WITHOUT_LABEL = 8


def refuse_totals(table: Table) -> None:
    """Looks at the first row and the last few, since subtotals too end with one."""
    rows = len(table)
    for row in sorted({0, *range(rows)[-_LAST_ROWS:]}) if rows > 2 else ():
        cells = {name: column[row].as_py() for name, column in table.columns.items()}
        texts = [cell for cell in cells.values() if isinstance(cell, str)]
        label = next(filter(None, (_LABEL.fullmatch(key_of(text)) for text in texts)), None)
        has_gap = any(cell is None or cell != cell or cell == "" for cell in cells.values())
        if label and label["mean"] and not has_gap:
            continue  # "average" may be a rating
        for name, cell in cells.items():
            is_number = isinstance(cell, float) or re.search(r"\d", cell or "")
            if is_number and (label or has_gap) and _sums_up(table, name, row, label):
                place, side = f"{table.path}, {table.line(row)}", "above" if row else "below"
                what = [quoted(text.strip()) for text in texts if _LABEL.fullmatch(key_of(text))]
                raise RetainError(f"{place}: {[*what, 'it'][0]} sums the rows {side}: delete it")


def _sums_up(table: Table, name: str, row: int, label: re.Match | None) -> bool:
    with suppress(RetainError), np.errstate(all="ignore"):  # the column may never be used
        values = read_numbers(table, name).values
        others, total = values[row - 1 :: -1] if row else values[1:], values[row]
        others = others[~np.isnan(others)]
        if len(others) < 2 or not total:
            return False
        if label and label["mean"]:
            return total not in others and np.isclose(others.mean(), total, _TOLERANCE, 0)
        sums = np.array([others.sum(), others.sum() / 2])  # with subtotals, each row counts twice
        if label and re.search("sub|zwischen", label[0]):
            sums = np.append(sums, others.cumsum()[1:])
        is_clear = label or (
            len(np.unique(others)) >= _VALUES_WITHOUT_LABEL and abs(total) > 2 * abs(others).max()
        )
        return bool(is_clear and np.isclose(sums, total, rtol=_TOLERANCE, atol=0).any())
    return False
