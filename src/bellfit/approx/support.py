"""Which actions the log took where."""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.approx.regions import Regions, grow_regions
from bellfit.approx.sample import Sample
from bellfit.approx.scores import find_scores
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats

_MARGIN = 0.02  # A new row may pass the logged range by this share of it and still count as inside.
_MIN_SHARE = 1e-3  # An action rarer than this in a region has only spilled over its border.
_ENOUGH_ROWS = 5  # Unless it has this many rows there.
_BANDS = 6  # of amounts, each with an equal share of the rows, whose mix tells regions apart
_NEAR_POINTS = 11  # of a grid of amounts


@dataclass(frozen=True, eq=False)
class Support:
    """How often each action was taken in each place: a single state, or a region where the mix of actions is even."""

    places: StateIndex | Regions
    counts: Floats  # (places, actions)
    low: Floats  # (columns,) the range of the logged states
    high: Floats
    has_empty: Bools  # (columns,)
    fences: Floats | None = None  # (2, actions, columns) the range outside which an action does not count as taken

    @classmethod
    def of(cls, sample: Sample, index: StateIndex | None = None) -> "Support":
        """Count by state where an index is given, and otherwise by region."""
        places = index or _regions(sample)
        counts = sample.totals(places.locate(sample.states)[0], len(places), sample.count)
        if index is None and sample.schema.amounts:
            counts = _within_range(counts)
        elif index is None:
            counts[counts < np.minimum(_ENOUGH_ROWS, _MIN_SHARE * counts.sum(axis=1, keepdims=True))] = 0
        sources = sample.states[sample.visits > 0]
        low, high = np.fmin.reduce(sources), np.fmax.reduce(sources)
        margin = _MARGIN * (high - low) * [column.categories is None for column in sample.schema.columns]
        return cls(places, counts, low - margin, high + margin, np.asarray(np.isnan(sources).any(axis=0)))

    def __call__(self, states: Floats) -> Floats:
        """Return the counts (rows, actions) in each row's place."""
        counts = self.counts[self.places.locate(states)[0]]
        for action, (low, high) in enumerate(() if self.fences is None else zip(*self.fences, strict=True)):
            # Less than one row, but still in order, so that the commonest action serves where all are fenced out.
            counts[((states < low) | (states > high)).any(axis=1), action] *= 1e-12
        return counts

    def inside(self, states: Floats) -> Bools:
        """Return whether the log holds states like these."""
        in_range = np.where(np.isnan(states), self.has_empty, (states >= self.low) & (states <= self.high))
        return np.asarray(in_range.all(axis=1) & self.places.locate(states)[1])


def _within_range(counts: Floats) -> Floats:
    """For amounts, a point counts as taken as often as the rows on its emptier side, up to the rows near it."""
    from scipy.ndimage import uniform_filter1d

    near = uniform_filter1d(counts, _NEAR_POINTS, axis=1, mode="constant") * _NEAR_POINTS
    emptier_side = np.minimum(counts.cumsum(axis=1), counts[:, ::-1].cumsum(axis=1)[:, ::-1])
    return np.asarray(np.minimum(near.round(), emptier_side))


def _regions(sample: Sample) -> Regions:
    if sample.schema.amounts:
        rows = np.bincount(sample.action, sample.count)
        band = (_BANDS * (rows.cumsum() - rows / 2) / rows.sum()).astype(int)
        sample = replace(sample, action=np.unique(band, return_inverse=True)[1][sample.action])
    regions = grow_regions(sample.schema, sample.states[sample.state], sample.action, sample.count)
    place = regions.locate(sample.states)[0]
    if (scores := find_scores(sample, sample.totals(place, len(regions), sample.count)[place] > 0)) is None:
        return regions
    states = scores(sample.states)[sample.state]
    return replace(grow_regions(scores.named(sample.schema), states, sample.action, sample.count), scores=scores)


def eligible_actions(counts: Floats, allowed: Bools | None, min_rows: float = 1) -> Bools:
    """Return the actions (rows, actions) that a maximum may range over: those that are allowed and supported.

    Where there is none, that is the allowed action that the log takes most often.
    """
    if allowed is not None:
        counts = np.where(allowed, counts, -1.0)
    eligible = counts >= min_rows
    stranded = np.flatnonzero(~eligible.any(axis=1))
    eligible[stranded, counts[stranded].argmax(axis=1)] = True
    return eligible
