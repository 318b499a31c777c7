"""The optimal values and policy of a finite MDP."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Ints
from bellfit.mdp.evaluation import Values, evaluate_policy
from bellfit.mdp.finite import FiniteMDP


@dataclass(frozen=True, eq=False)
class Solution(Values):
    """`.v`, `.q`, `.start_value` and `.error_bound` as in `Values`, with the best action in each state."""

    actions: Ints  # (S,) or (H, S): indices into mdp.actions


def solve(mdp: FiniteMDP, tol: float = 1e-6) -> Solution:
    """Return the optimal values within `tol`, and a policy that attains them."""
    if mdp.horizon is not None:
        v, actions = np.zeros((mdp.horizon + 1, mdp.n_states)), np.zeros((mdp.horizon, mdp.n_states), int)
        for step in reversed(range(mdp.horizon)):
            q = mdp.stage(step).backup(v[step + 1], mdp.gamma)
            v[step], actions[step] = q.max(axis=1), q.argmax(axis=1)
        return Solution(mdp, v[:-1], 0.0, actions)
    values = evaluate_policy(mdp, mdp.allowed / mdp.allowed.sum(axis=1, keepdims=True))
    actions = values.q.argmax(axis=1)
    while True:
        values = evaluate_policy(mdp, actions)
        gain = values.q.max(axis=1) - values.v
        better = gain > 1e-12 * (1 + np.abs(values.v).max())
        if not better.any():
            return Solution(mdp, values.v, values.error_bound + max(gain.max(), 0) / (1 - mdp.gamma or 1), actions)
        actions = np.where(better, values.q.argmax(axis=1), actions)
