"""Random offline problems, for the claims that are about every problem."""

import numpy as np

from bellfit.base.checks import check_count
from bellfit.instances.linear_evaluation import chain_problem
from bellfit.instances.offline import OfflineProblem
from bellfit.mdp.finite import FiniteMDP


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
    rng: np.random.Generator, gamma: float, *, on_policy: bool, states: int = 5, dimension: int = 2
) -> OfflineProblem:
    """Return a random chain and features, with the rewards on which LSTD does worst against the best fit."""
    check_count("states", states, minimum=2, maximum=2048)
    check_count("dimension", dimension, maximum=states - 1)
    chain = 0.99 * rng.dirichlet(np.full(states, 0.2), states) + 0.01 / states
    features = rng.normal(size=(states, dimension))
    mu = rng.dirichlet(np.full(states, 2.0))
    if on_policy:
        mu[:] = np.linalg.solve(np.eye(states) - chain.T + 1, np.ones(states))
    # LSTD takes v to an oblique projection of v. The worst v is the one that this map moves the most.
    to_rewards = np.eye(states) - gamma * chain
    root = np.sqrt(mu)
    moments = (features.T * mu) @ to_rewards
    moved = np.eye(states) - features @ np.linalg.solve(moments @ features, moments)
    worst = np.linalg.svd(root[:, None] * moved / root)[2][0] / root
    return chain_problem(chain, to_rewards @ worst, mu, features, gamma)
