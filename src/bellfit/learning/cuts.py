"""Where a tree may cut a column. Each axis puts the cells in an order of bins, and a cut passes the first few."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.decision_tree import DecisionTree, Split
from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.statistics import spaced
from bellfit.logs.schema import Schema

_MAX_ROWS = 20_000  # that place the cuts
_FEW_LEVELS = 8  # Each of so few may be set apart alone.
_MAX_LEVELS = 64  # The rarer ones go with the categories that the log lacks.


@dataclass(frozen=True, eq=False)
class NumberAxis:
    column: int
    thresholds: Floats
    empty_first: bool

    @property
    def size(self) -> int:
        return len(self.thresholds) + 1 + self.empty_first

    def bins(self, states: Floats) -> Ints:
        values = states[:, self.column]
        bins = np.searchsorted(self.thresholds, values)
        return (np.where(np.isnan(values), 0, bins + 1) if self.empty_first else bins).astype(np.uint8)

    def split(self, place: int, passed: DecisionTree, failed: DecisionTree) -> Split:
        place -= self.empty_first
        threshold = None if place < 0 else float(self.thresholds[place])
        return Split(self.column, threshold, (), self.empty_first, passed, failed)


@dataclass(frozen=True, eq=False)
class CategoryAxis:
    column: int
    order: Ints  # of some levels, where `empty` stands for an empty cell. All others share the last bin.
    empty: int

    @property
    def size(self) -> int:
        return len(self.order) + 1

    def bins(self, states: Floats) -> Ints:
        place = np.full(self.empty + 1, len(self.order), np.uint8)
        place[self.order] = np.arange(len(self.order))
        return place[np.nan_to_num(states[:, self.column], nan=self.empty).astype(int)]

    def split(self, place: int, passed: DecisionTree, failed: DecisionTree) -> Split:
        levels = set(self.order[: place + 1].tolist())
        return Split(self.column, None, tuple(sorted(levels - {self.empty})), self.empty in levels, passed, failed)


Axis = NumberAxis | CategoryAxis


def number_axes(schema: Schema, states: Floats, cuts: int) -> list[Axis]:
    """A column with empty cells gets two axes: one with them first, and one with them last."""
    axes: list[Axis] = []
    for index, column in enumerate(schema.columns):
        values = spaced(states[:, index], _MAX_ROWS)
        is_empty = np.isnan(values)
        if column.categories is None and not is_empty.all():
            thresholds = _thresholds(values[~is_empty], cuts)
            axes += [NumberAxis(index, thresholds, empty_first) for empty_first in {False, bool(is_empty.any())}]
    return [axis for axis in axes if axis.size > 1]


def _thresholds(values: Floats, cuts: int) -> Floats:
    """Return a cut between each two values where those are few, and otherwise quantiles, as round as they can be."""
    distinct = np.unique(values)
    if len(distinct) <= cuts + 1:
        low, high = distinct[:-1], distinct[1:]
    else:
        bounds = np.quantile(
            values, (np.arange(1, cuts + 1) + np.array([[-0.25], [0.25]])) / (cuts + 1), method="lower"
        )
        low = bounds[0]
        high = np.maximum(bounds[1], distinct[np.minimum(np.searchsorted(distinct, low) + 1, len(distinct) - 1)])
    is_whole = bool((distinct % 1 == 0).all())
    return np.unique([_roundest(*ends, is_whole) for ends in zip(low.tolist(), high.tolist(), strict=True)])


def _roundest(low: float, high: float, is_whole: bool) -> float:
    """Return the number with the fewest digits in the middle half of the range."""
    if is_whole and high - low <= 2:
        return low
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 16))
    return next((number for number in rounded if abs(number - middle) <= (high - low) / 4), low)


def category_axes(schema: Schema, states: Floats, scores: Floats) -> list[Axis]:
    """Order the levels along the main direction in which their mean scores differ (Coppersmith et al., 1999)."""
    axes: list[Axis] = []
    for index, column in enumerate(schema.columns):
        if column.categories is None:
            continue
        empty = len(column.categories)
        level = np.nan_to_num(states[:, index], nan=empty).astype(int)
        rows = np.bincount(level, minlength=empty + 1)
        commonest = np.argsort(-rows, kind="stable")[: min(np.count_nonzero(rows), _MAX_LEVELS)]
        if len(commonest) <= _FEW_LEVELS:
            alone = commonest[1:] if len(commonest) <= 2 else commonest
            axes += [CategoryAxis(index, np.array([one]), empty) for one in alone]
        if len(commonest) > 3:
            means = (
                np.column_stack([sums(level, own, empty + 1)[commonest] for own in scores.T]) / rows[commonest, None]
            )
            means -= means.mean(axis=1, keepdims=True)
            direction = np.linalg.svd((means - means.mean(axis=0)) * np.sqrt(rows[commonest, None]), False)[2][0]
            axes.append(CategoryAxis(index, commonest[np.argsort(means @ direction, kind="stable")], empty))
    return axes
