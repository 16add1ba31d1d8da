"""`retain sketch`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from retain.core.errors import RetainError
from retain.training.assembly import make_strategy
from retain.updating.model_folder import ModelFolder
from retain.updating.settings import UpdateSettings

_SETTINGS = ("seed", "sampler.epsilon", "sampler.bytes_per_class", "hardware")


def run(model: Path, data: Path, output: Path, overrides: Sequence[str], **flags: Any) -> None:
    if not model.is_dir():
        raise RetainError(f"{model} is not a transformers folder; a model file has its own sketch")
    if unread := [word for word in overrides if word.partition("=")[0] not in _SETTINGS]:
        raise RetainError(f"sketch takes only {', '.join(_SETTINGS)}, and not {unread[0]}")
    settings = UpdateSettings.compose("update", overrides)
    make_strategy(settings)  # which checks the sampler's values
    options = {key: settings.sampler[key] for key in ("epsilon", "bytes_per_class")}
    folder = ModelFolder(model, accelerator=settings.hardware.accelerator, **flags)
    sketch = folder.sketch(data, seed=settings.seed, **options)
    sketch.save(output, overwrite=True)  # the command line has checked what it replaces
    print(f"sketch: {sketch.nbytes:,} bytes, {sketch.guarantee}\nWrote {output}")
