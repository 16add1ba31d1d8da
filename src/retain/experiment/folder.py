"""A run's folder: its settings, its checkpoint and its results."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from retain.core.errors import RetainError
from retain.core.files import replacing
from retain.reporting.runs import RESULTS, SETTINGS

CHECKPOINT_FORMAT = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.pt"
        self.first_task = path / "first_task.pt"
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
    content = read_torch_file(path, remedy="; delete it to start again")
    if not isinstance(content, dict) or "format" not in content:
        raise RetainError(f"{path} is damaged; delete it to start again")
    if content["format"] != CHECKPOINT_FORMAT:
        raise RetainError(f"{path} has format {content['format']}, which needs a newer retain")
    return content


def read_torch_file(path: Path, remedy: str = ", or holds more than tensors") -> Any:
    """torch.load ignores the checksums that torch.save writes, and would accept changed weights."""
    import torch

    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            # If a flipped bit marks an entry as a folder, torch leaves that tensor unset.
            if archive.testzip() or any(entry.external_attr & 0x10 for entry in archive.filelist):
                raise zipfile.BadZipFile
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # zipfile and torch raise errors of many kinds
            raise RetainError(f"{path} is damaged{remedy}") from error
