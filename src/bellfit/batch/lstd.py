"""Least-squares temporal differences (Bradtke and Barto, 1996) and policy iteration (Lagoudakis and Parr, 2003).

With phi(s, a) the state's features in action a's block, LSTD solves A theta = b for
A = sum phi (phi - gamma phi')' and b = sum phi r, where phi' is the policy's mean feature at the next state.
"""

import warnings
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bellfit.approx.features import FourierMap, PolynomialMap
from bellfit.approx.linear import LeastSquares, Linear, LinearFunction, Matrix, cross, gram_matrices, target_moments
from bellfit.approx.sample import Sample
from bellfit.approx.support import Support, eligible_actions
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count
from bellfit.base.errors import AccuracyWarning, LimitError
from bellfit.base.kernels import blocks, in_threads, kernel, repeatable
from bellfit.batch.bellman import Fit, Prepared, check_attainable, evaluated_probabilities, greedy_policy, support_of
from bellfit.batch.bounds import value_bounds
from bellfit.batch.loop import maximising
from bellfit.logs.log import Log

MAX_WEIGHTS = 20_000

_BLOCK = 4096  # cells whose features stay in the cache while they are sorted by action and multiplied
_TEAMS = 8  # Blocks are summed in this many fixed groups, so that the result does not depend on the threads.
_MAX_TEAM_WEIGHTS = 4000  # Each group holds a whole system, so a larger one is summed in one.


def lstd(log: Log, policy: Any, features: Any, *, gamma: float | None = None, seed: int = 0) -> Fit:
    """Solve for a policy's linear fixed point at once. `features` is a `Linear` class, or what `Linear` takes."""
    problem = _Problem(log, features, gamma, seed)
    probabilities = evaluated_probabilities(problem.log, problem.sample, problem.support, policy)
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
        improved = improve(problem.features @ theta)
        if settled := np.array_equal(improved, probabilities):
            break
    if not settled:
        moving = (improved != probabilities).any(axis=1).mean()
        warnings.warn(
            f"After {done} iterations the policy still changes in {moving:.2%} of states.", AccuracyWarning, 2
        )
    fit = problem.fit(theta, improved, iterations=done, converged=settled)
    if not problem.prepared.is_adjusted:
        return fit
    # The improvement saw the adjusting columns, and the policy does not.
    return replace(fit, start_value=lstd(log, fit.policy, features, gamma=gamma, seed=seed).start_value)


@kernel
def _gather(
    cells: Ints,
    state: Ints,
    count: Floats,
    links: tuple[Ints, Ints, Floats],
    by_action: Floats,
    features: Floats,
    out: Floats,
) -> int:
    """Write phi(s) to out[0] and count * E[chance(s') phi(s')] to out[1], for the cells where that is not 0."""
    starts, target, share = links
    rows = 0
    for cell in cells:
        own, ahead, is_used = out[0, rows], out[1, rows], False
        for link in range(starts[cell], starts[cell + 1]):
            weight = count[cell] * share[link] * by_action[target[link]]
            if weight != 0:
                there = features[target[link]]
                if not is_used:
                    ahead[:] = 0.0
                for j in range(len(there)):
                    ahead[j] += weight * there[j]
                is_used = True
        if is_used:
            here = features[state[cell]]
            for j in range(len(here)):
                own[j] = here[j]
            rows += 1
    return rows


def moments(sample: Sample, features: Matrix, probabilities: Floats) -> tuple[Floats, Floats]:
    """Return the sums of phi(s) phi(s)', (actions, k, k), and of phi(s) phi(s')', (actions, k, next actions, k)."""
    size, actions, taken = features.shape[1], sample.actions, np.flatnonzero(probabilities.any(axis=0))
    if sparse.issparse(features):
        flows = np.zeros((actions, size, actions, size))
        for action in range(actions):
            cells = np.flatnonzero(sample.action == action)
            own, successors = features[sample.state[cells]], sample.successors[cells]
            for following in taken:
                reached = successors @ sparse.diags_array(probabilities[:, following]) @ features
                flows[action, :, following] = cross(own, sample.count[cells], reached)
        return gram_matrices(features, sample), flows

    links = (
        sample.successors.indptr.astype(np.int64),
        sample.successors.indices.astype(np.int64),
        sample.successors.data,
    )
    by_action, every_block = np.ascontiguousarray(probabilities.T), blocks(len(sample.count), _BLOCK)
    is_weighted = bool((sample.count != 1).any())
    teams = _TEAMS if size * actions <= _MAX_TEAM_WEIGHTS else 1

    def team_sums(team: int) -> tuple[Floats, Floats]:
        grams, flows = np.zeros((actions, size, size)), np.zeros((actions, size, actions, size))
        pairs = np.empty((2, _BLOCK, size))
        for block in every_block[team::teams]:
            for action in range(actions):
                cells = block.start + np.flatnonzero(sample.action[block] == action)
                own = features.take(sample.state[cells], axis=0, out=pairs[0, : len(cells)], mode="clip")
                if is_weighted:
                    own *= np.sqrt(sample.count[cells, None])
                grams[action] += own.T @ own
                for following in taken:
                    rows = _gather(cells, sample.state, sample.count, links, by_action[following], features, pairs)
                    flows[action, :, following] += pairs[0, :rows].T @ pairs[1, :rows]
        return grams, flows

    with repeatable():
        totals = in_threads(team_sums, range(min(teams, len(every_block))))
    return reduce(add, (own[0] for own in totals)), reduce(add, (own[1] for own in totals))


class _Problem:
    def __init__(self, log: Log, features: Any, gamma: float | None, seed: int) -> None:
        check_count("seed", seed, minimum=0)
        self.prepared = Prepared.of(log, gamma)
        self.log = self.prepared.log
        self.gamma = self.prepared.row_gamma
        self._seed = seed
        self.sample = Sample.of(self.log)
        self.linear = features if isinstance(features, Linear) else Linear(features)
        self.feature_map = self.linear.feature_map(self.sample, np.random.default_rng(seed))
        states = self.sample.states
        first = self.feature_map(states[:1])
        if (weights := first.shape[1] * self.sample.actions) > MAX_WEIGHTS:
            raise LimitError(
                f"Features times actions make {weights:,} weights, above the limit of {MAX_WEIGHTS:,}. Use fewer "
                "features, or fqi and fqe, which never form the whole system."
            )
        self.support: Support = support_of(self.sample)
        if isinstance(self.feature_map, PolynomialMap | FourierMap):
            self.features = np.empty((len(states), first.shape[1]))
            with repeatable():
                in_threads(self._fill, blocks(len(states), max(64, 2**16 // first.shape[1])))
        else:
            self.features = self.feature_map(states)
            self.features = (
                self.features if sparse.issparse(first) else np.require(self.features, requirements=["C", "W"])
            )

    def _fill(self, rows: slice) -> None:
        self.features[rows] = self.feature_map(self.sample.states[rows])

    def solve(self, probabilities: Floats) -> Floats:
        """Return theta (features, actions)."""
        sample, size, actions = self.sample, self.features.shape[1], self.sample.actions
        grams, flows = moments(sample, self.features, probabilities)
        fitter = self._fitter = LeastSquares(self.linear, grams, sample.rows)
        rewards = target_moments(self.features, sample, sample.reward).T
        # Caution pulls every action's moments towards those of all actions, as in the fitter.
        flows += np.tensordot(fitter.pull, flows.sum(axis=0), 1)
        rewards += fitter.pull @ rewards.sum(axis=0)
        system = linalg.block_diag(*fitter.grams) - self.gamma * flows.reshape(actions * size, -1)
        scale = np.concatenate([gram.diagonal() for gram in fitter.grams])
        scale = 1 / np.sqrt(np.where(scale > 0, scale, 1))
        solution = linalg.lstsq(scale[:, None] * system * scale, scale * rewards.ravel(), 1e-13, lapack_driver="gelsy")[
            0
        ]
        return np.ascontiguousarray((scale * solution).reshape(actions, size).T)

    def fit(self, theta: Floats, probabilities: Floats, *, iterations: int, converged: bool) -> Fit:
        v = (probabilities * (self.features @ theta)).sum(axis=1)
        sums = target_moments(self.features, self.sample, self.sample.targets(v, self.gamma))
        backed_up = (probabilities * (self.features @ self._fitter.theta(sums))).sum(axis=1)
        start_value = float(self.sample.starts @ v)
        check_attainable(start_value, value_bounds(self.log.summary, self.gamma))
        function = LinearFunction(self.feature_map, theta)
        policy = greedy_policy(self.prepared, function, self.support, self.linear, self._seed)
        return Fit(policy, start_value, self.prepared.gamma, iterations, float(np.abs(backed_up - v).max()), converged)
