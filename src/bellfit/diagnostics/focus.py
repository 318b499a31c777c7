"""Coordinates that are fine where a policy spends its time, and coarse in the tails.

A standard deviation is a poor unit where a column is skewed, or where the policy keeps to a small part of its range.
So a number becomes its distance from the median, damped far out, and mixed with its normal score if it is skewed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from bellfit.approx.standardiser import NUMBER, Standardiser
from bellfit.base.arrays import Floats, Ints

_SCORES = np.linspace(-2, 2, 9)
_LINEAR = 2.0  # Within so many spreads of the median, the distance is hardly damped.
_MIN_SPREAD = 0.03  # of the standard deviation
_MAX_SCORE = 0.6
_MAX_STATES = 5000


@dataclass(frozen=True, eq=False)
class Focus:
    standardiser: Standardiser
    stretch: Floats  # (coordinates,)
    quantiles: Floats  # (coordinates, scores)

    @classmethod
    def of(cls, standardiser: Standardiser, stretch: Floats, states: Floats, chances: Floats) -> "Focus":
        """`stretch` is for each state column, and `chances` says how much each state matters."""
        standardiser, some = (
            standardiser.weighted((stretch > 0) * 1.0),
            slice(None, None, 1 + len(states) // _MAX_STATES),
        )
        weights = chances[some] + 1e-12
        quantiles = np.quantile(
            standardiser(states[some]), ndtr(_SCORES), axis=0, weights=weights, method="inverted_cdf"
        )
        return cls(standardiser, stretch[standardiser.column], quantiles.T)

    @property
    def column(self) -> Ints:
        return self.standardiser.column

    def __call__(self, states: Floats) -> Floats:
        x = self.standardiser(states)
        for index in np.flatnonzero(self.standardiser.level == NUMBER):
            low, middle, high = self.quantiles[index, np.searchsorted(_SCORES, [-1, 0, 1])]
            spread = max((high - low) / 2, _MIN_SPREAD) if high > low else 1.0
            knots, knot = np.unique(self.quantiles[index], return_inverse=True)
            score = np.interp(x[:, index], knots, np.bincount(knot, _SCORES) / np.bincount(knot))
            distance = _LINEAR * np.arcsinh((x[:, index] - middle) / (_LINEAR * spread))
            skew = min(_MAX_SCORE, abs(high + low - 2 * middle) / (high - low or 1))
            x[:, index] = (1 - skew) * distance + skew * score
        return x * self.stretch
