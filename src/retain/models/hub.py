"""Checkpoints from a folder or the Hugging Face Hub. Neither their code nor pickles are loaded."""

import importlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from tqdm import tqdm

from retain.core.errors import RetainError, one_line
from retain.core.files import user_path

_FILES = ["*.json", "*.txt", "*.model", "model.safetensors", "model-*.safetensors"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]
_SAFE = {"trust_remote_code": False, "local_files_only": True}


def require(package: str) -> ModuleType:
    """Import a package of the `pretrained` extra."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise RetainError(
            f"pretrained models need {package}, which comes with an extra: "
            "run pip install '.[pretrained]' in retain's folder"
        ) from error


def locate(name: str | Path) -> Path:
    """The folder of this name, or else the download of the Hub's `owner/model[@revision]`."""
    folder = user_path(name)
    if not folder.is_dir():
        if folder.is_absolute() or folder.exists() or str(name).startswith("."):
            raise RetainError(f"{name} is not a model's folder")
        folder = _download(str(name))
    if not (folder / "config.json").is_file():
        raise RetainError(f"{name} has no config.json, so it is no model of transformers or timm")
    if not any((folder / f"model.safetensors{end}").is_file() for end in ("", ".index.json")):
        raise RetainError(
            f"{name} has no model.safetensors; weights in other formats are pickles, "
            "which can run code, so save the model again with save_pretrained"
        )
    return folder


def read_config(path: Path) -> Any:
    """The content of a JSON file that a checkpoint may lack."""
    with loading(path):
        return json.loads(path.read_bytes()) if path.is_file() else {}


def load_transformers(auto_class: str, folder: Path, unused: tuple[str, ...] = ()) -> Any:
    """A model in float32 and evaluation mode, by way of a class such as `AutoModel`.

    transformers draws the weights that a checkpoint lacks at random. That is refused, except for
    the top-level modules in `unused`.
    """
    with quiet_transformers() as transformers, loading(folder):
        model, report = getattr(transformers, auto_class).from_pretrained(
            folder, use_safetensors=True, dtype="float32", output_loading_info=True, **_SAFE
        )
    if missing := sorted(key for key in report["missing_keys"] if key.split(".")[0] not in unused):
        raise RetainError(f"{folder} lacks weights of {type(model).__name__}, such as {missing[0]}")
    return model


def load_preprocessor(auto_class: str, folder: Path) -> Any:
    """What `AutoTokenizer` or `AutoImageProcessor` finds in the folder."""
    with quiet_transformers() as transformers, loading(folder):
        found = getattr(transformers, auto_class).from_pretrained(folder, **_SAFE)
    # Without its files a tokenizer still loads, and takes every word to be unknown.
    if auto_class == "AutoTokenizer" and len(found) <= len(found.all_special_tokens):
        raise RetainError(f"{folder} has no tokenizer; add it with tokenizer.save_pretrained")
    return found


@contextmanager
def loading(source: str | Path) -> Iterator[None]:
    """The libraries raise many kinds of error at a bad checkpoint, some with no common base."""
    try:
        yield
    except RetainError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise RetainError(f"{source} needs code of its own, which retain never runs") from error
        raise RetainError(f"{source} cannot be loaded ({one_line(error)[:300]})") from error


class _DownloadBar(tqdm):
    """Shown on a terminal only, and not for files that are already there."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)
        super().__init__(*arguments, **options | {"disable": None, "leave": False, "delay": 1})


def _download(name: str) -> Path:
    hub = require("huggingface_hub")
    repository, _, revision = name.partition("@")
    try:
        folder = hub.snapshot_download(
            repository,
            revision=revision or None,
            allow_patterns=_FILES,
            ignore_patterns=_OTHER_RUNTIMES,
            tqdm_class=_DownloadBar,
        )
    except Exception as error:  # of the Hub's client and of the HTTP library under it
        raise RetainError(
            f"{name} is not a folder, and could not be downloaded from the Hugging Face Hub "
            f"({type(error).__name__}); a name there looks like timm/resnet18.a1_in1k"
        ) from error
    return Path(folder)


@contextmanager
def quiet_transformers() -> Iterator[ModuleType]:
    """It prints a bar and a table of the unused weights at every load."""
    transformers = require("transformers")
    logging = transformers.utils.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
