"""A few rounded sums of random signs over many episodes (Alon, Matias and Szegedy, 1999).

Two logs' sums differ by sampling noise, less the part of the episodes that they share. So sums that lie too close show
an overlap. Each is rounded, and there is one for many episodes, so they do not give a single record back.
"""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.logs.fingerprints import mix

MIN_EPISODES = 32  # Sums of fewer would tell too much of each.

_SUMS = (8, 256)  # at least and at most
_SIGNS = 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) - 1  # (bytes, bits)


@dataclass(frozen=True, eq=False)
class Sketch:
    sums: Floats
    step: float  # Each sum is a multiple of it.

    @classmethod
    def of(cls, keys: Ints, weights: Floats, coarseness: float, episodes_a_sum: int = 16) -> "Sketch":
        """Round to `coarseness` standard deviations of a sum."""
        count = int(np.clip(weights.sum() // episodes_a_sum, *_SUMS))
        step = coarseness * float(np.sqrt(round(weights.sum())))
        return cls(step * np.round(sign_sums(keys, weights, count) / step) + 0.0, step)

    @property
    def rounding_variance(self) -> float:
        return self.step**2 / 12

    def distance(self, keys: Ints, weights: Floats) -> float:
        """Return the mean squared difference from the sums of these keys."""
        return float(np.mean((sign_sums(keys, weights, len(self.sums)) - self.sums) ** 2))

    def fits(self, keys: Ints, weights: Floats) -> bool:
        """Whether these keys have the very same sums."""
        return bool((np.abs(sign_sums(keys, weights, len(self.sums)) - self.sums) <= 0.5001 * self.step).all())


def sign_sums(keys: Ints, weights: Floats, count: int) -> Floats:
    """Return (count,): each key adds its weight to each sum, with a sign that is one bit of its hash."""
    sums = []
    for word in range(-(-count // 64)):
        octets = mix(keys + mix(np.array([word]))).astype("<u8").view(np.uint8).reshape(-1, 8)
        sums += [np.bincount(column, weights, 256) @ _SIGNS for column in octets.T]
    return np.asarray(np.concatenate(sums)[:count], float)


def chance_below(ratio: float, freedom: float) -> float:
    """Return the chance that a mean square is at most this share of its expectation."""
    from scipy.special import gammainc

    return float(gammainc(freedom / 2, freedom * ratio / 2))
