"""How the kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The floats in a vector, which is two registers: five sums then keep the multipliers busy.
LANES = 32 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16

_njit: Any = numba.njit
# No kernel allocates, so arrays need no reference counts, which would cost more than short loops.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def kernel(function: _Function) -> _Function:
    """For a function that Python calls."""
    # Numba names its cache by the function, and would miss a change in a file that it calls into.
    function.__qualname__ += f"_{LANES}_{hashlib.sha256(_SOURCES).hexdigest()[:8]}"
    try:
        return _njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # there is no folder to write a cache to
        return _njit(**_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """For a function that becomes part of each kernel that calls it."""
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _njit(forceinline=True, **unwrapped, **_OPTIONS)(function)


def view(function: _Function) -> _Function:
    """For a function that returns part of an array, which an `inlined` one may not."""
    return _njit(inline="always")(function)
