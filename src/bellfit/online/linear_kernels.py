"""One step's ridge regression, kept up to date a row at a time.

`points` is (points, 1, d) where each action has its own weights and Gram matrix, and (points, actions, d) where they
share one. `widths[point, action]` is phi' G^-1 phi. `edges[edge]` is a point, an action and the next point (-1 for the
end), and `sums[edge]` is the number of such transitions, and the sum of their rewards and of the squares.
"""

import math

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel

# Entries of `terms`: Q = phi . w + BONUS sqrt(width) + PRIOR width, and V is kept from FLOOR to CEILING.
BONUS, PRIOR, FLOOR, CEILING = range(4)


@kernel
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel
def _solve(inverse: Floats, vector: Floats, out: Floats) -> None:
    """Multiply by a symmetric matrix, skipping zeros, which makes one-hot features cheap."""
    out[:] = 0.0
    for row in range(len(vector)):
        entry = vector[row]
        if entry != 0:
            for column in range(len(vector)):
                out[column] += entry * inverse[row, column]


@kernel
def _q(points: Floats, widths: Floats, weights: Floats, terms: Floats, point: int, action: int) -> float:
    width = max(widths[point, action], 0.0)
    fit = _dot(points[point, min(action, points.shape[1] - 1)], weights[min(action, len(weights) - 1)])
    return fit + terms[BONUS] * math.sqrt(width) + terms[PRIOR] * width


@kernel
def measure(points: Floats, widths: Floats, inverses: Floats, point: int) -> None:
    """Compute the widths of a new point."""
    image = np.empty(points.shape[2])
    for action in range(widths.shape[1]):
        features = points[point, min(action, points.shape[1] - 1)]
        _solve(inverses[min(action, len(inverses) - 1)], features, image)
        widths[point, action] = _dot(features, image)


@kernel
def record(
    points: Floats,
    widths: Floats,
    inverses: Floats,
    edges: Ints,
    sums: Floats,
    count: int,
    edge: int,
    reward: float,
    probe: float,
    moments: Floats,
) -> tuple[float, float]:
    """Add a transition. With z = G^-1 phi, G^-1 falls by z z' / (1 + phi . z), and each width to match.

    `probe` is a further target, whose sums `moments` holds. Return the error of its prediction from the earlier rows,
    and the weight 1 / (1 + phi . z) that such a prediction deserves.
    """
    sums[edge, 0] += 1
    sums[edge, 1] += reward
    sums[edge, 2] += reward * reward
    action, shared = edges[edge, 1], points.shape[1] > 1
    features, inverse = points[edges[edge, 0], action if shared else 0], inverses[0 if shared else action]
    image = np.empty(len(features))
    _solve(inverse, features, image)
    shrink, moment = 1 / (1 + _dot(features, image)), moments[0 if shared else action]
    error = probe - _dot(image, moment)
    for index in range(len(features)):
        moment[index] += probe * features[index]
    for row in range(len(image)):
        entry = image[row] * shrink
        if entry != 0:
            for column in range(len(image)):
                inverse[row, column] -= entry * image[column]
    for point in range(count):
        for other in range(points.shape[1]):
            widths[point, other if shared else action] -= shrink * _dot(points[point, other], image) ** 2
    return error, shrink


@kernel
def fit(
    points: Floats,
    widths: Floats,
    inverses: Floats,
    edges: Ints,
    sums: Floats,
    next_values: Floats,
    ridge: float,
    spread: float,
    noise: Floats,
    weights: Floats,
    terms: Floats,
) -> Floats:
    """Regress r + V(s') on the features into `weights`, and return V at each point.

    `spread` times the residuals' standard deviation joins the bonus. With `noise` (one draw a pair, then the prior's,
    one a weight) the bonus perturbs the targets instead, which draws w from N(fit, bonus^2 G^-1).
    """
    count, actions = widths.shape
    totals, visits, squares = np.zeros((count, actions)), np.zeros((count, actions)), 0.0
    for edge in range(len(edges)):
        value = next_values[edges[edge, 2]] if edges[edge, 2] >= 0 else 0.0
        totals[edges[edge, 0], edges[edge, 1]] += sums[edge, 1] + sums[edge, 0] * value
        visits[edges[edge, 0], edges[edge, 1]] += sums[edge, 0]
        squares += sums[edge, 2] + value * (2 * sums[edge, 1] + sums[edge, 0] * value)
    moments = np.zeros(weights.shape)
    for perturbed in range(2 if len(noise) else 1):
        rows = 1.0
        for point in range(count):
            for action in range(actions):
                rows += visits[point, action]
                total = totals[point, action]
                if perturbed:
                    total = terms[BONUS] * math.sqrt(visits[point, action]) * noise[point * actions + action]
                if total != 0:
                    features, moment = (
                        points[point, min(action, points.shape[1] - 1)],
                        moments[min(action, len(moments) - 1)],
                    )
                    for index in range(len(features)):
                        moment[index] += total * features[index]
        for group in range(len(weights)):
            if perturbed:
                for index in range(weights.shape[1]):
                    moments[group, index] += noise[count * actions + group * weights.shape[1] + index]
            _solve(inverses[group], moments[group], weights[group])
            squares -= _dot(weights[group], moments[group]) + ridge * _dot(weights[group], weights[group])
        terms[BONUS] = 0.0 if perturbed else terms[BONUS] + spread * math.sqrt(max(squares, 0.0) / rows)
    values = np.empty(count)
    for point in range(count):
        highest = terms[FLOOR]
        for action in range(actions):
            highest = max(highest, _q(points, widths, weights, terms, point, action))
        values[point] = min(highest, terms[CEILING])
    return values


@kernel
def choose(points: Floats, widths: Floats, weights: Floats, terms: Floats, point: int, coin: float) -> int:
    """Return the best action. The uniform `coin` picks where the search starts, and so breaks ties."""
    actions = widths.shape[1]
    chosen, highest = 0, -np.inf
    for offset in range(actions):
        action = (int(coin * actions) + offset) % actions
        q = _q(points, widths, weights, terms, point, action)
        if q > highest:
            chosen, highest = action, q
    return chosen
