"""The error that users are meant to read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class RetainError(ValueError):
    """Bad input or an impossible request. The commands print it as one line."""


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(str(error).split())
    return text if isinstance(error, RetainError) else f"{type(error).__name__}: {text}"


@contextmanager
def one_line_errors() -> Iterator[None]:
    """End a command with a line and a non-zero exit. Any other error is a bug, and shows as one."""
    try:
        yield
    except (RetainError, OSError) as error:
        sys.exit(f"error: {one_line(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
