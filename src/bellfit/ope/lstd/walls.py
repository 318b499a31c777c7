"""Borders that the process does not cross, however they are slanted or curved.

Values jump at such a wall, and a basis that misses it by a hair lets a policy through. Steps in single columns cannot
follow it closely enough. So the logged moves are compared with moves from a linear model that knows no wall, and a
search finds the curve with the most crossings missing. Its side and its distance then join the columns.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel
from bellfit.base.statistics import spaced
from bellfit.logs.log import Log
from bellfit.ope.settings import SETTINGS

_MAX_ROWS = 10_000
_DRAWS = 3  # modelled moves for each logged one
_MAX_PAIRS = 3  # of columns
_ANGLES = 18
_REACH = 4.0  # standard deviations either way, which are the unit of all lengths here
_THRESHOLDS = 1024
_SEGMENTS = 16  # of a curve. A wall may fill only some.
_STEP_SIZES = np.repeat(np.geomspace(0.4, 0.008, 12), 30)  # of the random search
_DEGREE = 3


@dataclass(frozen=True, eq=False)
class Wall:
    """In the plane of two columns, the curve where `across` is a polynomial in `along`."""

    columns: Ints
    centre: Floats
    axes: Floats  # (2, 2): from the centred columns to `across` and `along`
    polynomial: Floats  # from the constant up

    def coordinates(self, values: Floats) -> Floats:
        return np.nan_to_num(self.axes @ (values[:, self.columns] - self.centre).T)

    def distance(self, states: Floats) -> Floats:
        across, along = self.coordinates(states)
        return np.asarray(across - np.polynomial.polynomial.polyval(along, self.polynomial))

    def side(self, log: Log) -> Floats:
        """A point too near to tell lies on the side that its episode came from."""
        distance = self.distance(log.states)
        points = np.arange(len(distance))
        follows = np.isin(points, log.next_point[log.next_point == log.point + 1])
        is_clear = (np.abs(distance) > SETTINGS.wall_margin) | ~follows
        return np.asarray(1.0 * (distance[np.maximum.accumulate(points * is_clear)] > 0))


@kernel
def _best_shift(before: Floats, after: Floats, evidence: Floats, polynomial: Floats) -> tuple[float, float]:
    """Return the evidence for the curve, in the segments where that is positive, and the constant that it needs."""
    changes = np.zeros((_THRESHOLDS, _SEGMENTS))
    for move in range(len(evidence)):
        start = end = 0.0
        for power in range(_DEGREE, 0, -1):
            start = (start + polynomial[power]) * before[1, move]
            end = (end + polynomial[power]) * after[1, move]
        start = (before[0, move] - start + _REACH) * (_THRESHOLDS / (2 * _REACH))
        end = (after[0, move] - end + _REACH) * (_THRESHOLDS / (2 * _REACH))
        segment = int(min(max((before[1, move] + _REACH) * (_SEGMENTS / (2 * _REACH)), 0), _SEGMENTS - 1))
        changes[int(min(max(min(start, end), 0), _THRESHOLDS - 1)), segment] += evidence[move]
        changes[int(min(max(max(start, end), 0), _THRESHOLDS - 1)), segment] -= evidence[move]
    running = np.zeros(_SEGMENTS)
    best = shift = 0.0
    for threshold in range(_THRESHOLDS):
        total = 0.0
        for segment in range(_SEGMENTS):
            running[segment] += changes[threshold, segment]
            total += max(running[segment], 0.0)
        if total > best:
            best = total
            shift = (threshold + 1) * (2 * _REACH / _THRESHOLDS) - _REACH
    return best, shift


@dataclass(frozen=True, eq=False)
class _Moves:
    """The logged moves (moves, columns), then the modelled ones, and what each one's crossing says for a wall."""

    before: Floats
    after: Floats
    evidence: Floats

    @classmethod
    def of(cls, log: Log, rows: Ints, columns: Ints, rng: np.random.Generator) -> "_Moves":
        filling = np.nanmean(log.states[:, columns], axis=0)
        before, after = (log.states[:, columns][points[rows]] for points in (log.point, log.next_point))
        before, after = (np.where(np.isnan(values), filling, values) for values in (before, after))
        design = np.column_stack([np.ones(len(rows)), (before - filling) / np.nanstd(log.states[:, columns], axis=0)])
        modelled = np.empty((_DRAWS, *after.shape))
        for own in (np.flatnonzero(log.action[rows] == action) for action in np.unique(log.action[rows])):
            mean = design[own] @ np.linalg.lstsq(design[own], after[own])[0]
            for draw in modelled:
                draw[own] = mean + rng.permutation(after[own] - mean)
        ends = np.vstack([after, *modelled.clip(after.min(axis=0), after.max(axis=0))])
        evidence = np.repeat([-SETTINGS.crossing_penalty] + [1 / _DRAWS] * _DRAWS, len(rows))
        return cls(np.tile(before, (_DRAWS + 1, 1)), ends, evidence)

    def without_crossings(self, wall: Wall) -> "_Moves":
        crosses = (wall.distance(self.before) > 0) != (wall.distance(self.after) > 0)
        is_explained = np.tile(crosses.reshape(_DRAWS + 1, -1).any(axis=0), _DRAWS + 1)
        return replace(self, evidence=self.evidence * ~is_explained)

    def best_straight(self, rng: np.random.Generator) -> tuple[float, Wall]:
        centre = self.before.mean(axis=0)
        spread = self.before.std(axis=0).clip(1e-300)
        pairs = rng.permutation(list(combinations(range(len(centre)), 2)))[:_MAX_PAIRS]
        found = []
        for pair in pairs:
            plane = Wall(pair, centre[pair], np.diag(1 / spread[pair]), np.zeros(_DEGREE + 1))
            before, after = plane.coordinates(self.before), plane.coordinates(self.after)
            for angle in np.linspace(0, np.pi, _ANGLES, endpoint=False):
                turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
                evidence = _best_shift(turn @ before, turn @ after, self.evidence, plane.polynomial)[0]
                found.append((evidence, replace(plane, axes=turn @ plane.axes)))
        return max(found, key=lambda one: one[0])

    def bent(self, wall: Wall, rng: np.random.Generator) -> tuple[float, Wall]:
        """Climb by random steps that shrink, the more so for the higher powers."""
        moves = (wall.coordinates(self.before), wall.coordinates(self.after), self.evidence)
        polynomial = wall.polynomial
        best = _best_shift(*moves, polynomial)
        for size in _STEP_SIZES:
            # Bending about a random point leaves the fit near that point as it was.
            powers = np.append(0, size * rng.normal(size=_DEGREE) * 0.4 ** np.arange(_DEGREE))
            step = np.polynomial.Polynomial(powers)(np.polynomial.Polynomial([rng.normal(), 1.0])).coef.astype(float)
            if (trial := _best_shift(*moves, polynomial + step)) > best:
                best = trial
                polynomial = polynomial + step
        return best[0], replace(wall, polynomial=np.append(best[1], polynomial[1:]))


def find_walls(log: Log, columns: Ints, rng: np.random.Generator) -> tuple[Wall, ...]:
    """`columns` are the smooth ones among those that matter."""
    rows = spaced(np.flatnonzero(~log.terminated), _MAX_ROWS)
    if len(columns) < 2 or len(rows) < SETTINGS.min_model_rows:
        return ()
    moves = _Moves.of(log, rows, columns, rng)
    walls: list[Wall] = []
    for _ in range(SETTINGS.max_walls):
        evidence, wall = moves.best_straight(rng)
        if evidence >= SETTINGS.wall_evidence / 2:
            evidence, wall = moves.bent(wall, rng)
        if evidence < SETTINGS.wall_evidence:
            break
        moves = moves.without_crossings(wall)
        # The rim of the log is never crossed either, but has no far side to fit.
        if SETTINGS.tail_share < np.mean(wall.distance(moves.before) > 0) < 1 - SETTINGS.tail_share:
            walls.append(replace(wall, columns=columns[wall.columns]))
    return tuple(walls)
