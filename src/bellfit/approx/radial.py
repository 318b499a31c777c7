"""Normalised radial features: each state is a weighted mix of its nearest centres."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.base.kernels import blocks, in_threads, kernel

_BLOCK = 8192
_STATES_A_CENTRE = 24  # how many states are drawn to place the centres
_MAX_NEIGHBOURS = 16


@kernel
def _mix_nearest(points: Floats, centres: Floats, index: Ints, weight: Floats) -> None:
    """Weigh each point's k nearest centres (coordinates, centres) by (1 - (d / d_next)^2)^2, which is continuous."""
    size, k = centres.shape[1], index.shape[1]
    distance, nearest, which = np.empty(size, np.float32), np.empty(k + 1, np.float32), np.zeros(k + 1, np.int32)
    for i in range(len(points)):
        for c in range(size):
            distance[c] = 0.0
        for j in range(points.shape[1]):
            own = points[i, j]
            for c in range(size):
                distance[c] += (centres[j, c] - own) * (centres[j, c] - own)
        # Rows of an episode lie close together, so the last point's neighbours bound the search.
        reach = np.float32(0.0 if i else np.inf)
        for place in range(k + 1):
            reach, nearest[place] = max(reach, distance[which[place]]), np.inf
        found = 0
        for c in range(size):
            if distance[c] <= reach:
                place = min(found, k)
                if found > k and distance[c] >= nearest[k]:
                    continue
                while place and nearest[place - 1] > distance[c]:
                    nearest[place], which[place] = nearest[place - 1], which[place - 1]
                    place -= 1
                nearest[place], which[place], found = distance[c], c, found + 1
        edge = nearest[k] if size > k else 2 * nearest[size - 1]
        total = 0.0
        for place in range(k):
            index[i, place] = which[place]
            weight[i, place] = (1 - nearest[place] / (edge * 1.000001 + 1e-30)) ** 2
            total += weight[i, place]
        for place in range(k):
            weight[i, place] /= total


def _mixes(points: Floats, centres: Floats, neighbours: int) -> tuple[Ints, Floats]:
    points = np.clip(points, -1e6, 1e6).astype(np.float32, order="C")
    by_coordinate = np.ascontiguousarray(centres.T, np.float32)
    shape = (len(points), min(neighbours, len(centres)))
    index, weight = np.empty(shape, np.int32), np.empty(shape)
    in_threads(
        lambda rows: _mix_nearest(points[rows], by_coordinate, index[rows], weight[rows]), blocks(len(points), _BLOCK)
    )
    return index, weight


def nearest_centre(points: Floats, centres: Floats) -> Ints:
    return _mixes(points, centres, 1)[0][:, 0]


@kernel
def _seed_centres(points: Floats, draws: Floats, chosen: Ints) -> int:
    """Choose points (coordinates, points) by k-means++, and return how many distinct ones there were to choose."""
    size = points.shape[1]
    nearest, distance = np.full(size, np.inf), np.empty(size)
    pick = int(draws[0] * size)
    for turn in range(len(chosen)):
        chosen[turn] = pick
        for i in range(size):
            distance[i] = 0.0
        for j in range(len(points)):
            own = points[j, pick]
            for i in range(size):
                distance[i] += (points[j, i] - own) * (points[j, i] - own)
        total = 0.0
        for i in range(size):
            nearest[i] = min(nearest[i], distance[i])
            total += nearest[i]
        if total == 0:
            return turn + 1
        remaining, pick = draws[turn + 1] * total, 0
        while pick < size - 1 and remaining >= nearest[pick]:
            remaining, pick = remaining - nearest[pick], pick + 1
    return len(chosen)


def place_centres(points: Floats, probabilities: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Spread up to `count` centres over points drawn by their probabilities: k-means++, then two of Lloyd's steps."""
    points = points[rng.choice(len(points), _STATES_A_CENTRE * count, p=probabilities / probabilities.sum())]
    chosen = np.empty(count, np.int64)
    centres = points[chosen[: _seed_centres(np.ascontiguousarray(points.T), rng.random(count + 1), chosen)]]
    for _ in range(2):
        owner = nearest_centre(points, centres)
        members = sparse.csr_array((np.ones(len(points)), (owner, np.arange(len(points)))), (len(centres), len(points)))
        sizes = np.bincount(owner, minlength=len(centres))
        centres = (members @ points)[sizes > 0] / sizes[sizes > 0, None]
    return centres


def mixture_matrix(index: Ints, weight: Floats, size: int) -> sparse.csr_array:
    """Return the (rows, size) matrix that has the same number of entries in each row."""
    starts = np.arange(0, index.size + 1, index.shape[1], dtype=np.int32 if index.size < 2**31 else np.int64)
    return sparse.csr_array((weight.ravel(), index.ravel(), starts), shape=(len(index), size))


@dataclass(frozen=True, eq=False)
class RadialMap:
    standardiser: Standardiser
    centres: Floats  # (centres, coordinates)
    neighbours: int

    def __post_init__(self) -> None:
        if not (self.centres.shape[1:] == self.standardiser.column.shape and np.isfinite(self.centres).all()):
            raise ValueError("the centres are malformed")
        check_count("neighbours", min(self.neighbours, len(self.centres)))

    @classmethod
    def of(
        cls, standardiser: Standardiser, states: Floats, probabilities: Floats, count: int, rng: np.random.Generator
    ) -> "RadialMap":
        neighbours = min(_MAX_NEIGHBOURS, 2 + 3 * len(np.unique(standardiser.column)))
        return cls(standardiser, place_centres(standardiser(states), probabilities, count, rng), neighbours)

    def __call__(self, states: Floats) -> sparse.csr_array:
        return mixture_matrix(*_mixes(self.standardiser(states), self.centres, self.neighbours), len(self.centres))


@dataclass(frozen=True, eq=False)
class Radial:
    """Local features at k-means centres. They are positive and sum to 1.

    `smoothing` runs from plain least squares at 0 to a local average at 1, whose backup is always stable.
    `relevance` stretches each state column, in the log's order, before distances are taken; 0 leaves it out.
    """

    centres: int = 100
    smoothing: float = field(default=0.05, kw_only=True)
    relevance: Floats | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_count("centres", self.centres, maximum=10_000)
        check_number("smoothing", self.smoothing, minimum=0, maximum=1)

    def place(self, sample: Sample, rng: np.random.Generator) -> RadialMap:
        standardiser = Standardiser.of(sample.schema, sample.states)
        if self.relevance is not None:
            standardiser = standardiser.weighted(np.asarray(self.relevance, float))
        return RadialMap.of(standardiser, sample.states, sample.visits, self.centres, rng)
