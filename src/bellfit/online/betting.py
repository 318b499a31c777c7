"""A test by betting that a bounded mean is positive (Waudby-Smith and Ramdas, 2024).

If no x has a positive conditional mean and |x| <= c, the wealth prod(1 + stake x / c) has a mean of at most 1. So it
passes 1 / delta with probability at most delta, however skewed the x are. Stakes of every size share the capital.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from bellfit.base.arrays import Floats

T = TypeVar("T", bound=Hashable)

# The best stake is about the mean over c. Ten million samples cannot resolve a mean below the last of these.
STAKE_COUNT = 12
_ORDERS = np.arange(STAKE_COUNT)
_STAKES = 0.95 * 0.5**_ORDERS
_LOG_CAPITAL = -np.log((_ORDERS + 1) * (_ORDERS + 2))


class Evidence(NamedTuple):
    total: Floats  # the sum of the x
    log_wealth: Floats  # above log(1 / delta), the mean is positive at the level delta


def bet_on_positive_mean(samples: Iterable[T], terms: Callable[[T], Floats], bound: Floats) -> Evidence:
    """Run one test for each entry of `terms(sample)`. c is `bound`, of the same shape, or the largest term if more."""
    counts = Counter(samples)
    limits = bound
    for sample in counts:
        limits = np.maximum(limits, np.abs(terms(sample)))
    total = np.zeros(limits.shape)
    log_wealth = np.zeros((*limits.shape, STAKE_COUNT)) + _LOG_CAPITAL
    for sample, count in counts.items():
        x = terms(sample)
        total += count * x
        log_wealth += count * np.log1p((x / limits)[..., None] * _STAKES)
    return Evidence(total, np.logaddexp.reduce(log_wealth, axis=-1))
