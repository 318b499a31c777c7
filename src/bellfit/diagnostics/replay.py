"""Replaying a policy through the log, where the next state is nearly a function of the state and the action.

There the policy's path is narrow and its value function rough, so fitted values have a bias that their own residuals
do not show. The dynamics are smooth, though. Each step takes its reward, its ending and its move from the nearest
logged row of the same action (Fonteneau et al., 2013), and a polynomial corrects the move for the distance between.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bellfit.approx.embedding import Embedding
from bellfit.approx.features import PolynomialMap, monomials
from bellfit.approx.linear import pseudo_inverse
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.draws import draw
from bellfit.logs.log import Log

Chooser = Callable[[Floats, Ints, Ints], Floats]
"""From states, a logged point like each, and their episodes' numbers, to the policy's probabilities (rows, actions)."""

_MOST_COORDINATES = 12
_MOST_TERMS = 130
_ROWS_A_TERM = 5
_FIT_ROWS = 4000
_TEST_ROWS = 1500
_MOST_ERROR = 0.4  # of the spread of a column's change under one action; pure noise gives 1.4
_LEAST_MATCHED_ENDS = 0.25  # the share of terminations whose nearest row terminates too
_REACH = 2.5  # times the distance within which all but one logged row in 200 has a match
_NEGLIGIBLE = 0.004  # A replay stops once the discount has fallen to this,
_MOST_STEPS = 1500  # or after this many steps. The fitted value stands for the rest.


@dataclass(frozen=True)
class Replayed:
    estimate: float
    variance: float  # of the draws and of the logged starts, and between the two halves of the log
    left: float  # the discounted chance that the policy reaches a state far from all logged rows
    assumed: float  # the part of the estimate that is earned from then on
    unfinished: float  # the discounted chance that a replay was cut short


@dataclass(frozen=True, eq=False)
class Paths:
    """One entry an episode, with the meanings of `Replayed`."""

    returns: Floats
    luck: Floats  # the fitted advantages of the drawn actions: mean 0, and most of the noise of drawing them
    left: Floats
    assumed: Floats
    unfinished: Floats


class _Half:
    """The moves of half of the log's episodes."""

    def __init__(self, log: Log, rows: Ints, embedding: Embedding, moving: Ints) -> None:
        from scipy.spatial import KDTree

        self._log, self.embedding, self._moving = log, embedding, moving
        self._rows = [rows[log.action[rows] == action] for action in range(len(log.actions))]
        self._trees = [KDTree(embedding(log.states[log.point[own]]), balanced_tree=False) for own in self._rows]
        self._low, self._high = log.states.min(axis=0), log.states.max(axis=0)
        self._trends = [self._fit(own[~log.terminated[own]]) for own in self._rows]

    def _fit(self, rows: Ints) -> tuple[PolynomialMap, Floats]:
        """Fit the change of the number columns, and the reward where it is smooth."""
        log, size, rows = self._log, len(self.embedding.column), rows[:: 1 + len(rows) // _FIT_ROWS]
        room = min(_MOST_TERMS, len(rows) / _ROWS_A_TERM)
        degree = max(degree for degree in range(5) if not degree or math.comb(size + degree, degree) <= room)
        terms = PolynomialMap(self.embedding, monomials(size, degree))
        here, there = log.states[log.point[rows]], log.states[log.next_point[rows]]
        features, outcomes = terms(here), np.column_stack([(there - here)[:, self._moving], log.reward[rows]])
        slopes = pseudo_inverse(features.T @ features) @ (features.T @ outcomes)
        if len(rows) and np.var(outcomes[:, -1] - features @ slopes[:, -1]) > 0.1 * np.var(outcomes[:, -1]):
            slopes[:, -1] = 0
        return terms, slopes

    def step(self, states: Floats, action: Ints) -> tuple[Floats, Floats, Ints, Floats]:
        """Return the next states, the rewards, the rows that they follow, and the distances to those."""
        log, points = self._log, self.embedding(states)
        row, distance = np.zeros(len(states), np.int64), np.full(len(states), np.inf)
        shift = np.zeros((len(states), len(self._moving) + 1))
        for taken in np.unique(action):
            own, (terms, slopes) = np.flatnonzero(action == taken), self._trends[taken]
            if len(self._rows[taken]):
                distance[own], nearest = self._trees[taken].query(points[own], eps=0.3)
                row[own] = self._rows[taken][nearest]
                both = np.vstack([np.clip(states[own], self._low, self._high), log.states[log.point[row[own]]]])
                shift[own] = np.subtract(*np.split(terms(both) @ slopes, 2))
        following = log.states[log.next_point[row]]
        following[:, self._moving] += (states - log.states[log.point[row]])[:, self._moving] + shift[:, :-1]
        return following, log.reward[row] + shift[:, -1], row, distance

    def distances_if_exact(self, rows: Ints) -> Floats | None:
        """Predict other rows. Return the distances to their matches, or None if a move, reward or end is random."""
        log = self._log
        ending, passing = (
            own[:: 1 + len(own) // _TEST_ROWS] for own in (rows[log.terminated[rows]], rows[~log.terminated[rows]])
        )
        matches = self.step(log.states[log.point[ending]], log.action[ending])[2]
        if len(ending) >= 20 and log.terminated[matches].mean() < _LEAST_MATCHED_ENDS:
            return None
        here, action = log.states[log.point[passing]], log.action[passing]
        following, reward, row, distance = self.step(here, action)
        compared, there = (
            ~log.terminated[row] & np.isfinite(distance),
            self.embedding(log.states[log.next_point[passing]]),
        )
        changes = np.column_stack([there - self.embedding(here), log.reward[passing]])
        errors = np.column_stack([there - self.embedding(following), log.reward[passing] - reward])
        rounding = 1e-6 * np.append(np.ones(there.shape[1]), np.abs(log.reward).max())
        for taken in np.flatnonzero(np.bincount(action[compared], minlength=1) >= 30):
            change, error = changes[compared & (action == taken)], np.abs(errors[compared & (action == taken)])
            # A rare jump can make noise look small on average, so the typical row is tested too.
            typical = (
                np.quantile(error, 0.75, axis=0)
                - _MOST_ERROR * np.ptp(np.quantile(change, [0.1, 0.9], axis=0), axis=0) / 2
            )
            overall = np.sqrt((error**2).mean(axis=0)) - _MOST_ERROR * change.std(axis=0)
            if (np.maximum(typical, overall) > rounding).any():
                return None
        return distance[compared] if compared.mean() > 0.5 and changes[:, :-1].std(axis=0).max() > 1e-6 else None


@dataclass(frozen=True, eq=False)
class Replay:
    log: Log
    halves: tuple[_Half, _Half]
    reach: float
    fence: tuple[Floats, Floats]  # keeps a replay that has left the log finite

    @classmethod
    def of(cls, log: Log, relevant: Bools) -> "Replay | None":
        """Return None unless each half of the log predicts the other's moves almost exactly."""
        embedding = Embedding.of(log.schema, log.states).weighted(relevant.astype(float))
        numbers = np.array([column.categories is None for column in log.schema.columns])
        moving, side = np.flatnonzero(relevant & numbers), log.group[log.episode] % 2
        usable = log.has_starts and len(moving) and len(embedding.column) <= _MOST_COORDINATES
        if (
            not usable
            or np.count_nonzero((side == 1) & ~log.terminated) < 200
            or np.isnan(log.states[:, relevant]).any()
        ):
            return None
        first = _Half(log, np.flatnonzero(side == 0), embedding, moving)
        distances = first.distances_if_exact(np.flatnonzero(side == 1))
        if distances is None:
            return None
        low, high = np.nan_to_num(np.fmin.reduce(log.states)), np.nan_to_num(np.fmax.reduce(log.states))
        reach = _REACH * float(np.quantile(distances, 0.995)) + 1e-9
        return cls(
            log,
            (first, _Half(log, np.flatnonzero(side == 1), embedding, moving)),
            reach,
            (2 * low - high, 2 * high - low),
        )

    def nearest_points(self) -> Callable[[Floats], Ints]:
        """Return a function from states to the log's nearest points."""
        from scipy.spatial import KDTree

        embedding = self.halves[0].embedding
        tree = KDTree(embedding(self.log.states), balanced_tree=False)
        return lambda states: np.asarray(tree.query(embedding(states))[1])

    def play(self, choose: Chooser, q: Floats, gamma: float, episodes: int, rng: np.random.Generator) -> Replayed:
        """Play about so many episodes from the logged starts. `q` (points, actions) is a rough fit of the policy's."""
        starts = np.resize(rng.permutation(self.log.starts), max(2, episodes // 2))
        paths = self.paths(choose, q, gamma, np.repeat(starts, 2), rng)
        returns, luck = paths.returns, paths.luck
        if luck.var() > 1e-18 * returns.var():
            returns = returns - luck * np.cov(returns, luck)[0, 1] / luck.var(ddof=1)
        by_half = returns.reshape(-1, 2)
        variance = (
            by_half.mean(axis=1).var(ddof=1) * (1 / len(starts) + 1 / self.log.episodes)
            + np.subtract(*by_half.mean(axis=0)) ** 2 / 4
        )
        means = (float(part.mean()) for part in (paths.left, paths.assumed, paths.unfinished))
        return Replayed(float(returns.mean()), float(variance), *means)

    def paths(self, choose: Chooser, q: Floats, gamma: float, starts: Ints, rng: np.random.Generator) -> Paths:
        """Play one episode from each of these points, on the two halves of the log in turn."""
        log, actions = self.log, len(self.log.actions)
        states, like, alive = log.states[starts], starts, np.arange(len(starts))
        whole = [index for index, column in enumerate(log.schema.columns) if column.kind in ("integer", "boolean")]
        returns, luck, left, assumed, unfinished = np.zeros((5, len(starts)))
        steps = log.horizon or min(
            _MOST_STEPS, math.ceil(math.log(_NEGLIGIBLE) / math.log(np.clip(gamma, 0.01, 0.9999)))
        )
        for step in range(steps + 1):
            chances, discount = choose(states, like, alive), gamma**step
            v = np.einsum("ea,ea->e", chances, q[like])
            if step == steps:
                returns[alive], unfinished[alive] = returns[alive] + discount * v, discount
                assumed[alive] += discount * v * (left[alive] > 0)
                break
            action = draw(np.column_stack([chances, np.maximum(0, 1 - chances.sum(axis=1)).round(9)]), rng)
            unlogged, action = action == actions, np.minimum(action, actions - 1)
            following, (reward, distance), row = np.empty_like(states), np.empty((2, len(alive))), np.empty_like(like)
            for side, half in enumerate(self.halves):
                own = alive % 2 == side
                following[own], reward[own], row[own], distance[own] = half.step(states[own], action[own])
            stuck, guess = unlogged | np.isinf(distance), q[like, action] * ~unlogged
            left[alive] = np.maximum(left[alive], discount * (stuck | (distance > self.reach)))
            earned = discount * np.where(stuck, guess, reward)
            returns[alive] += earned
            assumed[alive] += earned * (left[alive] > 0)
            luck[alive] += discount * (guess - v)
            going_on = ~stuck & ~log.terminated[row]
            states, like, alive = (
                np.clip(following[going_on], *self.fence),
                log.next_point[row[going_on]],
                alive[going_on],
            )
            states[:, whole] = states[:, whole].round()
            if not len(alive):
                break
        return Paths(returns, luck, left, assumed, unfinished)
