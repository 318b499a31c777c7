"""Replaying a policy through the log, where the next state is nearly a function of the state and the action.

There the policy's path is narrow and its value function rough, so fitted values have a bias that their own residuals
do not show. The dynamics are smooth, though. Each half of the log makes a model of them, and the policy plays both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bellfit.approx.standardiser import Standardiser
from bellfit.approx.support import Support
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.draws import draw
from bellfit.diagnostics.gaps import SURELY_AVOIDED
from bellfit.diagnostics.moves import Moves
from bellfit.logs.log import Log

Chooser = Callable[[Floats, Ints, Ints], Floats]
"""From states, a logged point like each, and their episodes' numbers, to the policy's probabilities (rows, actions)."""

_MAX_COORDINATES = 12
_REACH = 2.5  # times the distance within which all but one logged row in 200 has a match
_NEGLIGIBLE = 0.004  # A replay stops once the discount has fallen to this,
_MAX_STEPS = 1500  # or after this many steps. The fitted value stands for the rest.


@dataclass(frozen=True)
class Replayed:
    estimate: float
    variance: float  # of the draws and of the logged starts, and between the two halves of the log
    left: float  # the discounted chance that the policy does something far from all logged rows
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


@dataclass(frozen=True, eq=False)
class Replay:
    log: Log
    halves: tuple[Moves, Moves]
    reach: float
    fence: tuple[Floats, Floats]  # keeps a replay that has left the log finite
    regions: Support
    roughness: float  # one step's error, as a share of the states' change

    @classmethod
    def of(cls, log: Log, relevant: Bools, regions: Support) -> "Replay | None":
        """Return None unless each half of the log predicts the other's moves almost exactly."""
        standardiser = Standardiser.of(log.schema, log.states).weighted(relevant.astype(float))
        numbers = np.array([column.categories is None for column in log.schema.columns])
        moving, side = np.flatnonzero(relevant & numbers), log.group[log.episode] % 2
        usable = log.has_starts and len(moving) and len(standardiser.column) <= _MAX_COORDINATES
        if (
            not usable
            or np.count_nonzero((side == 1) & ~log.terminated) < 200
            or np.isnan(log.states[:, relevant]).any()
        ):
            return None
        even, odd = np.flatnonzero(side == 0), np.flatnonzero(side == 1)
        if not len(even) or (tested := (first := Moves(log, even, standardiser, moving)).tested(odd)) is None:
            return None
        second = Moves(log, odd, standardiser, moving)
        first.learn_ends(odd)
        second.learn_ends(even)
        distances, roughness = tested
        low, high = np.nan_to_num(np.fmin.reduce(log.states)), np.nan_to_num(np.fmax.reduce(log.states))
        reach = _REACH * float(np.quantile(distances, 0.995)) + 1e-9
        return cls(
            log,
            (first, second),
            reach,
            (2 * low - high, 2 * high - low),
            regions,
            roughness,
        )

    def nearest_points(self) -> Callable[[Floats], Ints]:
        """Return a function from states to the log's nearest points."""
        from scipy.spatial import KDTree

        standardiser = self.halves[0].standardiser
        tree = KDTree(standardiser(self.log.states), balanced_tree=False)
        return lambda states: np.asarray(tree.query(standardiser(states))[1])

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
            _MAX_STEPS, math.ceil(math.log(_NEGLIGIBLE) / math.log(np.clip(gamma, 0.01, 0.9999)))
        )
        counts = self.regions.counts
        avoided = (counts == 0) & (counts.sum(axis=1, keepdims=True) >= SURELY_AVOIDED)
        for step in range(steps + 1):
            chances, discount = choose(states, like, alive), gamma**step
            v = np.einsum("ea,ea->e", chances, q[like])
            if step == steps:
                returns[alive], unfinished[alive] = returns[alive] + discount * v, discount
                assumed[alive] += discount * v * (left[alive] > 0)
                break
            action = draw(np.column_stack([chances, np.maximum(0, 1 - chances.sum(axis=1)).round(9)]), rng)
            unlogged, action = action == actions, np.minimum(action, actions - 1)
            following, (reward, distance), next_like = np.empty_like(states), np.empty((2, len(alive))), like.copy()
            ended = np.empty(len(alive), bool)
            for side, half in enumerate(self.halves):
                own = alive % 2 == side
                following[own], reward[own], ended[own], next_like[own], distance[own] = half.step(
                    states[own], action[own]
                )
            stuck, guess = unlogged | np.isinf(distance), q[like, action] * ~unlogged
            outside = distance > self.reach
            if avoided.any():
                outside |= avoided[self.regions.places.locate(states)[0], action]
            left[alive] = np.maximum(left[alive], discount * (stuck | outside))
            earned = discount * np.where(stuck, guess, reward)
            returns[alive] += earned
            assumed[alive] += earned * (left[alive] > 0)
            luck[alive] += discount * (guess - v)
            going_on = ~stuck & ~ended
            states, like, alive = (
                np.clip(following[going_on], *self.fence),
                next_like[going_on],
                alive[going_on],
            )
            states[:, whole] = states[:, whole].round()
            if not len(alive):
                break
        return Paths(returns, luck, left, assumed, unfinished)
