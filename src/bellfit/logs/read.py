"""Reading a log."""

import os
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from bellfit.base.cluster import Workers
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress, silent
from bellfit.logs.dataset import Dataset
from bellfit.logs.large import LargeLog
from bellfit.logs.log import Log
from bellfit.logs.minari import read_minari
from bellfit.logs.roles import Names
from bellfit.logs.transitions import Settings, log_of
from bellfit.tables.cells import fold
from bellfit.tables.chunks import Chunks, open_table
from bellfit.tables.formats import reading
from bellfit.tables.table import Source


def is_minari(source: Source) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    with reading(Path(source)):
        return Path(source, "data", "metadata.json").is_file()


def read_log(
    source: Source,
    *,
    episode: str | None = None,
    step: str | None = None,
    action: str | None = None,
    reward: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    propensity: str | None = None,
    state: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    adjust: Names = None,
    outcomes: Names = None,
    count: str | None = None,
    continuous: bool = False,
    per: str | float | None = None,
    group: str | None = None,
    ends: Literal["terminated", "truncated"] | None = None,
    horizon: int | None = None,
    allow_gaps: bool = False,
    sheet: str | int | None = None,
) -> Log | LargeLog:
    """Read a table with one row a decision: CSV, Parquet, xlsx, JSON Lines, or a Polars or pandas frame.

    A folder or a glob of files is one table. Above 500,000 rows, reading waits until the log is used, and
    `learn` and `evaluate` then take it part by part. A Minari dataset's folder is read by `read_minari`.

    Each role is in the column of its own name, unless its keyword names another. The state is every other column but
    those in `ignore`, row indexes, identifiers, timestamps and `target_` columns, unless `state` lists it.

    `adjust` names columns that every fit behind a value uses, and that a policy never sees. Timestamps and repeating
    identifiers do so by default. `outcomes` are valued beside the reward. `count` says how many equal one-step episodes
    a row stands for. With `continuous` the actions are amounts. With `per`, such as "1d" or 7, the discount applies per
    so much time.

    `categorical` marks columns whose numbers are codes, and `group` one whose episodes stay together in splits.
    `ends` says what it means when an episode stops without a flag. With `horizon`, episodes end after so many steps.
    `allow_gaps` says that a skipped step is no lost row.
    """
    if ends not in (None, "terminated", "truncated"):
        raise InputError(f'ends is {ends!r}. Give "terminated" or "truncated".')
    if horizon is not None and not (isinstance(horizon, Integral) and 1 <= horizon < 2**62):
        raise InputError(f"horizon is {horizon!r}. Give a whole number of steps, 1 or more.")
    horizon = None if horizon is None else int(horizon)
    if is_minari(source):
        columns = (episode, step, action, reward, terminated, truncated, propensity, group, adjust, outcomes, count)
        if any((*columns, ends, sheet, continuous, per)):
            raise InputError(f"{source} is a Minari dataset, whose roles are fixed. Leave out the options for roles.")
        return read_minari(
            source, state=state or None, ignore=ignore or None, categorical=categorical or None, horizon=horizon
        )
    if episode is None and horizon != 1 and fold(str(group)) == "episode":
        episode = group
    named = {"episode": episode, "step": step, "action": action, "reward": reward, "group": group}
    named |= {"terminated": terminated, "truncated": truncated, "propensity": propensity, "count": count}
    named = {role: None if name is None else str(name) for role, name in named.items()}
    state, ignore, categorical, adjust, outcomes = (
        names if names is None or isinstance(names, str) else list(names)
        for names in (state, ignore, categorical, adjust, outcomes)
    )
    settings = Settings(named, state, ignore, categorical, ends, horizon, allow_gaps, adjust, outcomes, continuous, per)
    table = open_table(source, [name or role for role, name in named.items() if name or role != "count"], sheet)
    return LargeLog(table, settings) if isinstance(table, Chunks) else log_of(table, settings)[0]


def in_memory(source: Any) -> Log:
    """Take a log of any size, or anything that `read_log` reads with its defaults."""
    log = source if isinstance(source, Log | LargeLog) else read_log(source)
    return log.whole if isinstance(log, LargeLog) else log


def as_dataset(source: Any, workers: Workers, progress: Progress = silent) -> Dataset:
    """Take what `in_memory` does, and leave a large log's parts with the workers."""
    log = source if isinstance(source, Log | LargeLog) else read_log(source)
    return log.dataset(workers, progress) if isinstance(log, LargeLog) else replace(Dataset.of(log), workers=workers)
