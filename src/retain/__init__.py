"""Teach a trained neural network new data without forgetting the old."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from retain.core.errors import RetainError
    from retain.core.objective import Objective
    from retain.core.rows import Rows
    from retain.core.task import Task
    from retain.core.terms import Term, total_loss
    from retain.reporting.update import Report
    from retain.samplers.base import Sampler
    from retain.sketching import Sketch
    from retain.strategies.base import Strategy
    from retain.training.contract import check_strategy
    from retain.updating.api import sketch, update
    from retain.updating.network import Update

__all__ = [
    "Objective",
    "Report",
    "RetainError",
    "Rows",
    "Sampler",
    "Sketch",
    "Strategy",
    "Task",
    "Term",
    "Update",
    "check_strategy",
    "sketch",
    "total_loss",
    "update",
]

# Torch takes seconds to import, so each name loads on first use. No submodule may share one of
# these names: importing it would replace the export.
_HOMES = {
    "Objective": "core.objective",
    "Report": "reporting.update",
    "RetainError": "core.errors",
    "Rows": "core.rows",
    "Sampler": "samplers.base",
    "Sketch": "sketching",
    "Strategy": "strategies.base",
    "Task": "core.task",
    "Term": "core.terms",
    "Update": "updating.network",
    "check_strategy": "training.contract",
    "sketch": "updating.api",
    "total_loss": "core.terms",
    "update": "updating.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'retain' has no attribute {name!r}")
    return getattr(import_module(f"retain.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
