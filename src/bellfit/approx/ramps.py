"""Features that are products of a few ramps or flags of single columns. Slopes, hinges and steps are all ramps."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.features import products
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class RampMap:
    """A factor rises from 0 at `start` to 1 at `end`, and is flat beyond. If those are equal, it flags that value."""

    column: Ints  # (factors,) each
    start: Floats
    end: Floats
    if_empty: Floats
    terms: Ints  # (features, picks). Index 0 picks no factor, and j + 1 picks j.

    def __call__(self, states: Floats) -> Floats:
        cells = states[:, self.column]
        is_flag = self.start == self.end
        ramps = np.clip(
            (cells - self.start) / np.subtract(self.end, self.start, out=np.ones(len(is_flag)), where=~is_flag), 0, 1
        )
        factors = np.where(np.isnan(cells), self.if_empty, np.where(is_flag, cells == self.start, ramps))
        return products(factors, self.terms)

    def place(self, sample: Sample, rng: np.random.Generator) -> "RampMap":
        return self
