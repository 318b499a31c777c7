"""What a sketch of an old log says about how much of a later log is old, when no single episode can be told."""

from typing import NamedTuple

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.policies.sketches import Sketch, chance_below, sign_sums

CHANCE = 3e-4  # that one test takes a fresh log for an overlapping one
CLOSE = 0.5  # of the squared distance between fresh logs. Fixed designs come somewhat closer than random samples.

_LEVEL = 0.9  # of the upper limit on the overlap
_MIN_LONE_SHARE = 0.1  # Fewer lone keys are the tail of a mix, and say little of the rest.


class Overlap(NamedTuple):
    is_evident: bool = False
    most: float = 1.0  # the largest share of the later log that may be old


def by_mix(sketch: Sketch, size: float, keys: Ints, weights: Floats) -> Overlap:
    """Test whether the keys' shares agree better with those of `size` old episodes than two samples can."""
    from scipy.special import chdtri

    shares = _kinds(keys, weights)[1] / weights.sum()
    squares = float(shares @ shares)
    if squares > 1 - 1e-9:
        return Overlap()
    # Satterthwaite's degrees of freedom, for the shares' covariance seen through so many sums
    freedom = (1 - squares) ** 2 / (squares - 2 * np.sum(shares**3) + squares**2)
    freedom = 1 / (1 / freedom + 1 / len(sketch.sums))
    scale = size / weights.sum()
    if_fresh = (1 - squares) * size * (1 + scale) + sketch.rounding_variance
    distance = sketch.distance(keys, scale * weights)
    ratio = distance / if_fresh
    least_expected = distance * freedom / chdtri(freedom, 1 - _LEVEL)
    most = (if_fresh - least_expected) / (2 * size * (1 - squares))
    return Overlap(ratio < CLOSE and chance_below(ratio, freedom) < CHANCE, float(most))


def by_lone_keys(sketch: Sketch, size: float, keys: Ints, weights: Floats) -> Overlap:
    """Regress the old sums on those of the keys that occur once. The slope is how often the old log held such a key.

    For a fresh log that is `size` times 2 N2 / (N1 N), with N1 lone keys and N2 pairs among N (Good, 1953).
    """
    from scipy.special import gammaincinv, stdtrit

    kinds, counts = _kinds(keys, weights)
    is_lone = counts == 1
    if is_lone.sum() < _MIN_LONE_SHARE * weights.sum():
        return Overlap()
    length = len(sketch.sums)
    design = np.column_stack([sign_sums(kinds[some], counts[some], length) for some in (is_lone, ~is_lone)])
    inverse = np.linalg.pinv(design.T @ design)
    slopes = inverse @ design.T @ sketch.sums
    freedom = length - 2
    error = np.sqrt(inverse[0, 0] * np.sum((sketch.sums - design @ slopes) ** 2) / freedom)
    # The count of pairs is itself noisy, so take a high one.
    pairs = gammaincinv(np.count_nonzero(counts == 2) + 1, 0.99)
    by_chance = size * 2 * pairs / (is_lone.sum() * weights.sum())
    is_evident = slopes[0] - by_chance > stdtrit(freedom, 1 - CHANCE) * error
    return Overlap(bool(is_evident), float(slopes[0] + stdtrit(freedom, _LEVEL) * error))


def _kinds(keys: Ints, weights: Floats) -> tuple[Ints, Floats]:
    kinds, kind = np.unique(keys, return_inverse=True)
    return kinds, np.asarray(np.bincount(kind, weights), float)
