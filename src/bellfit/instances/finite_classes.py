"""The batch problems of Jiang's slides, each with its finite class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.approx.finite import Finite
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError
from bellfit.instances.offline import OfflineProblem
from bellfit.mdp.finite import FiniteMDP


def _ending(following: Ints, rewards: Floats, gamma: float) -> tuple[FiniteMDP, Floats]:
    """Return the deterministic model whose last state is the end, and the uniform distribution on its other pairs."""
    states, actions = following.shape
    moves = sparse.csr_array(
        (np.ones(following.size), following.ravel(), np.arange(following.size + 1)), (following.size, states)
    )
    mu = np.full((states, actions), 1 / (following.size - actions))
    mu[-1] = 0
    return FiniteMDP(moves, rewards, gamma, start=0, terminal=[states - 1]), mu


def doubling_chain(
    length: int = 10, *, mean: float = 0.5, step: float = 0.001, complete: bool = False, doublings: int = 50
) -> OfflineProblem:
    """The chain of Dann et al. (2018), on which FQI's error doubles at every state. The class is a reconstruction.

    Only the last state pays, Bernoulli(`mean`). Each state chooses its value freely: 0.5, or 0.5 + step * 2^j at j
    states before the last. A `complete` class also offers each state the values of the states after it.
    Offsets stop growing after `doublings`. Each doubling is an exact tie, and goes to the larger value, listed first.

    The slides' data have 501 ones in 1,000 rows: `doubling_chain(mean=0.501).log(10_000, seed=None)`.
    """
    check_count("length", length, maximum=50)
    check_number("mean", mean, minimum=0, maximum=1)
    check_number("step", step, minimum=1e-6, maximum=0.5)
    check_count("doublings", doublings, minimum=0)
    states = np.arange(length + 1)
    mdp, mu = _ending(np.minimum(states + 1, length)[:, None], mean * (states == length - 1)[:, None], 1.0)
    powers = length - 1 - states - np.arange(length if complete else 1)[:, None]
    offsets = np.vstack([step * 2.0 ** np.minimum(powers, doublings) * (powers >= 0), np.zeros(length + 1)])
    tables = ((0.5 + offsets) * (states < length))[:, :, None]
    return OfflineProblem(mdp, mu, functions=Finite(tables, parts=states), bernoulli=True)


def needle_tree(
    depth: int, secret: int, *, actions: int = 2, edge: float = 0.25, gamma: float = 0.9, complete: bool = True
) -> OfflineProblem:
    """Chen and Jiang's (2019) tree with unbounded concentrability, reconstructed, under its best data distribution.

    Each leaf pays Bernoulli(1/2), and leaf number `secret` pays Bernoulli(1/2 + edge). The class has each leaf's q*.
    In the `complete` class each stage chooses its leaf freely, which closes it under the Bellman update.
    """
    check_count("depth", depth, maximum=11)
    check_count("actions", actions, minimum=2)
    check_count("the number of leaves", leaves := actions**depth, maximum=2048)
    check_count("secret", secret, minimum=0, maximum=leaves - 1)
    check_number("edge", edge, minimum=0, maximum=0.5)
    check_number("gamma", gamma, minimum=0, maximum=1)
    stage = np.append(np.repeat(np.arange(depth), actions ** np.arange(depth)), depth)
    end = len(stage) - 1
    # In breadth-first order, pair number n leads to node n + 1.
    pairs = np.arange(len(stage) * actions).reshape(-1, actions)
    tables = np.full((leaves, pairs.size), 0.5)
    marked = end - 1 + np.arange(leaves)
    for _ in range(depth):
        tables[np.arange(leaves), marked] += edge
        marked = marked // actions - 1
    tables = (
        tables.reshape(leaves, -1, actions) * (gamma ** np.maximum(depth - 1 - stage, 0) * (stage < depth))[:, None]
    )
    rewards = (0.5 + edge * (pairs == end - 1 + secret)) * (stage == depth - 1)[:, None]
    mdp, mu = _ending(np.minimum(pairs + 1, end), rewards, gamma)
    return OfflineProblem(mdp, mu, functions=Finite(tables, parts=stage if complete else None), bernoulli=True)


def fork(probability: float = 0.5) -> OfflineProblem:
    """The smallest problem on which residual minimisation is biased, even with a table.

    State 0 goes to state 1 with that `probability`, and otherwise to state 2. They pay 1 and 0, and end.
    """
    check_number("probability", probability, minimum=0, maximum=1)
    moves = np.array([[0, probability, 1 - probability, 0], *np.eye(4)[[3, 3, 3]]])[:, None]
    mdp = FiniteMDP(moves, np.array([[0.0], [1], [0], [0]]), 1.0, start=0, terminal=[3])
    return OfflineProblem(mdp, np.array([[0.5], [0.25], [0.25], [0]]), np.eye(4)[:, :3])


START, SAFE, GOOD, BAD, UNSEEN, MIDDLE = range(6)
FAMILIES = ((1 / 2, 1 / 4, 3 / 4), (1 / 4, 1 / 2, 1 / 2))
"""The hidden share of the middle states, their chance to reach GOOD, and the others' chance to reach UNSEEN."""


def hidden_share(
    family: int, middle: int, *, gamma: float = 0.9, hidden: Sequence[int] | None = None, coverage: float = 0.0
) -> OfflineProblem:
    """The instance of Foster, Krishnamurthy, Simchi-Levi and Xu (2022) that settles the conjecture, reconstructed.

    The class has two functions and concentrability is 16. At the start, action 0 is safe, and action 1 goes to one of
    the `hidden` middle states, by default the first ones. That is worse in family 0 and better in family 1, but the
    two give the same data until a middle state shows twice. `coverage` is the data's share at UNSEEN, normally none.
    """
    check_count("family", family, minimum=0, maximum=1)
    check_count("middle", middle, minimum=4, maximum=2**22)
    check_number("gamma", gamma, minimum=1e-3, maximum=1 - 1e-6)
    check_number("coverage", coverage, minimum=0, maximum=1)
    share, to_good, to_unseen = FAMILIES[family]
    is_hidden = np.isin(np.arange(middle), np.arange(share * middle) if hidden is None else hidden)
    if middle % 4 or is_hidden.sum() != share * middle:
        raise InputError(f"middle must be a multiple of 4, and hidden must name {share:.0%} of those states, from 0.")
    states = MIDDLE + middle
    centre = MIDDLE + np.arange(middle)
    ends = np.arange(SAFE, MIDDLE)
    onward = np.where(is_hidden, to_good, to_unseen)
    either_action = [
        (ends, ends, np.ones(4)),
        (centre, np.where(is_hidden, GOOD, UNSEEN), onward),
        (centre, BAD, 1 - onward),
    ]
    moves: list[Any] = [
        (2 * source + action, target, probability) for source, target, probability in either_action for action in (0, 1)
    ]
    moves += [(0, [SAFE], 1.0), (1, centre[is_hidden], 1 / is_hidden.sum())]
    pairs, targets, probabilities = map(
        np.concatenate, zip(*(np.broadcast_arrays(*move) for move in moves), strict=True)
    )

    def paid(good: float, unseen: float) -> Floats:
        return np.outer(np.pad([0, 3 * gamma / 8, 1, 0, good / unseen], (0, middle)), [1, 1])

    tables = np.array([paid(*each[1:]) for each in FAMILIES])
    for table, (_, good, _) in zip(tables, FAMILIES, strict=True):
        table[START] = gamma * np.array([3 * gamma / 8, gamma * good])
        table[MIDDLE:] = gamma * good
    transitions = sparse.csr_array((probabilities, (pairs, targets)), shape=(2 * states, states))
    weights = (1 - coverage) * np.append([1 / 8] * 4 + [0], np.full(middle, 1 / (2 * middle)))
    weights[UNSEEN] = coverage
    mdp = FiniteMDP(transitions, paid(to_good, to_unseen), gamma, start=START)
    return OfflineProblem(mdp, np.outer(weights, [0.5, 0.5]), functions=Finite(tables / (1 - gamma)))
