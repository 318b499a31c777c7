"""The logged behaviour as one more policy: the only policy of a log whose actions all count as one."""

from dataclasses import replace

import numpy as np

from bellfit.approx.regions import grow_regions
from bellfit.base.arrays import sums
from bellfit.logs.labels import EMPTY
from bellfit.logs.log import Log
from bellfit.logs.schema import StateColumn


def with_actions_merged(log: Log) -> Log:
    log = _with_lost_choices(log)
    schema = replace(log.schema, actions=log.schema.actions[:1])
    return replace(
        log, schema=schema, taken=np.zeros_like(log.taken), allowed=None, propensity=np.ones(log.transitions)
    )


def _with_lost_choices(log: Log) -> Log:
    """A record's last row is no transition. If some actions stop records more often, their other rows weigh more."""
    rows = np.flatnonzero(log.taken != EMPTY)
    steps = rows - log.starts[log.point_episode[rows]]
    is_kept = np.isin(rows, log.point)
    # The longest records all lose their last row, but at the horizon only an unknown reward loses one.
    may_be_kept = (steps < steps.max()) | (steps + 1 == log.horizon)
    if log.position is not None or is_kept[may_be_kept].all():
        return log
    causes = np.column_stack([log.taken[rows], steps, log.states[rows]])
    columns = (StateColumn("action", log.schema.actions), StateColumn("step"), *log.schema.columns)
    regions = grow_regions(replace(log.schema, columns=columns), causes, 1 * is_kept, np.ones(len(rows)))
    if not (regions.column[regions.left > 0] == 0).any():
        return log
    region = regions.locate(causes)[0]
    own = region[np.searchsorted(rows, log.point)]
    kept = sums(own, np.ones(log.transitions) if log.weight is None else log.weight)
    return log.weighted(np.bincount(region)[own] / kept[own])
