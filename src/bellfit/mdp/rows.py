"""A model as the kernels see it: one row a state-action pair.

Indices are unsigned, which spares Numba a test for negative ones. A dense matrix has no `indices`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import in_threads, kernel, thread_count
from bellfit.mdp.stage import Matrix, Stage

UNIT_ROUNDOFF = 2.0**-53
# A job reads about this many probabilities: enough to be worth a thread, and few enough for Ctrl-C.
JOB_ENTRIES = 150_000
MAX_JOB_ENTRIES = 20_000_000
# A dense matrix with a smaller share of nonzero entries is solved as a sparse one.
SPARSE_SHARE = 0.15
# A state's reach is of use with at least this many entries for each state within it.
REACH_DENSITY = 4


def _unsigned(indices: Ints) -> Ints:
    return np.ascontiguousarray(indices, np.int32).view(np.uint32)


def stored(matrix: Matrix) -> tuple[Ints, Floats]:
    """Return where each row begins, and the entries."""
    if isinstance(matrix, np.ndarray):
        return np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.uint32), matrix.reshape(-1)
    return _unsigned(matrix.indptr), np.ascontiguousarray(matrix.data)


def raw(matrix: Matrix) -> tuple[Ints, Ints, Floats]:
    """Return the `indptr`, `indices` and `data` that the kernels take."""
    indptr, data = stored(matrix)
    return indptr, np.empty(0, np.uint32) if isinstance(matrix, np.ndarray) else _unsigned(matrix.indices), data


def jobs(count: int, entries: int) -> list[tuple[int, int]]:
    """Cut a range into one job a thread, or more where those would be long. No result depends on the cuts."""
    if entries < 2 * JOB_ENTRIES:
        return [(0, count)]
    parts = max(min(thread_count(), entries // JOB_ENTRIES), entries // MAX_JOB_ENTRIES)
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def extremes(loop: Callable[..., Any], arguments: tuple[Any, ...], parts: Sequence[tuple[Any, ...]]) -> Any:
    """Run a kernel on each part. Return the least of its first results, and the largest of each of the others."""
    if len(parts) == 1:
        return loop(*arguments, *parts[0])
    lows, *highs = zip(*in_threads(lambda part: loop(*arguments, *part), parts), strict=True)
    return min(lows), *map(max, highs)


@dataclass(frozen=True, eq=False)
class Rows:
    """State s owns the rows `first[s]:first[s + 1]`. A policy is the row of each state."""

    first: Ints
    rewards: Floats  # -inf for an unavailable action
    matrix: Matrix
    gamma: float
    width: int  # the most nonzero entries in a row
    sum_error: float  # no row sums to more than 1 + this, and unless gamma is 1 none to less than 1 - this
    squared_norm: float = 1.0  # at least that of any available row

    @classmethod
    def of(cls, stage: Stage, gamma: float) -> "Rows":
        matrix, census = stage.given, stage.census
        if isinstance(matrix, np.ndarray) and matrix.size > 10**5 and census.nonzeros < SPARSE_SHARE * matrix.size:
            matrix = _compressed(matrix, census.nonzeros)
        complete = np.count_nonzero(stage.allowed) == stage.allowed.size
        rewards = stage.rewards if complete else np.where(stage.allowed, stage.rewards, -np.inf)
        first = np.arange(0, rewards.size + 1, rewards.shape[1], dtype=np.uint32)
        sum_error = census.sum_error + census.width * UNIT_ROUNDOFF
        return cls(first, rewards.reshape(-1), matrix, gamma, census.width, sum_error, census.squared_norm)

    @property
    def states(self) -> int:
        return len(self.first) - 1

    @property
    def dense(self) -> bool:
        return isinstance(self.matrix, np.ndarray)

    @cached_property
    def arrays(self) -> tuple[Ints, Ints, Floats]:
        return raw(self.matrix)

    @cached_property
    def owner(self) -> Ints:
        return np.repeat(np.arange(self.states, dtype=np.uint32), np.diff(self.first))

    @cached_property
    def going(self) -> Bools:
        """The rows that lead somewhere. In a shortest-path problem the others stop."""
        return np.diff(self.arrays[0]) > 0

    @cached_property
    def reach(self) -> Ints | None:
        """The first and one past the last successor of each state, in turn. None if those lie far apart."""
        indptr, indices, _ = self.arrays
        ranges, marks = np.empty((self.states, 2), np.int64), indptr[self.first]
        in_threads(lambda job: _find_ranges(marks, indices, ranges, *job), jobs(self.states, len(indices)))
        return ranges.ravel() if REACH_DENSITY * np.diff(ranges).sum() <= len(indices) else None

    def largest_expectation(self, values: Floats) -> float:
        """Bound E[values(s')] from above, for every row that sums to one.

        By Cauchy-Schwarz a row p lies within |p - uniform| |values - mean| of the mean. For rows that are spread over
        many states that is far below the largest value.
        """
        largest = float(values.max())
        if not self.dense or self.gamma == 1 or self.matrix.size < JOB_ENTRIES:
            return largest
        mean = float(values.mean())
        slack = 4 * (self.sum_error + self.states * UNIT_ROUNDOFF)
        radius = math.sqrt(max(self.squared_norm - 1 / self.states, 0.0) + slack)
        return min(largest, mean + radius * float(np.linalg.norm(values - mean)) + slack * float(np.abs(values).max()))

    def rounding(self, size: float) -> float:
        """Bound the floating-point error of one backup, where no value is larger than `size`."""
        return (self.width + 6) * UNIT_ROUNDOFF * size


def _compressed(matrix: Floats, nonzeros: int) -> Matrix:
    indptr, indices, data = np.zeros(len(matrix) + 1, np.int32), np.empty(nonzeros, np.int32), np.empty(nonzeros)
    _compress(matrix, indptr, indices, data)
    return sparse.csr_array((data, indices, indptr), shape=matrix.shape)


@kernel
def _compress(matrix: Floats, indptr: Ints, indices: Ints, data: Floats) -> None:
    filled = 0
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            if matrix[row, column] != 0:
                indices[filled], data[filled] = column, matrix[row, column]
                filled += 1
        indptr[row + 1] = filled


@kernel
def _find_ranges(marks: Ints, indices: Ints, ranges: Ints, start: int, stop: int) -> None:
    for state in range(start, stop):
        least = most = np.uint32(state)
        for entry in range(np.uint64(marks[state]), np.uint64(marks[state + 1])):
            least, most = min(least, indices[entry]), max(most, indices[entry])
        ranges[state, 0], ranges[state, 1] = least, most + 1
