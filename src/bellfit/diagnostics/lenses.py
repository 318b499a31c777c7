"""Linear estimators of a policy's value, each of which says how much every row counts in its estimate.

A lens solves A theta = b for q, and A' beta = f0 for the weights w = phi . beta, where f0 is the mean start feature.
The estimate is then both the mean of v over the starts and sum(w * reward). The weights estimate the ratio of the
policy's discounted occupancy to the log's, and need no propensities.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, sparse

from bellfit.approx.linear import smoothed
from bellfit.approx.radial import mixture_matrix
from bellfit.approx.sample import Sample
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import kernel

_DENSE_STATES = 1500
_BORROWED_ROWS = 0.05  # Where an action has no rows, its values follow their neighbours as if by this many.
_LEAK = 1e-9  # At discount 1 a loop that never ends then has a huge value, and not a singular system.


@dataclass(frozen=True, eq=False)
class View:
    """What a lens makes of one policy."""

    q: Floats  # (states, actions)
    weights: Floats  # (cells,) the weight of each row of the cell
    leverage: Floats  # (cells,) how much a row's own target moves its fitted value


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


class LocalLens:
    """LSTD on local features that sum to 1, and a few global trends, with one block an action.

    Smoothing runs from plain LSTD at 0, which is nearly unbiased but can be unstable, to a local average at 1.
    """

    def __init__(self, sample: Sample, local: sparse.csr_array, trends: Floats) -> None:
        self._sample, self.local = sample, local.shape[1]
        self._size, states = self.local + trends.shape[1], len(trends)
        trend_index = np.broadcast_to(np.arange(self.local, self._size, dtype=np.int32), trends.shape)
        self._index = np.hstack([local.indices.reshape(states, -1), trend_index], dtype=np.int32)
        self._weight = np.hstack([local.data.reshape(states, -1), trends])
        self._features = mixture_matrix(self._index, self._weight, self._size)
        self._grams = self._products(sample.state, sample.action, sample.state, np.ones((states, 1)), sample.count)[
            :, :, 0
        ]
        self._flows: tuple[Floats, Floats] | None = None

    def _products(self, source: Ints, block: Ints, target: Ints, chances: Floats, amount: Floats) -> Floats:
        out = np.zeros((self._sample.actions, self._size, chances.shape[1], self._size))
        _add_products(self._index, self._weight, source, block, target, np.ascontiguousarray(chances), amount, out)
        return out

    @cached_property
    def _links(self) -> tuple[Ints, Ints, Floats]:
        links = self._sample.successors.tocoo()
        return links.row, links.col.astype(np.int64), links.data * self._sample.count[links.row]

    def _penalised(self, smoothing: float) -> Floats:
        local, trend = slice(self.local), np.arange(self.local, self._size)
        pooled = self._grams[:, local, local].sum(axis=0)
        roughness = (smoothed(pooled, 1) - pooled) * _BORROWED_ROWS * self.local / pooled.sum()
        grams = self._grams + 1e-9 * np.eye(self._size)
        for gram in grams:
            rows = gram[local, local].sum()
            gram[local, local] = smoothed(gram[local, local], smoothing) + roughness
            gram[trend, trend] += (1 + rows * smoothing**2) / (1 + 1e-9 - smoothing)
        return grams

    def _solve(self, probabilities: Floats, gamma: float, smoothing: float) -> tuple[Floats, Floats, Floats]:
        sample, size, grams = self._sample, self._size, self._penalised(smoothing)
        inverses = np.linalg.inv(grams)
        if self._flows is None or self._flows[0] is not probabilities:
            cell, target, amount = self._links
            self._flows = (
                probabilities,
                self._products(sample.state[cell], sample.action[cell], target, probabilities, amount),
            )
        rewards = np.zeros((len(sample.states), sample.actions))
        rewards[sample.state, sample.action] = sample.count * sample.reward
        right, left = (self._features.T @ rewards).T, (self._features.T @ (sample.starts[:, None] * probabilities)).T
        # Only the actions that the policy takes feed back, so the others follow by one more backup.
        flows, used = min(gamma, 1 - _LEAK) * self._flows[1], np.flatnonzero(probabilities.any(axis=0))
        theta, beta = np.zeros((2, sample.actions, size))
        if len(used) and flows.any():
            system = -flows[used][:, :, used]
            for place, action in enumerate(used):
                system[place, :, place] += grams[action]
            solutions = _factor_and_solve(system.reshape(len(used) * size, -1), right[used].ravel(), left[used].ravel())
            theta[used], beta[used] = (solution.reshape(-1, size) for solution in solutions)
        else:
            beta = (inverses @ left[:, :, None])[:, :, 0]
        theta = (inverses @ (right + np.tensordot(flows, theta, 2))[:, :, None])[:, :, 0]
        return self._features @ theta.T, (self._features @ beta.T)[sample.state, sample.action], inverses

    def view(self, probabilities: Floats, gamma: float, smoothing: float = 0.02) -> View:
        q, weights, inverses = self._solve(probabilities, gamma, smoothing)
        leverage = _quadratic_forms(self._index, self._weight, self._sample.state, self._sample.action, inverses)
        return View(q, weights, leverage)

    def occupancy(self, probabilities: Floats, gamma: float) -> Floats:
        return np.maximum(self._solve(probabilities, gamma, 1.0)[1], 0)
