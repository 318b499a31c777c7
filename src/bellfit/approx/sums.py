"""Fits as sums over the parts of a log: a table's cells, a linear class's moments, and a fixed forest's leaves."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.approx import trees
from bellfit.approx.forest import Forest, ForestFunction, Tree
from bellfit.approx.linear import LeastSquares, Linear, LinearFunction, gram_matrices, target_moments
from bellfit.approx.sample import Sample, distinct, row_keys
from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import LimitError
from bellfit.base.kernels import in_threads

MAX_TABLE_ENTRIES = 30_000_000  # numbers in the states and links of a table, which one process must hold


def state_keys(sample: Sample) -> Ints:
    """Hash each state with what it rules out. A part that rules out nothing has the same keys with or without flags."""
    keys = row_keys(sample.states)
    return keys if sample.allowed is None else keys + row_keys(1.0 - sample.allowed)  # The key of zeros is 0.


def merged(parts: Iterable[tuple[Sample, Floats]]) -> tuple[Sample, Floats]:
    """Add up summands, and with them any amounts (states, k)."""
    held: list[tuple[Sample, Floats]] = []
    for part in parts:
        held.append(part)
        if sum(_entries(sample) for sample, _ in held) >= 2 * _entries(held[0][0]):
            held = [_merged(held)]
            if _entries(held[0][0]) > MAX_TABLE_ENTRIES:
                raise LimitError(
                    f"The log has over {len(held[0][0].states):,} distinct states, which with their links are too many "
                    "for a table. Round the state columns, leave some out, or choose another method."
                )
    return _merged(held)


def _entries(sample: Sample) -> int:
    return int(sample.states.size + sample.successors.nnz)


def _merged(parts: list[tuple[Sample, Floats]]) -> tuple[Sample, Floats]:
    samples = [sample for sample, _ in parts]
    actions, offsets = samples[0].actions, np.cumsum([0, *(len(sample.states) for sample in samples[:-1])])
    state, action, count, reward, starts, states = (
        np.concatenate([getattr(sample, name) for sample in samples])
        for name in ("state", "action", "count", "reward", "starts", "states")
    )
    state += np.repeat(offsets, [len(sample.state) for sample in samples])
    first, place = distinct(np.concatenate(list(map(state_keys, samples))))
    first_cell, cell = distinct(place[state] * actions + action)
    total = np.bincount(cell, count)
    cells = sparse.csr_array((count / total[cell], (cell, np.arange(len(cell)))))
    places = sparse.csr_array((np.ones(len(place)), (place, np.arange(len(place)))))
    links = sparse.block_diag([sample.successors for sample in samples], "csr")
    allowed = np.concatenate(
        [np.ones((len(one.states), actions), bool) if one.allowed is None else one.allowed for one in samples]
    )
    whole = replace(
        samples[0],
        states=states[first],
        allowed=None if allowed.all() else allowed[first],
        starts=places @ starts,
        state=place[state[first_cell]],
        action=action[first_cell],
        count=total.astype(float),
        reward=cells @ reward,
        successors=sparse.csr_array(cells @ links @ places.T),
    )
    return whole, places @ np.concatenate([amounts for _, amounts in parts])


class LinearSums:
    """Fixed features at the states of one part. The parameters are theta."""

    def __init__(self, function: LinearFunction, sample: Sample) -> None:
        self._function, self._sample, self._features = function, sample, function.features(sample.states)
        self.parameters = function.theta

    def design(self) -> Floats:
        return gram_matrices(self._features, self._sample)

    def moments(self, targets: Floats) -> Floats:
        return target_moments(self._features, self._sample, targets)

    def solver(self, settings: Linear, design: Floats, rows: int) -> Callable[[Floats], Floats]:
        return LeastSquares(settings, design, rows).theta

    def q(self, parameters: Floats) -> Floats:
        return np.asarray(self._features @ parameters)

    def function(self, parameters: Floats) -> LinearFunction:
        return replace(self._function, theta=parameters)


class ForestSums:
    """Fixed trees at the states of one part. The parameters are the nodes' values."""

    def __init__(self, function: ForestFunction, sample: Sample) -> None:
        self._function, self._sample, self.parameters = function, sample, function.values
        nodes, x = function.nodes, function.axes(sample.states)
        self._trees = [slice(*ends) for ends in pairwise(function.tree_starts)]
        self._leaves = in_threads(
            lambda own: Tree(nodes.column[own], nodes.threshold[own], nodes.left[own]).leaves(x), self._trees
        )

    def design(self) -> Floats:
        return self.moments(np.ones(len(self._sample.count)))

    def moments(self, targets: Floats) -> Floats:
        sample, sums, amounts = self._sample, np.empty_like(self.parameters), self._sample.count * targets
        for own, leaf in zip(self._trees, self._leaves, strict=True):
            trees.add_up(leaf, sample.state, sample.action, amounts, self._function.nodes.left[own], sums[own])
        return sums

    def solver(self, settings: Forest, design: Floats, rows: int) -> Callable[[Floats], Floats]:
        def means(sums: Floats) -> Floats:
            values, left = sums.copy(), self._function.nodes.left
            for own in self._trees:
                trees.to_means(left[own], design[own], float(settings.min_leaf), float(settings.caution), values[own])
            return values

        return means

    def q(self, parameters: Floats) -> Floats:
        q = np.zeros((len(self._sample.states), self._sample.actions))
        for own, leaf in zip(self._trees, self._leaves, strict=True):
            trees.add_leaf_values(leaf, parameters[own], q)
        return q / len(self._trees)

    def function(self, parameters: Floats) -> ForestFunction:
        return replace(self._function, values=parameters)


SUMS: dict[type, Any] = {LinearFunction: LinearSums, ForestFunction: ForestSums}
