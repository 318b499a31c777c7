"""The tree that earns the most, given a score for each row and action (Zhou, Athey and Wager, 2023).

Up to depth 2 the search is exact over the cuts of `cuts.py`. A deeper tree takes each split from the best tree of
depth 2 at that node.
"""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.decision_tree import DecisionTree, Leaf
from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel
from bellfit.learning.cuts import Axis, category_axes, number_axes
from bellfit.learning.settings import SETTINGS
from bellfit.logs.schema import Schema

_ROUNDING = 1e-10  # of the scores' sum. A split must earn more.


@kernel
def _best_stump(histogram: Floats, sizes: Ints, min_rows: float, price: float, values: Floats) -> float:
    """Write what each cut earns with a leaf on each side. Return the most, or what one leaf earns if that is more.

    `histogram` is (axes, bins, actions + 1), and its last entries count the rows.
    """
    actions = histogram.shape[2] - 1
    total = np.zeros(actions + 1)
    below = np.empty(actions + 1)
    for place in range(sizes[0]):
        for action in range(actions + 1):
            total[action] += histogram[0, place, action]
    best = total[:actions].max()
    for axis in range(len(sizes)):
        below[:] = 0.0
        for place in range(sizes[axis] - 1):
            first = second = -np.inf
            for action in range(actions):
                below[action] += histogram[axis, place, action]
                first = max(first, below[action])
                second = max(second, total[action] - below[action])
            below[actions] += histogram[axis, place, actions]
            if min(below[actions], total[actions] - below[actions]) >= min_rows:
                values[axis, place] = first + second - price
                best = max(best, values[axis, place])
    return float(best)


@kernel
def _add_rows(bins: Ints, scores: Floats, rows: Ints, histogram: Floats) -> None:
    for row in rows:
        for axis in range(bins.shape[1]):
            place = bins[row, axis]
            for action in range(scores.shape[1]):
                histogram[axis, place, action] += scores[row, action]


@kernel
def _look_ahead(
    bins: Ints, scores: Floats, rows: Ints, whole: Floats, sizes: Ints, min_rows: float, price: float, values: Floats
) -> None:
    """Replace what each feasible cut earns by what it earns with the best stump on each side."""
    spare = np.empty(values.shape)
    for axis in range(len(sizes)):
        below = np.zeros(whole.shape)
        column = bins[:, axis][rows]
        for place in range(sizes[axis] - 1):
            _add_rows(bins, scores, rows[column == place], below)
            if values[axis, place] > -np.inf:
                first = _best_stump(below, sizes, min_rows, price, spare)
                values[axis, place] = first + _best_stump(whole - below, sizes, min_rows, price, spare) - price


@dataclass(frozen=True, eq=False)
class TreeSearch:
    """The binned states of some rows. `counts` says how many rows each stands for."""

    schema: Schema
    states: Floats
    counts: Floats
    axes: list[Axis]  # of the numbers. Those of the categories depend on the scores.
    bins: list[Ints]
    max_work: float  # Past so many additions, the search keeps to the axes whose single cuts earn the most.
    preferred: tuple[int, ...]  # columns that are kept first

    @classmethod
    def of(
        cls, schema: Schema, states: Floats, counts: Floats, cuts: int, max_work: float, preferred: tuple[int, ...]
    ) -> "TreeSearch":
        axes = number_axes(schema, states, cuts)
        return cls(schema, states, counts, axes, [axis.bins(states) for axis in axes], max_work, preferred)

    def best(self, scores: Floats, rows: Ints, depth: int) -> DecisionTree:
        """Return the best tree for some of the rows. `scores` is (all rows, actions)."""
        of_categories = category_axes(self.schema, self.states[rows], scores[rows]) if depth else []
        axes = self.axes + of_categories
        if not (depth and axes):
            return _leaf(scores[rows])
        bins = np.column_stack([*self.bins, *(axis.bins(self.states) for axis in of_categories)])
        scores = np.column_stack([scores - scores.mean(axis=1, keepdims=True), self.counts])
        min_rows = min(SETTINGS.min_leaf_rows, self.counts[rows].sum() * SETTINGS.min_leaf_share)
        price = _ROUNDING * np.abs(scores[:, :-1]).sum()
        search = _Search(axes, bins, scores, min_rows, price)
        return (search if depth < 2 else self._affordable(search, rows)).tree(rows, depth)

    def _affordable(self, search: "_Search", rows: Ints) -> "_Search":
        sizes = search.sizes
        columns = search.scores.shape[1]
        count = max(2, int(np.sqrt(self.max_work / (columns * (len(rows) + 3 * sizes.mean() * sizes.max())))))
        if count >= len(sizes):
            return search
        earned = search.stumps(rows)[1].max(axis=1)
        kept = np.sort(np.lexsort((-earned, [axis.column not in self.preferred for axis in search.axes]))[:count])
        bins = np.ascontiguousarray(search.bins[:, kept])
        return _Search([search.axes[index] for index in kept], bins, search.scores, search.min_rows, search.price)


@dataclass(frozen=True, eq=False)
class _Search:
    axes: list[Axis]
    bins: Ints  # (rows, axes)
    scores: Floats  # (rows, actions + 1)
    min_rows: float
    price: float

    @property
    def sizes(self) -> Ints:
        return np.array([axis.size for axis in self.axes])

    def stumps(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return the histogram, and what each cut earns."""
        histogram = np.zeros((len(self.axes), self.sizes.max(), self.scores.shape[1]))
        _add_rows(self.bins, self.scores, rows, histogram)
        values = np.full(histogram.shape[:2], -np.inf)
        _best_stump(histogram, self.sizes, self.min_rows, self.price, values)
        return histogram, values

    def tree(self, rows: Ints, depth: int) -> DecisionTree:
        leaf = _leaf(self.scores[rows, :-1])
        if not depth:
            return leaf
        histogram, values = self.stumps(rows)
        if depth > 1:
            _look_ahead(self.bins, self.scores, rows, histogram, self.sizes, self.min_rows, self.price, values)
        if values.max() <= histogram[0, :, :-1].sum(axis=0).max():
            return leaf
        axis, place = np.unravel_index(values.argmax(), values.shape)
        passes = self.bins[rows, axis] <= place
        return self.axes[axis].split(
            int(place), self.tree(rows[passes], depth - 1), self.tree(rows[~passes], depth - 1)
        )


def _leaf(scores: Floats) -> Leaf:
    return Leaf(tuple(np.argsort(-scores.sum(axis=0), kind="stable").tolist()))
