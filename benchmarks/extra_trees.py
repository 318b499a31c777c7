"""The peer: fitted Q iteration and evaluation written around scikit-learn's ExtraTreesRegressor."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from bellfit.base.kernels import thread_count


class Peer:
    """One forest an action, which is faster than one forest with the action as a column, and no worse."""

    def __init__(self, log, gamma, iterations, chances=None, trees=30, min_leaf=5):
        here, there = log.states[log.point].astype(np.float32), log.states[log.next_point].astype(np.float32)
        own = [log.action == action for action in range(len(log.actions))]
        targets = log.reward
        for iteration in range(iterations):
            settings = {"min_samples_leaf": min_leaf, "n_jobs": thread_count(), "random_state": iteration}
            self.forests = [ExtraTreesRegressor(trees, **settings).fit(here[rows], targets[rows]) for rows in own]
            if iteration < iterations - 1:
                q = self.q(there)
                v = q.max(axis=1) if chances is None else (q * chances[log.next_point]).sum(axis=1)
                targets = log.reward + gamma * np.where(log.terminated, 0, v)

    def q(self, states):
        return np.column_stack([forest.predict(states) for forest in self.forests])
