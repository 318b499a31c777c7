"""A log reduced to what least squares needs: its distinct states, and sums over each (state, action) cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats, Ints, sums
from bellfit.base.errors import InputError
from bellfit.logs.log import Log
from bellfit.logs.schema import Schema

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def row_keys(rows: Floats) -> Ints:
    """Return a 64-bit hash of each row. Equal rows have equal keys, whatever their zeros' signs and NaNs' bits."""
    keys = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        keys ^= np.where(np.isnan(column), np.inf, column + 0.0).astype(np.float64, copy=False).view(np.uint64)
        for _ in range(2):
            keys ^= keys >> np.uint64(32)
            keys *= _ODD_MULTIPLIER
    return keys


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Return where each distinct key first stands, in that order, and each key's number in that list."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(keys), bool)
    is_first[first] = True
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first][inverse]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows that share a state and an action form a cell, and a fit sees only the cell's count and mean target."""

    schema: Schema
    states: Floats  # (states, columns); points that differ in what is allowed count as different states
    allowed: Bools | None  # (states, actions)
    starts: Floats  # (states,) the start distribution
    of_point: Ints  # (points,) the state of each point of the log
    of_row: Ints  # (transitions,) the cell of each transition

    state: Ints  # (cells,)
    action: Ints
    count: Floats
    reward: Floats  # the mean
    successors: sparse.csr_array  # (cells, states) shares of the cell's rows; what is missing from 1 terminated

    @classmethod
    def of(cls, log: Log) -> "Sample":
        keys = row_keys(log.states if log.allowed is None else np.hstack([log.states, log.allowed]))
        first_point, of_point = distinct(keys)
        first_row, cell = distinct(of_point[log.point] * len(log.actions) + log.action)
        weight = np.ones(log.transitions) if log.weight is None else log.weight
        count = sums(cell, weight)
        going_on = ~log.terminated
        shares = (weight if log.carry is None else weight * log.carry)[going_on]
        links = (cell[going_on], of_point[log.next_point[going_on]])
        return cls(
            schema=log.schema,
            states=log.states[first_point],
            allowed=None if log.allowed is None else log.allowed[first_point],
            starts=sums(of_point, log.start_counts) / log.start_counts.sum(),
            of_point=of_point,
            of_row=cell,
            state=of_point[log.point[first_row]],
            action=log.action[first_row].astype(np.int64),
            count=count,
            reward=sums(cell, weight * log.reward) / count,
            successors=sparse.csr_array((shares / count[links[0]], links), shape=(len(count), len(first_point))),
        )

    @property
    def actions(self) -> int:
        return len(self.schema.actions)

    @property
    def rows(self) -> int:
        return round(self.count.sum())

    @property
    def has_no_neighbours(self) -> bool:
        """Whether the state is one category, so that nothing carries over from one state to another."""
        columns = [column for index, column in enumerate(self.schema.columns) if index != self.schema.clock]
        return len(columns) == 1 and columns[0].categories is not None

    @cached_property
    def visits(self) -> Floats:
        """(states,) how many transitions leave each state."""
        return sums(self.state, self.count, len(self.states))

    def columns_named(self, names: Sequence[str] | None) -> Ints:
        """Return the indices of these state columns, or of all."""
        known = [column.name for column in self.schema.columns]
        if names is not None and (not names or not set(names) <= set(known)):
            raise InputError(f"columns is {names!r}. Name one or more of the state columns {known}.")
        return np.array([index for index, name in enumerate(known) if names is None or name in names], np.int64)

    def subset(self, cells: Ints) -> "Sample":
        """Return some cells as a plain regression problem: each has a state of its own, and no successors."""
        size = len(cells)
        nothing, own = np.zeros(0, np.int64), np.arange(size)
        cell_fields = (own, self.action[cells], self.count[cells], self.reward[cells], sparse.csr_array((size, size)))
        return Sample(self.schema, self.states[self.state[cells]], None, np.zeros(size), nothing, nothing, *cell_fields)

    def regression(self, targets: Floats, weights: Floats) -> "Sample":
        """Return the same states, with a target and a weight for each transition, and no successors."""
        count = sums(self.of_row, weights)
        cells = np.flatnonzero(count)
        return replace(
            self,
            of_row=np.zeros(0, np.int64),
            state=self.state[cells],
            action=self.action[cells],
            count=count[cells],
            reward=sums(self.of_row, weights * targets)[cells] / count[cells],
            successors=sparse.csr_array((len(cells), len(self.states))),
        )

    def as_partial_sum(self, share: float) -> "Sample":
        """Return the sums alone, as a part that holds this share of a larger log's starts."""
        nothing = np.zeros(0, np.int64)
        return replace(self, starts=share * self.starts, of_point=nothing, of_row=nothing)

    def targets(self, values: Floats, gamma: float) -> Floats:
        """Return each cell's mean of r + gamma * v(s'), where v is 0 after a termination."""
        return self.reward + gamma * (self.successors @ values)

    def totals(self, group: Ints, groups: int, amounts: Floats) -> Floats:
        """Add up an amount a cell into (groups, actions), given the group of each state."""
        slots = group[self.state].astype(np.int64) * self.actions + self.action
        return sums(slots, amounts, groups * self.actions).reshape(groups, self.actions)

    def state_means(self, per_point: Floats) -> Floats:
        """Average (points, k) over the points of each state."""
        points = np.arange(len(self.of_point))
        shares = 1 / np.bincount(self.of_point)[self.of_point]
        return np.asarray(sparse.csr_array((shares, (self.of_point, points))) @ per_point)
