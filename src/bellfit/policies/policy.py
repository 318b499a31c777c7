"""A policy that acts on raw rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bellfit.approx.decision_tree import DecisionTree
from bellfit.approx.protocol import QFunction
from bellfit.approx.support import Support, eligible_actions
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.base.files import PathLike, write_whole
from bellfit.logs.history import History
from bellfit.logs.schema import Label, Schema
from bellfit.policies.format import policy_bytes
from bellfit.policies.observing import Observer
from bellfit.policies.provenance import Provenance
from bellfit.policies.recalling import Layout, Recaller
from bellfit.policies.sql import SqlWriter
from bellfit.tables.table import read_table

_REACH = 0.25  # of a column's logged range
_TIE = 1e-12  # Values that differ by less than this share of their size differ only by rounding.


def greedy(q: Floats, eligible: Bools, counts: Floats) -> Ints:
    """Return the best eligible action of each row. A tie goes to the action with the most rows, then to the first."""
    q = np.where(eligible, q, -np.inf)
    best = q.max(axis=1, keepdims=True)
    return np.where(q >= best - _TIE * np.abs(best), counts + 1, 0).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Policy:
    """Takes the action of the highest value among those that are allowed and that the log supports.

    `rows` is anything that `read_log` reads, or a dict of columns. It needs the state columns; others are ignored.
    A policy with a history also needs each episode's rows from the first on, or the columns in `history_columns`.
    """

    schema: Schema
    function: QFunction
    support: Support | None = None  # None where every action may be taken everywhere
    min_rows: float = 1  # how many rows an action needs in a place to count as supported
    history: History | None = None  # whose summaries are the last columns of the schema
    values: QFunction | None = None  # where `function` only ranks the actions, as a tree does
    layout: Layout = field(default_factory=Layout)
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def actions(self) -> list[Label]:
        return list(self.schema.actions)

    @property
    def state_columns(self) -> list[str]:
        return [column.name for column in self.row_schema.columns]

    @property
    def history_columns(self) -> list[str]:
        """The summaries of an episode's earlier rows that the policy reads."""
        return [] if self.history is None else self.history.names

    @cached_property
    def row_schema(self) -> Schema:
        """What the policy reads from the row itself."""
        own = len(self.schema.columns) - len(self.history_columns)
        return replace(self.schema, columns=self.schema.columns[:own]) if self.history_columns else self.schema

    def act(self, rows: Any) -> list[Label]:
        """Return one action label a row."""
        return self.labels(self.choose(*self.encode(rows)))

    def act_on(self, observation: Any, step: int | None = None, allowed: Any = None, history: Any = None) -> Label:
        """Return the action for one observation, quickly enough for a control loop.

        `observation` is what a Gymnasium environment gives, a dict by state column, or the columns' values in order.
        With a horizon, `step` counts from 0. `allowed` has one flag for each of `actions`. `history` holds the
        episode's earlier rows: a table, a list of dicts, or a list of (action, reward) pairs.
        """
        if allowed is not None:
            allowed = np.asarray(allowed).reshape(1, -1) != 0
            if allowed.size != len(self.schema.actions) or not allowed.any():
                raise InputError(f"allowed needs one flag for each of {self.actions}, and at least one that is true.")
        if self._recaller is None:
            state = self._observer(observation, step)
        else:
            summaries, step = self._recaller.after(history, observation, step)
            state = np.hstack([self._observer(observation, step), summaries])
        return self.schema.actions[self.choose(state, allowed)[0]]

    @cached_property
    def _observer(self) -> Observer:
        return Observer(self.row_schema)

    @cached_property
    def _recaller(self) -> Recaller | None:
        return Recaller(self.history, self.schema, self.layout) if self.history and self.history.summaries else None

    def q(self, rows: Any) -> Floats:
        """Return (rows, actions), in the order of `actions`: the estimated value of each action."""
        return self.action_values(self.encode(rows)[0])

    def action_values(self, states: Floats) -> Floats:
        """Return `q` for encoded states."""
        if self.values is None and self.is_tree:
            raise InputError("This policy only ranks the actions, and holds no values. Learn it with `learn`.")
        if not len(states):
            return np.zeros((0, len(self.schema.actions)))
        return (self.function if self.values is None else self.values)(self._within_reach(states))

    def probabilities(self, rows: Any) -> Floats:
        """Return (rows, actions), in the order of `actions`: 1 for the action taken, and 0 for the others."""
        return np.eye(len(self.schema.actions))[self.choose(*self.encode(rows))]

    def covered(self, rows: Any) -> Bools:
        """Return, for each row, whether the log held states like it and took the chosen action there."""
        states, allowed = self.encode(rows)
        return self.covers(states, self.choose(states, allowed))

    def to_sql(self) -> str:
        """Return a constant or a tree as one SQL expression, which gives the same actions as `act`."""
        if not isinstance(self.function, DecisionTree):
            raise InputError("Only a constant or a tree can be written as SQL. Learn one with --method tree.")
        summaries = () if self.history is None else self.history.summaries
        return SqlWriter(self.schema, summaries, self.layout).expression(self.function)

    @property
    def is_tree(self) -> bool:
        """Whether the policy is a small tree, or a constant."""
        return isinstance(self.function, DecisionTree)

    def save(self, path: PathLike) -> None:
        write_whole({Path(path): policy_bytes(self)})

    def encode(self, rows: Any) -> tuple[Floats, Bools | None]:
        """Return the encoded states of raw rows, and what is allowed in them."""
        table = read_table(rows, header=self.row_schema.header)
        states = self.row_schema.encode(table)
        if self._recaller is not None:
            states = np.hstack([states, self._recaller.at_rows(table)])
        return states, self.schema.encode_allowed(table)

    def choose(self, states: Floats, allowed: Bools | None = None) -> Ints:
        """Return the index of the action for each encoded state."""
        if not len(states):
            return np.zeros(0, np.int64)
        # A tree is flat beyond the log, and must act as it is written.
        return self.best(self.function(states if self.is_tree else self._within_reach(states)), states, allowed)

    def _within_reach(self, states: Floats) -> Floats:
        return states if self._reach is None else np.clip(states, *self._reach)

    def counts(self, states: Floats) -> Floats:
        """Return (rows, actions): how often the log took each action in each state's place."""
        return np.ones((len(states), len(self.schema.actions))) if self.support is None else self.support(states)

    def best(self, q: Floats, states: Floats, allowed: Bools | None) -> Ints:
        """Return the allowed and supported action with the highest of these values."""
        counts = self.counts(states)
        return greedy(q, eligible_actions(counts, allowed, self.min_rows), counts)

    @cached_property
    def _reach(self) -> tuple[Floats, Floats] | None:
        """Far outside the log a fitted curve can turn anywhere, so such a number acts as the nearest within reach."""
        if self.support is None:
            return None
        is_number = [column.categories is None for column in self.schema.columns]
        margin = np.where(is_number, _REACH * (self.support.high - self.support.low), np.inf)
        return np.fmax(self.support.low - margin, -np.inf), np.fmin(self.support.high + margin, np.inf)

    def covers(self, states: Floats, chosen: Ints) -> Bools:
        if self.support is None or not len(states):
            return np.ones(len(states), bool)
        return self.support.inside(states) & (self.support(states)[np.arange(len(states)), chosen] >= 1)

    def labels(self, chosen: Ints) -> list[Label]:
        labels: list[Label] = np.array(self.schema.actions, object)[chosen].tolist()
        return labels

    def __repr__(self) -> str:
        history = f", history_columns={self.history_columns}" if self.history_columns else ""
        return f"Policy(state_columns={self.state_columns}{history}, actions={self.actions})"
