"""Digests of what settings only name: a user's code, the data's rows, the initial weights."""

import dis
import hashlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from retain.core.digests import tensor_digest

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages())
_LIBRARIES = {"retain", "torch", "torchvision", "timm", "transformers"}
_BOOKKEEPING = {"__doc__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__"}
# Lists and dictionaries that were empty when first met are a program's logs and caches.
_started_empty: dict[int, object] = {}


def code_digest(target: Any) -> str | None:
    """Covers a user's function or class and all of their own that it refers to; None for ours.

    It reads the code as loaded, so comments, layout and unrelated functions do not count.
    """
    package = (getattr(target, "__module__", None) or "").partition(".")[0]
    if package in _LIBRARIES:
        return None
    parts = _Walk(package).parts(target)
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:12]


class _Walk:
    """Describes a value as text, going into the user's code and stopping at libraries'."""

    def __init__(self, package: str) -> None:
        self.package = package  # the user's even if it is installed
        self.visited: dict[int, object] = {}

    def parts(self, value: Any) -> Iterator[str]:
        if isinstance(value, str | bytes | int | float | None):
            yield repr(value)
        elif isinstance(value, tuple):
            for item in value:
                yield from self.parts(item)
        elif id(value) not in self.visited and id(value) not in _started_empty:
            self.visited[id(value)] = value
            for item in self._contents(value):
                yield from self.parts(item)

    def _contents(self, value: Any) -> Iterable[Any]:
        if isinstance(value, dict | list | set) and not value:
            _started_empty[id(value)] = value
            return []
        match value:
            case Mapping():
                return value.items()
            case list():
                return value
            case set() | frozenset():
                return sorted(map(repr, value))
            case Tensor():
                return [tensor_digest([value])]
            case np.ndarray() if value.dtype != object:
                return [hashlib.sha256(value.tobytes()).hexdigest()]
            case CodeType():
                return _instructions(value)
            case partial():
                return [value.func, value.args, *value.keywords.items()]
            case property() | cached_property():
                return [getattr(value, "fget", None) or value.func]  # type: ignore[union-attr]
            case FunctionType() if self._is_users(value.__globals__.get("__name__")):
                return self._function(value)
            case type() if self._is_users(value.__module__):
                members = (item for item in vars(value).items() if item[0] not in _BOOKKEEPING)
                return [value.__bases__, *members]
            case ModuleType() | type():
                return [value.__name__]
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):  # by a decorator
            return [getattr(value, "__wrapped__", wrapped)]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if self._is_users(type(value).__module__):
            return [type(value), *getattr(value, "__dict__", {}).items()]
        return [re.sub(r"0x[0-9a-fA-F]+", "", repr(value))]  # without addresses

    def _function(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        yield from inspect.getclosurevars(function).nonlocals.values()
        steps = list(_steps(function.__code__))
        counters = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        attributes = [step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")]
        for step in steps:
            if step.opname == "LOAD_GLOBAL" and step.argval not in counters:
                yield from self._with_members(function.__globals__.get(step.argval), attributes)
            elif step.opname == "IMPORT_NAME":  # inside the function, so perhaps not loaded yet
                yield _source_beside_user(step.argval)

    def _with_members(self, value: Any, names: list[str]) -> Iterator[Any]:
        """A value and, of a user's module, the members that go by these names."""
        yield value
        if isinstance(value, ModuleType) and self._is_users(value.__name__):
            for name in names:
                if name in vars(value):
                    yield from self._with_members(
                        vars(value)[name], [n for n in names if n != name]
                    )

    def _is_users(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        is_local = file is not None and not file.startswith(_LIBRARY_FOLDERS)
        return package not in _LIBRARIES and (package in (self.package, "__main__") or is_local)


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """A function's instructions, with those of the functions inside it."""
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from _steps(step.argval)


def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    """Without what depends on line numbers: no-ops, and the offsets of jumps."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "NOP"]
    offsets = [step.offset for step in steps]
    return [
        (s.opname, int(np.searchsorted(offsets, s.argval)) if s.opcode in dis.hasjrel else s.argval)
        for s in steps
    ]


def _source_beside_user(module: str) -> bytes | None:
    *packages, name = module.split(".")
    spec = PathFinder.find_spec(name, [str(Path.cwd().joinpath(*packages))]) if name else None
    return Path(spec.origin).read_bytes() if spec and spec.origin else None
