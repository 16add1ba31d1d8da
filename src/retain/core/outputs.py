"""Checking an output path before any work is spent on it."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from retain.core.errors import RetainError
from retain.core.files import real_path

FOLDER_SKETCH = "retain.sketch"  # in a transformers folder that an update wrote
REPORT_FILES = ("report.html", "table.tex", "summary.csv", "seeds.csv")

# How each kind of file begins. The first pattern that matches decides.
_KINDS = {
    "model": rb'.{8}\{.*"retain_format"',
    "sketch": rb'.{8}\{.*"header":\{',
    # An export is a plain dict that starts at layer 0, unlike a checkpoint or a `state_dict()`.
    "state dict": rb'.{8}\{"0\.|PK\x03\x04.{26,200}\x80\x02\}q\x00\(?X.{4}0\.weight',
    "graph": rb"\x08.\x12\x06retain",
    "predictions file": rb"((?:%s),)*prediction(,\"?probability_[^\n]*)?\r?\n",
    "report": rb"setting,seeds?,metric,|% Needs \\usepackage|<!doctype html>.*retain report<",
}
_LONGEST_HEADER = 10**8  # that safetensors allows


def kind_of_file(path: Path, kept: Iterable[str] = ()) -> str | None:
    """Which of retain's outputs this is, by its content. Predictions may follow `kept` columns."""
    if path.is_dir():
        return "model folder" if (path / FOLDER_SKETCH).is_file() else None
    with path.open("rb") as file:
        start = file.read(2**20)
        if start[8:9] == b"{":
            file.seek(0)
            start = file.read(8 + min(int.from_bytes(start[:8], "little"), _LONGEST_HEADER))
    names = "|".join(f'"?(?i:{re.escape(name)})"?' for name in ("file", *kept))
    patterns = {
        k: begins.replace(b"%s", names.encode(errors="replace")) for k, begins in _KINDS.items()
    }
    return next((kind for kind, begins in patterns.items() if re.match(begins, start, re.S)), None)


def require_replaceable(
    output: str | Path,
    kind: str,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    kept: Iterable[str] = (),
) -> None:
    """Without `overwrite`, an output may replace only an earlier output of the same `kind`."""
    target, is_folder = real_path(output), kind == "model folder"
    if target.exists():
        if not (target.is_dir() if is_folder else target.is_file()):
            wanted = "folder" if is_folder else "file"
            raise RetainError(f"the output {output} exists and is not a {wanted}")
        if not os.access(target, os.W_OK):
            raise RetainError(f"the output {output} is read-only")
        advice = "choose another name or add --overwrite (overwrite=True in Python)"
        if not overwrite and any(path.exists() and target.samefile(path) for path in inputs):
            raise RetainError(f"the output {output} is also an input; {advice}")
        is_empty = not (any(target.iterdir()) if is_folder else target.stat().st_size)
        if not overwrite and not is_empty and kind_of_file(target, kept) != kind:
            raise RetainError(f"the output {output} exists and is not a {kind} of retain; {advice}")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise RetainError(f"cannot write {output}: {error.strerror}") from error
