"""The documented import path of `add_classes`."""

from retain.models.head import add_classes

__all__ = ["add_classes"]
