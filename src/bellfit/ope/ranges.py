"""Where a policy passes the range of a column in which the log took its action."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.ope.settings import SETTINGS

_MIN_EDGES = 20  # The rows must fill so many edges, for an edge to be a small part of them.


@dataclass(frozen=True)
class RangeViolation:
    column: int
    action: int
    limit: float
    above: bool


class ActionRanges:
    """The range of some number columns, among the rows of each action."""

    def __init__(self, sample: Sample, columns: Ints) -> None:
        self.columns = [column for column in columns if sample.schema.columns[column].categories is None]
        self._sample = sample
        self._x = np.ascontiguousarray(sample.states[:, self.columns].T)
        self._rows = np.bincount(sample.action, sample.count, sample.actions)
        taken = [self._x[:, sample.state[sample.action == action]] for action in range(sample.actions)]
        self._low = np.array([np.fmin.reduce(x, axis=1, initial=np.nan, keepdims=True) for x in taken])
        self._high = np.array([np.fmax.reduce(x, axis=1, initial=np.nan, keepdims=True) for x in taken])

    def beyond(self) -> Bools:
        """Return (states, actions)."""
        sides = zip(self._low, self._high, strict=True)
        return np.column_stack([((self._x < low) | (self._x > high)).any(axis=0) for low, high in sides])

    def chance_rates(self) -> Floats:
        """One more draw is a new extreme of n with chance 2 / (n + 1), in each column."""
        return np.asarray(2 * len(self.columns) / (self._rows + 1))

    def most_crossed(self, flow: Floats) -> RangeViolation:
        action = int(flow.sum(axis=0).argmax())
        crossings = [side @ flow[:, action] for side in (self._x < self._low[action], self._x > self._high[action])]
        above, place = np.unravel_index(np.argmax(crossings), np.shape(crossings))
        limit = (self._high if above else self._low)[action, place, 0]
        return RangeViolation(int(self.columns[place]), action, float(limit), bool(above))

    def pressed(self, flow: Floats, cell_visits: Floats) -> tuple[Bools, RangeViolation | None]:
        """Return the outermost states of the columns at whose end the policy crowds, with nothing to pull it back.

        The chain has only logged states to go to, so it piles up there where the policy itself would go on. `flow` is
        the policy's time in each (state, action).
        """
        sample = self._sample
        states = np.zeros(len(sample.states), bool)
        violation = None
        count = max(SETTINGS.edge_rows, round(SETTINGS.edge_share * sample.rows))
        if sample.rows < _MIN_EDGES * count or not sample.successors.nnz:
            return states, violation
        time = flow.sum(axis=1)
        for values, column in zip(self._x, self.columns, strict=True):
            for sign in (-1, 1):
                x = np.fmax(sign * values, np.fmin.reduce(sign * values))  # An empty cell counts as the innermost.
                cells = self._outermost_cells(x, count)
                outermost = x[sample.state[cells]]
                is_outer = x >= outermost.min()
                # Many rows at one extreme mark a true bound.
                is_wall = sample.count[cells] @ (outermost == outermost.max()) > count / 4
                is_crowded = time[is_outer].sum() >= SETTINGS.crowded_share * time.sum()
                if is_crowded and not is_wall and self._drifts_outwards(x, cells, cell_visits[cells]):
                    states |= is_outer
                    action = int(flow[is_outer].sum(axis=0).argmax())
                    violation = RangeViolation(int(column), action, sign * float(outermost.max()), sign > 0)
        return states, violation

    def _outermost_cells(self, x: Floats, rows: int) -> Ints:
        sample = self._sample
        cells = np.argpartition(-x[sample.state], min(rows, len(sample.state) - 1))[:rows]
        cells = cells[np.argsort(-x[sample.state[cells]], kind="stable")]
        return cells[np.cumsum(sample.count[cells]) - sample.count[cells] < rows]

    def _drifts_outwards(self, x: Floats, cells: Ints, visits: Floats) -> bool:
        """Whether these cells' mean step is not clearly inwards."""
        successors = self._sample.successors[cells]
        going_on = successors.sum(axis=1)
        weights = visits * going_on
        if not weights.any():
            return False
        drift = successors @ x / np.maximum(going_on, 1e-12) - x[self._sample.state[cells]]
        mean = np.average(drift, weights=weights)
        return bool(mean > -2 * np.linalg.norm(weights * (drift - mean)) / weights.sum())
