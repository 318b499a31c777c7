"""Episodes played in a model of the dynamics. Each half of the log makes one, so that their difference shows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bellfit.approx.standardiser import Standardiser
from bellfit.approx.support import Support
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.draws import draw
from bellfit.logs.log import Log
from bellfit.ope.rollout.dynamics import NeighbourDynamics, Step
from bellfit.ope.settings import SETTINGS

Chooser = Callable[[Floats, Ints, Ints], Floats]
"""From states, a logged point like each, and their episodes' numbers, to the policy's probabilities (rows, actions)."""


@dataclass(frozen=True, eq=False)
class Paths:
    """One entry an episode."""

    returns: Floats
    control_variate: Floats  # the fitted advantages of the drawn actions: mean 0, and most of the noise of drawing them
    exit_chance: Floats  # the discount at the first step that is far from all logged rows
    assumed: Floats  # the part of the return that is earned from then on


@dataclass(frozen=True, eq=False)
class Model:
    log: Log
    halves: tuple[NeighbourDynamics, NeighbourDynamics]
    reach: float
    box: tuple[Floats, Floats]  # keeps a rollout that has left the log finite
    support: Support
    step_error: float  # as a share of the states' change

    @classmethod
    def of(cls, log: Log, relevant: Bools, support: Support) -> "Model | None":
        """Return None unless each half of the log predicts the other's moves almost exactly."""
        standardiser = Standardiser.of(log.schema, log.states).weighted(relevant.astype(float))
        moving = np.flatnonzero(relevant & [column.categories is None for column in log.schema.columns])
        is_odd = log.group[log.episode] % 2 == 1
        has_few_numbers = len(moving) and len(standardiser.column) <= SETTINGS.max_coordinates
        has_rows = not is_odd.all() and np.count_nonzero(is_odd & ~log.terminated) >= SETTINGS.min_model_rows
        if not (log.has_starts and has_few_numbers and has_rows) or np.isnan(log.states[:, relevant]).any():
            return None
        even = np.flatnonzero(~is_odd)
        odd = np.flatnonzero(is_odd)
        first = NeighbourDynamics(log, even, standardiser, moving)
        if (tested := first.tested(odd)) is None:
            return None
        second = NeighbourDynamics(log, odd, standardiser, moving)
        first.learn_ends(odd)
        second.learn_ends(even)
        distances, step_error = tested
        low = np.nan_to_num(np.fmin.reduce(log.states))
        high = np.nan_to_num(np.fmax.reduce(log.states))
        reach = SETTINGS.reach * float(np.quantile(distances, 0.995)) + 1e-9
        return cls(log, (first, second), reach, (2 * low - high, 2 * high - low), support, step_error)

    def paths(self, choose: Chooser, q: Floats, gamma: float, starts: Ints, rng: np.random.Generator) -> Paths:
        """Play one episode from each of these points, on the two halves of the log in turn."""
        log = self.log
        actions = len(log.actions)
        paths = Paths(*np.zeros((4, len(starts))))
        states = log.states[starts]
        like = starts
        alive = np.arange(len(starts))
        whole = [index for index, column in enumerate(log.schema.columns) if column.kind in ("integer", "boolean")]
        steps = log.horizon or _length(gamma)
        for step in range(steps + 1):
            discount = gamma**step
            probabilities = choose(states, like, alive)
            v = np.einsum("ea,ea->e", probabilities, q[like])
            if step == steps:
                paths.returns[alive] += discount * v
                paths.assumed[alive] += discount * v * (paths.exit_chance[alive] > 0)
                break
            drawn = draw(np.column_stack([probabilities, np.maximum(0, 1 - probabilities.sum(axis=1)).round(9)]), rng)
            action = np.minimum(drawn, actions - 1)
            moved = self._step(states, action, alive % 2)
            is_stuck = (drawn == actions) | np.isinf(moved.distance)
            has_left = is_stuck | (moved.distance > self.reach) | self._is_avoided(states, action)
            fitted = q[like, action] * (drawn < actions)
            earned = discount * np.where(is_stuck, fitted, moved.reward)
            paths.exit_chance[alive] = np.maximum(paths.exit_chance[alive], discount * has_left)
            paths.returns[alive] += earned
            paths.assumed[alive] += earned * (paths.exit_chance[alive] > 0)
            paths.control_variate[alive] += discount * (fitted - v)

            going_on = ~is_stuck & ~moved.ended
            states = np.clip(moved.following[going_on], *self.box)
            states[:, whole] = states[:, whole].round()
            like = moved.like[going_on]
            alive = alive[going_on]
            if not len(alive):
                break
        return paths

    def _step(self, states: Floats, action: Ints, side: Ints) -> Step:
        moves = [half.step(states[side == index], action[side == index]) for index, half in enumerate(self.halves)]
        order = np.argsort(np.argsort(side, kind="stable"))
        return Step(*(np.concatenate(both)[order] for both in zip(*moves, strict=True)))

    def _is_avoided(self, states: Floats, action: Ints) -> Bools:
        counts = self.support.counts
        avoided = (counts == 0) & (counts.sum(axis=1, keepdims=True) >= SETTINGS.surely_avoided)
        return avoided[self.support.places.locate(states)[0], action] if avoided.any() else np.zeros(len(action), bool)


def _length(gamma: float) -> int:
    negligible = math.log(SETTINGS.negligible_discount) / math.log(np.clip(gamma, 0.01, 0.9999))
    return min(SETTINGS.max_rollout_length, math.ceil(negligible))
