"""A compact summary of a data set's inputs, from which new inputs can be drawn."""

from retain.sketching.accounting import DEFAULT_EPSILON
from retain.sketching.budget import DEFAULT_BYTES
from retain.sketching.sketch import Sketch

__all__ = ["DEFAULT_BYTES", "DEFAULT_EPSILON", "Sketch"]
