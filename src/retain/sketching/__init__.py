"""A compact summary of a data set's inputs, from which new inputs can be drawn."""

from retain.sketching.sketch import Sketch

__all__ = ["Sketch"]
