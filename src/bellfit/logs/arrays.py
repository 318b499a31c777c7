"""Logs from arrays, as d3rlpy, D4RL and Minari keep them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.logs.leakage import refuse_leaks
from bellfit.logs.log import Log
from bellfit.logs.roles import Names
from bellfit.logs.transitions import Settings, log_of
from bellfit.tables.frames import check_width
from bellfit.tables.table import read_table

OBSERVATION = "obs"


def array_columns(observations: Any, name: str = OBSERVATION) -> dict[str, NDArray[Any]]:
    """Name the columns of stacked observations as `collect` does. A dict or a tuple holds one array for each part."""
    if isinstance(observations, Mapping | tuple):
        parts = observations.items() if isinstance(observations, Mapping) else enumerate(observations)
        return {column: cells for key, part in parts for column, cells in array_columns(part, f"{name}_{key}").items()}
    values = _array("observations", observations)
    if values.ndim == 1:
        return {name: values}
    width = math.prod(values.shape[1:])
    check_width(width, "An observation")
    return {f"{name}_{index}": cells for index, cells in enumerate(values.reshape(len(values), width).T)}


def discrete_columns(space: Any, name: str = OBSERVATION) -> dict[str, range]:
    """Return the columns of a Gymnasium space that hold codes and not amounts, each with its codes."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        found = (discrete_columns(part, f"{name}_{key}") for key, part in parts)
        return {column: codes for columns in found for column, codes in columns.items()}
    return {name: range(space.start, space.start + space.n)} if isinstance(space, spaces.Discrete) else {}


def is_one_amount(space: Any) -> bool:
    """Whether a Gymnasium space is a Box that holds one number."""
    from gymnasium import spaces

    return isinstance(space, spaces.Box) and math.prod(space.shape) == 1


def _array(name: str, given: ArrayLike) -> NDArray[Any]:
    try:
        values = np.asarray(given)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in shape. Join the episodes into one array.") from error
    if values.ndim == 0 or values.dtype.kind not in "biufU":
        raise InputError(f"{name} is {given!r:.60}. Give an array of numbers or text, with one entry a row.")
    return values


def _column(name: str, given: ArrayLike) -> NDArray[Any]:
    values = _array(name, given)
    if values.size != len(values):
        raise InputError(
            f"{name} has the shape {values.shape}. Give one value a row; an action is a discrete label or an amount."
        )
    return values.ravel()


def _flags(name: str, given: ArrayLike) -> NDArray[Any]:
    values = _column(name, given)
    if (bad := ~np.isin(values, (0, 1))).any():
        raise InputError(f"{name}[{bad.argmax()}] is {values[bad.argmax()]}. Give 0 or 1, or booleans.")
    return values.astype(bool)


def array_table(
    observations: Any,
    actions: ArrayLike,
    rewards: ArrayLike,
    terminals: ArrayLike,
    timeouts: ArrayLike | None = None,
    next_observations: Any = None,
) -> pl.DataFrame:
    """Return the arrays as a table that `read_log` reads as it is. The arguments are those of `read_arrays`."""
    terminated = _flags("terminals", terminals)
    truncated = np.zeros_like(terminated) if timeouts is None else _flags("timeouts", timeouts)
    states = array_columns(observations)
    following = {} if next_observations is None else array_columns(next_observations, f"next_{OBSERVATION}")
    if following and following.keys() != {f"next_{name}" for name in states}:
        raise InputError("next_observations and observations differ in their parts or width. Give both alike.")
    columns = states | {"action": _column("actions", actions), "reward": _column("rewards", rewards)} | following
    for name, cells in (columns | {"timeouts": truncated}).items():
        if len(cells) != len(terminated):
            raise InputError(
                f"terminals has {len(terminated):,} rows, but {name} has {len(cells):,}. Give every array one entry "
                "a decision; an episode's final observation goes in next_observations."
            )
    if not len(terminated) or not states:
        raise InputError("The arrays are empty. Give at least one decision.")
    ends = terminated | truncated
    ends[-1] = True
    episode = np.cumsum(ends) - ends
    step = np.arange(len(ends)) - np.searchsorted(episode, episode)
    flags = {"terminated": terminated, "truncated": ends & ~terminated}
    return pl.DataFrame({"episode": episode, "step": step} | columns | flags)


def read_observed(
    frame: pl.DataFrame,
    source: str,
    *,
    state: Names,
    ignore: Names,
    categorical: Names,
    horizon: int | None,
    is_checked: bool = False,
    continuous: bool = False,
) -> Log:
    """Read a table from `array_table`. Every part of the observation is state, even if it looks like an identifier."""
    if horizon is not None:
        check_count("horizon", horizon, maximum=2**62 - 1)
    table = replace(read_table(frame), name=source)
    settings = Settings(
        {}, state, ignore, categorical, None, horizon and int(horizon), allow_gaps=False, continuous=continuous
    )
    named = settings.roles(table, [])
    observed = [name for name in frame.columns if name.startswith(OBSERVATION) and name not in named.ignored]
    settings = replace(settings, state=named.state or observed, ignore=named.ignored, categorical=named.categorical)
    log, roles = log_of(table, settings)
    if named.state is None and not is_checked:
        refuse_leaks(log, roles, source)
    return log


def read_arrays(
    observations: Any,
    actions: ArrayLike,
    rewards: ArrayLike,
    terminals: ArrayLike,
    timeouts: ArrayLike | None = None,
    next_observations: Any = None,
    *,
    state: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    horizon: int | None = None,
) -> Log:
    """Read the arrays that d3rlpy's `MDPDataset` takes: one entry a decision, with the episodes one after another.

    `terminals` is true where the process ended, and `timeouts` where only the record stops, as it does at the last
    row. Without `next_observations`, the row of a timeout serves only as the next state of the row before it.
    The state columns are `obs_0`, `obs_1` and so on, or `obs` alone. The keywords are as in `read_log`: `state` vouches
    for columns that look as if they were written after the action.
    """
    table = array_table(observations, actions, rewards, terminals, timeouts, next_observations)
    return read_observed(table, "the arrays", state=state, ignore=ignore, categorical=categorical, horizon=horizon)
