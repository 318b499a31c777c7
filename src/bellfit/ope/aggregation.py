"""State aggregation: the log's own model, with the states of one place counted as one."""

import warnings

import numpy as np
from scipy import linalg, sparse

from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats, Ints

LEAK = 1e-9  # At discount 1 a loop that never ends then has a huge value, and not a singular system.
_DENSE_SIZE = 1500
_SWEEPS = 400
_MAX_STEPS = 2000  # of a horizon that is followed step by step
_TOLERANCE = 1e-10
_MAX_FILL = 20  # times the entries of the matrix


class AggregatedChain:
    """An action that a place lacks gets the mix of the place's logged actions.

    A place may hold several steps, and so lead back to itself for ever. A `horizon` then ends the chain.
    """

    is_table = False

    def __init__(self, sample: Sample, place: Ints, gamma: float, horizon: int | None = None) -> None:
        self.sample = sample
        self._horizon = horizon
        self.gamma = min(gamma, 1 - LEAK)
        self.place = place  # of each state
        self.counts = sample.totals(place, int(place.max()) + 1, sample.count)
        slot = place[sample.state] * sample.actions + sample.action
        self.slot_rows = self.counts.ravel()[slot]  # a cell each
        cells = np.arange(len(slot))
        self.means = sparse.csr_array((sample.count / self.slot_rows, (slot, cells)), (self.counts.size, len(cells)))
        self.logged_mix = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1e-300)

    def feasible(self, probabilities: Floats) -> Floats:
        is_logged = self.counts[self.place] > 0
        stray = (probabilities * ~is_logged).sum(axis=1, keepdims=True)
        return np.asarray(probabilities * is_logged + stray * self.logged_mix[self.place])

    def to_slots(self, probabilities: Floats, place: Ints) -> sparse.csr_array:
        """Return (states, places * actions)."""
        state, action = np.nonzero(probabilities)
        slot = place[state] * self.sample.actions + action
        return sparse.csr_array((probabilities[state, action], (state, slot)), (len(place), self.counts.size))

    def visits(self, probabilities: Floats) -> Floats:
        sample = self.sample
        if not sample.successors.nnz:
            return np.zeros(len(sample.count))  # No visit leads to another.
        choices = self.to_slots(self.feasible(probabilities), self.place)
        moves = self.gamma * (self.means @ (sample.successors @ choices)).T
        slot_visits = starts = choices.T @ sample.starts
        if self._horizon is None or self._horizon > _MAX_STEPS:
            slot_visits = solve_sparse(sparse.eye_array(self.counts.size) - moves, starts)
        else:
            for _ in range(self._horizon - 1):
                slot_visits = starts + moves @ slot_visits
        return np.asarray(self.means.T @ np.maximum(slot_visits, 0))

    def trapped(self, probabilities: Floats) -> Bools:
        return np.zeros(len(self.place), bool)


def solve_sparse(matrix: sparse.csr_array, vector: Floats) -> Floats:
    """Solve (I - gamma P) x = vector, or its transpose, in bounded time and memory."""
    if len(vector) <= _DENSE_SIZE:
        with warnings.catch_warnings(action="ignore", category=linalg.LinAlgWarning):  # Callers judge the solution.
            return np.asarray(linalg.lu_solve(linalg.lu_factor(matrix.toarray(), check_finite=False), vector))
    from scipy.sparse.linalg import LinearOperator, gmres, spilu

    # Sweeps settle a chain with a horizon, or with a strong discount.
    solution = vector.copy()
    for _ in range(_SWEEPS):
        residual = vector - matrix @ solution
        solution += residual
        if np.abs(residual).max() <= _TOLERANCE * np.abs(vector).max():
            return solution
    # A chain that mixes fast suits GMRES. One that mixes slowly has few links across it, and factors with little fill.
    solution, failed = gmres(matrix, vector, solution, rtol=_TOLERANCE, restart=50, maxiter=8)
    if failed:
        factors = spilu(
            matrix.tocsc(), drop_tol=1e-12, fill_factor=_MAX_FILL, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0
        )
        inverse = LinearOperator(matrix.shape, factors.solve)
        solution = gmres(matrix, vector, solution, rtol=_TOLERANCE, restart=50, maxiter=8, M=inverse)[0]
    return np.asarray(solution)
