"""Columns that look like state and are not: indexes, identifiers, timestamps and leaks."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError
from bellfit.logs.columns import Cells
from bellfit.logs.log import ENDED, Log
from bellfit.logs.order import Order
from bellfit.logs.roles import Roles
from bellfit.tables import cells
from bellfit.tables.frames import UNNAMED
from bellfit.tables.table import shown

TIMESTAMP = "is a timestamp"

_ENOUGH = 30  # With fewer rows or episodes, a pattern may be chance.
_FEW_KINDS = 12  # A column such as store_id with so few values describes, and does not identify.
_SAMPLE = 4_000
_INDEX_NAME = r"index|idx|level_0|index_level_\d+|row(_?(number|num|no|nr|index|id|names?))?|column_?1|"
_ID_WORD = r"(user|customer|client|patient|subject|session|order|account|record|event)?id|[gu]?uid|identifier|serial"
_TIME_WORDS = {"time", "ts", "date", "datetime", "epoch", "unix", "at", "created", "updated"}
_CALENDARS = [(3e4, 6e4), (1.9e7, 2.2e7)]  # a spreadsheet's day number, and 20250403
_UNIX_TIMES = [(6e8 * unit, 2.5e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]  # from 1989 to 2049


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_named_as_id(name: str) -> bool:
    words = _words(name)
    return "state" not in words and any(re.fullmatch(_ID_WORD, word) for word in words[:1] + words[-1:])


def _lies_in(numbers: pl.Series, ranges: Sequence[tuple[float, float]]) -> bool:
    glance = numbers.head(cells.GLANCE)
    return any(glance.is_between(*limits).all() and numbers.is_between(*limits).all() for limits in ranges)


def _is_timestamp(read: Cells, values: pl.Series, order: Order) -> bool:
    words = set(_words(read.columns[0]))
    if read.is_time or "timestamp" in words:
        return True
    if not values.dtype.is_numeric():
        return False
    if "date" in words and _lies_in(values, _CALENDARS):
        return True
    if not _lies_in(values, _UNIX_TIMES):
        return False
    rises = np.diff(order(values.to_numpy()))[~order.is_first[1:]]
    return bool(words & _TIME_WORDS) or (len(rises) >= _ENOUGH and bool((rises > 0).all()))


def _counts_up(values: pl.Series) -> bool:
    """Whether the values are consecutive integers, each once, in any order."""
    if not values.dtype.is_numeric() or values.head(cells.GLANCE).is_duplicated().any():
        return False
    integers = cells.narrowed(values)
    if integers.dtype != pl.Int64 or integers.has_nulls():
        return False
    return bool(np.ptp(integers.to_numpy()) + 1 == len(integers) == integers.n_unique())


def _is_index(name: str, values: pl.Series, order: Order, is_alone: bool) -> bool:
    words = "_".join(_words(name))
    if name.startswith(UNNAMED) or words == "index_level_0":
        return True
    if re.fullmatch(_INDEX_NAME, words) and cells.narrowed(values).dtype == pl.Int64:
        counts_rows = np.ptp(order(values.to_numpy()) - order.position) == 0
        return not is_alone and (values.n_unique() == len(values) or bool(counts_rows))
    return len(values) >= _ENOUGH and len(order.starts) > 1 and not is_alone and _counts_up(values)


def _is_identifier(read: Cells, values: pl.Series, order: Order, is_alone: bool) -> bool:
    is_named, is_text = is_named_as_id(read.columns[0]), values.dtype == pl.String
    if "state" in _words(read.columns[0]) or (is_alone and not is_named):
        return False
    firsts = values.gather(order.starts if order.rows is None else order.rows[order.starts])
    if not (is_named or is_text or (len(firsts) >= _ENOUGH and _counts_up(firsts))):
        return False
    in_order = values if order.rows is None else values.gather(order.rows)
    is_fixed = (in_order.eq_missing(in_order.shift()).to_numpy() | order.is_first).all()
    kinds, units = values.n_unique(), len(firsts) if is_fixed else len(values)
    if is_named:
        return 2 * kinds > units or (not is_alone and kinds > _FEW_KINDS and (is_fixed or 10 * kinds > units))
    return units >= _ENOUGH and 2 * kinds > units and (is_text or bool(is_fixed))


def why_not_state(read: Cells, order: Order, is_alone: bool) -> str | None:
    """Say what a column is, if that keeps it out of the state by default. `is_alone`: no other column may be state."""
    values = read.values.head(order.table.rows)
    if not values.count():
        return "is empty"
    if _is_timestamp(read, values, order):
        return TIMESTAMP
    if len(read.columns) > 1 and read.values.dtype != pl.String:
        return None  # Who records a column's next value means it as state.
    if _is_index(read.columns[0], values, order, is_alone):
        return "is a row index"
    if _is_identifier(read, values, order, is_alone):
        return "is an identifier"
    is_varied = values.dtype == pl.String and values.count() >= _ENOUGH and 2 * values.n_unique() > values.count()
    return "is free text" if is_varied and not is_alone and "state" not in _words(read.columns[0]) else None


def refuse_backward_time(read: Cells, order: Order) -> None:
    """With no step column the file's order counts, unless a timestamp shows that to be wrong."""
    values = read.values.head(order.table.rows)
    readings = cells.readings_as_times(values) if read.is_time else [values] * values.dtype.is_numeric()
    falls = [np.diff(order(times.cast(pl.Float64).to_numpy()), prepend=np.nan) < 0 for times in readings]
    if falls and all(4 * (fall & ~order.is_first).sum() > (~order.is_first).sum() for fall in falls):
        name = shown(read.columns[0])
        complaint = f"which is before the time in the episode's previous row. Give --step {name}, or --ignore {name}."
        order.refuse_any(falls[0] & ~order.is_first, read.columns[0], complaint)


def refuse_leaks(log: Log, roles: Roles, source: str) -> None:
    """Refuse a state column that holds the row's action, reward or next state. A lone column is taken at its word."""
    columns = [index for index in range(len(log.schema.columns)) if index != log.schema.clock]
    if log.transitions < _ENOUGH or len(columns) < 2:
        return
    sample = np.unique(np.linspace(0, log.transitions - 1, _SAMPLE).astype(np.int64))
    states, action = log.states[log.point[sample]], log.taken[log.point[sample]]
    goes_on = log.next_point[sample] != ENDED
    is_forced = log.propensity is not None and bool((log.propensity == 1).all())
    for index in columns:
        column = log.schema.columns[index]
        is_named = cells.fold(roles.action) in _words(column.name)
        if _recodes(states[:, index], action, is_named) and _recodes(
            log.states[log.point, index], log.action, is_named
        ):
            if not is_forced:
                _refuse(source, column.name, f"is a copy or a recoding of the action in {shown(roles.action)}")
        elif column.categories is None and (leak := _reward_leak(log, index, sample, roles)):
            _refuse(source, column.name, f"{leak} the reward in {shown(roles.reward)}")
        if "next" in _words(column.name) and goes_on.sum() >= _ENOUGH and np.ptp(states[goes_on, index]) > 0:
            ahead = log.states[log.next_point[sample][goes_on]]
            for other in np.flatnonzero((ahead == states[goes_on, index, None]).all(axis=0)):
                if other != index:
                    _refuse(source, column.name, f"holds the next row's {shown(log.schema.columns[other].name)}")


def _refuse(source: str, column: str, leak: str) -> None:
    raise InputError(
        f"{source}: column {shown(column)} {leak}, so it seems to leak what is not known before the action. Leave it "
        f"out with --ignore {shown(column)}. If it is known beforehand, list all the state columns in --state."
    )


def _recodes(values: Floats, action: Ints, is_named: bool) -> bool:
    """Whether actions and values pair off one to one. If the name tells as much, several actions may share a value."""
    values = np.nan_to_num(values, nan=np.inf)
    value_of = np.full(action.max() + 1, np.nan)
    value_of[action] = values
    if (value_of[action] != values).any():
        return False
    seen = value_of[~np.isnan(value_of)]
    kinds = len(np.unique(seen))
    return kinds > 1 and len(values) >= 3 * len(seen) and (is_named or kinds == len(seen))


def _standardised(values: Floats) -> Floats:
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(len(values))
    centred = np.where(known, values - values[known].mean(), 0.0)
    scaled = centred / (np.abs(centred).max() or 1.0)
    return scaled / (scaled.std() or 1.0)


def _are_proportional(one: Floats, other: Floats) -> bool:
    """Whether one is a multiple of the other plus a constant, up to rounding."""
    known = np.isfinite(one)
    one, other = one[known], other[known]
    if len(one) < _ENOUGH or one.min() == one.max() or other.min() == other.max():
        return False
    return bool(abs(np.mean(_standardised(one) * _standardised(other))) > 0.9999)


def _reward_leak(log: Log, index: int, sample: Ints, roles: Roles) -> str | None:
    values, reward = log.states[log.point[sample], index], log.reward[sample]
    follows = (sample > 0) & (log.next_point[sample - 1] == log.point[sample])
    if _are_proportional(values, reward):
        is_named = cells.fold(roles.reward) in cells.fold(log.schema.columns[index].name)
        if _are_proportional(log.states[log.point, index], log.reward) and (
            is_named or not _is_state(log, index, sample)
        ):
            return "is a copy or a rescaling of"
        return None
    total = np.where(follows, log.states[log.point[sample - 1], index], 0.0) + reward
    varies = follows.sum() >= _ENOUGH and len(np.unique(reward[follows])) > 1
    is_total = varies and np.allclose(values, total, rtol=0, atol=1e-6 * np.abs(reward).max())
    return "is a running total that includes" if is_total else None


def _is_state(log: Log, index: int, sample: Ints) -> bool:
    """Whether a column that equals the reward was fixed before the action, as wear is when the cost is 0.1 * wear.

    Then the other columns fix it, or the previous row foretells it. A copy of the reward is explained by the row's
    own state and action, and the previous row adds nothing to those.
    """
    entering = np.full(len(log.states), ENDED)
    entering[log.next_point[~log.terminated]] = np.flatnonzero(~log.terminated)
    if len(np.unique(log.action)) == 1:
        return True
    if _unexplained(log.states[log.point[sample], index], _basis(log, log.point[sample], index)) < 1e-3:
        return True
    # The point that a transition leads to is a row, or is made of `next_` cells and has no action.
    points = log.next_point[sample][~log.terminated[sample]]
    if len(points) < _ENOUGH // 2:
        return False
    before, values = entering[points], log.states[points, index]
    others, previous = _basis(log, points, index), _standardised(log.states[log.point[before], index])
    now = _by_action(others, log.taken[points])
    past = _by_action(np.column_stack([np.ones(len(points)), previous]), log.action[before])
    if (left := _unexplained(values, now)) < 1e-3:
        return False
    # A logging policy that follows the column hides part of what the past foretells, so look without the action too.
    return any(
        _unexplained(values, np.hstack([known, past])) < share * unexplained
        for known, unexplained, share in ((now, left, 0.9), (others, _unexplained(values, others), 0.8))
    )


def _basis(log: Log, points: Ints, without: int) -> Floats:
    """Return a constant, the other columns, and steps in them as far as the rows allow."""
    others = [_standardised(column) for index, column in enumerate(log.states[points].T) if index != without][:100]
    cuts = np.linspace(0, 1, 2 + min(15, min(len(points) // 50, 40) // len(others)))[1:-1]
    steps = [column > cut for column in others for cut in np.unique(np.quantile(column, cuts))]
    return np.column_stack([np.ones(len(points)), *others, *steps])


def _by_action(features: Floats, action: Ints) -> Floats:
    """Return the features, again for each of the commonest actions, and an indicator of further actions."""
    actions, counts = np.unique(action, return_counts=True)
    is_taken = action[:, None] == actions[np.argsort(-counts, kind="stable")[1:100]]
    return np.hstack([features, *(features * taken[:, None] for taken in is_taken.T[:3]), is_taken[:, 3:]])


def _unexplained(values: Floats, features: Floats) -> float:
    """Return the share of the variance that least squares leaves, adjusted for the number of features."""
    target = _standardised(values)
    weights, _, rank, _ = np.linalg.lstsq(features, target)
    return float(np.sum((target - features @ weights) ** 2) / (len(target) - rank)) if rank < len(target) else 1.0
