"""Random draws for many rows at once."""

import numpy as np

from bellfit.base.arrays import Floats, Ints


def draw(chances: Floats, rng: np.random.Generator) -> Ints:
    """Draw one index for each row of (rows, choices)."""
    cumulative = chances.cumsum(axis=1)
    return np.asarray((cumulative <= rng.random((len(chances), 1)) * cumulative[:, -1:]).sum(axis=1))
