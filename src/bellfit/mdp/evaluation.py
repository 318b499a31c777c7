"""The exact value and occupancy of a policy.

A policy is an integer array of actions (S,), or probabilities (S, A). With a horizon it may have a leading step axis.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from bellfit.base.arrays import Floats
from bellfit.mdp.finite import FiniteMDP


@dataclass(frozen=True, eq=False)
class Values:
    """State values. With a horizon, `v` and `q` have a leading axis of H steps, and `v[0]` is the whole return."""

    mdp: FiniteMDP
    v: Floats  # (S,) or (H, S)
    error_bound: float  # proven: max |v - true value| is at most this

    @cached_property
    def q(self) -> Floats:
        """Action values (S, A) or (H, S, A), with -inf for unavailable actions."""
        if self.mdp.horizon is None:
            return self.mdp.stage().backup(self.v, self.mdp.gamma)
        following = [*self.v[1:], np.zeros(self.mdp.n_states)]
        return np.stack([self.mdp.stage(step).backup(v, self.mdp.gamma) for step, v in enumerate(following)])

    @property
    def start_value(self) -> float:
        """The expected return from the start distribution."""
        return float(self.mdp.start @ np.atleast_2d(self.v)[0])


def action_probabilities(mdp: FiniteMDP, policy: Any) -> Floats:
    """Return a policy as (steps, S, A), with one step where there is no horizon."""
    policy = np.asarray(policy)
    if policy.dtype.kind in "iu":
        policy = np.eye(mdp.n_actions)[policy]
    return np.broadcast_to(policy, (mdp.horizon or 1, mdp.n_states, mdp.n_actions))


def _system(mdp: FiniteMDP, probabilities: Floats) -> Any:
    chain, rewards = mdp.stage().chain(probabilities)
    chain = sparse.csr_array(chain)
    live = np.flatnonzero((mdp.gamma < 1) | (chain.diagonal() < 1) | (rewards != 0))
    return live, sparse.eye_array(len(live), format="csr") - mdp.gamma * chain[live][:, live], rewards[live]


def evaluate_policy(mdp: FiniteMDP, policy: Any) -> Values:
    """Return a policy's `.v`, `.q` and `.start_value`."""
    probabilities = action_probabilities(mdp, policy)
    if mdp.horizon is None:
        live, system, rewards = _system(mdp, probabilities[0])
        v = np.zeros(mdp.n_states)
        v[live] = spsolve(system, rewards)
        steps = spsolve(system, np.ones(len(live))).max()
        return Values(mdp, v, float(np.abs(system @ v[live] - rewards).max() * steps))
    v = np.zeros((mdp.horizon + 1, mdp.n_states))
    for step in reversed(range(mdp.horizon)):
        chain, rewards = mdp.stage(step).chain(probabilities[step])
        v[step] = rewards + mdp.gamma * (chain @ v[step + 1])
    return Values(mdp, v[:-1], 0.0)


def occupancy(mdp: FiniteMDP, policy: Any) -> Floats:
    """Return where a policy spends its time, from the start distribution.

    - Discounted: (S, A), the distribution (1 - gamma) * sum_t gamma^t P(s_t = s, a_t = a).
    - With a horizon: (H, S, A), the distribution of (s_h, a_h) at each step h.
    - Episodic: (S, A), the expected number of visits before the episode ends.
    """
    probabilities = action_probabilities(mdp, policy)
    if mdp.horizon is None:
        live, system, _ = _system(mdp, probabilities[0])
        visits = np.zeros(mdp.n_states)
        visits[live] = spsolve(system.T, mdp.start[live])
        return (1 - mdp.gamma or 1) * visits[:, None] * probabilities[0]
    masses, here = np.empty(probabilities.shape), mdp.start
    for step in range(mdp.horizon):
        masses[step] = here[:, None] * probabilities[step]
        here = mdp.stage(step).advance(masses[step])
    return masses
