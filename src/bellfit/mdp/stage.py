"""The dynamics of one step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats, Ints

Matrix = Any
"""A dense array or a SciPy CSR array."""


def scaled_rows(matrix: Matrix, factors: Floats | Bools) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return matrix * factors[:, None]
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The joint law of next state and reward. Those of pair `s * A + a` lie at `first[pair]:first[pair + 1]`."""

    first: Ints  # (states * actions + 1,)
    next_states: Ints
    probabilities: Floats
    rewards: Floats


@dataclass(frozen=True)
class Census:
    """What the check of the transitions counted, and the solver needs."""

    sum_error: float  # the most by which a row's computed sum misses 1
    width: int  # the most nonzero entries in an available action's row
    nonzeros: int
    squared_norm: float  # the largest of an available action's row


@dataclass(frozen=True, eq=False)
class Stage:
    """Checked dynamics. The rows and rewards of unavailable actions are zero; every other row sums to one."""

    given: Matrix  # `transitions`, except that the rows of unavailable actions may be anything harmless
    rewards: Floats  # (states, actions), the means
    allowed: Bools  # (states, actions)
    census: Census
    random_rewards: Outcomes | None = None  # None where the pair fixes the reward

    @cached_property
    def transitions(self) -> Matrix:
        """The (states * actions, states) matrix, with row s * A + a."""
        return self.given if self.allowed.all() else scaled_rows(self.given, self.allowed.reshape(-1))

    def expect(self, values: Floats) -> Floats:
        """Return E[values(s') | s, a]: (states, ...) becomes (states, actions, ...)."""
        flat = self.transitions @ values.reshape(len(values), -1)
        return np.asarray(flat).reshape(*self.rewards.shape, *values.shape[1:])

    def backup(self, next_values: Floats, gamma: float) -> Floats:
        """Return q = r + gamma * E[v(s')] as (states, actions), with -inf for unavailable actions."""
        return np.where(self.allowed, self.rewards + gamma * self.expect(next_values), -np.inf)

    def advance(self, mass: Floats) -> Floats:
        """Return the next state's distribution (states,), from one over (states, actions)."""
        return np.asarray(mass.ravel() @ self.transitions)

    def chain(self, probabilities: Floats) -> tuple[Matrix, Floats]:
        """Return the (states, states) chain and the (states,) rewards of a policy given as (states, actions)."""
        states, actions = self.rewards.shape
        pairs = np.flatnonzero(probabilities)
        mixing = sparse.csr_array(
            (probabilities.ravel()[pairs], (pairs // actions, pairs)), shape=(states, states * actions)
        )
        return mixing @ self.transitions, mixing @ self.rewards.ravel()

    def staying(self) -> Floats:
        """Return P(s | s, a) as (states, actions)."""
        actions = self.rewards.shape[1]
        return np.stack([self.transitions[action::actions].diagonal() for action in range(actions)], axis=1)

    def dense(self) -> Floats:
        """Return the transitions as (states, actions, states)."""
        matrix = self.transitions.toarray() if sparse.issparse(self.transitions) else self.transitions
        return matrix.reshape(*self.rewards.shape, -1)

    def outcomes(self) -> Outcomes:
        """Return what can follow each pair, for a simulator to draw from."""
        if self.random_rewards is not None:
            return self.random_rewards
        matrix = sparse.csr_array(self.transitions, copy=True)
        matrix.eliminate_zeros()
        rewards = np.repeat(self.rewards.ravel(), np.diff(matrix.indptr))
        return Outcomes(matrix.indptr, matrix.indices, matrix.data, rewards)
