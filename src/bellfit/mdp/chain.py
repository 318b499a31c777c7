"""Solving (I - gamma P) x = b for the chain P of one policy, which is the costly step of policy iteration."""

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import in_threads, kernel
from bellfit.mdp.rows import Rows, jobs, push, raw

# Up to this many states, dense elimination beats any iteration.
SMALL = 128
# The series gives way to a stronger method when it would need more terms than this.
MAX_TERMS = 60
MAX_KRYLOV_STEPS = 300
# The share of the dropped fill that goes to the diagonal. All of it would take every local dip for a trap.
LUMPING = 0.7


def by_series(rows: Rows, policy: Ints, b: Floats, shrink: float) -> tuple[Floats, bool]:
    """Sum b + gamma P b + ... until a term's spread is `shrink` times that of b, and the rest as if it were constant.

    That takes few terms where the chain mixes fast, whatever the discount. Return whether it did.
    """
    if rows.dense or len(rows.arrays[2]) < 10**5:
        chosen, arrays, entries = policy, rows.arrays, rows.states * rows.width
    else:  # Side by side, the rows stay in the cache.
        chosen, arrays = np.arange(rows.states, dtype=np.uint32), raw(rows.matrix[policy.view(np.int32)])
        entries = len(arrays[2])
    parts, series, term, out = jobs(rows.states, entries), b.copy(), b.copy(), np.empty_like(b)
    spreads = [b.max() - b.min()]
    while True:
        arguments = chosen, *arrays, rows.gamma, term, out, series
        lows, highs = zip(*in_threads(lambda job, given=arguments: push(*given, *job), parts), strict=True)  # type: ignore[misc]
        term, out = out, term
        spreads.append(max(highs) - min(lows))
        done = spreads[-1] <= shrink * spreads[0]
        if done or (len(spreads) > 4 and _too_slow(spreads)):
            series += rows.gamma / (1 - rows.gamma) * ((max(highs) + min(lows)) / 2 if done else min(lows))
            return series, done


def _too_slow(spreads: list[float]) -> bool:
    """Say whether the last three terms shrank so little that a millionfold fall would take too many."""
    return bool((spreads[-1] / spreads[-4]) ** (MAX_TERMS / 3) > 1e-3)


def by_elimination(rows: Rows, policy: Ints, b: Floats) -> Floats:
    if rows.dense or rows.states <= SMALL:
        system = np.eye(rows.states)
        _subtract_rows(policy, *rows.arrays, rows.gamma, system)
        try:
            return np.linalg.solve(system, b)
        except np.linalg.LinAlgError:
            return np.full_like(b, np.nan)

    from scipy.sparse.linalg import splu

    system = sparse.eye_array(rows.states, format="csr") - rows.gamma * rows.matrix[policy]
    try:
        return splu(system.T).solve(b, "T")
    except RuntimeError:
        return np.full_like(b, np.nan)


@kernel
def _subtract_rows(policy: Ints, indptr: Ints, indices: Ints, data: Floats, gamma: float, system: Floats) -> None:
    for state in range(len(policy)):
        begin = np.int64(indptr[policy[state]])
        for entry in range(begin, indptr[policy[state] + 1]):
            system[state, indices[entry] if len(indices) else entry - begin] -= gamma * data[entry]


def by_krylov(rows: Rows, policy: Ints, b: Floats, shrink: float) -> Floats | None:
    """Shrink the residual by BiCGSTAB, or return None.

    Order the states so that the likeliest moves go forward, and write the system as D - L - U. The preconditioner is
    (E - L) E^-1 (E - U), with the diagonal E chosen to give nearly the same row sums: modified incomplete LU. It is
    exact for a queue, and close on the slow modes, which are locally constant. Eisenstat's trick (1981) applies it at
    the cost of one product.
    """
    count, indptr = rows.states, rows.arrays[0]
    entries = int((indptr[1:][policy] - indptr[policy]).sum())
    order, position, likeliest = np.empty((3, count), np.uint32)
    _flow_order(policy, *rows.arrays, order, position, likeliest, np.full(count, -1), np.zeros(count + 1, np.int64))
    marks, columns, weights = np.zeros((2, count + 1), np.uint32), np.empty(entries, np.uint32), np.empty(entries)
    excess, pivots, work = np.empty(count), np.empty(count), np.zeros((8, count))
    _factor(
        policy,
        order,
        position,
        *rows.arrays,
        rows.gamma,
        marks,
        columns,
        weights,
        excess,
        pivots,
        likeliest,
        *work[5:7],
    )
    x, residual, shadow = work[:3]
    residual[:] = b[order] / pivots
    _forward(marks, columns, weights, residual)
    shadow[:] = residual + np.abs(residual).mean() * (order * 0.6180339887 % 1)  # A sparse shadow breaks down.
    scalars = np.array([1.0, 1.0, 1.0])
    target = shrink * np.abs(residual).max()
    for _ in range(MAX_KRYLOV_STEPS):
        size = _bicgstab_step(marks, columns, weights, excess, work, scalars, target)
        if not size > target:
            break
    if not size <= target:
        return None
    _backward(marks, columns, weights, x, x)
    return x[position]


@kernel
def _flow_order(
    policy: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    order: Ints,
    position: Ints,
    likeliest: Ints,
    depths: Ints,
    counts: Ints,
) -> None:
    """Sort the states by how many likeliest moves lie between them and a cycle of such moves, farthest first."""
    for state in range(len(policy)):
        row, chance, target = policy[state], 0.0, np.uint32(state)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if data[entry] > chance and indices[entry] != state:
                chance, target = data[entry], indices[entry]
        likeliest[state] = target
    for source in range(len(policy)):
        length, here = 0, np.uint32(source)
        while depths[here] == -1:  # `order` holds the path for now, and -2 marks the states on it.
            depths[here], order[length] = -2, here
            length, here = length + 1, likeliest[here]
        depth = max(depths[here], -1)
        for back in range(length):
            depth += 1
            depths[order[length - 1 - back]] = depth
            counts[depth + 1] += 1
    for depth in range(len(policy)):
        counts[depth + 1] += counts[depth]
    for state in range(len(policy)):
        position[state] = len(policy) - 1 - counts[depths[state]]
        order[position[state]] = state
        counts[depths[state]] += 1


@kernel
def _factor(
    policy: Ints,
    order: Ints,
    position: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    gamma: float,
    marks: Ints,
    columns: Ints,
    weights: Floats,
    excess: Floats,
    pivots: Floats,
    heaviest: Ints,
    direct: Floats,
    lumped: Floats,
) -> None:
    """Store E^-1 L from the front of `weights` and E^-1 U from the back. `excess` is D / E - 2."""
    lower, upper = 0, len(weights)
    marks[1, 0] = upper
    for place in range(len(order)):
        row = policy[order[place]]
        diagonal, returning, upper_sum, top = 1.0, 0.0, 0.0, 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column, weight = position[indices[entry]], gamma * data[entry]
            if column == place:
                diagonal -= weight
            elif column < place:
                columns[lower], weights[lower] = column, weight
                lower += 1
                returning += weight * (direct[column] if heaviest[column] == place else lumped[column])
            else:
                upper -= 1
                columns[upper], weights[upper] = column, weight
                upper_sum += weight
                if weight > top:
                    top, heaviest[place] = weight, column
        pivots[place] = max(diagonal - returning, 1e-14)
        scale = 1 / pivots[place]
        lumped[place] = LUMPING * upper_sum * scale
        direct[place], excess[place] = lumped[place] + (1 - LUMPING) * top * scale, diagonal * scale - 2
        marks[0, place + 1], marks[1, place + 1] = lower, upper
        for entry in range(marks[0, place], lower):
            weights[entry] *= scale
        for entry in range(upper, marks[1, place]):
            weights[entry] *= scale


@kernel
def _forward(marks: Ints, columns: Ints, weights: Floats, x: Floats) -> None:
    """Replace x by (I - E^-1 L)^-1 x."""
    entry = np.uint64(0)
    for place in range(len(x)):
        total = x[place]
        while entry < marks[0, place + 1]:
            total += weights[entry] * x[columns[entry]]
            entry += np.uint64(1)
        x[place] = total


@kernel
def _backward(marks: Ints, columns: Ints, weights: Floats, x: Floats, out: Floats) -> None:
    """Write (I - E^-1 U)^-1 x to `out`."""
    entry = np.uint64(marks[1, len(x)])
    for back in range(len(x)):
        place = np.uint64(len(x) - 1 - back)
        total = x[place]
        while entry < marks[1, place]:
            total += weights[entry] * out[columns[entry]]
            entry += np.uint64(1)
        out[place] = total


@kernel
def _apply(marks: Ints, columns: Ints, weights: Floats, excess: Floats, x: Floats, spare: Floats, out: Floats) -> None:
    """Multiply by the preconditioned system."""
    _backward(marks, columns, weights, x, spare)
    for place in range(len(x)):
        out[place] = x[place] + excess[place] * spare[place]
    _forward(marks, columns, weights, out)
    for place in range(len(x)):
        out[place] += spare[place]


@kernel
def _bicgstab_step(
    marks: Ints, columns: Ints, weights: Floats, excess: Floats, work: Floats, scalars: Floats, target: float
) -> float:
    """Take one step of van der Vorst's method (1992), and return the largest residual. NaN means a breakdown."""
    x, residual, shadow, direction, image, smoothed, spare = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
        work[6],
    )
    rho = 0.0
    for place in range(len(x)):
        rho += shadow[place] * residual[place]
    beta = rho / scalars[0] * scalars[1] / scalars[2]
    for place in range(len(x)):
        direction[place] = residual[place] + beta * (direction[place] - scalars[2] * image[place])
    _apply(marks, columns, weights, excess, direction, spare, image)
    along = 0.0
    for place in range(len(x)):
        along += shadow[place] * image[place]
    alpha, above = rho / along, 0
    for place in range(len(x)):
        x[place] += alpha * direction[place]
        residual[place] -= alpha * image[place]
        above += not abs(residual[place]) <= target
    if not above:
        return 0.0
    _apply(marks, columns, weights, excess, residual, spare, smoothed)
    overlap, length = 0.0, 0.0
    for place in range(len(x)):
        overlap += smoothed[place] * residual[place]
        length += smoothed[place] * smoothed[place]
    omega, above = overlap / length, 0
    for place in range(len(x)):
        x[place] += omega * residual[place]
        residual[place] -= omega * smoothed[place]
        above += not abs(residual[place]) <= target
    scalars[0], scalars[1], scalars[2] = rho, alpha, omega
    return np.nan if omega != omega else np.inf if above else 0.0
