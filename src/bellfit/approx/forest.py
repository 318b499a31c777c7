"""A forest that is grown a few times, and in between only updates its leaf means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bellfit.approx import trees
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.base.kernels import blocks, in_threads

_BLOCK = 16_384  # rows a job
_ROUGH_SHARE = 0.25  # of the trees
_TEAMS = 4  # Trees are summed in this many fixed groups, so that the result does not depend on the threads.


@dataclass(frozen=True, eq=False)
class Axes:
    """Each state column as one axis of whole numbers, with empty cells below all others."""

    column: Ints  # (axes,) the state column that each reads
    low: Floats
    span: Floats
    rank_starts: Ints  # (axes + 1,) each axis's stretch of `ranks`; empty for a number
    ranks: Floats  # where each category lies on its axis; a column's last entry is for a category never seen

    @classmethod
    def of(cls, sample: Sample, targets: Floats, columns: Ints) -> "Axes":
        """Order the categories by their mean target, so that one cut can part the good from the bad."""
        low, high = np.fmin.reduce(sample.states)[columns], np.fmax.reduce(sample.states)[columns]
        low, span = np.nan_to_num(low), np.where(high > low, high - low, 1.0)
        surplus = sample.count * (targets - np.average(targets, weights=sample.count))
        ranks = []
        for index in columns:
            column = sample.schema.columns[index]
            if column.categories is None:
                ranks.append(np.zeros(0))
                continue
            levels = len(column.categories) + 1
            codes = np.nan_to_num(sample.states[sample.state, index], nan=levels - 1).astype(int)
            means = np.bincount(codes, surplus, levels) / (np.bincount(codes, sample.count, levels) + 1)
            ranks.append(np.argsort(np.argsort(means, kind="stable")) / levels)
        return cls(columns, low, span, np.cumsum([0, *map(len, ranks)]), np.concatenate([np.zeros(0), *ranks]))

    def __call__(self, states: Floats) -> Ints:
        states = np.take(states, self.column, axis=1)
        x = np.clip((states - self.low) / self.span, 0, 1)
        for index, (start, stop) in enumerate(pairwise(self.rank_starts)):
            if stop > start:
                x[:, index] = self.ranks[start:stop][np.nan_to_num(states[:, index]).astype(int)]
        x[np.isnan(states)] = -0.25
        return (x * 2**30).astype(np.int32, order="C")


@dataclass(frozen=True, eq=False)
class Tree:
    column: Ints  # (nodes,) each; see `trees`
    threshold: Ints
    left: Ints

    def leaves(self, x: Ints) -> Ints:
        leaf = np.empty(len(x), np.int32)
        trees.route(x, self.column, self.threshold, self.left, leaf)
        return leaf


@dataclass(frozen=True, eq=False)
class ForestFunction:
    axes: Axes
    tree_starts: Ints  # (trees + 1,) each tree's stretch of the nodes
    nodes: Tree
    values: Floats  # (nodes, actions)

    def __post_init__(self) -> None:
        # Kernels do not check their indices, and a file may hold anything.
        sizes = np.diff(self.tree_starts)
        own = np.arange(len(self.values)) - np.repeat(self.tree_starts[:-1], sizes)
        left, column = self.nodes.left, self.nodes.column
        links = (left == 0) | ((left > own) & (left < np.repeat(sizes, sizes) - 1))
        reads = (column >= 0) & (column < len(self.axes.column))
        whole = left.shape == column.shape == self.nodes.threshold.shape == (len(self.values),)
        whole = whole and left.dtype == column.dtype == np.int32 and bool((self.axes.column >= 0).all())
        if not (whole and self.tree_starts[0] == 0 and sizes.min() > 0 and (links & reads).all()):
            raise ValueError("the trees are malformed")

    def __call__(self, states: Floats) -> Floats:
        q = np.zeros((len(states), self.values.shape[1]))

        def predict(rows: slice) -> None:
            x = self.axes(states[rows])
            for start, stop in pairwise(self.tree_starts):
                own = slice(start, stop)
                tree = Tree(self.nodes.column[own], self.nodes.threshold[own], self.nodes.left[own])
                trees.add_leaf_values(tree.leaves(x), self.values[own], q[rows])

        in_threads(predict, blocks(len(states), _BLOCK))
        return q / (len(self.tree_starts) - 1)


@dataclass(frozen=True, kw_only=True)
class Forest:
    """Extremely randomised trees. Each leaf's value for an action rests on at least `min_leaf` rows of that action.

    `caution` shrinks an action with n rows in a leaf towards the leaf's mean, keeping n / (n + caution) of the gap.
    `columns` names the state columns to split on, if not all.
    """

    trees: int = 30
    min_leaf: int = 5
    caution: float = 0.0
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_count("trees", self.trees, maximum=10_000)
        check_count("min_leaf", self.min_leaf)
        check_number("caution", self.caution, minimum=0)

    def bind(self, sample: Sample, rng: np.random.Generator) -> "ForestFitter":
        return ForestFitter(self, sample, rng)


@dataclass(frozen=True, eq=False)
class Grown:
    tree: Tree
    leaf: Ints  # (states,)
    counts: Floats  # (nodes, actions)
    values: Floats  # (nodes, actions), overwritten by each fit
    importance: Floats  # (axes,) the squared error that each removed beyond noise


class ForestFitter:
    linear = True

    def __init__(self, settings: Forest, sample: Sample, rng: np.random.Generator) -> None:
        self._settings, self._sample, self._rng = settings, sample, rng
        self._columns = sample.columns_named(settings.columns)
        self._only_reached = np.flatnonzero(sample.visits == 0)
        self.grown: list[Grown] = []

    def adapt(self, targets: Floats, *, rough: bool = False) -> None:
        """Grow new trees on these targets."""
        sample, min_leaf = self._sample, float(self._settings.min_leaf)
        self._axes = Axes.of(sample, targets, self._columns)
        x = self._axes(sample.states)
        by_action = np.argsort(sample.action, kind="stable")
        state, reached_x = sample.state[by_action], x[self._only_reached]
        scaled = targets[by_action] / (np.ptp(targets) or 1)  # The kernel adds in single precision.
        cells = (np.ascontiguousarray(x[state].T), sample.action[by_action], sample.count[by_action], scaled)
        min_rows = max(min_leaf, sample.actions / 4)  # A node holds a number an action, so this bounds the memory.
        capacity = 2 * min(len(targets), int(sample.rows / min_rows)) + 1

        def grow(rng: np.random.Generator) -> Grown:
            column, threshold, left = np.empty((3, capacity), np.int32)
            cell_leaf, importance = np.empty(len(targets), np.int32), np.zeros(x.shape[1])
            nodes = trees.grow(*cells, min_leaf, min_rows, rng, column, threshold, left, cell_leaf, importance)
            tree = Tree(column[:nodes].copy(), threshold[:nodes].copy(), left[:nodes].copy())
            leaf = np.empty(len(x), np.int32)
            leaf[state], leaf[self._only_reached] = cell_leaf, tree.leaves(reached_x)
            counts = np.empty((nodes, sample.actions))
            trees.add_up(leaf, sample.state, sample.action, sample.count, tree.left, counts)
            return Grown(tree, leaf, counts, np.empty_like(counts), importance)

        count = math.ceil(self._settings.trees * (_ROUGH_SHARE if rough else 1))
        self.grown = []  # Free the old trees first.
        self.grown = in_threads(grow, self._rng.spawn(count))

    def fit(self, targets: Floats) -> Floats:
        sample, settings = self._sample, self._settings
        amounts = sample.count * targets

        def fit_team(team: int) -> Floats:
            q = np.zeros((len(sample.states), sample.actions))
            for grown in self.grown[team::_TEAMS]:
                trees.add_up(grown.leaf, sample.state, sample.action, amounts, grown.tree.left, grown.values)
                trees.to_means(
                    grown.tree.left, grown.counts, float(settings.min_leaf), float(settings.caution), grown.values
                )
                trees.add_leaf_values(grown.leaf, grown.values, q)
            return q

        teams = range(min(_TEAMS, len(self.grown)))
        q, *others = in_threads(fit_team, teams) if len(amounts) > 2000 else map(fit_team, teams)
        for other in others:
            q += other
        return q / len(self.grown)

    def importances(self) -> Floats:
        """Return (trees, state columns), for targets scaled to a range of 1."""
        gains = np.zeros((len(self.grown), self._sample.states.shape[1]))
        gains[:, self._columns] = [grown.importance for grown in self.grown]
        return gains

    def function(self) -> ForestFunction:
        forest = [grown.tree for grown in self.grown]
        nodes = Tree(
            np.concatenate([tree.column for tree in forest]),
            np.concatenate([tree.threshold for tree in forest]),
            np.concatenate([tree.left for tree in forest]),
        )
        starts = np.cumsum([0, *(len(tree.left) for tree in forest)])
        return ForestFunction(self._axes, starts, nodes, np.concatenate([grown.values for grown in self.grown]))
