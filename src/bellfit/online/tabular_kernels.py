"""The counts of a tabular model, and planning on them.

A pair is state * actions + action, and an edge is a pair with one of its next states. `links[edge]` holds that state
(-1 for the end) and the pair's following edge; `first[pair]` starts the chain. The last row of `stats` and `flows`
pools all steps, and the rows before it, if any, hold one step each.
"""

import math

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel

# Columns of `stats`. A visit at the last step shows a reward but no move.
VISITS, MOVES, MEAN, SCATTER = range(4)
# Entries of `terms`
VARIANCE, RARE, FLAT, UNTRIED_SLOPE, UNTRIED_BASE, CAPPED, SCOUTING, BY_STEP = range(8)


@kernel
def _backup(
    stats: Floats,
    flows: Ints,
    first: Ints,
    links: Ints,
    values: Floats,
    terms: Floats,
    step: int,
    start: int,
    q: Floats,
) -> None:
    """Fill `q` with the values of the pairs from `start` on."""
    left = len(values) - 1 - step
    pooled, own = len(stats) - 1, min(step, len(stats) - 1)
    untried = terms[UNTRIED_SLOPE] * left + terms[UNTRIED_BASE]
    for pair in range(start, start + len(q)):
        # A scout trusts what this very step has shown, so that it also finds its way where the step matters.
        row = own if terms[BY_STEP] or (terms[SCOUTING] and stats[own, pair, MOVES] > 0) else pooled
        visits, moves = stats[row, pair, VISITS], stats[row, pair, MOVES]
        if (moves if left > 1 else visits) == 0:
            q[pair - start] = untried
            continue
        future = square = 0.0
        if left > 1:
            edge = first[pair]
            while edge >= 0:
                if links[edge, 0] >= 0:
                    value = values[step + 1, links[edge, 0]]
                    future += flows[row, edge] * value
                    square += flows[row, edge] * value * value
                edge = links[edge, 1]
            future, square = future / moves, square / moves
        if terms[SCOUTING]:
            q[pair - start] = future + 1 / (1 + stats[own, pair, VISITS]) ** 2
            continue
        rarity = 1 / visits
        variance = max(square - future * future, 0.0) + stats[row, pair, SCATTER] * rarity
        bonus = terms[VARIANCE] * math.sqrt(variance * rarity) + terms[RARE] * rarity
        if terms[FLAT]:
            bonus += terms[FLAT] * math.sqrt(rarity)
        value = stats[row, pair, MEAN] + future + bonus
        q[pair - start] = min(value, untried) if terms[CAPPED] else value


@kernel
def plan(
    stats: Floats, flows: Ints, first: Ints, links: Ints, values: Floats, terms: Floats, states: int, best: Ints
) -> None:
    """Fill in each state's value and best action at every step, last step first."""
    actions = len(first) // values.shape[1]
    q = np.empty(states * actions)
    for step in range(len(best) - 1, -1, -1):
        _backup(stats, flows, first, links, values, terms, step, 0 * step, q)  # A literal 0 would compile it twice.
        for state in range(states):
            chosen = 0
            for action in range(1, actions):
                if q[state * actions + action] > q[state * actions + chosen]:
                    chosen = action
            best[step, state], values[step, state] = chosen, q[state * actions + chosen]
        for state in range(states, values.shape[1]):
            values[step, state] = terms[UNTRIED_SLOPE] * (len(best) - step) + terms[UNTRIED_BASE]


@kernel
def choose(
    stats: Floats,
    flows: Ints,
    first: Ints,
    links: Ints,
    values: Floats,
    terms: Floats,
    step: int,
    state: int,
    coin: float,
) -> int:
    """Return the best action by the latest counts and the planned values. The uniform `coin` breaks ties."""
    q = np.empty(len(first) // values.shape[1])
    _backup(stats, flows, first, links, values, terms, step, state * len(q), q)
    chosen, ties = 0, 1
    for action in range(1, len(q)):
        if q[action] > q[chosen]:
            chosen, ties = action, 1
        elif q[action] == q[chosen]:
            ties += 1
            coin *= ties
            if coin < 1:
                chosen = action
            coin %= 1
    return chosen


@kernel
def _surprise(count: float, share: float, pooled: float) -> float:
    """Return n KL(share, pooled): by Chernoff's bound, chance alone gets above x with probability 2 exp(-x) at most."""
    total = 0.0
    for here, overall in ((share, pooled), (1 - share, 1 - pooled)):
        if here > 1e-12 and overall > 1e-12:
            total += here * math.log(here / overall)
    return count * total


@kernel
def record(stats: Floats, flows: Ints, extremes: Floats, step: int, pair: int, edge: int, reward: float) -> float:
    """Count a visit, and a move unless `edge` is -1. Return how unlike the other steps this step looks for the pair."""
    pooled = len(stats) - 1
    row = min(step, pooled)
    for each in range(row, pooled + 1, max(pooled - row, 1)):
        stats[each, pair, VISITS] += 1
        change = reward - stats[each, pair, MEAN]
        stats[each, pair, MEAN] += change / stats[each, pair, VISITS]
        stats[each, pair, SCATTER] += change * (reward - stats[each, pair, MEAN])
        if edge >= 0:
            stats[each, pair, MOVES] += 1
            flows[each, edge] += 1
    if stats[pooled, pair, VISITS] == 1:
        extremes[pair, 0] = extremes[pair, 1] = reward
    low = extremes[pair, 0] = min(extremes[pair, 0], reward)
    high = extremes[pair, 1] = max(extremes[pair, 1], reward)
    surprise = 0.0
    if high - low > 1e-9 * abs(high):
        here, overall = stats[row, pair, MEAN] - low, stats[pooled, pair, MEAN] - low
        surprise = _surprise(stats[row, pair, VISITS], here / (high - low), overall / (high - low))
    if edge >= 0:
        moves = stats[row, pair, MOVES]
        overall = flows[pooled, edge] / stats[pooled, pair, MOVES]
        surprise = max(surprise, _surprise(moves, flows[row, edge] / moves, overall))
    return surprise
