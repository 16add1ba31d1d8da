"""Teach a trained neural network new data without forgetting the old."""

import lazy_loader

# Torch takes seconds to import, so each name in __init__.pyi loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
