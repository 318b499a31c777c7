"""A small tree that cuts the states into regions where the mix of actions differs, and that reads as rules."""

import heapq
from dataclasses import dataclass

import numpy as np

from bellfit.approx.scores import Scores
from bellfit.base.arrays import Bools, Floats, Ints, sums
from bellfit.logs.schema import Schema

_BINS = 256
_LEVEL = 0.05  # the chance that noise alone splits a region
_INDEPENDENT_CUTS = 20  # Neighbouring cuts of one column are nearly the same test.


@dataclass(frozen=True, eq=False)
class Regions:
    """A row goes to `left[node]` if it passes the node's test, and otherwise to the node after that.

    A number passes if it is at most `threshold`, and a category if it equals it. An empty cell counts as -inf.
    """

    column: Ints  # (nodes,) each
    threshold: Floats
    is_category: Bools
    left: Ints  # 0 at a leaf
    scores: Scores | None = None  # further columns, after the state's

    def __post_init__(self) -> None:
        if ((self.left != 0) & (self.left <= np.arange(len(self.left)))).any():
            raise ValueError("the regions are malformed")

    def __len__(self) -> int:
        return len(self.left)

    def locate(self, states: Floats) -> tuple[Ints, Bools]:
        """Return each row's leaf, and that every row has one."""
        states = states if self.scores is None else self.scores(states)
        leaf = np.zeros(len(states), np.int64)
        pending = [(0, np.arange(len(states)))]
        while pending:
            node, rows = pending.pop()
            if not self.left[node]:
                leaf[rows] = node
            elif len(rows):
                cells = _filled(states[rows, self.column[node]])
                passes = cells == self.threshold[node] if self.is_category[node] else cells <= self.threshold[node]
                pending += [(self.left[node], rows[passes]), (self.left[node] + 1, rows[~passes])]
        return leaf, np.ones(len(states), bool)

    def path(self, node: int) -> list[tuple[int, bool]]:
        """Return the tests that lead to a node, from the root down, each with whether it is passed."""
        tests = []
        while node:
            parent = int(np.flatnonzero((self.left > 0) & ((self.left == node) | (self.left + 1 == node)))[0])
            tests.append((parent, bool(self.left[parent] == node)))
            node = parent
        return tests[::-1]


def grow_regions(schema: Schema, states: Floats, labels: Ints, weights: Floats, *, max_leaves: int = 256) -> Regions:
    """Split, best first, for as long as a likelihood-ratio test finds that the labels' mix differs between the sides.

    All arrays have one entry a row, and `weights` count rows.
    """
    classes = int(labels.max()) + 1
    is_category = np.array([column.categories is not None for column in schema.columns], bool)
    cuts, bins = [], np.empty((len(is_category), len(states)), np.int32)
    for index, categorical in enumerate(is_category):
        column_cuts, bins[index] = _binned(_filled(states[:, index]), categorical)
        cuts.append(column_cuts)
    bins *= classes
    bins += labels.astype(np.int32)

    column, threshold, left = [0], [0.0], [0]
    offers: list[tuple[float, int, int, int, Ints]] = []

    def consider(node: int, rows: Ints) -> None:
        own_weights = weights[rows]
        histograms = [
            sums(bins[index, rows], own_weights, len(cuts[index]) * classes).reshape(-1, classes)
            for index in range(len(cuts))
        ]
        if split := _best_split(histograms, is_category):
            heapq.heappush(offers, (-split[0], node, split[1], split[2], rows))

    consider(0, np.arange(len(states)))
    while offers and len(left) < 2 * max_leaves - 1:
        _, node, index, cut, rows = heapq.heappop(offers)
        own_bins = bins[index, rows] // classes
        passes = own_bins == cut if is_category[index] else own_bins <= cut
        column[node], threshold[node], left[node] = index, cuts[index][cut], len(left)
        for side in (rows[passes], rows[~passes]):
            column.append(0), threshold.append(0.0), left.append(0)  # type: ignore[func-returns-value]
            consider(len(left) - 1, side)
    tests_category = is_category[column] if len(is_category) else np.zeros(1, bool)
    return Regions(np.array(column), np.array(threshold), tests_category, np.array(left))


def _filled(cells: Floats) -> Floats:
    return np.where(np.isnan(cells), -np.inf, cells)


def _binned(cells: Floats, categorical: bool) -> tuple[Floats, Ints]:
    """Return the thresholds that a test may use, and the first of them that each cell passes."""
    values = np.unique(cells)
    if not categorical:
        kept = np.unique(np.linspace(0, len(values) - 1, _BINS).astype(int))
        # Cut halfway to the next value, so that a new value joins its nearer neighbour.
        values = values[kept] / 2 + np.append(values, np.inf)[kept + 1] / 2 if len(values) > 1 else np.array([np.inf])
    return values, np.searchsorted(values, cells)


def _best_split(histograms: list[Floats], is_category: Bools) -> tuple[float, int, int] | None:
    """Return the G statistic, the column and the bin of the best significant cut."""
    from scipy.special import chdtri

    if not histograms or np.count_nonzero(total := histograms[0].sum(axis=0)) < 2:
        return None
    sides = np.concatenate([h if flag else h.cumsum(axis=0) for h, flag in zip(histograms, is_category, strict=True)])
    occupied = np.concatenate(histograms).any(axis=1)
    sides = sides[occupied]
    statistics = 2 * (_log_likelihood(sides) + _log_likelihood(total - sides) - _log_likelihood(total))
    best = int(np.argmax(statistics))
    tests = max(1, min(len(sides) - len(histograms), _INDEPENDENT_CUTS * len(histograms)))
    if statistics[best] <= chdtri(np.count_nonzero(total) - 1, _LEVEL / tests):
        return None
    starts = np.cumsum([0, *map(len, histograms)])
    place = np.flatnonzero(occupied)[best]
    index = int(np.searchsorted(starts, place, side="right")) - 1
    return float(statistics[best]), index, int(place - starts[index])


def _log_likelihood(counts: Floats) -> Floats:
    total = counts.sum(axis=-1)
    return np.asarray(
        (counts * np.log(np.maximum(counts, 1e-300))).sum(axis=-1) - total * np.log(np.maximum(total, 1e-300))
    )
