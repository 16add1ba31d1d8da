"""The error that users are meant to read, and how a command ends."""

import io
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class RetainError(ValueError):
    """Bad input or an impossible request. The commands print it as one line."""


def note(text: str) -> None:
    """Tell the user of something that stops nothing, such as a column that was left out."""
    logging.getLogger("retain").warning("note: %s", text)


def shows_notes() -> bool:
    return logging.getLogger("retain").isEnabledFor(logging.WARNING)


@contextmanager
def printing_notes() -> Iterator[None]:
    """On standard error, whatever a library has done to the logging settings."""
    logger, handler = logging.getLogger("retain"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(str(error).split())
    return text if isinstance(error, RetainError) else f"{type(error).__name__}: {text}"


@contextmanager
def one_line_errors() -> Iterator[None]:
    """End a command with a line and a non-zero exit. Any other error is a bug, and shows as one."""
    escape_unprintable()
    try:
        yield
    except (RetainError, OSError) as error:
        sys.exit(f"error: {one_line(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


def escape_unprintable() -> None:
    """Print `\\u03c0` for a character that the output's encoding lacks, as in a Windows pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # standard error does so by itself
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Turn a signal that would kill the process into an exit with 128 + its number.

    `finally` blocks then run. A signal that the program ignores or handles itself is left alone.
    """
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:  # a library may have swallowed the exit, or made another error of it
            sys.exit(128 + received[0])
