"""Array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def sums(groups: Ints, amounts: Floats, length: int = 0) -> Floats:
    """Add up the amounts of each group. NumPy's stubs take a weighted `bincount` for whole numbers."""
    return np.bincount(groups, amounts, length).astype(float, copy=False)
