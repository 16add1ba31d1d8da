"""How a column's cells are written, so that a later file with few rows is read as the first was."""

from typing import Literal

from retain.tables.inputs import Stored
from retain.tables.table import Mark

DateOrder = Literal["dmy", "mdy", "ymd"]


class Conventions(Stored):
    """None means that no table has shown it, and `mixed` that two tables disagreed."""

    decimal_mark: Mark | Literal["mixed"] | None = None
    date_order: DateOrder | Literal["mixed"] | None = None
    unit: str | None = None  # "%", a currency's sign, or "" for bare numbers
    binary: bool | None = None  # every number is 0 or 1, so yes and no may stand for them
    codes: bool | None = None  # labels go by spelling, so that 01 is not 1

    def joined(self, later: "Conventions") -> "Conventions":
        """What is known once a later table has been learned too."""
        update: dict[str, object] = {}
        for field in ("decimal_mark", "date_order"):
            ours, theirs = getattr(self, field), getattr(later, field)
            update[field] = "mixed" if ours and theirs and ours != theirs else ours or theirs
        # Bare numbers may turn out to be money, but a percent sign would change their size.
        if self.unit is None or (not self.unit and later.unit not in (None, "%")):
            update["unit"] = later.unit
        return self.changed(**update)


UNKNOWN = Conventions()
