"""Least-squares temporal differences (Bradtke and Barto, 1996) and policy iteration (Lagoudakis and Parr, 2003).

With phi(s, a) the state's features in action a's block, LSTD solves A theta = b for
A = sum phi (phi - gamma phi')' and b = sum phi r, where phi' is the policy's mean feature at the next state.
"""

import warnings
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bellfit.approx.linear import Linear, LinearFitter, LinearFunction, cross
from bellfit.approx.sample import Sample
from bellfit.approx.support import Support, eligible_actions
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import AccuracyWarning, LimitError
from bellfit.batch.attainable import attainable, discount
from bellfit.batch.bellman import Fit, check_attainable, evaluated_probabilities, support_of
from bellfit.batch.loop import maximising
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy

MOST_WEIGHTS = 20_000


def lstd(log: Log, policy: Any, features: Any, *, gamma: float | None = None, seed: int = 0) -> Fit:
    """Solve for a policy's linear fixed point at once. `features` is a `Linear` class, or what `Linear` takes."""
    problem = _Problem(log, features, gamma, seed)
    probabilities = evaluated_probabilities(log, problem.sample, problem.support, policy)
    return problem.fit(problem.solve(probabilities), probabilities, iterations=1, converged=True)


def lspi(log: Log, features: Any, *, gamma: float | None = None, iterations: int = 30, seed: int = 0) -> Fit:
    """Alternate LSTD and greedy improvement over the supported actions, from the logged behaviour, until it settles."""
    check_count("iterations", iterations)
    problem = _Problem(log, features, gamma, seed)
    counts = problem.support(problem.sample.states)
    improve = maximising(eligible_actions(counts, problem.sample.allowed))
    improved, done = counts / counts.sum(axis=1, keepdims=True), 0
    while done < iterations:
        probabilities, done = improved, done + 1
        theta = problem.solve(probabilities)
        improved = improve(problem.fitter.features @ theta)
        if settled := np.array_equal(improved, probabilities):
            break
    if not settled:
        moving = (improved != probabilities).any(axis=1).mean()
        warnings.warn(
            f"After {done} iterations the policy still changes in {moving:.2%} of states.", AccuracyWarning, 2
        )
    return problem.fit(theta, improved, iterations=done, converged=settled)


class _Problem:
    def __init__(self, log: Log, features: Any, gamma: float | None, seed: int) -> None:
        check_count("seed", seed, least=0)
        self.log, self.gamma, self.sample = log, discount(log, gamma), Sample.of(log)
        linear = features if isinstance(features, Linear) else Linear(features)
        self.feature_map = linear.feature_map(self.sample, np.random.default_rng(seed))
        self.fitter = LinearFitter(linear, self.sample, self.feature_map)
        self.support: Support = support_of(self.sample)
        if (weights := self.fitter.features.shape[1] * self.sample.actions) > MOST_WEIGHTS:
            raise LimitError(
                f"Features times actions make {weights:,} weights, above the limit of {MOST_WEIGHTS:,}. Use fewer "
                "features, or fqi and fqe, which never form the whole system."
            )

    def solve(self, probabilities: Floats) -> Floats:
        """Return theta (features, actions)."""
        sample, features = self.sample, self.fitter.features
        size, actions = features.shape[1], sample.actions
        flows, rewards = np.zeros((actions, size, actions, size)), np.zeros((actions, size))
        for action in range(actions):
            cells = np.flatnonzero(sample.action == action)
            own, successors = features[sample.state[cells]], sample.successors[cells]
            rewards[action] = own.T @ (sample.count[cells] * sample.reward[cells])
            for following in np.flatnonzero(probabilities.any(axis=0)):
                reached = successors @ sparse.diags_array(probabilities[:, following])
                reached.eliminate_zeros()
                used = np.flatnonzero(np.diff(reached.indptr))
                flows[action, :, following] = cross(own[used], sample.count[cells][used], reached[used] @ features)
        # Caution pulls every action's moments towards those of all actions, as in the fitter.
        flows += np.tensordot(self.fitter.pull, flows.sum(axis=0), 1)
        rewards += self.fitter.pull @ rewards.sum(axis=0)
        system = linalg.block_diag(*self.fitter.grams) - self.gamma * flows.reshape(actions * size, -1)
        scale = np.concatenate([gram.diagonal() for gram in self.fitter.grams])
        scale = 1 / np.sqrt(np.where(scale > 0, scale, 1))
        solution = linalg.lstsq(scale[:, None] * system * scale, scale * rewards.ravel(), 1e-13, lapack_driver="gelsy")[
            0
        ]
        return np.ascontiguousarray((scale * solution).reshape(actions, size).T)

    def fit(self, theta: Floats, probabilities: Floats, *, iterations: int, converged: bool) -> Fit:
        v = (probabilities * (self.fitter.features @ theta)).sum(axis=1)
        backed_up = (probabilities * self.fitter.fit(self.sample.targets(v, self.gamma))).sum(axis=1)
        start_value = float(self.sample.starts @ v)
        check_attainable(start_value, attainable(self.log, self.gamma))
        function = LinearFunction(self.feature_map, theta)
        policy = Policy(self.log.schema, function, self.support, chosen_on=np.sort(self.log.fingerprints))
        return Fit(policy, start_value, self.gamma, iterations, float(np.abs(backed_up - v).max()), converged)
