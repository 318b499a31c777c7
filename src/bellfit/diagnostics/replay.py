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

Chooser = Callable[[Floats, Ints], Floats]
"""From states, and a logged point like each, to the policy's probabilities (rows, actions)."""

_MOST_COORDINATES = 12
_MOST_TERMS = 130
_ROWS_A_TERM = 5
_FIT_ROWS = 4000
_TEST_ROWS = 1500
_MOST_ERROR = 0.15  # of the variance of a column's change, for the dynamics to count as deterministic
_REACH = 2.5  # times the distance within which all but one logged row in 200 has a match
_NEGLIGIBLE = 0.004  # A replay stops once the discount has fallen to this,
_MOST_STEPS = 1500  # or after this many steps. The fitted value stands for the rest.


@dataclass(frozen=True)
class Replayed:
    estimate: float
    variance: float  # of the draws, and between the two halves of the log
    left: float  # the discounted chance that the policy reaches a state far from all logged rows
    assumed: float  # the part of the estimate that is earned from then on
    unfinished: float  # the discounted chance that a replay was cut short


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
        tested = np.flatnonzero((side == 1) & ~log.terminated)
        tested = tested[:: 1 + len(tested) // _TEST_ROWS]
        usable = log.has_starts and len(moving) and len(embedding.column) <= _MOST_COORDINATES
        if not usable or len(tested) < 200 or np.isnan(log.states[:, relevant]).any():
            return None
        first = _Half(log, np.flatnonzero(side == 0), embedding, moving)
        here, there = log.states[log.point[tested]], log.states[log.next_point[tested]]
        following, _, row, distance = first.step(here, log.action[tested])
        compared = ~log.terminated[row] & np.isfinite(distance)
        errors = ((embedding(following) - embedding(there))[compared] ** 2).sum(axis=0) / max(1, compared.sum())
        changes = np.var(embedding(there) - embedding(here), axis=0)
        if compared.mean() < 0.5 or (errors > _MOST_ERROR * changes + 1e-12).any() or changes.max() < 1e-12:
            return None
        low, high = np.nan_to_num(np.fmin.reduce(log.states)), np.nan_to_num(np.fmax.reduce(log.states))
        reach = _REACH * float(np.quantile(distance[compared], 0.995)) + 1e-9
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
        log, pairs = self.log, max(2, episodes // 2)
        like = np.tile(np.resize(rng.permutation(log.starts), pairs), 2)
        states, alive = log.states[like], np.arange(2 * pairs)
        whole = [index for index, column in enumerate(log.schema.columns) if column.kind in ("integer", "boolean")]
        returns, luck, left, assumed, unfinished = np.zeros((5, 2 * pairs))
        steps = log.horizon or min(_MOST_STEPS, math.ceil(math.log(_NEGLIGIBLE) / math.log(min(gamma, 0.9999))))
        for step in range(steps + 1):
            chances, discount = choose(states, like), gamma**step
            v = np.einsum("ea,ea->e", chances, q[like])
            if step == steps:
                returns[alive], unfinished[alive] = returns[alive] + discount * v, discount
                assumed[alive] += discount * v * (left[alive] > 0)
                break
            action = draw(np.column_stack([chances, np.maximum(0, 1 - chances.sum(axis=1)).round(9)]), rng)
            unlogged, action = action == len(log.actions), np.minimum(action, len(log.actions) - 1)
            parts = [
                half.step(states[own], action[own])
                for half, own in zip(self.halves, (alive < pairs, alive >= pairs), strict=True)
            ]
            following, reward, row, distance = map(np.concatenate, zip(*parts, strict=True))
            stuck, guess = unlogged | np.isinf(distance), q[like, action] * ~unlogged
            left[alive] = np.maximum(left[alive], discount * (stuck | (distance > self.reach)))
            earned = discount * np.where(stuck, guess, reward)
            returns[alive] += earned
            assumed[alive] += earned * (left[alive] > 0)
            luck[alive] += discount * (guess - v)  # Its mean is 0, and it holds most of the noise of drawing actions.
            going_on = ~stuck & ~log.terminated[row]
            states, like, alive = following[going_on], log.next_point[row[going_on]], alive[going_on]
            states = np.clip(states, *self.fence)
            states[:, whole] = states[:, whole].round()
            if not len(alive):
                break
        returns -= luck * (np.cov(returns, luck)[0, 1] / luck.var(ddof=1) if luck.var() > 1e-18 * returns.var() else 0)
        halves = returns.reshape(2, -1)
        between = np.subtract(*halves.mean(axis=1)) ** 2 / 4
        variance = float(halves.mean(axis=0).var(ddof=1) / pairs + between)
        return Replayed(
            float(returns.mean()), variance, float(left.mean()), float(assumed.mean()), float(unfinished.mean())
        )
