"""Some transitions of a log as standardised regressors, and the least squares that the tests for leaks run on them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.log import ENDED, Log

_CLIP = 6.0  # standard deviations; a stray cell must not decide a test
_RIDGE = 1e-8
_TWINS = 0.995  # Columns that correlate so well would hide each other in a regression.
_MAX_CONTRASTS = 4  # The rarer actions are pooled with the commonest, as the reference.
_MAX_CONTROLS = 24
_MAX_MODIFIERS = 6  # columns that may change an action's effect
_ROWS_A_CONTROL = 40
_STEPS_AHEAD = 4


def standardised(values: Floats) -> Floats:
    """Scale along the last axis to mean 0 and variance 1. An empty cell becomes the mean, and a constant 0."""
    known = np.isfinite(values)
    if not known.all():
        totals = np.where(known, values, 0.0).sum(axis=-1, keepdims=True)
        values = np.where(known, values, totals / np.maximum(known.sum(axis=-1, keepdims=True), 1))
    mean = values.mean(axis=-1, keepdims=True)
    centred = values - mean
    spread = np.sqrt(np.einsum("...i,...i->...", centred, centred) / values.shape[-1])[..., None]
    centred /= np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)
    return np.asarray(centred)


def spline(values: Floats) -> Floats:
    """Return a linear spline's basis (features, rows), with knots at the quintiles."""
    knots = np.unique(np.sort(values)[len(values) * np.arange(1, 5) // 5])
    knots = knots[(knots > values.min()) & (knots < values.max())]
    return np.vstack([values, np.maximum(values - knots[:, None], 0)])


class Regression:
    """Least squares on a constant and some features. Every array has the rows on its last axis."""

    def __init__(self, *features: Floats) -> None:
        stacked = np.vstack(features)
        self._features = stacked - stacked.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(self._features @ self._features.T)
        is_kept = values > _RIDGE * stacked.shape[1]
        self._whitening = vectors[:, is_kept] / np.sqrt(values[is_kept])
        self.rank = 1 + int(is_kept.sum())

    def residuals(self, targets: Floats) -> Floats:
        weights = targets @ self._features.T @ self._whitening @ self._whitening.T
        return np.asarray(targets - targets.mean(axis=-1, keepdims=True) - weights @ self._features)

    def variance(self, target: Floats) -> float:
        """Return the unbiased estimate of the variance that the features leave."""
        residuals = self.residuals(target)
        return float(residuals @ residuals / max(len(target) - self.rank, 1)) + _RIDGE


@dataclass(frozen=True)
class Slope:
    """One variable's coefficient for another, from the residuals of both (Frisch and Waugh, 1933)."""

    estimate: float
    error: float  # the larger of the classical and the sandwich standard error
    share: float  # the partial R squared

    @classmethod
    def of(cls, target: Floats, feature: Floats) -> "Slope":
        floor = _RIDGE * len(target)
        size = feature @ feature + floor
        estimate = feature @ target / size
        squares = (target - estimate * feature) ** 2 + _RIDGE
        error = np.sqrt(max(squares @ feature**2 / size, squares.mean()) / size)
        return cls(float(estimate), float(error), float(estimate**2 * size / (target @ target + floor)))

    @property
    def t(self) -> float:
        return self.estimate / self.error


@dataclass(frozen=True, eq=False)
class Design:
    """Matrices are (variables, rows)."""

    log: Log
    rows: Ints  # transitions

    @classmethod
    def of(cls, log: Log, size: int) -> "Design":
        """Take every transition, or else runs of neighbours all through the log, which are quick to fetch."""
        run = 8
        if log.transitions <= size:
            return cls(log, np.arange(log.transitions))
        starts = np.linspace(0, log.transitions - run, size // run).astype(np.int64)
        return cls(log, (starts[:, None] + np.arange(run)).ravel())

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def follows(self) -> Bools:
        """Whether the transition before leads to this one."""
        return np.asarray((self.rows > 0) & (self.log.next_point[self.rows - 1] == self.log.point[self.rows]))

    @cached_property
    def taken(self) -> Ints:
        return self.log.taken[self.log.point[self.rows]]

    @cached_property
    def contrasted(self) -> Ints:
        """The commonest action, and then those that get an indicator."""
        counts = np.bincount(self.taken)
        return np.argsort(-counts, kind="stable")[: min(1 + _MAX_CONTRASTS, np.count_nonzero(counts))]

    @cached_property
    def actions(self) -> Floats:
        return standardised(1.0 * (self.taken == self.contrasted[1:, None]))

    @cached_property
    def previous_actions(self) -> Floats:
        taken = self.log.taken[self.log.point[self.rows - 1]]
        return standardised(np.where(self.follows, taken == self.contrasted[1:, None], np.nan))

    @cached_property
    def propensities(self) -> Floats:
        """The logged propensity under each action. A column that moved it came before the action."""
        if self.log.propensity is None:
            return np.zeros((0, len(self)))
        return np.asarray(standardised(self.log.propensity[self.rows]) * (self.taken == self.contrasted[:, None]))

    @cached_property
    def reward(self) -> Floats:
        return standardised(self.log.reward[self.rows]).clip(-_CLIP, _CLIP)

    @cached_property
    def later_rewards(self) -> Floats:
        """The sum of the episode's next few rewards."""
        log = self.log
        total = np.zeros(len(self))
        goes_on = np.ones(len(self), bool)
        for ahead in range(1, _STEPS_AHEAD + 1):
            later = np.minimum(self.rows + ahead, log.transitions - 1)
            goes_on &= (later == self.rows + ahead) & (log.next_point[later - 1] == log.point[later])
            goes_on &= log.next_point[later - 1] != ENDED
            total += goes_on * log.reward[later]
        return standardised(total)

    @cached_property
    def cells(self) -> Floats:
        """The state columns as they are coded."""
        return np.ascontiguousarray(self.log.states.take(self.log.point[self.rows], axis=0).T)

    @cached_property
    def previous_cells(self) -> Floats:
        cells = np.ascontiguousarray(self.log.states.take(self.log.point[self.rows - 1], axis=0).T)
        cells[:, ~self.follows] = np.nan
        return cells

    @cached_property
    def states(self) -> Floats:
        return self._numbers(self.cells)

    @cached_property
    def previous_states(self) -> Floats:
        return self._numbers(self.previous_cells)

    def _numbers(self, cells: Floats) -> Floats:
        numbers = cells.copy() if self._scores else cells
        for column, scores in self._scores.items():
            numbers[column] = scores[self._half, np.nan_to_num(cells[column], nan=-1).astype(np.int64)]
        return standardised(numbers).clip(-_CLIP, _CLIP)

    @cached_property
    def _half(self) -> Ints:
        return np.arange(len(self)) % 2

    @cached_property
    def _scores(self) -> dict[int, Floats]:
        """A number for each category, by half of the rows: its mean reward or action, whichever it tells more about.

        Each half takes the means of the other, so that a row's score holds nothing of its own outcome.
        """
        scores: dict[int, Floats] = {}
        for index, column in enumerate(self.log.schema.columns):
            if column.categories is not None:
                levels = len(column.categories) + 1
                slots = np.nan_to_num(self.cells[index], nan=levels - 1).astype(np.int64) + levels * self._half
                counts = np.bincount(slots, minlength=2 * levels) + 1
                means = [np.bincount(slots, target, 2 * levels) / counts for target in (self.reward, *self.actions)]
                best = max(means, key=lambda mean: (mean * counts)[:levels] @ mean[levels:])
                scores[index] = best.reshape(2, levels)[::-1]
        return scores

    @cached_property
    def ranked(self) -> Ints:
        """The columns that go most with the reward or the action, or whose changes do. Of twins, one is kept."""
        targets = np.vstack([self.reward, self.actions])
        strength = np.abs(self.states @ targets.T).max(axis=1)
        count = min(_MAX_CONTROLS, max(3, len(self) // _ROWS_A_CONTROL))
        if len(strength) > count and self.follows.any():
            changes = standardised(self.states - self.previous_states)
            strength = np.maximum(strength, np.abs(changes @ targets.T).max(axis=1))
        ranked = np.argsort(-strength, kind="stable")[:count]
        are_twins = np.abs(self.states[ranked] @ self.states[ranked].T) > _TWINS * len(self)
        return np.asarray(ranked[~np.tril(are_twins, -1).any(axis=1)])

    def lags_of(self, column: int) -> list[int]:
        """Return the other columns that hold this one's value from the previous row."""
        repeats = (self.cells[self.ranked] == self.previous_cells[column]).sum(axis=1)
        return [other for other in self.ranked[repeats == self.follows.sum()].tolist() if other != column]

    def others(self, without: Collection[int]) -> list[int]:
        return [column for column in self.ranked.tolist() if column not in without]

    def controls(self, columns: Sequence[int]) -> Floats:
        """Return the columns, with curves for the first few."""
        leading = self.states[columns[:_MAX_MODIFIERS]]
        return np.vstack([self.states[columns], np.abs(leading)])

    def effects(self, columns: Sequence[int]) -> Floats:
        """Return the actions' indicators, alone and times the first few columns."""
        modifiers = np.vstack([np.ones(len(self)), self.states[columns[: _MAX_MODIFIERS // len(self.actions)]]])
        return np.asarray(modifiers[:, None] * self.actions).reshape(-1, len(self))

    def past(self, columns: Sequence[int]) -> Floats:
        """Return what the previous row held, if any row has one."""
        if not self.follows.any():
            return np.zeros((0, len(self)))
        return np.vstack([self.follows, self.previous_actions, self.previous_states[columns]])
