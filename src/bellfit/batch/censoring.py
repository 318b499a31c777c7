"""Logs in which some episodes terminate and others are truncated.

The last row of a record is a transition only if it terminated, since otherwise its next state is unknown. That picks
rows by their outcome, and makes ends look more common than they are. So where a share of the rows that go on is lost
in this way, the rows that terminate lose the same share of their weight: inverse probability of censoring weights
(Robins and Rotnitzky, 1992), up to a factor that depends only on the state and the action.
"""

from dataclasses import replace

import numpy as np

from bellfit.approx.regions import grow_regions
from bellfit.logs.log import Log
from bellfit.logs.schema import StateColumn

_GOES_ON, _CUT_OFF, _ENDS = range(3)


def correct_censoring(log: Log) -> Log:
    """Return the log with less weight on the terminations that censoring favours."""
    ending = np.flatnonzero(log.terminated)
    if log.horizon is not None:  # At the horizon no row goes on, so none is lost.
        clock = log.schema.clock
        ending = ending[:0] if clock is None else ending[log.states[log.point[ending], clock] < log.horizon - 1]
    if not len(ending) or not len(log.cut_off):
        return log
    going_on = np.flatnonzero(~log.terminated)
    points = np.concatenate([log.point[going_on], log.cut_off, log.point[ending]])
    kind = np.repeat([_GOES_ON, _CUT_OFF, _ENDS], [len(going_on), len(log.cut_off), len(ending)])

    # Records may stop at some step, in some states or after some actions more than elsewhere.
    steps = points - log.starts[log.point_episode[points]]
    causes = np.column_stack([steps, log.taken[points], log.states[points]])
    columns = (StateColumn("step"), StateColumn("action", log.schema.actions), *log.schema.columns)
    region = grow_regions(replace(log.schema, columns=columns), causes, kind, np.ones(len(kind))).locate(causes)[0]
    recorded = np.bincount(region[kind == _GOES_ON], minlength=region.max() + 1)
    lost = np.bincount(region[kind == _CUT_OFF], minlength=region.max() + 1)
    weight = np.ones(log.transitions)
    weight[ending] = 1 - (lost / np.maximum(recorded + lost, 1))[region[kind == _ENDS]]
    return replace(log.weighted(weight), cut_off=log.cut_off[:0]) if weight.any() else log
