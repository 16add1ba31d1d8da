"""Checking an output path before any work is spent on it."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from retain.core.errors import RetainError


def require_writable(output: Path, inputs: Iterable[Path]) -> None:
    if output.exists():
        if not output.is_file():
            raise RetainError(f"the output {output} exists and is not a file")
        if any(path.exists() and output.samefile(path) for path in inputs):
            raise RetainError(
                f"the output {output} is also an input; choose another name or add --overwrite"
            )
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise RetainError(f"cannot write {output}: {error.strerror}") from error
