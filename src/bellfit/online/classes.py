"""Finite classes of action-value functions, kept layer by layer so that a product class is never listed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError, LimitError

MAX_ENTRIES = 200_000_000


def check_size(what: str, entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise LimitError(f"{what} needs {entries:,} numbers, and the limit is {MAX_ENTRIES:,}. Use a smaller class.")


def checked_layers(name: str, layers: Sequence[ArrayLike]) -> tuple[Floats, ...]:
    tables = tuple(np.asarray(layer, dtype=float) for layer in layers)
    if not tables or any(
        table.ndim != 3 or not table.size or table.shape[1:] != tables[0].shape[1:] for table in tables
    ):
        raise InputError(f"{name} must hold one array a step, each (members, states, actions) with the same last two.")
    if any(np.isnan(table).any() for table in tables):
        raise InputError(f"{name} holds NaN. Put 0 where a state cannot be reached.")
    return tables


@dataclass(frozen=True, eq=False)
class ValueClass:
    """A function is a chain: one member of each layer, each linked to the next. Make one with `product` or `listed`."""

    layers: tuple[Floats, ...]  # (members, states, actions) a step
    links: tuple[Ints, ...]  # (2, links) a step: a member, and a member of the next layer. After the last comes only 0.

    @classmethod
    def product(cls, layers: Sequence[ArrayLike]) -> "ValueClass":
        """Return every combination of one member a step. Each layer is (members, states, actions)."""
        tables = cls._finite(layers)
        sizes = list(zip(map(len, tables), [*map(len, tables[1:]), 1], strict=True))
        check_size("Linking the layers", sum(2 * here * after for here, after in sizes))
        return cls(tables, tuple(np.indices(size).reshape(2, -1) for size in sizes))

    @classmethod
    def listed(cls, functions: ArrayLike) -> "ValueClass":
        """Return the class of these functions, (functions, steps, states, actions)."""
        whole = np.asarray(functions, dtype=float)
        if whole.ndim != 4:
            raise InputError(f"The functions have shape {whole.shape}. Give (functions, steps, states, actions).")
        tables = cls._finite(list(whole.swapaxes(0, 1)))
        own = np.arange(len(whole))
        return cls(tables, (*[np.array([own, own])] * (len(tables) - 1), np.array([own, 0 * own])))

    @staticmethod
    def _finite(layers: Sequence[ArrayLike]) -> tuple[Floats, ...]:
        tables = checked_layers("The class", layers)
        if any(np.isinf(table).any() for table in tables):
            raise InputError("The class holds an infinite value. Give finite values only.")
        return tables

    @property
    def horizon(self) -> int:
        return len(self.layers)

    @property
    def shape(self) -> tuple[int, ...]:
        """(states, actions)"""
        return self.layers[0].shape[1:]

    @cached_property
    def values(self) -> tuple[Floats, ...]:
        """(members, states + 1) a step, and 0 after the last. State -1 is the end, which is worth 0."""
        padded = (np.pad(layer.max(axis=2), ((0, 0), (0, 1))) for layer in self.layers)
        return (*padded, np.zeros((1, self.shape[0] + 1)))

    @cached_property
    def greedy(self) -> tuple[Ints, ...]:
        """(members, states) a step."""
        return tuple(layer.argmax(axis=2) for layer in self.layers)

    def policy(self, chain: Sequence[int] | Ints) -> Ints:
        """Return a function's greedy actions, (steps, states)."""
        return np.array([greedy[member] for greedy, member in zip(self.greedy, chain, strict=True)])

    def residuals(self, step: int, state: int, action: int, reward: float, next_state: int) -> Floats:
        """Return f_h(s, a) - r - max f_{h+1}(s', .) for each link of the step."""
        here, after = self.links[step]
        return self.layers[step][here, state, action] - reward - self.values[step + 1][after, next_state]

    def best_chain(
        self, costs: Sequence[Floats], promise: Floats, combine: np.ufunc = np.maximum
    ) -> tuple[Ints, float]:
        """Return the chain of least combined cost, and that cost. A tie goes to the first layer's greatest `promise`.

        Costs are given for each link and are not negative. With the maximum, a cost of 0 means that every test passed.
        """
        onward, through = self._backward_pass(costs, combine)
        chain = [int(np.where(onward == onward.min(), promise, -np.inf).argmax())]
        for step, totals in enumerate(reversed(through[1:])):
            width = len(totals) // len(self.layers[step])  # Every member has as many links, and they lie together.
            first = chain[-1] * width
            chain.append(int(self.links[step][1, first + totals[first : first + width].argmin()]))
        return np.array(chain), float(onward.min())

    def least_costs(self, costs: Sequence[Floats]) -> Floats:
        """Return, for each member of the first layer, the least over its chains of their largest cost."""
        return self._backward_pass(costs, np.maximum)[0]

    def _backward_pass(self, costs: Sequence[Floats], combine: np.ufunc) -> tuple[Floats, list[Floats]]:
        """Return the least cost from each first member on, and from each link on, the last step's first."""
        onward = np.zeros(1)
        through = []
        for step in reversed(range(self.horizon)):
            through.append(combine(costs[step], onward[self.links[step][1]]))
            onward = through[-1].reshape(len(self.layers[step]), -1).min(axis=1)
        return onward, through
