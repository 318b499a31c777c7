"""A few rules that mimic a choice of actions, in the user's own columns."""

from dataclasses import replace

import numpy as np

from bellfit.approx.regions import Regions, grow_regions
from bellfit.approx.sample import distinct, row_keys
from bellfit.approx.standardiser import Standardiser
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Floats, Ints
from bellfit.logs.schema import Schema

Places = StateIndex | Regions

_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 20_000, 2_000, 400_000
_MAX_LISTED = 8  # states
_MAX_CLASSES = 24
_MIN_GAIN = 0.02  # A split must mend this share of what a single rule gets wrong.


def some_rows(rows: int, columns: int) -> Ints:
    """Return all rows, or a fixed random sample that is large enough for a picture."""
    most = int(np.clip(_MAX_CELLS // columns, _MIN_ROWS, _MAX_ROWS))
    return np.arange(rows) if rows <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def commonest(labels: Ints, weights: Floats | None = None) -> Ints:
    """Renumber labels by how common they are, with the rarest as one."""
    order = np.argsort(-np.bincount(labels, weights), kind="stable")
    return np.minimum(np.argsort(order), _MAX_CLASSES - 1)[labels]


def few_places(schema: Schema, states: Floats, labels: Ints, weights: Floats, most: int) -> Places:
    """Return the states themselves if there are only a few, and else regions in which the labels' mix differs."""
    first = distinct(row_keys(states))[0]
    if len(first) <= _MAX_LISTED and len(schema.columns) <= 4:
        listed = states[first][np.lexsort(states[first].T[::-1])]
        return StateIndex(listed, Standardiser.of(schema, listed))
    return grow_regions(schema, states, commonest(labels, weights), weights, max_leaves=most)


def sums_by(place: Ints, amounts: Floats, places: int) -> Floats:
    """Add up (rows, k) into (places, k)."""
    return np.column_stack([np.bincount(place, column, places) for column in amounts.T])


def overlap(probabilities: Floats, place: Ints, mixes: Floats) -> Floats:
    """Return how often each row's action (rows, actions) can be matched by the mix of its place."""
    return np.asarray(np.minimum(probabilities, mixes[place]).sum(axis=1))


def pruned(regions: Regions, states: Floats, probabilities: Floats, decisive: bool) -> Regions:
    """Undo the splits that hardly help to mimic the probabilities. A decisive rule names one action."""
    left, leaf = regions.left.copy(), regions.locate(states)[0]
    below = np.eye(len(left), dtype=bool)
    for node in np.flatnonzero(left)[::-1]:
        below[node] |= below[left[node]] | below[left[node] + 1]

    def misses(node: int) -> float:
        own = probabilities[below[node, leaf]]
        mix = own.sum(axis=0)
        return float(len(own) - (mix.max() if decisive else np.minimum(own, mix / max(1, len(own))).sum()))

    cost = np.array([misses(node) for node in range(len(left))])
    price = _MIN_GAIN * cost[0] + 1e-6
    for node in np.flatnonzero(left)[::-1]:
        split = cost[left[node]] + cost[left[node] + 1] + price
        if split < cost[node]:
            cost[node] = split
        else:
            left[below[node]] = 0
    return replace(regions, left=left)


def in_order(places: Places) -> list[int]:
    """Return the places that hold rows, with neighbours side by side."""
    if isinstance(places, StateIndex):
        return list(range(len(places)))
    leaves, pending = [], [0]
    while pending:
        node = pending.pop()
        if places.left[node]:
            pending += [int(places.left[node]) + 1, int(places.left[node])]
        else:
            leaves.append(node)
    return leaves
