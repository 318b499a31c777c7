"""A weighted sum of fitted functions."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.protocol import QFunction
from bellfit.base.arrays import Floats


@dataclass(frozen=True, eq=False)
class BlendFunction:
    parts: tuple[QFunction, ...]
    weights: Floats

    def __call__(self, states: Floats) -> Floats:
        return np.asarray(sum(weight * part(states) for weight, part in zip(self.weights, self.parts, strict=True)))
