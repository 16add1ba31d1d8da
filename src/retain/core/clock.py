"""Wall time, divided among the phases of a run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Charges every moment to the one phase that is current."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("initial", "update", "evaluate", "keep"), 0.0)
        self._phase: str | None = None
        self._since = 0.0

    def switch(self, phase: str | None) -> None:
        now = time.perf_counter()
        if self._phase is not None:
            self.seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now

    @contextmanager
    def phase(self, phase: str | None) -> Iterator[None]:
        outer = self._phase
        self.switch(phase)
        try:
            yield
        finally:
            self.switch(outer)

    def read(self) -> dict[str, float]:
        self.switch(self._phase)
        return dict(self.seconds)
