"""Logs in which some episodes terminate and others are truncated.

The last row of a record is a transition only if it terminated, since otherwise its next state is unknown. That picks
rows by their outcome, and makes ends look more common than they are. So where a share of the rows that go on is lost
in this way, the same share of the rows that terminate is left out too.
"""

from dataclasses import replace

import numpy as np

from bellfit.approx.regions import grow_regions
from bellfit.logs.log import Log
from bellfit.logs.schema import StateColumn

_GOES_ON, _CUT_OFF, _ENDS = range(3)


def evened(log: Log) -> Log:
    """Return the log with some terminations read as truncations."""
    ending = np.flatnonzero(log.terminated)
    if log.horizon is not None:  # At the horizon no row goes on, so none is lost.
        clock = log.schema.clock
        ending = ending[:0] if clock is None else ending[log.states[log.point[ending], clock] < log.horizon - 1]
    if not len(ending) or not len(log.cut_off):
        return log
    going_on = np.flatnonzero(~log.terminated)
    points = np.concatenate([log.point[going_on], log.cut_off, log.point[ending]])
    kind = np.repeat([_GOES_ON, _CUT_OFF, _ENDS], [len(going_on), len(log.cut_off), len(ending)])
    # Records may stop at some step or in some states more than in others.
    steps = points - log.starts[log.point_episode[points]]
    states = np.column_stack([steps, log.states[points]])
    schema = replace(log.schema, columns=(StateColumn("step"), *log.schema.columns))
    region = grow_regions(schema, states, kind, np.ones(len(kind))).locate(states)[0]
    going, lost = (np.bincount(region[kind == one], minlength=region.max() + 1) for one in (_GOES_ON, _CUT_OFF))
    order = np.argsort(region[kind == _ENDS], kind="stable")
    shares = (lost / np.maximum(going + lost, 1))[region[kind == _ENDS]][order]
    kept = np.ones(log.transitions, bool)
    kept[ending[order]] = np.diff(np.round(np.cumsum(shares)), prepend=0) == 0
    if kept.all() or not kept.any():
        return log
    propensity = None if log.propensity is None else log.propensity[kept]
    return replace(
        log,
        point=log.point[kept],
        next_point=log.next_point[kept],
        reward=log.reward[kept],
        propensity=propensity,
        cut_off=log.cut_off[:0],
    )
