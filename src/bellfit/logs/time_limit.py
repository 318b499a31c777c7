"""Logs whose episodes are flagged as terminated after a fixed number of rows, with no horizon given.

To a fit that sees only the state, such an end looks like chance, and every value is off. So scoring counts the steps.
The policy is never shown that count, since the user did not make it part of the state.
"""

from dataclasses import replace

import numpy as np

from bellfit.base.arrays import Bools, Floats
from bellfit.logs.log import Log
from bellfit.logs.schema import StateColumn

_MIN_EPISODES, _MIN_SHARE = 4, 0.8
_MAX_EARLIER_ENDS = 0.25  # as a share of the rows one step before the limit
_COINCIDENCE = 1e-4


def find_time_limit(log: Log) -> int | None:
    """Return the length at which every episode that gets there terminates, unless chance or the state explains it."""
    if log.horizon is not None or not log.terminated.any():
        return None
    last = int(log.step.max())
    at_limit = log.step == last
    count = np.count_nonzero(at_limit)
    if not last or count < _MIN_EPISODES or not log.terminated[at_limit].all():
        return None
    if count < _MIN_SHARE * np.count_nonzero(~log.terminated[log.step == last - 1]):
        return None  # The others were truncated there, so it is the record that has a limit.
    ends = max((log.terminated[rows].sum() + 1) / (rows.sum() + 2) for rows in (~at_limit, log.step == last - 1))
    if ends > _MAX_EARLIER_ENDS or ends**count > _COINCIDENCE or _state_shows(log, at_limit):
        return None
    return last + 1


def _state_shows(log: Log, at_limit: Bools) -> bool:
    """Whether one column, or a state that repeats, tells these rows from all that go on."""
    final, others = log.point[at_limit], log.point[~log.terminated]
    if any(_are_apart(column[final], column[others]) for column in log.states.T):
        return True
    seen = np.unique(log.states[final], axis=0)
    if 2 * len(seen) > len(final):
        return False
    as_bytes = np.dtype((np.void, seen.itemsize * seen.shape[1]))
    return not np.isin(log.states[others].view(as_bytes), np.ascontiguousarray(seen).view(as_bytes)).any()


def _are_apart(some: Floats, others: Floats) -> bool:
    return bool(some.min() > others.max() or some.max() < others.min())


def with_clock(log: Log, limit: int) -> Log:
    """Return the log with this horizon, and the count of steps as an adjusting column."""
    counts = np.zeros(len(log.states))
    counts[log.next_point[~log.terminated]] = log.step[~log.terminated] + 1
    counts[log.point] = log.step
    log = log.adjusted_for(StateColumn("(steps taken)", kind="integer"), counts)
    schema = replace(log.schema, clock=len(log.schema.columns) - 1)
    return replace(log, schema=schema, horizon=limit, time_limit=limit)
