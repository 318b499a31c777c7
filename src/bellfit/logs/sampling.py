"""Random parts of a log. Rows of one group of episodes depend on each other, so a group is never split."""

import numpy as np

from bellfit.base.arrays import Bools, Ints
from bellfit.logs.log import Log

_MIN_UNITS = 60


def group_order(log: Log, rng: np.random.Generator) -> Ints:
    """Return each episode's place in a random order of the groups.

    Groups that terminate come first, so that every k-th place takes an even share of them: a rare ending may be all
    there is to learn from.
    """
    terminates = np.bincount(log.group[log.episode], log.terminated, log.groups) > 0
    order = np.lexsort((rng.random(log.groups), ~terminates))
    return np.asarray(np.argsort(order)[log.group])


def hold_out(log: Log, share: float, rng: np.random.Generator) -> Bools:
    """Return which episodes to hold out."""
    place = group_order(log, rng)
    return np.asarray(np.floor((place + 1) * share) > np.floor(place * share))


def subsample(log: Log, rows: float, rng: np.random.Generator) -> Log:
    """Return random groups with about so many rows, or all of a smaller log."""
    if log.transitions <= rows:
        return log
    some = log.select(hold_out(log, rows / log.transitions, rng))
    return some if some.transitions else log


def independent_units(log: Log) -> Ints:
    """Return each transition's unit for a test: its group or, where those are few, a block of rows."""
    if log.groups >= _MIN_UNITS:
        return log.group[log.episode]
    return np.arange(log.transitions) * _MIN_UNITS // log.transitions


def halves(log: Log, rng: np.random.Generator) -> tuple[Ints, Bools]:
    """Return each transition's unit, and whether it is in the second of two independent halves."""
    unit = independent_units(log)
    return unit, (rng.permutation(int(unit.max()) + 1) % 2 == 1)[unit]
