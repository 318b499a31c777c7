"""Violations of overlap: where a policy goes that the log does not, and how much of its value rests on those places.

A chain that only averages logged rows follows the policy until it meets a gap. From there on, the value may be
anything that the logged rewards can add up to (Manski, 1990).
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bellfit.approx.regions import Regions
from bellfit.approx.sample import Sample
from bellfit.approx.support import Support
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.ope.ranges import ActionRanges, RangeViolation
from bellfit.ope.settings import SETTINGS

_TINY = 1e-100  # stands for no time at all in a ratio
_LISTED = 3


@dataclass(frozen=True)
class Hole:
    """An action that the log never takes in a place."""

    place: int  # -1 for the states that the log never acts in
    action: int | None  # None for an action that is not in the log at all, or that is ruled out
    share: float  # of the policy's time


@dataclass(frozen=True)
class Gaps:
    chance: float = 0.0  # the discounted chance that the policy meets a true gap
    assumed: float = 0.0  # the part of the estimate that is earned from then on, and so is a guess
    share: float = 0.0  # of the policy's time that is spent in gaps of any kind
    thin_share: float = 0.0  # of that time, where the chain has too few rows of the action to follow it
    stray_visits: float = 0.0  # expected visits to cells of a table that are empty only by chance
    stray_squares: float = 0.0  # the sum of those visits' squares, over the cells that nothing is known of
    holes: tuple[Hole, ...] = ()  # the largest first
    places: StateIndex | Regions | None = None  # which the holes name
    edge: RangeViolation | None = None
    exit_chance: float = 0.0  # of leaving the log, where a rollout found it


class Chain(Protocol):
    """A model of a log whose weights are never negative. All probabilities are (states, actions)."""

    sample: Sample
    gamma: float
    place: Ints  # of each state
    counts: Floats  # (places, actions)
    is_table: bool  # whether each of its states is a logged one, and not a region of them

    def visits(self, probabilities: Floats) -> Floats:
        """Return the discounted visits to each cell. Where probabilities fall short of 1, the rest stops."""

    def trapped(self, probabilities: Floats) -> Bools:
        """Return the states whose logged rows say nothing of what follows."""


def renormalised(probabilities: Floats) -> Floats:
    """Let the logged actions stand in for what a policy gives to actions that the log lacks."""
    mass = probabilities.sum(axis=1, keepdims=True)
    if mass.min() > 1 - 1e-9:
        return probabilities
    return np.divide(probabilities, mass, out=np.full_like(probabilities, 1 / probabilities.shape[1]), where=mass > 0)


def arrivals(chain: Chain, cell_visits: Floats) -> Floats:
    """Return the discounted visits to each state, as a start or from these cells."""
    return np.asarray(chain.sample.starts + chain.gamma * (chain.sample.successors.T @ cell_visits))


def find_gaps(
    chain: Chain,
    support: Support,
    probabilities: Floats,
    q: Floats,
    range_columns: Ints,
    tried: Bools | None = None,
) -> Gaps:
    """`probabilities` and `tried` are (states, actions), and `q` is that or (states, 1).

    `tried` is what other episodes of the same log did. Where these episodes lack that, it is by chance.
    """
    sample = chain.sample
    unlogged = np.maximum(0, 1 - probabilities.sum(axis=1, keepdims=True)).round(9)
    probabilities = renormalised(probabilities)
    place, known = support.places.locate(sample.states)
    known = known & ~chain.trapped(probabilities)
    counts = support.counts[place] * known[:, None]
    ruled_out = np.zeros(counts.shape, bool) if sample.allowed is None else ~sample.allowed
    empty = ((counts == 0) | ruled_out) & (probabilities > 0)
    ranges = ActionRanges(sample, range_columns)
    beyond = ranges.beyond() & (probabilities > 0) & ~empty
    if not (empty.any() or beyond.any() or unlogged.any() or (ranges.columns and sample.successors.nnz)):
        return Gaps()

    cell_visits = chain.visits(probabilities)
    flow = arrivals(chain, cell_visits)[:, None] * probabilities
    steps = flow.sum()
    excused = np.zeros_like(empty) if tried is None else tried & ~ruled_out
    is_avoided = probabilities * counts.sum(axis=1, keepdims=True) >= SETTINGS.surely_avoided
    is_avoided &= not sample.schema.amounts  # However many rows a region has, a few new amounts pass its extremes.
    structural = empty & ~excused & (ruled_out | is_avoided)
    by_chance = _chance_of_sampling_zeros(chain, flow, counts, empty & ~structural & ~excused, known)
    by_chance = np.where(excused, 1.0, by_chance[:, None])
    expected_beyond = SETTINGS.edge_allowance * flow.sum(axis=0) @ ranges.chance_rates()
    past_edge = max(0.0, 1 - expected_beyond / max(flow[beyond].sum(), _TINY))
    pressed, pressed_edge = ranges.pressed(flow, cell_visits)

    stops = np.where(structural | pressed[:, None], 1.0, empty * (1 - by_chance) + beyond * past_edge)
    stops += (1 - stops) * unlogged
    chance, assumed = _first_meeting(chain, probabilities, stops, q)
    strays = flow * (empty & ~structural) * by_chance * chain.is_table
    unknown_strays = strays * ~(excused & known[:, None])  # A cell that other episodes filled holds no great surprise.
    holes = _largest_holes(np.where(known, place, -1), flow * empty * (1 - unlogged) / steps)
    if (lost := ((flow * unlogged).sum() + flow[ruled_out].sum()) / steps) > 0:
        holes = (Hole(-1, None, float(lost)), *holes)
    return Gaps(
        chance=chance,
        assumed=assumed,
        share=float(((flow * stops).sum() + strays.sum()) / steps),
        thin_share=float(flow[chain.counts[chain.place] <= 2].sum() / steps),
        stray_visits=float(strays.sum()),
        stray_squares=float((unknown_strays**2).sum()),
        holes=holes,
        places=support.places,
        edge=pressed_edge or (ranges.most_crossed(flow * beyond) if past_edge and flow[beyond].any() else None),
    )


def _chance_of_sampling_zeros(chain: Chain, flow: Floats, counts: Floats, doubtful: Bools, known: Bools) -> Floats:
    """Return, for each state, the share of the flow into empty cells that chance explains."""
    singles = flow[(counts > 0) & (counts <= (1 if chain.is_table else 2))].sum()
    expected = SETTINGS.holes_a_single * singles
    if not chain.is_table:  # Regions are cut where the mix of actions is purest, which leaves no singles.
        expected += flow.sum() * min(SETTINGS.max_stray_share, SETTINGS.chance_hole_rows / chain.sample.rows)
    share = min(1.0, expected / max(flow[doubtful].sum(), _TINY))
    # Any log stops in a few states that it has not seen before.
    expected_stops = 3 * SETTINGS.edge_allowance * flow.sum() / chain.sample.rows
    stopped_share = np.clip(2 * expected_stops / max(flow[~known].sum(), _TINY) - 1, 0, 1)
    return np.where(known, share, max(share, stopped_share))


def _first_meeting(chain: Chain, probabilities: Floats, stops: Floats, q: Floats) -> tuple[float, float]:
    """Return the discounted chance of a first stop, and the value that the fit puts on what follows it."""
    if not stops.any():
        return 0.0, 0.0
    stopping = arrivals(chain, chain.visits(probabilities * (1 - stops)))[:, None] * probabilities * stops
    return min(1.0, float(stopping.sum())), float((stopping * q).sum())


def _largest_holes(place: Ints, shares: Floats) -> tuple[Hole, ...]:
    totals = np.zeros((place.max() + 2, shares.shape[1]))
    state, action = np.nonzero(shares)
    np.add.at(totals, (place[state] + 1, action), shares[state, action])
    largest = zip(*np.unravel_index(np.argsort(-totals, axis=None)[:_LISTED], totals.shape), strict=True)
    return tuple(Hole(int(row) - 1, int(code), float(totals[row, code])) for row, code in largest if totals[row, code])
