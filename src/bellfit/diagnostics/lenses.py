"""Linear estimators of a policy's value, each of which says how much every row counts in its estimate.

A lens solves A theta = b for q, and A' beta = f0 for the weights w = phi . beta, where f0 is the mean start feature.
The estimate is then both the mean of v over the starts and sum(w * reward). The weights estimate the ratio of the
policy's discounted occupancy to the log's, and need no propensities.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, sparse

from bellfit.approx.linear import smoothed, target_moments
from bellfit.approx.radial import mixture_matrix
from bellfit.approx.sample import Sample
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import kernel
from bellfit.batch.level import Level

_DENSE_STATES = 1500
_BORROWED_ROWS = 0.05  # Where an action has no rows, its values follow their neighbours as if by this many.
_LEAK = 1e-9  # At discount 1 a loop that never ends then has a huge value, and not a singular system.


@dataclass(frozen=True, eq=False)
class View:
    """What a lens makes of one policy."""

    q: Floats  # (states, actions)
    weights: Floats  # (cells,) the weight of each row of the cell
    leverage: Floats  # (cells,) how much a row's own target moves its fitted value
    anywhere: Callable[[Sample], "View"] | None = None  # for a log in parts: the same fit at any part's sample


class Lens(Protocol):
    def view(self, probabilities: Floats, gamma: float) -> View:
        """`probabilities` is (states, actions). Where a row falls short of 1, the rest earns nothing more."""

    def occupancy(self, probabilities: Floats, gamma: float) -> Floats:
        """Return weights (cells,) that are never negative, from a fit that only averages."""


class TableLens:
    """The log's own model. An action never taken in a state gets the state's mean."""

    def __init__(self, sample: Sample, index: StateIndex) -> None:
        self._sample, self._places = sample, len(index)
        self._place = index.locate(sample.states)[0]
        self._counts = sample.totals(self._place, len(index), sample.count)
        self._slot = self._place[sample.state] * sample.actions + sample.action
        self._rows = self._counts.ravel()[self._slot]
        cells = np.arange(len(sample.count))
        self._means = sparse.csr_array(
            (sample.count / self._rows, (self._slot, cells)), (self._counts.size, len(cells))
        )

    def _shares(self, probabilities: Floats, gamma: float) -> tuple[sparse.csr_array, Bools]:
        """Return (states, cells): the policy, with its mass on holes moved to the state's logged actions.

        Also return the states that were trapped, where the same is done.
        """
        few_rows = 3 if gamma < 1 else 50  # At discount 1 episodes are meant to end, so a loop takes more to believe.
        freed = np.zeros(len(probabilities), bool)
        place, actions = self._place.copy(), self._sample.actions
        counts = self._counts[place]
        logged, mass = self._counts / self._counts.sum(axis=1, keepdims=True), probabilities.sum(axis=1, keepdims=True)
        chances = (
            probabilities * (counts > 0) + (probabilities * (counts == 0)).sum(axis=1, keepdims=True) * logged[place]
        )
        for attempt in range(4):
            state, action = np.nonzero(chances)
            links = (chances[state, action], (state, place[state] * actions + action))
            shares = sparse.csr_array(links, (len(chances), self._counts.size)) @ self._means
            trapped = self._trapped(shares, few_rows)
            if not trapped.any():
                break
            freed |= trapped
            if attempt:  # Its other actions did not free it either, so the commonest state stands in.
                place[trapped] = self._counts.sum(axis=1).argmax()
            chances[trapped] = mass[trapped] * logged[place[trapped]]
        return shares, freed

    def trapped(self, probabilities: Floats, gamma: float) -> Bools:
        return self._shares(probabilities, gamma)[1]

    def _trapped(self, shares: sparse.csr_array, few_rows: int) -> Bools:
        """Return the states of loops that a few rows close by chance, and that would hold the policy for ever."""
        from scipy.sparse.csgraph import connected_components

        chain = (shares @ self._sample.successors).tocoo()
        loops, loop = connected_components(chain, connection="strong")
        staying = np.bincount(loop[chain.row], chain.data * (loop[chain.row] == loop[chain.col]), loops)
        rows, states = np.bincount(loop, (shares > 0) @ self._sample.count), np.bincount(loop)
        return np.asarray(((staying > states - 1e-9) & (rows <= few_rows * states) & (states < len(loop) / 4))[loop])

    def view(self, probabilities: Floats, gamma: float) -> View:
        shares = self._shares(probabilities, gamma)[0]
        sample, gamma = self._sample, min(gamma, 1 - _LEAK)
        system = sparse.eye_array(len(sample.states)) - gamma * (shares @ sample.successors)
        v, visits = _solve_both_ways(system, shares @ sample.reward, sample.starts)
        q = (self._means @ sample.targets(v, gamma)).reshape(self._counts.shape)
        means = (q * self._counts).sum(axis=1, keepdims=True) / self._counts.sum(axis=1, keepdims=True)
        q = np.where(self._counts > 0, q, means)[self._place]
        return View(q, np.maximum(shares.T @ visits, 0) / sample.count, 1 / self._rows)

    def occupancy(self, probabilities: Floats, gamma: float) -> Floats:
        return self.view(probabilities, gamma).weights


def _solve_both_ways(system: sparse.csr_array, right: Floats, left: Floats) -> tuple[Floats, Floats]:
    if system.shape[0] <= _DENSE_STATES:
        return _factor_and_solve(system.toarray(), right, left)
    from scipy.sparse.linalg import gmres, spsolve

    def solve(matrix: sparse.csr_array, vector: Floats) -> Floats:
        # A chain that mixes fast suits GMRES. One that mixes slowly has few links across it, and factors cheaply.
        solution, failed = gmres(matrix, vector, rtol=1e-10, restart=50, maxiter=8)
        return np.asarray(spsolve(matrix.tocsc(), vector) if failed else solution)

    return solve(system, right), solve(system.T, left)


def _factor_and_solve(system: Floats, right: Floats, left: Floats) -> tuple[Floats, Floats]:
    with warnings.catch_warnings(action="ignore", category=linalg.LinAlgWarning):  # Callers judge the solution.
        factors = linalg.lu_factor(system.T, overwrite_a=True, check_finite=False)
    return linalg.lu_solve(factors, right, 1, check_finite=False), linalg.lu_solve(factors, left, check_finite=False)


@kernel
def _add_products(
    index: Ints, weight: Floats, source: Ints, block: Ints, target: Ints, chances: Floats, amount: Floats, out: Floats
) -> None:
    """For each link, add amount * phi(source) x chances(target) x phi(target) to out[block], an outer product."""
    for link in range(len(source)):
        here, there = source[link], target[link]
        for action in range(chances.shape[1]):
            if chances[there, action] != 0:
                for i in range(index.shape[1]):
                    row = out[block[link], index[here, i], action]
                    scale = amount[link] * chances[there, action] * weight[here, i]
                    for j in range(index.shape[1]):
                        row[np.uint32(index[there, j])] += scale * weight[there, j]


@kernel
def _quadratic_forms(index: Ints, weight: Floats, state: Ints, block: Ints, matrices: Floats) -> Floats:
    forms = np.zeros(len(state))
    for cell in range(len(state)):
        here, total = state[cell], 0.0
        for i in range(index.shape[1]):
            row = matrices[block[cell], index[here, i]]
            for j in range(index.shape[1]):
                total += weight[here, i] * row[np.uint32(index[here, j])] * weight[here, j]
        forms[cell] = total
    return forms


@dataclass(frozen=True, eq=False)
class Solution:
    theta: Floats  # (actions, features)
    beta: Floats
    inverses: Floats  # of each action's Gram matrix


@dataclass(frozen=True, eq=False)
class Moments:
    """The sums over rows that decide a local fit. Those of a log's parts add up to the log's."""

    local: int  # how many of the features are local
    grams: Floats  # (actions, features, features)
    flows: Floats  # (actions, features, actions, features)
    rewards: Floats  # (actions, features)
    starts: Floats
    taken: Bools  # (actions,) whether the policy ever takes each

    def __add__(self, other: "Moments") -> "Moments":
        names = ("grams", "flows", "rewards", "starts", "taken")
        return Moments(self.local, *(getattr(self, name) + getattr(other, name) for name in names))

    def _penalised(self, smoothing: float) -> Floats:
        size = self.grams.shape[1]
        local, trend = slice(self.local), np.arange(self.local, size)
        pooled = self.grams[:, local, local].sum(axis=0)
        roughness = (smoothed(pooled, 1) - pooled) * _BORROWED_ROWS * self.local / pooled.sum()
        grams = self.grams + 1e-9 * np.eye(size)
        for gram in grams:
            rows = gram[local, local].sum()
            gram[local, local] = smoothed(gram[local, local], smoothing) + roughness
            gram[trend, trend] += (1 + rows * smoothing**2) / (1 + 1e-9 - smoothing)
        return grams

    def solve(self, gamma: float, smoothing: float) -> Solution:
        (actions, size), right, left = self.rewards.shape, self.rewards, self.starts
        grams = self._penalised(smoothing)
        inverses = np.linalg.inv(grams)
        # Only the actions that the policy takes feed back, so the others follow by one more backup.
        flows, used = min(gamma, 1 - _LEAK) * self.flows, np.flatnonzero(self.taken)
        theta, beta = np.zeros((2, actions, size))
        if len(used) and flows.any():
            system = -flows[used][:, :, used]
            for place, action in enumerate(used):
                system[place, :, place] += grams[action]
            solutions = _factor_and_solve(system.reshape(len(used) * size, -1), right[used].ravel(), left[used].ravel())
            theta[used], beta[used] = (solution.reshape(-1, size) for solution in solutions)
        else:
            beta = (inverses @ left[:, :, None])[:, :, 0]
        theta = (inverses @ (right + np.tensordot(flows, theta, 2))[:, :, None])[:, :, 0]
        return Solution(theta, beta, inverses)


class LocalLens:
    """LSTD on local features that sum to 1, and a few global trends, with one block an action.

    Smoothing runs from plain LSTD at 0, which is nearly unbiased but can be unstable, to a local average at 1.
    """

    def __init__(self, sample: Sample, local: sparse.csr_array, trends: Floats, level: Level) -> None:
        self._sample, self.local, self._level = level.removed(sample), local.shape[1], level(sample.states)
        self._size, states = self.local + trends.shape[1], len(trends)
        trend_index = np.broadcast_to(np.arange(self.local, self._size, dtype=np.int32), trends.shape)
        self._index = np.hstack([local.indices.reshape(states, -1), trend_index], dtype=np.int32)
        self._weight = np.hstack([local.data.reshape(states, -1), trends])
        self._features = mixture_matrix(self._index, self._weight, self._size)
        self._latest: tuple[Floats, Moments] | None = None

    def _products(self, source: Ints, block: Ints, target: Ints, chances: Floats, amount: Floats) -> Floats:
        out = np.zeros((self._sample.actions, self._size, chances.shape[1], self._size))
        _add_products(self._index, self._weight, source, block, target, np.ascontiguousarray(chances), amount, out)
        return out

    @cached_property
    def _links(self) -> tuple[Ints, Ints, Floats]:
        links = self._sample.successors.tocoo()
        return links.row, links.col.astype(np.int64), links.data * self._sample.count[links.row]

    @cached_property
    def _grams(self) -> Floats:
        sample, ones = self._sample, np.ones((len(self._sample.states), 1))
        return self._products(sample.state, sample.action, sample.state, ones, sample.count)[:, :, 0]

    def moments(self, probabilities: Floats) -> Moments:
        if self._latest is None or self._latest[0] is not probabilities:
            sample, (cell, target, amount) = self._sample, self._links
            flows = self._products(sample.state[cell], sample.action[cell], target, probabilities, amount)
            rewards = target_moments(self._features, sample, sample.reward).T
            starts = (self._features.T @ (sample.starts[:, None] * probabilities)).T
            moments = Moments(self.local, self._grams, flows, rewards, starts, np.asarray(probabilities.any(axis=0)))
            self._latest = probabilities, moments
        return self._latest[1]

    def _weights(self, solution: Solution) -> Floats:
        return np.asarray((self._features @ solution.beta.T)[self._sample.state, self._sample.action])

    def through(self, solution: Solution) -> View:
        sample = self._sample
        leverage = _quadratic_forms(self._index, self._weight, sample.state, sample.action, solution.inverses)
        return View(self._features @ solution.theta.T + self._level[:, None], self._weights(solution), leverage)

    def view(self, probabilities: Floats, gamma: float, smoothing: float = 0.02) -> View:
        return self.through(self.moments(probabilities).solve(gamma, smoothing))

    def occupancy(self, probabilities: Floats, gamma: float) -> Floats:
        return np.maximum(self._weights(self.moments(probabilities).solve(gamma, 1.0)), 0)
