"""Reading finished runs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retain.core.errors import RetainError

RESULTS = "results.json"
SETTINGS = "settings.json"
CURVE = "curve.json"
FAILURE = "error.txt"


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: dict[str, Any]  # flat, as "optimizer.lr"
    results: dict[str, Any]

    def curve(self) -> list[tuple[int, list[float]]]:
        """Samples seen, and the scores on the tasks met by then."""
        return read_json(self.folder / CURVE)

    def pictures(self) -> dict[str, Path]:
        """The last picture of each kind."""
        paths = sorted((self.folder / "pictures").glob("[!.]*.png"))
        return {path.stem.rsplit("-", 1)[0]: path for path in paths}


def find_runs(folder: Path) -> list[Run]:
    """Every finished run in or below a folder, but those that a sweep has since refused."""
    return [
        Run(path.parent, flatten(read_json(path.parent / SETTINGS)), read_json(path))
        for path in sorted(folder.rglob(RESULTS))
        if (path.parent / SETTINGS).exists() and not (path.parent / FAILURE).exists()
    ]


def find_failures(folder: Path) -> dict[Path, str]:
    """The folder of every job that failed, with the reason."""
    paths = sorted(folder.rglob(FAILURE))
    return {path.parent: path.read_text("utf-8").partition("\n")[0] for path in paths}


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise RetainError(f"{path} is damaged: {error}") from error


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the keys that override them.

    >>> flatten({"strategy": {"share": 0.5, "sampler": {"bytes_per_class": 1024}}})
    {'strategy.share': 0.5, 'sampler.bytes_per_class': 1024}
    """
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}".replace("strategy.sampler.", "sampler.")
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat
