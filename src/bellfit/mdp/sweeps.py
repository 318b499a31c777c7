"""The compiled loops over a model's rows. They are bound by memory, so they read few rows and ask for them early."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import kernel

ONE = np.uint64(1)
# How many rows ahead to ask for memory, and how many states share one list of rows to read.
AHEAD = np.uint64(16)
BATCH = 512
# In entries: a cache line, and a page of memory.
LINE = np.uint64(8)
PAGE = np.uint64(512)


def _prefetch_hint(_: Any, array: Any, index: Any) -> Any:
    """Start loading array[index] into the cache. Any index is safe, since nothing is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # To read, to keep, and data.

    return types.void(array, types.uint64), generate


_prefetch: Any = intrinsic(_prefetch_hint)


@kernel
def scan(indptr: Ints, data: Floats, allowed: Bools, start: int, stop: int) -> tuple[float, int, int, int, float]:
    """Return the largest miss of a row's sum, the count of flaws, the widest row, the nonzeros and the largest squared
    norm of a row."""
    worst = 0.0
    flaws = width = nonzeros = 0
    squared_norm = 0.0
    for row in range(np.uint64(start), np.uint64(stop)):
        begin = np.uint64(indptr[row])
        end = np.uint64(indptr[row + ONE])
        if end - begin <= PAGE:  # Within a longer row the processor foresees the reads by itself.
            for entry in range(begin + LINE, end, LINE):
                _prefetch(data, np.uint64(entry) + PAGE + PAGE)
        total = squares = 0.0
        filled = 0
        for entry in range(begin, end):
            total += data[entry]
            squares += data[entry] * data[entry]
            filled += data[entry] != 0
            flaws += not data[entry] >= 0
        if allowed[row]:
            worst = max(worst, abs(total - 1))
            width = max(width, filled)
            squared_norm = max(squared_norm, squares)
        flaws += total > 2
        nonzeros += filled
    return worst, flaws, width, nonzeros, squared_norm


@kernel
def _expect(rows: Ints, count: Any, indptr: Ints, indices: Ints, data: Floats, v: Floats, out: Floats) -> None:
    """Write E[v(s')] for the first `count` of the listed rows."""
    for place in range(np.uint64(count)):
        row = np.uint64(rows[place])
        total, begin = 0.0, np.uint64(indptr[row])
        if len(indices) == len(data):
            if place + AHEAD + AHEAD < np.uint64(count):
                _prefetch(indptr, rows[place + AHEAD + AHEAD])
            if place + AHEAD < np.uint64(count):
                soon = indptr[rows[place + AHEAD]]
                _prefetch(indices, soon)
                _prefetch(data, soon)
                _prefetch(data, soon + np.uint64(7))
            for entry in range(begin, np.uint64(indptr[row + ONE])):
                total += data[entry] * v[indices[entry]]
        else:
            for column in range(np.uint64(len(v))):
                total += data[begin + column] * v[column]
        out[place] = total


@kernel
def improve(
    first: Ints,
    rewards: Floats,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    gamma: float,
    v: Floats,
    ceilings: Floats,
    drift: float,
    drifts: Floats | None,
    policy: Ints,
    out: Floats,
    listed: Ints,
    owners: Ints,
    expected: Floats,
    start: int,
    stop: int,
) -> tuple[float, float, float]:
    """Write the backup of v to `out`, and its greedy rows to `policy`. Return min and max of out - v, and max |out|.

    `ceilings[row] + drift` is at least the row's q, so most rows lose to the policy's own without being read. With
    `drifts`, which is compiled apart, each state has its own. The three lists are scratch space for a batch's rows.
    """
    low, high, size = np.inf, -np.inf, 0.0
    for begin in range(start, stop, BATCH):
        states = range(np.uint64(begin), np.uint64(min(begin + BATCH, stop)))
        _expect(policy[begin:], min(BATCH, stop - begin), indptr, indices, data, v, expected)
        count = np.uint64(0)
        for state in states:
            held = policy[state]
            if drifts is not None:
                drift = drifts[state]
            out[state] = best = rewards[held] + gamma * expected[state - np.uint64(begin)]
            ceilings[held] = -np.inf
            for row in range(np.uint64(first[state]), np.uint64(first[state + ONE])):
                listed[count], owners[count] = row, state
                count += np.uint64(ceilings[row] + drift >= best)
            ceilings[held] = best - drift
        _expect(listed, np.int64(count), indptr, indices, data, v, expected)
        for place in range(count):
            row, owner = listed[place], owners[place]
            q, best, held = rewards[row] + gamma * expected[place], out[owner], policy[owner]
            ceilings[row] = q - (drift if drifts is None else drifts[owner])
            wins = (q > best) | ((q == best) & (row < held))
            out[owner], policy[owner] = max(q, best), held + wins * (row - held)
        for state in states:
            change = out[state] - v[state]
            low, high, size = min(low, change), max(high, change), max(size, abs(out[state]))
    return low, high, size


@kernel
def best_rows(first: Ints, scores: Floats, policy: Ints) -> None:
    for state in range(len(policy)):
        chosen: Any = np.uint64(first[state])
        best = -np.inf
        for row in range(np.uint64(first[state]), np.uint64(first[state + 1])):
            chosen, best = row if scores[row] > best else chosen, max(best, scores[row])
        policy[state] = chosen


@kernel
def gather(
    policy: Ints, indptr: Ints, indices: Ints, data: Floats, marks: Ints, columns: Ints, weights: Floats
) -> None:
    """Copy the nonzero entries of the policy's rows side by side."""
    filled, count = np.uint64(0), np.uint64(len(policy))
    for state in range(count):
        if state + AHEAD + AHEAD < count:
            _prefetch(indptr, policy[state + AHEAD + AHEAD])
            soon = indptr[policy[state + AHEAD]]
            _prefetch(indices, soon)
            _prefetch(data, soon)
            _prefetch(data, soon + np.uint64(7))
        row = np.uint64(policy[state])
        begin = np.uint64(indptr[row])
        for entry in range(begin, np.uint64(indptr[row + ONE])):
            columns[filled], weights[filled] = (
                indices[entry] if len(indices) == len(data) else entry - begin,
                data[entry],
            )
            filled += np.uint64(data[entry] != 0)
        marks[state + ONE] = filled


@kernel
def push(
    rows: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    gamma: float,
    term: Floats,
    out: Floats,
    series: Floats,
    start: int,
    stop: int,
) -> tuple[float, float]:
    """Write gamma * P term to `out`, add it to `series`, and return its least and largest entry."""
    low, high = np.inf, -np.inf
    _expect(rows[start:], stop - start, indptr, indices, data, term, out[start:])
    for state in range(np.uint64(start), np.uint64(stop)):
        out[state] *= gamma
        series[state] += out[state]
        low, high = min(low, out[state]), max(high, out[state])
    return low, high


@kernel
def sweep_in_place(
    first: Ints, rewards: Floats, indptr: Ints, indices: Ints, data: Floats, gamma: float, order: Ints, v: Floats
) -> None:
    """Back up each state in turn from the newest values (Gauss-Seidel), with self-loops summed in closed form."""
    for place in range(np.uint64(len(order))):
        if place + AHEAD < np.uint64(len(order)):
            _prefetch(first, order[place + AHEAD])
            later = first[order[place + np.uint64(10)]]
            _prefetch(indptr, later)
            _prefetch(rewards, later)
            soon = np.uint64(indptr[first[order[place + np.uint64(5)]]])
            _prefetch(indices, soon)
            _prefetch(indices, soon + np.uint64(15))
            _prefetch(data, soon)
            _prefetch(data, soon + np.uint64(8))
            _prefetch(data, soon + np.uint64(15))
        state, best = order[place], -np.inf
        for row in range(np.uint64(first[state]), np.uint64(first[np.uint64(state) + ONE])):
            total, staying = 0.0, 0.0
            entry, end = np.uint64(indptr[row]), np.uint64(indptr[row + ONE])
            while entry < end:
                if indices[entry] == state:
                    staying += data[entry]
                else:
                    total += data[entry] * v[indices[entry]]
                entry += ONE
            q = rewards[row] + gamma * total
            if staying > 0:
                q = q / (1 - gamma * staying) if gamma * staying < 1 else -np.inf
            best = max(best, q)
        v[state] = best
