"""Composing `conf/` and making objects from it. Imports neither torch nor Lightning."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from retain.core.errors import RetainError

_PACKAGED = Path(__file__).parents[1] / "conf"
CONF_FOLDER = str(_PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "conf")
HYDRA_VERSION = "1.3"
_GROUPS = (
    "experiment",
    "strategy",
    "sampler",
    "data",
    "scenario",
    "model",
    "optimizer",
    "hardware",
    "scheduler",
    "augment",
)


def compose(overrides: Sequence[str], name: str = "config") -> dict[str, Any]:
    """The settings that these overrides give, as plain values."""
    return resolve(*compose_config(overrides, name))


def compose_config(
    overrides: Sequence[str], name: str = "config"
) -> tuple[DictConfig, Mapping[str, str | None]]:
    """The config with its interpolations as written, and the option chosen in each group."""
    with plain_errors(), _own_hydra():
        config = hydra.compose(name, list(map(quoted, overrides)), return_hydra_config=True)
        keys = [str(key) for key in config if key != "hydra"]
        return OmegaConf.masked_copy(config, keys), config.hydra.runtime.choices


def defaults_for(names: Mapping[str, str]) -> dict[str, Any]:
    """An experiment's default settings under those of these options that `conf/` has."""
    known = [f"{g}={o}" for g, o in names.items() if Path(CONF_FOLDER, g, f"{o}.yaml").exists()]
    return cast(dict[str, Any], OmegaConf.to_container(compose_config(known)[0], resolve=True))


def quoted(override: str) -> str:
    """Quote what Hydra's grammar has no place for: names of files, and letters beyond ASCII.

    >>> quoted("data.drop=[année,x]"), quoted("seed=0,1")
    ("data.drop=['année',x]", 'seed=0,1')
    """
    key, equals, value = override.partition("=")
    if value.startswith(("'", '"')):
        return override
    if re.search(r"[][(){}=,'#&]", value) and os.path.exists(value):  # noqa: PTH110 (Path raises)
        return f"{key}={_in_quotes(value)}"
    words = r"""'[^']*'|"[^"]*"|[^][,\s](?:[^][,]*[^][,\s])?"""  # between brackets and commas

    def quote(word: re.Match[str]) -> str:
        return word[0] if word[0].isascii() or word[0][0] in "'\"{" else _in_quotes(word[0])

    return key + equals + re.sub(words, quote, value)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def _in_quotes(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def resolve(config: DictConfig, choices: Mapping[str, str | None]) -> dict[str, Any]:
    """A composed config as plain values, with each group's option under `names`."""
    with plain_errors():
        settings = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    names = {group: choices[group] for group in _GROUPS if choices.get(group)}
    return {**cast(dict[str, Any], settings), "names": names}


def locate(key: str, name: Any) -> Callable[..., Any]:
    """The function or class that `key._target_` names."""
    try:
        with _silenced_hydra_log(), importing_from_here():
            target = hydra.utils.get_object(str(name))
        inspect.signature(target)
    except (ImportError, ValueError, TypeError) as error:
        raise RetainError(f"{key}._target_={name}: {error.__cause__ or error}") from error
    return target


def build(key: str, node: Mapping[str, Any], *arguments: Any, **offered: Any) -> Any:
    """Call the node's `_target_` with its settings, and with those of `offered` that it names."""
    from pydantic import ValidationError

    from retain.core.checks import explain

    target = locate(key, node.get("_target_"))
    parameters = inspect.signature(target).parameters
    settings = {
        option: build(option, value) if isinstance(value, dict) and "_target_" in value else value
        for option, value in node.items()
        if option != "_target_"
    }
    wanted = {option: value for option, value in offered.items() if option in parameters}
    try:
        with importing_from_here():
            return target(*arguments, **(wanted | settings))
    except ValidationError as error:
        raise explain(error, key) from error
    except RetainError:
        raise
    except (TypeError, ValueError) as error:
        raise RetainError(f"{key}: {error}") from error


@contextmanager
def importing_from_here() -> Iterator[None]:
    """Let a user's own modules be found in the working folder, as `python` itself would."""
    sys.path.append(here := str(Path.cwd()))
    try:
        yield
    finally:
        del sys.path[-1 - sys.path[::-1].index(here)]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's reports, which span many lines, into one line."""
    try:
        yield
    except MissingConfigException as error:
        options = f"; choose from {', '.join(error.options)}" if error.options else ""
        raise RetainError(f"there is no {error.missing_cfg_file}{options}") from error
    except (HydraException, OmegaConfBaseException) as error:
        text = re.split(r"\n\s*(?:To append|full_key|See https)", str(error))[0]
        if unknown := re.fullmatch(r"Could not override '(.*)'\.", text):
            text = f"{unknown[1]} is not a setting here; --help lists them, and + adds a new one"
        elif isinstance(error, MissingMandatoryValue):
            text = f"{error.full_key} needs a value"
        elif override := getattr(error, "override", None):
            text = f"cannot read {override}: {text}"
        raise RetainError(text) from error


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and `retain.update` may be called from inside a user's Hydra app."""
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(CONF_FOLDER, version_base=HYDRA_VERSION):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


@contextmanager
def _silenced_hydra_log() -> Iterator[None]:
    """`get_object` logs the error that it raises, which would say it twice."""
    log = hydra.utils.log
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled
