"""Where data sets are kept, and a cache on disk of what is slow to compute from them."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from filelock import FileLock
from PIL import Image
from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor

from retain.core.errors import RetainError, one_line
from retain.core.files import replacing

TIMEOUT_SECONDS = 5
_CACHE_VERSION = 1  # raise it when the same inputs come to give other pixels or features


def data_root() -> Path:
    return Path(os.environ.get("RETAIN_DATA") or user_cache_path("retain")).expanduser()


def cache_root() -> Path:
    """Apart from the data, which is often on a disk that cannot be written to."""
    default = user_cache_path("retain") / "computed"
    return Path(os.environ.get("RETAIN_CACHE") or default).expanduser()


def downloaded(url: str, path: Path, md5: str | None = None) -> Path:
    """`path`, fetched from `url` if it is missing. Parallel jobs download it once."""
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():
                _download(url, path, md5)
    except (OSError, HTTPException) as error:
        raise RetainError(
            f"{path} is missing and could not be downloaded ({error}): "
            f"put {url} there, or set RETAIN_DATA to the folder that holds {path.parent.name}/"
        ) from error
    return path


def _download(url: str, path: Path, md5: str | None) -> None:
    with (
        urlopen(url, timeout=TIMEOUT_SECONDS) as response,
        replacing(path) as draft,
        draft.open("w+b") as file,
    ):
        try:
            shutil.copyfileobj(response, file)
        except (TimeoutError, ConnectionError) as error:
            raise HTTPException("the connection broke") from error
        file.seek(0)
        # `length` counts the bytes that were promised and never came.
        if response.length or md5 not in (None, hashlib.file_digest(file, "md5").hexdigest()):
            raise HTTPException("it arrived damaged")


def cached(recipe: Any, items: Iterable[Any], compute: Callable[[], Tensor]) -> Tensor:
    """What `compute` makes of `items` by `recipe` (JSON's types), computed once for all jobs.

    Others wait for the job that computes. If it dies, the lock goes with it and the next begins.
    """
    key = hashlib.sha256(json.dumps([_CACHE_VERSION, recipe]).encode())
    for item in items:
        key.update(hashlib.sha256(_identity(item)).digest())
    cache_root().mkdir(0o700, parents=True, exist_ok=True)  # it holds what private data gave
    path = cache_root() / f"{key.hexdigest()[:32]}.safetensors"
    with FileLock(path.with_suffix(".lock")):
        # The tensor is named by its checksum, so that a damaged file is computed again.
        with suppress(FileNotFoundError, SafetensorError):
            [(name, values)] = load(path.read_bytes()).items()
            if name == hashlib.sha256(values.flatten().numpy().data).hexdigest():
                return values
        values = compute().contiguous()
        with replacing(path) as draft:
            save_file({hashlib.sha256(values.flatten().numpy().data).hexdigest(): values}, draft)
        return values


def _identity(item: str | Path | Tensor | Image.Image) -> bytes:
    """A file counts as the same until it is written again, which spares reading it."""
    if isinstance(item, Path):
        try:
            status = item.stat()
        except OSError as error:
            raise RetainError(one_line(error)) from error
        stamp = (str(item.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return repr(stamp).encode()
    if isinstance(item, Tensor):
        return repr((item.shape, item.dtype)).encode() + item.numpy().tobytes()
    if isinstance(item, Image.Image):
        return repr((item.size, item.mode, item.getpalette())).encode() + item.tobytes()
    return repr(item).encode()
