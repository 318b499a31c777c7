"""Reinforcement learning with value-function approximation that says when to believe it."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi. Each loads on first use, so that `import bellfit` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
