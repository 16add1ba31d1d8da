"""A schema in words, and notes on what it leaves out of a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from retain.tables.columns import Column
from retain.tables.inputs import DATE_RULE, SQUASH_RULE, Category, Flag, Input, Scaled
from retain.tables.labels import read_labels
from retain.tables.table import Table, key_of, listed, quoted
from retain.tables.target import TaskType, lacks_target

_REASONS = {
    "dropped": "dropped",
    "identifier": "identifiers or free text",
    "empty": "empty so far",
}


def description(columns: Sequence[Column], encoding: Sequence[Input]) -> Iterator[str]:
    yield f"inputs ({len(encoding)}):"
    digits = len(str(len(encoding) - 1))
    yield from (f"  {place:>{digits}}  {one.rule}" for place, one in enumerate(encoding))
    parts = {one.part for one in encoding if isinstance(one, Scaled)}
    if parts:
        yield SQUASH_RULE
    if parts - {"value"}:
        yield DATE_RULE
    if any(isinstance(one, Category) for one in encoding):
        yield "Text is compared in lower case, without stray spaces."
    used = {one.column for one in encoding}
    unused: dict[str, list[str]] = {}
    for column in columns:
        if column.name not in used:
            unused.setdefault(_REASONS.get(column.kind, "constant so far"), []).append(column.name)
    yield from (f"not used ({reason}): {listed(names)}" for reason, names in unused.items())


def column_notes(target: str, columns: Sequence[Column], table: Table) -> Iterator[str]:
    if names := [c.name for c in columns if c.kind == "identifier" and c.name in table]:
        yield f"{table.path}: left out {listed(names)}, as identifiers or free text"
    known = {key_of(target), *(key_of(column.name) for column in columns)}
    if names := [name for name in table.names if key_of(name) not in known]:
        yield f"{table.path}: left out {listed(names)}, which the first table did not have"


def value_notes(column: Column, inputs: Sequence[Input], table: Table) -> Iterator[str]:
    if column.kind == "category":
        labels = read_labels(table, column.name)
        missing = labels.codes < 0
        stored = {one.key: 0 for one in inputs if isinstance(one, Category)}
        stored[column.baseline or ""] = 0
        unknown = (labels.numbered(stored) < 0) & ~missing
        if unknown.any():
            example = quoted(labels.spellings[labels.codes[unknown.argmax()]])
            what = f"{example} is rare or new, so it counts as none of the known categories"
            yield _note(table, column.name, unknown, what)
    else:
        missing = np.isnan(column.values(table))
    if missing.any() and not any(isinstance(one, Flag) for one in inputs):
        yield _note(table, column.name, missing, "missing, as it never was in training")


def target_notes(target: str, task: TaskType, table: Table) -> Iterator[str]:
    missing = lacks_target(table, target, task)
    if missing.any() and not missing.all():
        yield _note(table, target, missing, "no target, so neither learned nor scored")
    if task == "regression":
        return
    labels = read_labels(table, target)
    if merged := labels.merged:
        yield f"{table.path}: {quoted(merged[0])} and {quoted(merged[1])} count as one class"
    alone = np.isin(labels.codes, np.flatnonzero(labels.counts == 1))
    if alone.any() and len(table) >= 10 * len(labels.keys):
        example = quoted(labels.spellings[labels.codes[alone.argmax()]])
        yield _note(table, target, alone, f"{example} is the only row of its class; is it a typo?")


def _note(table: Table, name: str, rows: np.ndarray, what: str) -> str:
    others = int(rows.sum()) - 1
    more = f" (and {others:,} more {'row' if others == 1 else 'rows'})" if others else ""
    return f"{table.place(int(rows.argmax()), name)}: {what}{more}"
