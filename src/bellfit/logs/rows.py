"""A log as a table again, in the user's own columns."""

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.log import Log
from bellfit.logs.roles import NEXT
from bellfit.logs.schema import ALLOWED
from bellfit.tables.cells import fold


def rows_of(log: Log, keep: Bools) -> pl.DataFrame:
    """Return the rows among these points, in the order of (episode, step). Cells have the types that were read."""
    log = log.observed
    is_row = np.isin(np.arange(len(log.states)), log.point)
    if log.position is None:  # A record's last row has no transition, unless `next_` cells give it one.
        is_row |= log.taken >= 0
        is_row[log.next_point[log.is_last & ~log.terminated]] |= not _has_next_columns(log)
    columns = [*_roles(log), *_states(log), *log.extras, *log.role_cells]
    by_name = {fold(column.name): column for column in columns}
    names = log.origin.columns or [column.name for column in by_name.values()]
    frame = pl.DataFrame([by_name[fold(name)].alias(name) for name in names if fold(name) in by_name])
    return frame.filter(is_row & keep)


def counted_steps(log: Log) -> Ints:
    """Return each point's step, from the number that all episodes start at, or from 0."""
    steps = np.zeros(len(log.states), np.int64)
    steps[log.next_point[~log.terminated]] = log.step[~log.terminated] + 1
    steps[log.point] = log.step
    return steps + (log.origin.first_step or 0)


def _has_next_columns(log: Log) -> bool:
    names = set(map(fold, log.origin.columns))
    return any(fold(NEXT + name) in names for name in log.state_columns)


def _at_points(log: Log, values: Floats | Bools) -> pl.Series:
    spread = np.full(len(log.states), np.nan)
    spread[log.point] = values
    return pl.Series(spread, nan_to_null=True)


def _roles(log: Log) -> list[pl.Series]:
    """Without the cells as written, episodes and steps are counted from 0."""
    taken = pl.Series(log.taken).set(pl.Series(log.taken < 0), None)
    terminated = np.isin(np.arange(len(log.states)), log.point[log.terminated])
    goes_on = np.isin(np.arange(len(log.states)), log.point[~log.is_last])
    if not _has_next_columns(log):
        goes_on[log.point] = True
    amount = None if log.amount is None else pl.Series(log.amount, nan_to_null=True)
    roles = {
        "episode": pl.Series(log.point_episode),
        "step": pl.Series(counted_steps(log)),
        "action": pl.Series(log.actions, strict=False).gather(taken) if amount is None else amount,
        "reward": _at_points(log, log.reward),
        "terminated": pl.Series(terminated),
        "truncated": pl.Series(~terminated & ~goes_on & (log.position is None)),
    }
    optional = {"propensity": log.propensity, "count": log.count}
    roles |= {role: _at_points(log, values) for role, values in optional.items() if values is not None}
    named = [column.alias(log.origin.keywords.get(role, role)) for role, column in roles.items()]
    outcomes = () if log.outcomes is None else log.outcomes.T
    return named + [
        _at_points(log, values).alias(name) for name, values in zip(log.outcome_names, outcomes, strict=True)
    ]


def _states(log: Log) -> list[pl.Series]:
    states = log.schema.decode(log.states)
    columns = [states[name] for name in log.schema.header]
    for code, label in enumerate(log.actions if log.origin.columns or log.allowed is not None else ()):
        allowed = np.ones(len(log.states), bool) if log.allowed is None else log.allowed[:, code]
        columns.append(pl.Series(f"{ALLOWED}{label}", allowed))
    if not _has_next_columns(log):
        return columns
    following = _at_points(log, np.where(log.terminated, np.nan, log.next_point)).cast(pl.Int64)
    return columns + [column.gather(following).alias(NEXT + column.name) for column in columns]
