"""A run's folder: its settings, its checkpoint and its results."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from retain.core.errors import RetainError
from retain.core.files import replacing
from retain.reporting.runs import RESULTS, SETTINGS, flatten, read_json

CHECKPOINT_FORMAT = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.pt"
        self.settings = path / SETTINGS
        self.results = path / RESULTS

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        try:
            lock = FileLock(self.path / ".lock", blocking=wait).acquire()
        except Timeout as error:
            raise RetainError(f"another run is writing to {self.path}") from error
        with lock:
            for draft in self.path.glob(".*.draft.*"):  # left by a run that was killed
                draft.unlink()
            yield

    def refuse_other(self, settings: dict[str, Any]) -> None:
        """A folder with nothing to lose, such as that of a run that failed at once, is free."""
        if not (self.checkpoint.exists() or self.results.exists()):
            return
        before, now = flatten(read_json(self.settings)), flatten(json.loads(json.dumps(settings)))
        changed = [key for key in before | now if before.get(key) != now.get(key)]
        if changed == ["data.content"]:
            raise RetainError(
                f"{now['data.path']} has changed since the run in {self.path}; "
                "choose another hydra.run.dir"
            )
        if changed:
            key = min(changed, key=lambda key: not key.startswith("names."))
            raise RetainError(
                f"{self.path} holds a run with {key.removeprefix('names.')}={before.get(key)}, "
                f"not {now.get(key)}; choose another hydra.run.dir"
            )


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    import torch

    # Through memory, since torch.save reports a full disk as an unreadable RuntimeError.
    buffer = io.BytesIO()
    torch.save({"format": CHECKPOINT_FORMAT, **content}, buffer)
    with replacing(path) as draft:
        draft.write_bytes(buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any]:
    import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        version = content["format"]
    except Exception as error:  # torch.load raises errors of many kinds
        raise RetainError(f"{path} is damaged; delete it to start again") from error
    if version != CHECKPOINT_FORMAT:
        raise RetainError(f"{path} has format {version}, which needs a newer retain")
    return content
