"""Solving (I - gamma P) x = b for the chain P of one policy, which is the costly step of policy iteration."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel
from bellfit.mdp.krylov import Krylov
from bellfit.mdp.rows import JOB_ENTRIES, Rows, extremes, jobs
from bellfit.mdp.sweeps import gather, push

# The series gives up once this many terms in a row have shrunk by less than this factor each.
SLOW_TERMS = 5
SLOW_RATE = 0.95
# Elimination within the band may take this many multiplications, or this many for each entry of the chain.
BAND_WORK = 3 * 10**6
BAND_WORK_PER_ENTRY = 100


class Chains:
    """Solves for one policy after another, in the same memory."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @cached_property
    def _space(self) -> tuple[Ints, Ints, Floats]:
        indptr, first = self.rows.arrays[0], self.rows.first
        entries = int(np.maximum.reduceat(indptr[1:] - indptr[:-1], first[:-1]).sum())
        return np.zeros(len(first), np.uint32), np.empty(entries, np.uint32), np.empty(entries)

    @cached_property
    def _krylov(self) -> Krylov:
        return Krylov(self.rows.states, len(self._space[2]))

    def _gathered(self, policy: Ints) -> tuple[Ints, Ints, Floats]:
        gather(policy, *self.rows.arrays, *self._space)
        return self._space

    def by_series(self, policy: Ints, b: Floats, spread: float, shrink: float) -> tuple[Floats, bool]:
        """Sum b + gamma P b + ... until a term's spread is `shrink` times that of b, and the rest as a constant.

        That takes few terms where the chain mixes fast, whatever the discount. Return whether it did. This uses up b.
        """
        rows, gamma = self.rows, self.rows.gamma
        if rows.dense or len(rows.arrays[2]) < JOB_ENTRIES:
            chosen, arrays = policy, rows.arrays
        else:  # Side by side, the rows stay in the cache.
            chosen, arrays = np.arange(rows.states, dtype=np.uint32), self._gathered(policy)
        parts = jobs(rows.states, rows.states * (rows.states if rows.dense else rows.width))
        series, term, out, spreads = b.copy(), b, np.empty_like(b), [spread]
        while True:
            low, high = extremes(push, (chosen, *arrays, gamma, term, out, series), parts)
            term, out = out, term
            spreads.append(high - low)
            done = spreads[-1] <= shrink * spread
            if done or (len(spreads) > SLOW_TERMS and spreads[-1] > SLOW_RATE**SLOW_TERMS * spreads[-1 - SLOW_TERMS]):
                series += gamma / (1 - gamma) * ((low + high) / 2 if done else low)
                return series, done

    def band(self, policy: Ints) -> tuple[Ints, Ints] | None:
        """Gather the chain. Return its outline if it lies so near the diagonal that elimination is cheap."""
        indptr, indices, _ = self._gathered(policy)
        lowest, offsets = np.empty(len(policy), np.int64), np.zeros(len(indptr), np.int64)
        allowance = max(BAND_WORK, BAND_WORK_PER_ENTRY * int(indptr[-1]))
        return (lowest, offsets) if _measure_band(indptr, indices, lowest, offsets, allowance) else None

    def solve(self, policy: Ints, b: Floats, shrink: float) -> Floats:
        """Return x exactly where that is cheap, else with the residual shrunk. A singular system gives NaN or inf."""
        rows, chain = self.rows, self._space
        if band := self.band(policy):
            x = b.copy()
            _eliminate(*chain, rows.gamma, *band, np.empty(band[1][-1]), np.zeros(rows.states), x)
            return x
        found = self._krylov.solve(chain, rows.gamma, b, shrink)
        return self._by_sparse_elimination(policy, b) if found is None else found

    def _by_sparse_elimination(self, policy: Ints, b: Floats) -> Floats:
        from scipy.sparse.linalg import splu

        system = sparse.eye_array(len(b), format="csr") - self.rows.gamma * sparse.csr_array(self.rows.matrix[policy])
        try:
            return splu(system.T).solve(b, "T")
        except RuntimeError:
            return np.full_like(b, np.nan)


@kernel
def _measure_band(indptr: Ints, indices: Ints, lowest: Ints, offsets: Ints, allowance: int) -> bool:
    """Find each row's first column, and where its part right of the diagonal will lie. Say if the work is allowed."""
    highest = 0
    for state in range(len(lowest)):
        least, highest = state, max(highest, state)
        for entry in range(np.uint64(indptr[state]), np.uint64(indptr[state + 1])):
            least, highest = min(least, int(indices[entry])), max(highest, int(indices[entry]))
        lowest[state], offsets[state + 1] = least, offsets[state] + highest - state
        allowance -= offsets[state] - offsets[least] + 4 * (state - least) + 8 * (highest - state)
        if allowance < 0:
            return False
    return True


@kernel
def _eliminate(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    gamma: float,
    lowest: Ints,
    offsets: Ints,
    upper: Floats,
    row: Floats,
    x: Floats,
) -> None:
    """Gaussian elimination, one row at a time. The matrix is diagonally dominant, so it needs no pivoting."""
    for state in range(len(x)):
        row[state], total = 1.0, x[state]
        for entry in range(np.uint64(indptr[state]), np.uint64(indptr[state + 1])):
            row[indices[entry]] -= gamma * data[entry]
        for earlier in range(np.uint64(lowest[state]), np.uint64(state)):
            right, factor = earlier + np.uint64(1), row[earlier]
            row[earlier], total, begin = 0.0, total - factor * x[earlier], np.uint64(offsets[earlier])
            for step in range(np.uint64(offsets[right]) - begin):
                row[right + step] -= factor * upper[begin + step]
        scale = 1 / row[state]
        row[state], x[state] = 0.0, total * scale
        for column in range(offsets[state + 1] - offsets[state]):
            upper[offsets[state] + column], row[state + 1 + column] = row[state + 1 + column] * scale, 0.0
    for state in range(len(x) - 1, -1, -1):
        for column in range(offsets[state + 1] - offsets[state]):
            x[state] -= upper[offsets[state] + column] * x[state + 1 + column]
