"""A schema in words, and notes on what it leaves out of a table."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from retain.tables.columns import Column
from retain.tables.inputs import DATE_RULE, SQUASH_RULE, Category, Input, Scaled
from retain.tables.table import Table, key_of, listed, quoted
from retain.tables.tally import RowNote
from retain.tables.target import Target

_REASONS = {
    "dropped": "dropped",
    "identifier": "identifiers or free text",
    "empty": "empty so far",
    "category": "constant or rare values so far",
}


def description(
    target: Target, columns: Sequence[Column], encoding: Sequence[Input]
) -> Iterator[str]:
    outputs = f"output * {target.target_scale:.10g} + {target.target_centre:.10g}"
    if target.task == "classification":
        outputs = "the classes, in order: " + ", ".join(map(repr, target.labels))
    elif target.target_bend:
        outputs = f"{target.target_bend:.10g} * sinh({outputs})"
    yield f"target {quoted(target.target)} ({target.task}): {outputs}"
    yield f"inputs ({len(encoding)}):"
    digits, by_name = len(str(len(encoding) - 1)), {column.name: column for column in columns}
    for place, one in enumerate(encoding):
        yield f"  {place:>{digits}}  {_rule(by_name[one.column], one)}"
    parts = {one.part for one in encoding if isinstance(one, Scaled)}
    if parts:
        yield SQUASH_RULE
    if parts - {"value"}:
        yield DATE_RULE
    if any(isinstance(one, Category) for one in encoding):
        yield "Text is compared in lower case, without stray spaces."
    used = {one.column for one in encoding}
    groups: dict[str, list[str]] = {}
    for column in columns:
        if column.retired or (column.name not in used and column.kind != "text"):
            reason = "retired" if column.retired else _REASONS.get(column.kind, "constant so far")
            groups.setdefault(f"not used ({reason})", []).append(column.name)
        elif column.kind == "text":
            groups.setdefault("text, read by the encoder", []).append(column.name)
    yield from (f"{group}: {listed(names)}" for group, names in groups.items())


def _rule(column: Column, one: Input) -> str:
    if column.retired:
        return f"0, since {quoted(column.name)} is retired"
    if isinstance(one, Scaled) and one.part == column.trend and column.held:
        return one.rule + ", with the value first held between {:.10g} and {:.10g}".format(
            *column.limits
        )
    return one.rule


def column_notes(
    target: str, columns: Sequence[Column], used: Collection[str], table: Table
) -> Iterator[str]:
    live = [column for column in columns if not column.retired]
    unused = [column for column in live if column.name in table and column.name not in used]
    known = {key_of(target), *(key_of(column.name) for column in columns)}
    reasons = {
        "as identifiers or free text": [c.name for c in unused if c.kind == "identifier"],
        "with no category on 5 rows so far": [
            c.name for c in unused if c.kind == "category" and c.baseline is None
        ],
        "which the first table did not have": [n for n in table.names if key_of(n) not in known],
    }
    yield from (f"{table.path}: left out {listed(n)}, {why}" for why, n in reasons.items() if n)
    if absent := [c.name for c in live if c.optional and c.name not in table and c.name in used]:
        yield f"{table.path}: has no {listed(absent)}, which counts as missing"


def target_notes(target: Target, table: Table) -> Iterator[str]:
    name, missing = target.target, target.lacks_target(table)
    if missing.all():
        return
    if missing.any():
        yield _note(table, name, missing, "no target, so neither learned nor scored")
    if target.task == "regression":
        if (mistaken := target.mistaken_targets(table)).any():
            yield _note(table, name, mistaken, "too far from the other targets to be learned")
        return
    labels = target.read_labels(table)
    if merged := labels.merged:
        yield f"{table.path}: {quoted(merged[0])} and {quoted(merged[1])} count as one class"
    alone = np.isin(labels.codes, np.flatnonzero(labels.counts == 1))
    if alone.any() and len(table) >= 10 * len(labels.keys):
        example = quoted(labels.spellings[labels.codes[alone.argmax()]])
        yield _note(table, name, alone, f"{example} is the only row of its class; is it a typo?")


def _note(table: Table, name: str, rows: np.ndarray, what: str) -> str:
    return str(RowNote.of(table, name, rows, what))
