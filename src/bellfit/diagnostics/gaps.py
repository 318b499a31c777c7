"""Where a policy goes that the log does not, and how much of its value rests on those places."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.approx.support import Support
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.diagnostics.lenses import Lens, TableLens

SURELY_AVOIDED = 200  # rows that the policy would have spent on an action, where the log spent none
_HOLES_A_SINGLE = 2.5  # Chance leaves about as many cells empty as it leaves with one row (Good and Turing).
_EDGE_CELLS, _EDGE_SHARE = 12, 0.003  # how many cells count as a column's outermost
_TINY = 1e-100  # stands for no time at all in a ratio
_CROWDED = 0.08  # of the policy's time
_EDGE_ALLOWANCE = 4.0  # times the rate at which a covered policy steps past the log's extremes by chance


@dataclass(frozen=True)
class Hole:
    """An action that the log never takes in a place."""

    place: int
    action: int | None  # None for an action that is not in the log at all, or that is ruled out
    share: float  # of the policy's time


@dataclass(frozen=True)
class Edge:
    """The policy takes an action beyond the range of a column in which the log took it."""

    column: int
    action: int
    limit: float
    above: bool


@dataclass(frozen=True)
class Gaps:
    chance: float = 0.0  # the discounted chance that the policy meets a true gap
    assumed: float = 0.0  # the part of the estimate that is earned from then on, and so is a guess
    share: float = 0.0  # of the policy's time that is spent in gaps of any kind
    stray_visits: float = 0.0  # expected visits to cells of a table that are empty only by chance
    stray_squares: float = 0.0  # the sum of those visits' squares, over the cells that nothing is known of
    holes: tuple[Hole, ...] = ()  # the largest first
    edge: Edge | None = None


def filled(probabilities: Floats) -> Floats:
    """Let the logged actions stand in for what a policy gives to actions that the log lacks."""
    mass = probabilities.sum(axis=1, keepdims=True)
    if mass.min() > 1 - 1e-9:
        return probabilities
    return np.divide(probabilities, mass, out=np.full_like(probabilities, 1 / probabilities.shape[1]), where=mass > 0)


def arrivals(sample: Sample, weights: Floats, gamma: float) -> Floats:
    """Return the discounted visits to each state that follow from the cells' weights."""
    return np.asarray(sample.starts + gamma * (sample.successors.T @ (weights * sample.count)))


def find_gaps(
    sample: Sample,
    support: Support,
    lens: Lens,
    probabilities: Floats,
    q: Floats,
    gamma: float,
    relevant: Bools,
    tried: Bools | None = None,
) -> Gaps:
    """Run the lens's averaging chain until it meets a gap. `probabilities` and `q` are (states, actions).

    So is `tried`: what other episodes of the same log did. Where these lack that, it is by chance.
    """
    place, known = support.places.locate(sample.states)
    tabular = isinstance(lens, TableLens)
    if isinstance(lens, TableLens):
        known = known & ~lens.trapped(probabilities, gamma)
    counts = support.counts[place] * known[:, None]
    unlogged = np.maximum(0, 1 - probabilities.sum(axis=1)).round(9)
    probabilities = filled(probabilities)
    ruled_out = np.zeros(counts.shape, bool) if sample.allowed is None else ~sample.allowed
    empty = ((counts == 0) | ruled_out) & (probabilities > 0)
    ranges = _Ranges(sample, np.flatnonzero(relevant & (not tabular)))
    beyond = ranges.beyond() & (probabilities > 0) & ~empty
    if not (empty.any() or beyond.any() or unlogged.any() or (ranges.columns and sample.successors.nnz)):
        return Gaps()

    visits = arrivals(sample, weights := lens.occupancy(probabilities, gamma), gamma)
    flow, steps = visits[:, None] * probabilities, visits.sum()
    excused = np.zeros_like(empty) if tried is None else tried & ~ruled_out
    sure = empty & ~excused & (ruled_out | (probabilities * counts.sum(axis=1, keepdims=True) >= SURELY_AVOIDED))
    singles = flow[(counts > 0) & (counts <= (1 if tabular else 2))].sum()
    by_chance = np.where(
        excused, 1.0, min(1.0, _HOLES_A_SINGLE * singles / max(flow[empty & ~sure & ~excused].sum(), _TINY))
    )
    # Any log stops in a few states that it has not seen before.
    stopped_by_chance = 3 * _EDGE_ALLOWANCE * steps / sample.rows / max(flow[~known].sum(), _TINY)
    by_chance[~known] = np.maximum(by_chance[~known], np.clip(2 * stopped_by_chance - 1, 0, 1))
    expected = _EDGE_ALLOWANCE * flow.sum(axis=0) @ ranges.chance_rates()
    past_edge = max(0.0, 1 - expected / max(flow[beyond].sum(), _TINY))
    stops = np.where(sure, 1.0, empty * (1 - by_chance) + beyond * past_edge)
    pressed, pressed_edge = ranges.pressed(flow, weights * sample.count)
    stops[pressed] = 1.0
    stops += (1 - stops) * unlogged[:, None]

    chance = assumed = 0.0
    if stops.any():
        first = arrivals(sample, lens.occupancy(probabilities * (1 - stops), gamma), gamma)
        chance = min(1.0, float(first @ (probabilities * stops).sum(axis=1)))
        assumed = float(first @ (probabilities * stops * q).sum(axis=1))
    strays = flow * (empty & ~sure) * by_chance * tabular
    doubtful = strays * ~(excused & known[:, None])  # A cell that other episodes filled holds no great surprise.
    holes = _largest_holes(np.where(known, place, -1), flow * empty * (1 - unlogged[:, None]) / steps)
    if (lost := (visits @ unlogged + flow[ruled_out].sum()) / steps) > 0:
        holes = (Hole(-1, None, float(lost)), *holes)
    share = ((flow * stops).sum() + strays.sum()) / steps
    edge = pressed_edge or (ranges.most_crossed(flow * beyond) if past_edge and flow[beyond].any() else None)
    return Gaps(chance, assumed, float(share), float(strays.sum()), float((doubtful**2).sum()), holes, edge)


def _largest_holes(place: Ints, shares: Floats, most: int = 3) -> tuple[Hole, ...]:
    """Place -1 stands for the states that the log never acts in."""
    totals = np.zeros((place.max() + 2, shares.shape[1]))
    np.add.at(totals, place + 1, shares)
    largest = np.unravel_index(np.argsort(-totals, axis=None)[:most], totals.shape)
    return tuple(
        Hole(int(p) - 1, int(a), float(totals[p, a])) for p, a in zip(*largest, strict=True) if totals[p, a] > 0
    )


class _Ranges:
    """The range of each number column that matters, among the rows of each action."""

    def __init__(self, sample: Sample, columns: Ints) -> None:
        self.columns = [column for column in columns if sample.schema.columns[column].categories is None]
        self._sample, self._x = sample, sample.states[:, self.columns]
        self._rows = np.bincount(sample.action, sample.count, sample.actions)
        taken = [self._x[sample.state[sample.action == action]] for action in range(sample.actions)]
        self._low = np.array([np.fmin.reduce(x, initial=np.nan) for x in taken])
        self._high = np.array([np.fmax.reduce(x, initial=np.nan) for x in taken])

    def beyond(self) -> Bools:
        """Return (states, actions)."""
        sides = zip(self._low, self._high, strict=True)
        return np.column_stack([((self._x < low) | (self._x > high)).any(axis=1) for low, high in sides])

    def pressed(self, flow: Floats, time: Floats) -> tuple[Bools, Edge | None]:
        """Return the outermost states of the columns at whose end the policy crowds, with nothing to pull it back.

        The chain has only logged states to go to, so it piles up there where the policy itself would go on. `flow` is
        the policy's time in each (state, action), and `time` in each cell.
        """
        sample, states, edge = self._sample, np.zeros(len(self._x), bool), None
        count = max(_EDGE_CELLS, round(_EDGE_SHARE * len(sample.count)))
        if not self.columns or len(sample.count) < 20 * count:
            return states, edge
        going_on = sample.successors.sum(axis=1)
        for place, column in enumerate(self.columns):
            for sign in (-1, 1):
                x = sign * np.nan_to_num(self._x[:, place], nan=-sign * np.inf)
                cells = np.argpartition(-x[sample.state], count)[:count]
                here, own = x[sample.state[cells]], time[cells] * going_on[cells]
                is_wall = np.count_nonzero(here == here.max()) > 2  # Many rows at one extreme mark a true bound.
                outer = x >= here.min()
                if is_wall or not own.any() or flow[outer].sum() < _CROWDED * flow.sum():
                    continue
                known = np.maximum(x, np.min(x[np.isfinite(x)]))  # An empty cell counts as the innermost value.
                drift = sample.successors[cells] @ known / np.maximum(going_on[cells], 1e-12) - here
                mean = np.average(drift, weights=own)
                if mean > -2 * np.linalg.norm(own * (drift - mean)) / own.sum():
                    states |= outer
                    edge = Edge(int(column), int(flow[outer].sum(axis=0).argmax()), sign * float(here.max()), sign > 0)
        return states, edge

    def chance_rates(self) -> Floats:
        """One more draw is a new extreme of n with chance 2 / (n + 1), in each column."""
        return np.asarray(2 * len(self.columns) / (self._rows + 1))

    def most_crossed(self, flow: Floats) -> Edge:
        action = int(flow.sum(axis=0).argmax())
        crossings = [flow[:, action] @ side for side in (self._x < self._low[action], self._x > self._high[action])]
        above, place = np.unravel_index(np.argmax(crossings), np.shape(crossings))
        limit = (self._high if above else self._low)[action, place]
        return Edge(int(self.columns[place]), action, float(limit), bool(above))
