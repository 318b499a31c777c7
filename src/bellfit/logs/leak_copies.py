"""State columns that are exact copies of the row's action, its reward or its next state."""

from collections.abc import Iterator, Sequence

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.logs.column_heuristics import words_of
from bellfit.logs.leak_design import standardised
from bellfit.logs.log import ENDED, Log
from bellfit.logs.roles import Roles
from bellfit.tables import cells
from bellfit.tables.table import shown

_ENOUGH = 30  # With fewer rows, a pattern may be chance.
_SAMPLE = 4_000


def exact_leaks(log: Log, roles: Roles, columns: Sequence[int]) -> Iterator[tuple[int, str]]:
    """Yield each column that holds the row's action, reward or next state, with what it holds."""
    sample = np.linspace(0, log.transitions - 1, min(_SAMPLE, log.transitions)).astype(np.int64)
    states = log.states[log.point[sample]]
    action = log.taken[log.point[sample]]
    goes_on = log.next_point[sample] != ENDED
    is_forced = log.propensity is not None and bool((log.propensity == 1).all())
    for index in columns:
        column = log.schema.columns[index]
        is_named = cells.fold(roles.action) in words_of(column.name)
        if _recodes(states[:, index], action, is_named) and _recodes(
            log.states[log.point, index], log.action, is_named
        ):
            if not is_forced:
                yield index, f"is a copy or a recoding of the action in {shown(roles.action)}"
        elif column.categories is None and (leak := _reward_leak(log, index, sample, roles)):
            yield index, f"{leak} the reward in {shown(roles.reward)}"
        if "next" in words_of(column.name) and goes_on.sum() >= _ENOUGH and np.ptp(states[goes_on, index]) > 0:
            ahead = log.states[log.next_point[sample][goes_on]]
            for other in np.flatnonzero((ahead == states[goes_on, index, None]).all(axis=0)):
                if other != index:
                    yield index, f"holds the next row's {shown(log.schema.columns[other].name)}"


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


def _are_proportional(one: Floats, other: Floats) -> bool:
    """Whether one is a multiple of the other plus a constant, up to rounding."""
    known = np.isfinite(one)
    one, other = one[known], other[known]
    if len(one) < _ENOUGH or one.min() == one.max() or other.min() == other.max():
        return False
    return bool(abs(np.mean(standardised(one) * standardised(other))) > 0.9999)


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
    others, previous = _basis(log, points, index), standardised(log.states[log.point[before], index])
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
    others = [standardised(column) for index, column in enumerate(log.states[points].T) if index != without][:100]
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
    target = standardised(values)
    weights, _, rank, _ = np.linalg.lstsq(features, target)
    return float(np.sum((target - features @ weights) ** 2) / (len(target) - rank)) if rank < len(target) else 1.0
