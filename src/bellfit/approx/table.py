"""One value for each state and action."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellfit.approx.sample import Sample, distinct, row_keys
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.checks import check_number

MIN_CELL_ROWS = 5  # the usual threshold of statistical disclosure control


@dataclass(frozen=True, eq=False)
class StateIndex:
    """The states that the log acted in. Any other state borrows from the nearest of them."""

    states: Floats
    standardiser: Standardiser

    @classmethod
    def of(cls, sample: Sample) -> "StateIndex":
        sources = sample.states[sample.visits > 0]
        states = sources[distinct(row_keys(sources))[0]]
        return cls(states, Standardiser.of(sample.schema, states))

    def __len__(self) -> int:
        return len(self.states)

    @cached_property
    def _sorted_keys(self) -> tuple[Ints, Ints]:
        keys = row_keys(self.states)
        order = np.argsort(keys)
        return keys[order], order

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.standardiser(self.states))

    def locate(self, states: Floats) -> tuple[Ints, Bools]:
        """Return each row's place in the index, and whether it is that very state."""
        known_keys, order = self._sorted_keys
        keys = row_keys(states)
        rank = np.minimum(np.searchsorted(known_keys, keys), len(order) - 1)
        place, known = order[rank], known_keys[rank] == keys
        if not known.all() and len(self.standardiser.column):
            strangers = np.clip(self.standardiser(states[~known]), -1e9, 1e9)
            place[~known] = self._tree.query(strangers)[1]
        return place, known


@dataclass(frozen=True, eq=False)
class TableFunction:
    index: StateIndex
    values: Floats  # (known states, actions)

    def __call__(self, states: Floats) -> Floats:
        return self.values[self.index.locate(states)[0]]


@dataclass(frozen=True, kw_only=True)
class Table:
    """The mean target of each (state, action). An action never taken in a state gets the state's mean.

    `caution` shrinks a mean of n rows towards the state's mean, keeping the share n / (n + caution) of the difference.
    """

    caution: float = 0.0

    def __post_init__(self) -> None:
        check_number("caution", self.caution, minimum=0)

    def bind(self, sample: Sample, rng: np.random.Generator) -> "TableFitter":
        return TableFitter(sample, self.caution)


class TableFitter:
    linear = True

    def __init__(self, sample: Sample, caution: float) -> None:
        self._sample = sample
        self.index = StateIndex.of(sample)
        self._place = self.index.locate(sample.states)[0]
        counts = sample.totals(self._place, len(self.index), sample.count)
        self._own_weight = np.divide(1, counts + caution, out=np.zeros_like(counts), where=counts > 0)
        self._pooled_weight = (1 - counts * self._own_weight) / counts.sum(axis=1, keepdims=True)
        self._values = np.zeros_like(counts)

    def fit(self, targets: Floats) -> Floats:
        sums = self._sample.totals(self._place, len(self.index), self._sample.count * targets)
        self._values = self._own_weight * sums + self._pooled_weight * sums.sum(axis=1, keepdims=True)
        return self._values[self._place]

    def function(self) -> TableFunction:
        return TableFunction(self.index, self._values)
