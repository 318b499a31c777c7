"""Small chains on which linear off-policy evaluation goes wrong. Each has one action."""

import math
from typing import Any

import numpy as np

from bellfit.base.checks import check_number
from bellfit.base.errors import InputError
from bellfit.instances.offline import OfflineProblem
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.lstd import ApproximationFactor, approximation_factor

BAIRD_START = (1.0, 1, 1, 1, 1, 1, 10, 1)


def chain_problem(
    chain: Any, rewards: Any, mu: Any, features: Any, gamma: float, *, bernoulli: bool = False
) -> OfflineProblem:
    """Take a chain (S, S), rewards (S,), weights (S,) that are scaled to sum to 1, and features (S,) or (S, d)."""
    check_number("gamma", gamma, minimum=1e-3, maximum=1 - 1e-6)
    mu = np.array(mu, float) / np.sum(mu)
    mdp = FiniteMDP(np.array(chain, float)[:, None], np.array(rewards, float)[:, None], gamma, start=mu)
    return OfflineProblem(mdp, mu[:, None], np.array(features, float).reshape(len(mu), -1), bernoulli=bernoulli)


def lstd_factor(problem: OfflineProblem) -> ApproximationFactor:
    """Return what LSTD makes of infinite data from one of these problems."""
    mdp = problem.mdp
    return approximation_factor(mdp.transitions, mdp.rewards[:, 0], problem.mu[:, 0], problem.features, mdp.gamma)


def aliased_pair(x: float, y: float, gamma: float | None = None) -> tuple[OfflineProblem, OfflineProblem]:
    """Theorem 6.3, reconstructed: two problems with ||Pi P|| = x and sigma_min = y that look alike through features.

    The second is realizable, so a finite factor forces its answer. On the first that answer has the factor
    sqrt(1 + gamma^2 (x^2 - 1) / y^2). The discount must be at least 1 - y, which is its default.
    """
    if x != math.inf:
        check_number("x", x, minimum=1, maximum=1e6)
    check_number("y", y, minimum=1e-6, maximum=0.999)
    gamma = 1 - y if gamma is None else gamma
    if gamma < 1 - y - 1e-12:
        raise InputError(f"gamma is {gamma:g}, below 1 - y. There the theorem can be false. Give at least {1 - y:g}.")
    stay = min(1.0, (1 - y) / gamma)
    first = 1.0 if x == math.inf else (x**2 - 1) / (x**2 - 1 + stay**2)
    absorbed = (1 - stay) / 2
    chain = [[0, stay, 1 - stay], [0, stay, 1 - stay], [0, 0, 1]]
    mu = [(1 - absorbed) * first, (1 - absorbed) * (1 - first), absorbed]
    hard, realizable = (
        chain_problem(chain, r, mu, [1, 1, 0], gamma, bernoulli=True) for r in ([1, 0, 0], [first, first, 0])
    )
    return hard, realizable


def unseen_successor(reward: float, gamma: float = 0.5, *, coverage: float = 0.0) -> OfflineProblem:
    """Lemma 6.4, reconstructed: ||Pi P|| is infinite. State 0 leads to state 1, which loops and pays `reward`.

    `coverage` is the share of the data at state 1. The family has none, and rewards of 0 and 1.
    """
    return _two_states(reward, gamma, coverage, [1, 1])


def two_states(reward: float, gamma: float = 0.9, *, coverage: float = 0.0) -> OfflineProblem:
    """Amortila, Jiang and Xie (2020): `unseen_successor` with the features (gamma, 1), so that v is exactly linear."""
    return _two_states(reward, gamma, coverage, [gamma, 1])


def sup_norm_pair(y: float, gamma: float = 0.9, *, coverage: float = 0.0) -> tuple[OfflineProblem, OfflineProblem]:
    """The hard instance for the sup norm, reconstructed: `unseen_successor` with the features (p, 1), where LSTD's
    matrix is y = p (p - gamma).

    The first problem pays 0 and is realizable, so a finite factor forces the answer 0. On the second, which pays 1,
    that answer has the factor 1 + (1 + gamma) p / y. LSTD's upper bound is the same with 1 for p, and p > gamma.
    """
    check_number("gamma", gamma, minimum=1e-3, maximum=1 - 1e-6)
    check_number("y", y, minimum=1e-9, maximum=1 - gamma + 1e-12)
    features = [(gamma + math.sqrt(gamma**2 + 4 * y)) / 2, 1]
    return _two_states(0, gamma, coverage, features), _two_states(1, gamma, coverage, features)


def _two_states(reward: float, gamma: float, coverage: float, features: list[float]) -> OfflineProblem:
    check_number("reward", reward)
    check_number("coverage", coverage, minimum=0, maximum=1)
    return chain_problem([[0, 1], [0, 1]], [0, reward], [1 - coverage, coverage], features, gamma)


def singular_lstd(reward: float, gamma: float = 0.5, *, coverage: float = 0.0) -> OfflineProblem:
    """Lemma 6.5, reconstructed: ||Pi P|| is finite and v is linear, but LSTD's matrix is 0.

    Two unseen states absorb and pay `reward` and its negative, and the flows into them cancel. The family has rewards
    of -1, 0 and 1: with rewards in [0, 1] the lemma is false. `coverage` is the data's share at the unseen states.
    """
    check_number("reward", reward)
    check_number("gamma", gamma, minimum=1e-3, maximum=1)
    check_number("coverage", coverage, minimum=0, maximum=1)
    leak = gamma / (2 * (1 + gamma))
    chain = [[0, 0, 0, 1, 0], [1 - leak, 0, 0, 0, leak], [0, 0, 0, 1 / 4, 3 / 4], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    seen = np.array([1, 12 * (1 + gamma) / gamma**2, 8])
    mu = [*(1 - coverage) * seen / seen.sum(), coverage / 2, coverage / 2]
    return chain_problem(chain, [0, 0, 0, reward, -reward], mu, [gamma, gamma**2 / 2, -gamma / 2, 1, -1], gamma)


def baird(gamma: float = 0.99) -> OfflineProblem:
    """Baird's star (1995). Every value is 0 and the features span everything, yet above gamma = 15/17 TD diverges."""
    features = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]])
    return chain_problem(np.eye(7)[[6] * 7], np.zeros(7), np.ones(7), features, gamma)


def unlearnable_pair(gamma: float = 0.5) -> tuple[OfflineProblem, OfflineProblem]:
    """Sutton and Barto's pair, reconstructed: the same data through the features, and different Bellman errors.

    The second splits the first's state B, which pays 1 or -1, into two states with the same features.
    """
    check_number("gamma", gamma, minimum=1e-3, maximum=1 - 1e-6)
    paid = np.array([[[0.0, 0]], [[1, -1]]])  # by next state
    merged = FiniteMDP(np.array([[[0, 1]], [[0.5, 0.5]]]), paid, gamma)
    split = chain_problem(
        [[0, 0.5, 0.5], [1, 0, 0], [0, 0.5, 0.5]], [0, 1, -1], np.ones(3), np.eye(2)[[0, 1, 1]], gamma
    )
    return OfflineProblem(merged, np.array([[1 / 3], [2 / 3]]), np.eye(2)), split
