"""The parameters that fit the rows so far, and the most optimistic of them.

Rows are (k, 1 + d), and ask that `r + G @ theta = 0`. Every parameter lies in the ball `|theta| <= bound`.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.planning.td import TD

CONFIDENCE = 2.0
"""Standard errors of optimism. Only the start value must be covered, and from one side: 97.7%, whatever d is."""

ROUNDING = 1e-6
"""A part of a row that is smaller than this share of it is rounding, even of 32-bit features."""


class ExactVersions:
    """An affine subspace: its point of least norm, and an orthonormal basis of the directions that are pinned."""

    def __init__(self, dimension: int) -> None:
        self.point = np.zeros(dimension)
        self._basis = np.zeros((0, dimension))

    @property
    def rank(self) -> int:
        return len(self._basis)

    def _free_part(self, vector: Floats) -> Floats:
        for _ in range(2):  # A second pass removes what rounding left of the first.
            vector = vector - (self._basis @ vector) @ self._basis
        return vector

    def is_pinned(self, direction: Floats) -> bool:
        """Say whether `direction @ theta` is the same all over the subspace."""
        return bool(np.linalg.norm(self._free_part(direction)) <= ROUNDING * np.linalg.norm(direction))

    def add(self, row: Floats) -> bool:
        """Add a row that the current parameter violates. Return False if it contradicts the others."""
        if self.is_pinned(row[1:]):
            return False
        free = self._free_part(row[1:])
        length = float(np.linalg.norm(free))
        self.point = self.point - free * ((row[0] + row[1:] @ self.point) / length**2)
        self._basis = np.vstack([self._basis, free / length])
        return True

    def optimistic(self, start: Floats, bound: float) -> Floats:
        """Return the parameter in the ball with the largest `start @ theta`."""
        if self.is_pinned(start):
            return self.point
        free = self._free_part(start)
        return self.point + free * math.sqrt(max(bound**2 - float(self.point @ self.point), 0.0) / (free @ free))


def _first_true(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Return the least positive number in a range for which a monotone test holds, by bisecting its logarithm."""
    if holds(low):
        return low
    while high > low * (1 + 1e-7):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


class NoisyVersions:
    """The likelihood region of measured rows: `sum((residual / error)^2) <= least + CONFIDENCE^2`, within the ball.

    A row's error must hold for the unknown true parameter, so it is never taken at the current guess. It starts from
    the largest deviation that the ball allows, and shrinks as the other rows pin the parameter down.

    Args:
        rare: the size of an event too rare to have been drawn. 0 for rows that are exact.
        allowance: how far the features are taken to miss each row.
    """

    def __init__(self, rows: Sequence[TD], dimension: int, bound: float, rare: float, allowance: float = 0.0) -> None:
        self.bound = bound
        self.counts = np.array([row.count for row in rows], dtype=float)
        self._rows = np.array([row.mean for row in rows]).reshape(-1, 1 + dimension)
        owners = np.repeat(np.arange(len(rows)), [len(row.scatter) for row in rows])
        scatter = np.concatenate([np.zeros((0, 1 + dimension)), *(row.scatter for row in rows)])
        scatter = scatter / np.sqrt(np.maximum(self.counts - 1, 1))[owners, None]
        deviations = np.array([row.deviations[0] + bound * row.deviations[1] for row in rows])
        for _ in range(8):
            self.sampling_errors = np.hypot(deviations / np.sqrt(self.counts), rare / self.counts)
            self._factor(np.hypot(self.sampling_errors, allowance))
            # The true parameter has |theta|^2 / bound^2 + misfit / typical <= 2, which is an ellipsoid.
            typical = len(rows) + CONFIDENCE**2
            ridge = typical / bound**2
            at_centre = scatter[:, 0] + scatter[:, 1:] @ (self._shrunk(ridge) @ self._axes)
            across = (scatter[:, 1:] @ self._axes.T) ** 2 @ (2 * typical / (self._scales**2 + ridge))
            tighter = sum(np.sqrt(np.bincount(owners, part, len(rows))) for part in (at_centre**2, across))
            if np.all(tighter >= 0.85 * deviations):
                break
            deviations = np.minimum(deviations, tighter)
        self._min_ridge = 1e-9 / bound**2
        self._max_ridge = 1e12 * (self._scales.max() ** 2 + 1 / bound**2)
        ridge = _first_true(lambda each: self._inside(self._shrunk(each)), self._min_ridge, self._max_ridge)
        self.centre: Floats = self._shrunk(ridge) @ self._axes
        self.min_misfit = self._misfit(self._shrunk(ridge))
        self.min_misfit_without_ball = self._misfit(self._shrunk(self._min_ridge * 1e-3))

    def _factor(self, errors: Floats) -> None:
        """Turn to the axes along which the misfit is a sum of squares."""
        self.errors = np.maximum(errors, 1e-12 * np.abs(self._rows).max(axis=1) + 1e-100)
        weighted = self._rows / self.errors[:, None]
        dimension = weighted.shape[1] - 1
        weighted = np.vstack([weighted, np.zeros((max(dimension - len(weighted), 0), 1 + dimension))])
        self._left, self._scales, self._axes = np.linalg.svd(weighted[:, 1:], full_matrices=False)
        self._targets = -weighted[:, 0] @ self._left
        self._unreachable = float(np.sum((weighted[:, 0] + self._left @ self._targets) ** 2))

    def _shrunk(self, ridge: float) -> Floats:
        return self._scales * self._targets / (self._scales**2 + ridge)

    def _misfit(self, point: Floats) -> float:
        misses = self._scales * point - self._targets
        return self._unreachable + float(misses @ misses)

    def _inside(self, point: Floats) -> bool:
        return bool(point @ point <= self.bound**2)

    @property
    def rank(self) -> int:
        """How many directions the rows pin to a tenth of the ball."""
        return int(np.sum(self._scales * self.bound > 10 * CONFIDENCE))

    @property
    def misfit_limit(self) -> float:
        """The true parameter's misfit is below this with probability 1 - 1e-4 (Laurent and Massart, 2000)."""
        rows, log_odds = len(self._rows), math.log(1e4)
        return rows + 2 * math.sqrt(rows * log_odds) + 2 * log_odds

    def optimistic(self, start: Floats) -> Floats:
        """Return the parameter of the region with the largest `start @ theta`.

        Any mix of the two constraints is one ellipsoid, whose optimum has a closed form. The mix that puts it on the
        ball's surface is exact, by Lagrangian duality.
        """
        direction = self._axes @ start

        def optimum(ridge: float) -> Floats:
            centre, stretched = self._shrunk(ridge), direction / (self._scales**2 + ridge)
            room = self.min_misfit + CONFIDENCE**2 - self._misfit(centre) + ridge * (self.bound**2 - centre @ centre)
            return centre + stretched * math.sqrt(max(room, 0.0) / (stretched @ direction))

        if not direction.any():
            return self.centre
        ridge = _first_true(lambda each: self._inside(optimum(each)), self._min_ridge, self._max_ridge)
        return optimum(ridge) @ self._axes

    def weights(self, direction: Floats) -> Floats:
        """Return the mix of rows that estimates `direction @ theta` with the least variance, as far as they span it."""
        ridge = (0.1 * CONFIDENCE / self.bound) ** 2
        along = (self._axes @ direction) * self._scales / (self._scales**2 + ridge)
        return (self._left @ along)[: len(self.errors)] / self.errors

    def sampling_error(self, direction: Floats) -> float:
        """Return the standard error of `direction @ theta` that more draws of the rows would remove."""
        return float(np.linalg.norm(self.weights(direction) * self.sampling_errors))

    def draws_for(self, direction: Floats, error: float) -> Floats:
        """Return the further draws of each row that bring that standard error down to `error` at the least cost."""
        shares = np.abs(self.weights(direction)) * self.sampling_errors * np.sqrt(self.counts)
        return np.maximum(shares * shares.sum() / error**2 - self.counts, 0.0)

    def gains(self, direction: Floats, candidates: Floats) -> Floats:
        """Return the share of the variance of `direction @ theta` that each candidate, as a new row, would remove."""
        variances = 1 / (self._scales**2 + (CONFIDENCE / self.bound) ** 2)
        direction, candidates = self._axes @ direction, candidates @ self._axes.T
        spreads = candidates**2 @ variances + np.median(self.errors) ** 2
        return (candidates @ (variances * direction)) ** 2 / spreads / (direction**2 @ variances)

    def proven_miss(self) -> float:
        """Return a number such that every parameter misses some row by at least as much, noise aside.

        The least-squares residuals give a mix of rows in which theta cancels and the rewards do not.
        """
        mix = (self._rows[:, 0] + self._rows[:, 1:] @ (self._shrunk(self._min_ridge) @ self._axes)) / self.errors**2
        noise = 3 * np.linalg.norm(mix * self.sampling_errors)
        return max(float(abs(mix @ self._rows[:, 0]) - noise) / max(float(np.abs(mix).sum()), 1e-300), 0.0)
