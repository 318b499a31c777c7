"""The summaries of the past that a policy reads, from an episode's raw rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.logs.history import History
from bellfit.logs.labels import factorize
from bellfit.logs.order import Order, arrange
from bellfit.logs.origin import Origin
from bellfit.logs.schema import Schema
from bellfit.tables.table import InputTable, NumberFormat, listed, read_table, shown

_NEEDED = "but later rows of the episode depend on it. Fill it in."


@dataclass(frozen=True)
class Layout:
    """How the log named and wrote the columns that make up an episode's past."""

    episode: str = "episode"
    step: str | None = None  # None where the log had no such column
    action: str = "action"
    reward: str = "reward"
    first_step: int | None = None  # where every episode counted its rows from one number
    reward_format: NumberFormat | None = None

    @classmethod
    def of(cls, origin: Origin) -> "Layout":
        episode = origin.keywords.get("episode", "episode")
        action = origin.keywords.get("action", "action")
        return cls(episode, origin.step, action, origin.reward, origin.first_step, origin.reward_format)


@dataclass(frozen=True)
class Recaller:
    history: History
    schema: Schema
    layout: Layout

    def at_rows(self, table: InputTable) -> Floats:
        """Return (rows, summaries) in the table's order: from the named columns, or else from the episodes' rows."""
        if self._has_named_columns(table):
            return np.column_stack([table.numbers(table.require(name)) for name in self.history.names])
        episode, *_ = self._required(table, self._roles)
        order = arrange(table, factorize(table.labels(episode))[1], table.find(self.layout.step or "step"))
        self._refuse_missing_rows(order)
        previous = np.where(order.is_first, -1, np.arange(table.rows) - 1)
        return order.in_file_order(self._summaries(order, ~order.is_last, previous))

    def after(self, earlier: Any, observation: Any, step: int | None) -> tuple[Floats, int | None]:
        """Return the summaries (1, summaries) for one observation, and the count of its step."""
        if earlier is None and isinstance(observation, Mapping) and set(self.history.names) <= observation.keys():
            return self.at_rows(read_table({name: [observation[name]] for name in self.history.names})), step
        if earlier is None and step != 0:
            raise InputError(
                f"This policy uses the episode's history. Give the earlier rows as history=, with {self._past}, and "
                f"history=[] at the first step. Or give {listed(self.history.names)} in the observation."
            )
        summaries, rows = self._after_rows(earlier)
        if step is not None and step != rows:
            raise InputError(f"step is {step!r}, but history has {rows} earlier rows. Give each one from the first on.")
        return summaries, rows

    def _after_rows(self, earlier: Any) -> tuple[Floats, int]:
        if earlier is None or (hasattr(earlier, "__len__") and not len(earlier)):
            return np.zeros((1, len(self.history.summaries))), 0
        table = replace(read_table(self._as_columns(earlier)), name="history")
        self._required(table, self._past_roles)
        if (episode := table.find(self.layout.episode)) and table.labels(episode).n_unique() > 1:
            raise InputError(f"history has several values of {shown(episode)}. Give the rows of one episode.")
        order = arrange(table, np.zeros(table.rows, np.int64), table.find(self.layout.step or "step"))
        self._refuse_missing_rows(order)
        action = table.find(self.layout.action)
        ends_with_present = bool(action and table.rows and table.frame[action][order.row(table.rows - 1)] is None)
        rows = table.rows - ends_with_present
        summaries = self._summaries(order, np.arange(table.rows) < rows, np.arange(table.rows + 1) - 1)
        return summaries[[rows]], rows

    def _as_columns(self, earlier: Any) -> Any:
        """Take a list of dicts or of (action, reward) pairs as well as a table."""
        if not isinstance(earlier, list | tuple):
            return earlier
        if all(isinstance(row, Mapping) for row in earlier):
            return {name: [row.get(name) for row in earlier] for name in earlier[0]}
        if all(isinstance(row, list | tuple) and len(row) == 2 for row in earlier):
            actions, rewards = zip(*earlier, strict=True)
            return {self.layout.action: list(actions), self.layout.reward: list(rewards)}
        raise InputError(f"history must be a table with {self._past}, or a list of dicts or of (action, reward) pairs.")

    def _summaries(self, order: Order, is_past: Bools, previous: Ints) -> Floats:
        taken = np.full(len(previous), -1)
        amount = np.zeros(len(previous))
        reward = np.zeros(len(previous))
        rows = slice(order.table.rows)
        if self.history.uses_rewards:
            reward[rows] = self._numbers(order, self.layout.reward, is_past)
        if self.history.uses_actions and self.schema.amounts:
            amount[rows] = self._numbers(order, self.layout.action, is_past)
        elif self.history.uses_actions:
            taken[rows] = self._taken(order, is_past)
        return self.history.summarise(self.schema, taken, amount, reward, previous)

    def _numbers(self, order: Order, name: str, is_past: Bools) -> Floats:
        table = replace(order.table, expected_format=self.layout.reward_format)
        column = table.require(name)
        values = order(table.numbers(column, allow_empty=True))
        order.refuse_any(is_past & np.isnan(values), column, _NEEDED)
        return values

    def _taken(self, order: Order, is_past: Bools) -> Ints:
        column = order.table.require(self.layout.action)
        cells = order.table.frame[column]
        order.refuse_any(is_past & order(cells.is_null().to_numpy()), column, _NEEDED)
        taken = order(self.schema.action_codes(cells))
        complaint = f"which is no action of the policy's log. Give one of {listed(self.schema.actions)}."
        order.refuse_any(is_past & (taken < 0), column, complaint)
        return taken

    def _refuse_missing_rows(self, order: Order) -> None:
        first = self.layout.first_step
        if first is None or order.steps is None:
            return
        complaint = (
            f"but an earlier row of its episode is missing. The policy uses the history, so give each episode's rows "
            f"from step {first} on, or give the columns {listed(self.history.names)}."
        )
        column = order.table.require(self.layout.step or "step")
        order.refuse_any(order.steps != first + order.position, column, complaint)

    def _has_named_columns(self, table: InputTable) -> bool:
        return all(map(table.find, self.history.names))

    def _required(self, table: InputTable, names: Sequence[str]) -> list[str]:
        if lacking := [name for name in names if table.find(name) is None]:
            raise InputError(
                f"This policy uses each episode's history, and {table.name} has no column {listed(lacking)}. Give "
                f"each episode's rows from the first on, with {listed(names)}; the last row needs only its state. Or "
                f"give the columns {listed(self.history.names)}. Or learn a policy with --no-history."
            )
        return [table.require(name) for name in names]

    @property
    def _past_roles(self) -> list[str]:
        return [self.layout.action] * self.history.uses_actions + [self.layout.reward] * self.history.uses_rewards

    @property
    def _roles(self) -> list[str]:
        return [self.layout.episode, *filter(None, [self.layout.step]), *self._past_roles]

    @property
    def _past(self) -> str:
        return listed(self._past_roles)
