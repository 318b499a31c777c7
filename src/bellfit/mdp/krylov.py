"""BiCGSTAB for a large chain that mixes slowly, such as a walk on a grid.

Order the states so that the likeliest moves go forward, and write I - gamma P as D - L - U. The preconditioner is
(E - L) E^-1 (E - U), with the diagonal E chosen to give nearly the same row sums: modified incomplete LU. It is close
on the slow modes, which are locally constant. Eisenstat's trick (1981) applies it at the cost of one product.
"""

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel

MAX_STEPS = 300
# The share of the dropped fill that goes to the diagonal. All of it would take every local dip for a trap.
LUMPING = 0.7


class Krylov:
    def __init__(self, states: int, entries: int) -> None:
        self._order, self._position, self._likeliest = np.empty((3, states), np.uint32)
        self._triangles = np.zeros((2, states + 1), np.uint32), np.empty(entries, np.uint32), np.empty(entries)
        self._excess, self._work = np.empty(states), np.empty((7, states))
        self._noise = np.random.default_rng(0).random(states)

    def solve(self, chain: tuple[Ints, Ints, Floats], gamma: float, b: Floats, shrink: float) -> Floats | None:
        """Return x once the preconditioned residual has shrunk by this factor, or None if it does not."""
        order, position, triangles, work = self._order, self._position, self._triangles, self._work
        x, residual, shadow, direction, image, direct, lumped = work
        counts = np.zeros(len(b) + 1, np.int32)
        _flow_order(*chain, order, position, self._likeliest, np.full(len(b), -1, np.int32), counts)
        _factor(order, position, *chain, gamma, b, *triangles, self._excess, residual, self._likeliest, direct, lumped)
        _forward(*triangles, residual)
        size = max(residual.max(), -residual.min())
        np.multiply(self._noise, size / 100, out=shadow)  # A sparse shadow would break down.
        shadow += residual
        x[:] = direction[:] = image[:] = 0.0
        scalars = np.ones(3)
        for _ in range(MAX_STEPS):
            if size == 0 or _bicgstab_step(*triangles, self._excess, work, scalars, shrink * size):
                _backward(*triangles, x, x)
                return x.take(position)
            if not np.isfinite(scalars).all():
                break
        return None


@kernel
def _flow_order(
    indptr: Ints, indices: Ints, data: Floats, order: Ints, position: Ints, likeliest: Ints, depths: Ints, counts: Ints
) -> None:
    """Sort the states by how many likeliest moves lie between them and a cycle of such moves, farthest first."""
    for state in range(len(order)):
        probability, target = 0.0, np.uint32(state)
        for entry in range(np.uint64(indptr[state]), np.uint64(indptr[state + 1])):
            weight = data[entry] * (indices[entry] != state)
            target, probability = indices[entry] if weight > probability else target, max(probability, weight)
        likeliest[state] = target
    for source in range(len(order)):
        length, here = 0, np.uint32(source)
        while depths[here] == -1:  # `order` holds the path for now, and -2 marks the states on it.
            depths[here], order[length] = -2, here
            length, here = length + 1, likeliest[here]
        depth = max(depths[here], -1)
        for back in range(length):
            depth += 1
            depths[order[length - 1 - back]] = depth
            counts[depth + 1] += 1
    for depth in range(len(order)):
        counts[depth + 1] += counts[depth]
    for state in range(len(order)):
        position[state] = len(order) - 1 - counts[depths[state]]
        order[position[state]] = state
        counts[depths[state]] += 1


@kernel
def _factor(
    order: Ints,
    position: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    gamma: float,
    b: Floats,
    marks: Ints,
    columns: Ints,
    weights: Floats,
    excess: Floats,
    scaled_b: Floats,
    heaviest: Ints,
    direct: Floats,
    lumped: Floats,
) -> None:
    """Store E^-1 L from the front of `weights` and E^-1 U from the back, with `excess` = D / E - 2."""
    one = np.uint64(1)
    lower, upper = np.uint64(0), np.uint64(len(weights))
    marks[1, 0] = upper
    for place in range(np.uint64(len(order))):
        state = np.uint64(order[place])
        diagonal, returning, upper_sum, top, first_lower, last_upper = 1.0, 0.0, 0.0, 0.0, lower, upper
        for entry in range(np.uint64(indptr[state]), np.uint64(indptr[state + one])):
            column, weight = position[indices[entry]], gamma * data[entry]
            if column == place:
                diagonal -= weight
            elif column < place:
                columns[lower], weights[lower] = column, weight
                lower += one
                returning += weight * (direct[column] if heaviest[column] == place else lumped[column])
            else:
                upper -= one
                columns[upper], weights[upper] = column, weight
                upper_sum += weight
                if weight > top:
                    top, heaviest[place] = weight, column
        scale = 1 / max(diagonal - returning, 1e-14)
        lumped[place], scaled_b[place] = LUMPING * upper_sum * scale, b[state] * scale
        direct[place], excess[place] = lumped[place] + (1 - LUMPING) * top * scale, diagonal * scale - 2
        marks[0, place + one], marks[1, place + one] = lower, upper
        for entry in range(first_lower, lower):
            weights[entry] *= scale
        for entry in range(upper, last_upper):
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
) -> bool:
    """Take one step of van der Vorst's method (1992), and return whether every residual is within the target."""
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
        return True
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
    return not above
