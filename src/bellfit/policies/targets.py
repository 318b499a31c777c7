"""A policy to be scored, in any of its forms, as probabilities at each point of a log."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from bellfit.approx.decision_tree import DecisionTree, Leaf
from bellfit.approx.sample import distinct, row_keys
from bellfit.approx.standardiser import Standardiser
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.logs.amounts import mixtures
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.schema import Label
from bellfit.logs.summary import range_of
from bellfit.policies.marks import as_frame, as_table
from bellfit.policies.policy import Policy
from bellfit.policies.provenance import Provenance
from bellfit.policies.recognition import Recognised
from bellfit.tables.table import InputTable, listed, read_table, shown

_ROUNDING = 0.02  # Probabilities typed as 0.33 still count as summing to 1.
_MAX_BORROWED = 0.1  # the share of states whose target may be taken from the nearest row
_MAX_UNLOGGED = 1000


@dataclass(frozen=True, eq=False)
class Target:
    probabilities: Floats  # (points, the log's actions); a row falls short of 1 by what goes to `unlogged`
    unlogged: tuple[Label, ...] = ()  # actions that the policy takes and the log never does
    instability: Floats | None = None  # (points,) of a cross-fitted policy; it scales the noise of each point's row


class TargetPolicy(ABC):
    """Probabilities of actions at a log's points. A policy never sees the adjusting columns."""

    generalises = True  # whether it can be asked about states that the log does not hold
    follows_logged_action = False

    @abstractmethod
    def probabilities_at(self, log: Log) -> Target: ...

    def probabilities_elsewhere(self, log: Log, states: Floats, like: Ints) -> Floats:
        """Ask about other states. What is not state comes from the log's points in `like`."""
        allowed = None if log.allowed is None else log.allowed[like]
        extras = log.extras[like] if log.extras.width else log.extras
        return self.probabilities_at(replace(log, states=states, allowed=allowed, extras=extras)).probabilities

    def with_what_it_reads(self, data: Dataset) -> Dataset:
        """Add, as adjusting columns, what the policy decides by beyond the state. Call it before selecting episodes."""
        return data

    @property
    def provenance(self) -> Provenance | None:
        """The log and the settings that a learned policy came from."""
        return None

    def training_episodes(self, data: Dataset) -> Recognised | None:
        """Return the episodes that took part in choosing the policy, if it knows any."""
        return None

    def tried_in_training(self, log: Log, states: Floats) -> Bools | None:
        """Return (states, actions): what the episodes that chose the policy did, if they and these are of one log."""
        return None

    def reading_options(self, table: InputTable, header: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
        """Return the keywords of `read_log`, with what the policy needs. `header` names the columns with a role."""
        return options

    @property
    def as_argument(self) -> str:
        """How a call of `evaluate` names it."""
        return "policy"


@dataclass(frozen=True)
class TargetAction(TargetPolicy):
    """The policy that takes the action named in this column of the log."""

    column: str
    generalises = False

    def probabilities_at(self, log: Log) -> Target:
        log = log.observed
        table = _extras(log)
        column = table.require(self.column, "Check the name; in Python, also pass it to read_log in `ignore`.")
        labels = table.labels(column, allow_empty=True)
        return _from_labels(log, labels.gather(_lenders(log, labels.is_not_null().to_numpy(), column)))

    def reading_options(self, table: InputTable, header: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
        return _adding(options, "ignore", [table.require(self.column, "Correct the name given to --target-action.")])

    @property
    def as_argument(self) -> str:
        return f"target_action={self.column!r}"


@dataclass(frozen=True)
class TargetProbs(TargetPolicy):
    """The policy whose probabilities stand in the log's columns `<prefix><label>`."""

    prefix: str = "target_"
    generalises = False

    def probabilities_at(self, log: Log) -> Target:
        log = log.observed
        table = _extras(log)
        columns = table.prefixed(self.prefix)
        if "action" in columns and log.schema.action_codes(["action"])[0] < 0:
            del columns["action"]
        if not columns:
            raise InputError(
                f"The log has no column that begins with {shown(self.prefix)}. Add one an action, such as "
                f"{shown(f'{self.prefix}{log.actions[0]}')}; in Python, also pass them to read_log in `ignore`."
            )
        given = table.numbers(*columns.values(), allow_empty=True).reshape(len(columns), -1).T
        lenders = _lenders(log, np.asarray(~np.isnan(given).all(axis=1)), next(iter(columns.values())))
        return spread(log, list(columns), _normalised(log, np.nan_to_num(given[lenders])))

    def reading_options(self, table: InputTable, header: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
        with_roles = {table.find(name) for name in header}
        columns = [name for name in table.prefixed(self.prefix).values() if name not in with_roles]
        if not columns or not self.prefix.strip():
            raise InputError(
                f"{table.name} has no column that begins with {shown(self.prefix)}, only "
                f"{listed(table.frame.columns)}. Add one an action, or correct --target-probs."
            )
        return _adding(options, "ignore", columns)

    @property
    def as_argument(self) -> str:
        return f"target_probs={self.prefix!r}"


@dataclass(frozen=True)
class FunctionTarget(TargetPolicy):
    """A function of a Polars frame of states.

    It returns a label a row, a dict from labels to probabilities, or (rows, actions) in the order of `log.actions`.
    """

    function: Callable[[pl.DataFrame], Any]

    def probabilities_at(self, log: Log) -> Target:
        answer = self.function(as_frame(log.observed))
        points = len(log.states)
        if isinstance(answer, pl.DataFrame):
            answer = answer.to_series() if answer.width == 1 else answer.to_dict()
        if isinstance(answer, Mapping):
            columns = [np.broadcast_to(np.asarray(column, float), points) for column in answer.values()]
            return spread(log, list(answer), _normalised(log, np.column_stack(columns)))
        is_matrix = not isinstance(answer, pl.Series) and np.shape(answer) == (points, len(log.actions))
        if is_matrix and len(log.actions) > 1:
            return Target(_normalised(log, np.asarray(answer, float)))
        if np.shape(answer) != (points,):
            raise InputError(
                f"The policy's answer for {points} states has shape {np.shape(answer)}. Return one action label a row, "
                f"or one probability for each of {list(log.actions)}."
            )
        return _from_labels(log, read_table({"policy": answer}).labels("policy"))


@dataclass(frozen=True)
class LearnedTarget(TargetPolicy):
    policy: Policy

    def probabilities_at(self, log: Log) -> Target:
        chosen = np.eye(len(self.policy.actions))[_choices(log, self.policy)]
        is_same = self.policy.schema.actions == log.actions
        return Target(chosen) if is_same else spread(log, self.policy.actions, chosen)

    def reading_options(self, table: InputTable, header: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
        schema = self.policy.row_schema
        if schema.clock is not None and options.get("horizon") is None:
            raise InputError("This policy was learned with a horizon, and counts the steps. Give the same --horizon.")
        for index, column in enumerate(schema.columns):
            if column.kind != "constant" and index != schema.clock:
                table.require(column.name, "The policy decides by it. Add it, or rename the column that holds it.")
        codes = [one.name for one in schema.columns if one.categories and not isinstance(one.categories[0], str)]
        return _adding(options, "categorical", codes)

    def probabilities_elsewhere(self, log: Log, states: Floats, like: Ints) -> Floats:
        if self.policy.history is not None and log.schema.observed != self.policy.schema:
            log = self.policy.history.adjusting(log)
            states = np.hstack([states, log.states[like, states.shape[1] :]])
        return super().probabilities_elsewhere(log, states, like)

    def with_what_it_reads(self, data: Dataset) -> Dataset:
        return data if self.policy.history is None else data.transformed(self.policy.history.adjusting)

    @property
    def provenance(self) -> Provenance:
        return self.policy.provenance

    def training_episodes(self, data: Dataset) -> Recognised | None:
        return self.provenance.found_in(data, self.policy.row_schema)

    def decisions_at(self, log: Log) -> Ints:
        """Number the points: two share a number where the policy had to choose one action for both."""
        states = encoded_for(self.policy, log)[0]
        if isinstance(tree := self.policy.function, DecisionTree):
            states = np.column_stack(_tested(tree, states))
        return distinct(row_keys(states))[1]

    def tried_in_training(self, log: Log, states: Floats) -> Bools | None:
        support = self.policy.support
        is_own_log = self.policy.schema == log.schema.observed and self.provenance.holds_out(log)
        if support is None or not is_own_log:
            return None
        observed = states[:, : len(self.policy.schema.columns)]
        return np.asarray((support(observed) >= 1) & support.inside(observed)[:, None])


def _adding(options: dict[str, Any], keyword: str, columns: list[str]) -> dict[str, Any]:
    given = options.get(keyword) or ()
    return options | {keyword: [*([given] if isinstance(given, str) else given), *columns]}


def as_target(policy: Any) -> TargetPolicy:
    """Take any form of policy."""
    if isinstance(policy, TargetPolicy):
        return policy
    if isinstance(owner := getattr(policy, "__self__", policy), Policy):  # `policy.act` is the policy too.
        return LearnedTarget(owner)
    function = policy if callable(policy) else getattr(policy, "act", None)
    if function is None:
        raise InputError(
            f"{policy!r} is not a policy. Give a bellfit policy, or a function from a frame of states to action labels."
        )
    return FunctionTarget(function)


def _choices(log: Log, policy: Policy) -> Ints:
    return policy.choose(*encoded_for(policy, log))


def encoded_for(policy: Policy, log: Log) -> tuple[Floats, Bools | None]:
    """Return the log's points as the policy reads them, and what is allowed there."""
    # While learning, a policy may read the adjusting columns too.
    observed = log if policy.schema == log.schema else log.observed
    if policy.schema == observed.schema:
        return observed.states, log.allowed
    states, allowed = observed.states, log.allowed
    if policy.row_schema != observed.schema:
        table = as_table(observed)
        states, allowed = policy.row_schema.encode(table), policy.schema.encode_allowed(table)
    if policy.history is not None:
        states = np.hstack([states, policy.history.at_points(log)])
    return states, allowed


def _tested(tree: DecisionTree, states: Floats) -> list[Floats]:
    """Return what each split tells apart. One on a category places each of its levels anew."""
    if isinstance(tree, Leaf):
        return [np.zeros(len(states))]
    own = states[:, tree.column] if tree.threshold is None else 1.0 * tree.passes(states)
    return [own, *_tested(tree.passed, states), *_tested(tree.failed, states)]


def at_amounts(log: Log, amounts: Floats) -> Target:
    """Put an amount for each point on the log's numeric actions."""
    grid = np.array(log.actions, float)
    if not np.isfinite(amounts).all():
        raise InputError(f"{_place(log, int(np.isfinite(amounts).argmin()))}: the policy's amount is no number.")
    probabilities = mixtures(grid, log.schema.amounts or (grid[0], grid[-1]), amounts)
    outside = amounts[~probabilities.any(axis=1)]
    return Target(probabilities, tuple(float(f"{end:.6g}") for end in dict.fromkeys(range_of(outside))))


def _from_labels(log: Log, labels: pl.Series) -> Target:
    if log.schema.amounts and labels.dtype.is_numeric():
        return at_amounts(log, labels.cast(pl.Float64).to_numpy())
    names = labels.unique().sort()
    if len(names) > len(log.actions) + _MAX_UNLOGGED:
        raise InputError(f"The policy names {len(names):,} different actions. Give labels from {list(log.actions)}.")
    return spread(log, names.to_list(), np.eye(len(names))[names.search_sorted(labels).to_numpy()])


def spread(log: Log, labels: Sequence[Label], probabilities: Floats) -> Target:
    """Move the columns of `probabilities`, one a label, to the log's actions."""
    if log.schema.amounts and all(isinstance(label, int | float) for label in labels):
        on_grid = at_amounts(log, np.array(labels, float)).probabilities
        lacking = np.asarray(probabilities.any(axis=0) & ~on_grid.any(axis=1))
        return Target(probabilities @ on_grid, tuple(compress(labels, lacking)))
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


def _extras(log: Log) -> InputTable:
    return InputTable(log.extras, "The log, outside its state,", lambda point: _place(log, point))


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
