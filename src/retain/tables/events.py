"""The record of each fit and update."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache

from pydantic import BaseModel

from retain.core.errors import RetainError
from retain.reporting.update import Report
from retain.tables import Schema
from retain.tables.sources import Source
from retain.tables.table import listed


class Request(BaseModel):
    """What is known of a fit or an update before it trains."""

    time: str
    version: str  # of the package
    data: str  # the table's name, without its folder
    digest: str | None = None  # of its rows
    overrides: list[str]

    @classmethod
    def of(cls, source: Source, schema: Schema, overrides: Sequence[str]) -> "Request":
        return cls(
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            version=_version(),
            data=source.name,
            digest=source.digest(schema),
            overrides=list(overrides),
        )

    def refuse_repeat(self, events: Sequence["Event"]) -> None:
        for event in events:
            if self.digest is not None and event.digest == self.digest:
                raise RetainError(
                    f"the model has already learned the rows of {self.data} (from {event.data}, on "
                    f"{event.time[:10]}); to count them twice, add --force (force=True in Python)"
                )

    def event(self, report: Report) -> "Event":
        return Event(**dict(self), report=report)


class Event(Request):
    report: Report


def note_new_classes(report: Report, known: Sequence[str], labels: Sequence[str]) -> None:
    if added := labels[len(known) :]:
        report.notes.append(f"new classes: {listed(added)}; the model had {listed(known)}")


@cache
def _version() -> str:
    from importlib.metadata import version  # slow to import

    return version("retain")
