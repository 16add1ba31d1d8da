"""Checks of settings, from the annotations of whatever takes them."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import ConfigDict, Field, ValidationError, validate_call

from retain.core.errors import RetainError

Function = TypeVar("Function", bound=Callable[..., object])
Share = Annotated[float, Field(ge=0, le=1)]


def checked(function: Function) -> Function:
    """Validate a function's arguments against its annotations at every call."""
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    return validate_call(config=config)(function)


def explain(error: ValidationError, prefix: str = "") -> RetainError:
    """The first wrong setting, named as the user would type it."""
    problems = error.errors()
    first = problems[0]
    # A union reports once for each alternative, with that alternative's name as the last part.
    alike = [p for p in problems if p["input"] is first["input"] and p["loc"][0] == first["loc"][0]]
    place = first["loc"][:-1] if len(alike) > 1 and len(first["loc"]) > 1 else first["loc"]
    key = ".".join(str(part) for part in (prefix, *place) if part != "")
    if first["type"].startswith("missing"):
        return RetainError(f"{key} is required")
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return RetainError(f"{key} is not a setting")
    wanted = " or ".join(p["msg"].removeprefix("Input should be ") for p in alike)
    return RetainError(f"{key}={first['input']} should be {wanted}")
