"""A spreadsheet's row of totals, which would pass for one huge row of data."""

import re
from contextlib import suppress

import numpy as np

from retain.core.errors import RetainError
from retain.tables.numerals import read_numbers
from retain.tables.table import Table, key_of, quoted

_SUM = r"(sub|zwischen|gesamt)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt)|合計|合计|итого"
_LABEL = re.compile(rf"(\S+ )?({_SUM})\b\S*( \S+)?")
_LAST_ROWS = 3
_TOLERANCE = 1e-3  # the cells may show fewer digits than were added
_MANY_VALUES = 8  # among fewer, one may be the others' sum by chance


def refuse_totals(table: Table) -> None:
    """Looks at the first row and the last few, since subtotals too end with one."""
    rows = len(table)
    for row in sorted({0, *range(rows)[-_LAST_ROWS:]}) if rows > 2 else ():
        cells = {name: column[row].as_py() for name, column in table.columns.items()}
        texts = [cell.strip() for cell in cells.values() if isinstance(cell, str)]
        label = next((text for text in texts if _LABEL.fullmatch(key_of(text))), "")
        has_gap = any(cell is None or cell != cell or cell == "" for cell in cells.values())
        for name, cell in cells.items() if label or has_gap else ():
            is_number = isinstance(cell, float) or re.search(r"\d", cell or "")
            if is_number and _sums_up(table, name, row, key_of(label)):
                place, side = f"{table.path}, {table.line(row)}", "above" if row else "below"
                what = quoted(label) if label else "this row"
                raise RetainError(f"{place}: {what} sums the rows {side}: delete it")


def _sums_up(table: Table, name: str, row: int, label: str) -> bool:
    with suppress(RetainError), np.errstate(all="ignore"):  # the column may never be used
        values = read_numbers(table, name).values
        others, total = values[row - 1 :: -1] if row else values[1:], values[row]
        others = others[~np.isnan(others)]
        if len(others) < 2 or not total or total in others:
            return False
        sums, is_varied = [others.sum()], len(np.unique(others)) >= _MANY_VALUES
        if is_varied and abs(total) > abs(others).max():
            sums.append(others.sum() / 2)  # below subtotals, each row counts twice
        if re.search("sub|zwischen", label):
            sums += others.cumsum()[1:].tolist()
        is_clear = label or (is_varied and abs(total) > 2 * abs(others).max())
        return bool(is_clear and np.isclose(sums, total, rtol=_TOLERANCE, atol=0).any())
    return False
