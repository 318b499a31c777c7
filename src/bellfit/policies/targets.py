"""A policy to be scored, in any of its forms, as probabilities at each point of a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bellfit.approx.standardiser import Standardiser
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.logs.log import Log
from bellfit.logs.schema import Label
from bellfit.logs.time_limit import without_clock
from bellfit.policies.policy import Policy
from bellfit.tables.table import InputTable, read_table, shown

_ROUNDING = 0.02  # Probabilities typed as 0.33 still count as summing to 1.
_MAX_BORROWED = 0.1  # the share of states whose target may be taken from the nearest row
_MAX_UNLOGGED = 1000


@dataclass(frozen=True)
class TargetAction:
    """The policy that takes the action named in this column of the log."""

    column: str


@dataclass(frozen=True)
class TargetProbs:
    """The policy whose probabilities stand in the log's columns `<prefix><label>`."""

    prefix: str = "target_"


@dataclass(frozen=True, eq=False)
class Target:
    probabilities: Floats  # (points, the log's actions); a row falls short of 1 by what goes to `unlogged`
    unlogged: tuple[Label, ...] = ()  # actions that the policy takes and the log never does


def target_probabilities(log: Log, policy: Any) -> Target:
    """Take a Policy, TargetAction, TargetProbs, or a function of a Polars frame of states.

    A function returns a label a row, a dict from labels to probabilities, or (rows, actions) in `log.actions`' order.
    """
    log = without_clock(log)
    if isinstance(policy, Policy):
        if policy.schema.actions == log.actions:
            return Target(np.eye(len(log.actions))[_choices(log, policy)])
        return _spread(log, policy.actions, np.eye(len(policy.actions))[_choices(log, policy)])
    if isinstance(policy, TargetAction | TargetProbs):
        return _from_columns(log, policy)
    function = policy if callable(policy) else getattr(policy, "act", None)
    if function is None:
        raise InputError(
            f"{policy!r} is not a policy. Give a bellfit policy, or a function from a frame of states to action labels."
        )
    answer, points = function(_frame(log)), len(log.states)
    if isinstance(answer, pl.DataFrame):
        answer = answer.to_series() if answer.width == 1 else answer.to_dict()
    if isinstance(answer, Mapping):
        columns = [np.broadcast_to(np.asarray(probabilities, float), points) for probabilities in answer.values()]
        return _spread(log, list(answer), _normalised(log, np.column_stack(columns)))
    if not isinstance(answer, pl.Series) and np.shape(answer) == (points, len(log.actions)) and len(log.actions) > 1:
        return Target(_normalised(log, np.asarray(answer, float)))
    if np.shape(answer) != (points,):
        raise InputError(
            f"The policy's answer for {points} states has shape {np.shape(answer)}. Return one action label a row, "
            f"or one probability for each of {list(log.actions)}."
        )
    return _from_labels(log, read_table({"policy": answer}).labels("policy"))


def probabilities_elsewhere(log: Log, policy: Any, states: Floats, like: Ints) -> Floats:
    """Ask a policy about states that the log does not hold. What is not state comes from the points in `like`."""
    allowed = None if log.allowed is None else log.allowed[like]
    extras = log.extras[like] if log.extras.width else log.extras
    return target_probabilities(replace(log, states=states, allowed=allowed, extras=extras), policy).probabilities


def _frame(log: Log) -> pl.DataFrame:
    frame = log.schema.decode(log.states)
    if log.allowed is None:
        return frame
    return frame.with_columns(pl.Series(f"allowed_{label}", log.allowed[:, a]) for a, label in enumerate(log.actions))


def _choices(log: Log, policy: Policy) -> Ints:
    if policy.schema == log.schema:
        return policy.choose(log.states, log.allowed)
    frame = _frame(log)  # Another log has other codes, so go through the labels.
    others = [column for column in log.extras if column.name not in frame.columns]
    return policy.choose(*policy.encode(frame.with_columns(others)))


def _from_labels(log: Log, labels: pl.Series) -> Target:
    names = labels.unique().sort()
    if len(names) > len(log.actions) + _MAX_UNLOGGED:
        raise InputError(f"The policy names {len(names):,} different actions. Give labels from {list(log.actions)}.")
    return _spread(log, names.to_list(), np.eye(len(names))[names.search_sorted(labels).to_numpy()])


def _spread(log: Log, labels: Sequence[Label], probabilities: Floats) -> Target:
    """Move the columns of `probabilities`, one a label, to the log's actions."""
    codes = log.schema.action_codes(labels)
    placing = (codes[:, None] == np.arange(len(log.actions))).astype(float)
    unlogged = (codes < 0) & probabilities.any(axis=0)
    return Target(
        probabilities @ placing, tuple(label for label, lacking in zip(labels, unlogged, strict=True) if lacking)
    )


def _normalised(log: Log, probabilities: Floats) -> Floats:
    totals = probabilities.sum(axis=1, keepdims=True)
    bad = ~((np.abs(totals[:, 0] - 1) <= _ROUNDING) & (probabilities >= 0).all(axis=1))
    if bad.any():
        point = int(bad.argmax())
        raise InputError(
            f"{_place(log, point)}: the policy's probabilities are {probabilities[point].tolist()}. "
            "Give numbers from 0 to 1 that sum to 1."
        )
    return np.asarray(probabilities / totals)


def _place(log: Log, point: int) -> str:
    return f"The log, at the state {log.schema.decode(log.states[[point]]).to_dicts()}"


def _from_columns(log: Log, target: TargetAction | TargetProbs) -> Target:
    table = InputTable(log.extras, "The log, outside its state,", lambda point: _place(log, point))
    if isinstance(target, TargetAction):
        column = table.require(target.column, "Check the name; in Python, also pass it to read_log in `ignore`.")
        labels = table.labels(column, allow_empty=True)
        return _from_labels(log, labels.gather(_lenders(log, labels.is_not_null().to_numpy(), column)))
    columns = table.prefixed(target.prefix)
    if "action" in columns and log.schema.action_codes(["action"])[0] < 0:
        del columns["action"]
    if not columns:
        raise InputError(
            f"The log has no column that begins with {shown(target.prefix)}. Add one an action, such as "
            f"{shown(f'{target.prefix}{log.actions[0]}')}; in Python, also pass them to read_log in `ignore`."
        )
    probabilities = table.numbers(*columns.values(), allow_empty=True).reshape(len(columns), -1).T
    lenders = _lenders(log, np.asarray(~np.isnan(probabilities).all(axis=1)), next(iter(columns.values())))
    return _spread(log, list(columns), _normalised(log, np.nan_to_num(probabilities[lenders])))


def _lenders(log: Log, given: Bools, column: str) -> Ints:
    """Return the point whose target cells stand for each point's: itself, or for a bare next state a row like it."""
    lenders = np.arange(len(given))
    if given.all():
        return lenders
    if not given[log.point].all():
        point = log.point[~given[log.point]][0]
        raise InputError(f"{_place(log, point)}: column {shown(column)} is empty. Fill it in on every row.")
    index = StateIndex(log.states[given], Standardiser.of(log.schema, log.states))
    place, known = index.locate(log.states[~given])
    if np.count_nonzero(~known) > _MAX_BORROWED * log.transitions:
        raise InputError(
            f"Column {shown(column)} does not say what the policy does in the next states. "
            f"Add {shown('next_' + column)}, or give the policy as a file or a function."
        )
    lenders[~given] = np.flatnonzero(given)[place]
    return lenders
