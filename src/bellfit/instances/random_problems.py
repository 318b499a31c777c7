"""Random offline problems, for the claims that are about every problem."""

import numpy as np

from bellfit.base.arrays import Ints
from bellfit.base.checks import check_count
from bellfit.instances.linear_evaluation import chain_problem
from bellfit.instances.offline import OfflineProblem
from bellfit.mdp.finite import FiniteMDP

CHAIN_ROWS = 500


def random_problem(
    width: int, rng: np.random.Generator, *, layers: int | None = None, successors: int = 3, gamma: float = 0.9
) -> OfflineProblem:
    """Return a model with two actions, Bernoulli rewards and uniform data. A pair has equally likely successors.

    It has `width` states and no end, or else that many states in each of its `layers`, and then a last state that ends.
    """
    check_count("the number of states", live := width * (layers or 1), maximum=2048)
    check_count("successors", successors, maximum=1000)
    states = live + (layers is not None)
    following = rng.integers(width, size=(states, 2, successors))
    if layers is not None:
        following = np.minimum(following + (np.arange(states) // width + 1)[:, None, None] * width, live)
    moves = np.zeros((states, 2, states))
    np.add.at(moves, (np.arange(states)[:, None, None], np.arange(2)[:, None], following), 1 / successors)
    is_live = np.arange(states) < live
    is_first = np.arange(states) < width
    mdp = FiniteMDP(moves, rng.uniform(0.1, 0.9, (states, 2)), gamma, start=is_first / width, terminal=~is_live)
    return OfflineProblem(mdp, np.outer(is_live, [0.5, 0.5]) / live, bernoulli=True)


def worst_rewards(
    rng: np.random.Generator,
    gamma: float,
    *,
    on_policy: bool,
    sup_norm: bool = False,
    states: int = 5,
    dimension: int = 2,
) -> OfflineProblem:
    """Return a random chain and features, with the rewards on which LSTD does worst against the best fit.

    The probability of each row is a multiple of 1 / CHAIN_ROWS, so `log(CHAIN_ROWS, seed=None)` is as infinite data.
    """
    check_count("states", states, minimum=2, maximum=20)
    check_count("dimension", dimension, maximum=states - 1)
    counts = _transition_counts(rng, states, on_policy=on_policy)
    chain = counts / counts.sum(axis=1, keepdims=True)
    mu = counts.sum(axis=1) / CHAIN_ROWS
    features = rng.normal(size=(states, dimension))
    # LSTD takes v to an oblique projection of v. The worst v is the one that this map moves the most.
    to_rewards = np.eye(states) - gamma * chain
    moments = (features.T * mu) @ to_rewards
    moved = np.eye(states) - features @ np.linalg.solve(moments @ features, moments)
    if sup_norm:
        worst = np.sign(moved[np.abs(moved).sum(axis=1).argmax()])
    else:
        root = np.sqrt(mu)
        worst = np.linalg.svd(root[:, None] * moved / root)[2][0] / root
    # A linear part changes neither error. It keeps the estimate within the range of the returns, which `lstd` demands.
    linear = features @ rng.normal(size=dimension)
    values = linear / np.abs(linear).max() + 0.01 * worst / np.abs(moved @ worst).max()
    return chain_problem(chain, to_rewards @ values, mu, features, gamma)


def _transition_counts(rng: np.random.Generator, states: int, *, on_policy: bool) -> Ints:
    """Count CHAIN_ROWS moves of a random chain, each possible one at least once."""
    chain = rng.dirichlet(np.full(states, 0.2), states)
    counts = np.ones((states, states), np.int64)
    drawn = CHAIN_ROWS - states**2
    if not on_policy:
        joint = rng.dirichlet(np.full(states, 2.0))[:, None] * chain
        return counts + rng.multinomial(drawn, joint.ravel()).reshape(joint.shape)
    # A closed walk leaves each state as often as it enters, so its frequencies are exactly stationary.
    walk = [0]
    for thresholds in rng.random(drawn - 1)[:, None, None] > chain.cumsum(axis=1)[:, :-1]:
        walk.append(int(thresholds[walk[-1]].sum()))
    moves = states * np.array(walk) + np.roll(walk, -1)
    return counts + np.bincount(moves, minlength=states**2).reshape(counts.shape)
