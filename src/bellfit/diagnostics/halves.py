"""Two independent halves of a log, for tests that look at one and are judged on the other."""

import numpy as np

from bellfit.base.arrays import Bools, Ints
from bellfit.logs.log import Log

_MIN_UNITS = 60


def halves(log: Log, rng: np.random.Generator) -> tuple[Ints, Bools]:
    """Return each transition's unit, and whether it is in the second half.

    A unit is a group of episodes or, where those are few, a stretch of rows.
    """
    unit = log.group[log.episode]
    if unit.max() + 1 < _MIN_UNITS:
        unit = np.arange(log.transitions) * _MIN_UNITS // log.transitions
    return unit, (rng.permutation(int(unit.max()) + 1) % 2 == 1)[unit]
