"""A policy that acts on raw rows."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bellfit.approx.protocol import QFunction
from bellfit.approx.support import Support, eligible_actions
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.base.files import PathLike, write_whole
from bellfit.logs.history import History
from bellfit.logs.schema import Label, Schema
from bellfit.policies.observing import Observer
from bellfit.tables.table import read_table

_REACH = 0.25  # of a column's logged range
_TIE = 1e-12  # Values that differ by less than this share of their size differ only by rounding.


def greedy(q: Floats, eligible: Bools, counts: Floats) -> Ints:
    """Return the best eligible action of each row. A tie goes to the action with the most rows, then to the first."""
    q = np.where(eligible, q, -np.inf)
    best = q.max(axis=1, keepdims=True)
    return np.where(q >= best - _TIE * np.abs(best), counts + 1, 0).argmax(axis=1)


def _no_fingerprints() -> Ints:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True, eq=False)
class Policy:
    """Takes the action of the highest value among those that are allowed and that the log supports.

    `rows` is anything that `read_log` reads, or a dict of columns. It needs the state columns; others are ignored.
    """

    schema: Schema
    function: QFunction
    support: Support | None = None  # None where every action may be taken everywhere
    min_rows: float = 1  # how many rows an action needs in a place to count as supported
    train_episodes: Ints = field(default_factory=_no_fingerprints)  # fingerprints of the episodes that shaped it
    test_episodes: Ints = field(default_factory=_no_fingerprints)  # those of the same log's other episodes
    history: History | None = None  # whose summaries are the last columns of the schema
    values: QFunction | None = None  # where `function` only ranks the actions, as a tree does

    @property
    def actions(self) -> list[Label]:
        return list(self.schema.actions)

    @property
    def state_columns(self) -> list[str]:
        return [column.name for column in self.schema.columns]

    def act(self, rows: Any) -> list[Label]:
        """Return one action label a row."""
        return self.labels(self.choose(*self.encode(rows)))

    def act_on(self, observation: Any, step: int | None = None, allowed: Any = None) -> Label:
        """Return the action for one observation, quickly enough for a control loop.

        `observation` is what a Gymnasium environment gives, a dict by state column, or the columns' values in order.
        With a horizon, `step` counts from 0. `allowed` has one flag for each of `actions`.
        """
        if allowed is not None:
            allowed = np.asarray(allowed).reshape(1, -1) != 0
            if allowed.size != len(self.schema.actions) or not allowed.any():
                raise InputError(f"allowed needs one flag for each of {self.actions}, and at least one that is true.")
        return self.schema.actions[self.choose(self._observer(observation, step), allowed)[0]]

    @cached_property
    def _observer(self) -> Observer:
        return Observer(self.schema)

    def probabilities(self, rows: Any) -> Floats:
        """Return (rows, actions), in the order of `actions`: 1 for the action taken, and 0 for the others."""
        return np.eye(len(self.schema.actions))[self.choose(*self.encode(rows))]

    def covered(self, rows: Any) -> Bools:
        """Return, for each row, whether the log held states like it and took the chosen action there."""
        states, allowed = self.encode(rows)
        return self.covers(states, self.choose(states, allowed))

    def save(self, path: PathLike) -> None:
        from bellfit.policies.file import policy_bytes

        write_whole({Path(path): policy_bytes(self)})

    def encode(self, rows: Any) -> tuple[Floats, Bools | None]:
        """Return the encoded states of raw rows, and what is allowed in them."""
        table = read_table(rows, header=self.schema.header)
        return self.schema.encode(table), self.schema.encode_allowed(table)

    def choose(self, states: Floats, allowed: Bools | None = None) -> Ints:
        """Return the index of the action for each encoded state."""
        if not len(states):
            return np.zeros(0, np.int64)
        q = self.function(states if self._reach is None else np.clip(states, *self._reach))
        return self.best(q, states, allowed)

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
        return f"Policy(state_columns={self.state_columns}, actions={self.actions})"
