"""A world whose logged choices have a hidden cause of known strength, with its exact values and sharp bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import linprog
from scipy.special import expit, ndtr

from bellfit.base.arrays import Floats, Ints

_LEVELS = 5
_NOISE = 0.5
_TAIL = 25  # rows of a record, where there is no horizon
_REWARDS = np.linspace(-4, 4, 81)  # the grid on which a linear programme sees the noise


@dataclass(frozen=True)
class HiddenCause:
    """`treat` goes more often to those who are well for an unrecorded reason, and who earn more and recover anyway.

    Being well multiplies the odds of `treat` by `strength`, and being unwell divides them. Wellness is drawn afresh at
    each step, or once an episode if it is `lasting`. The logged `severity` is one of five levels, plus a meaningless
    fraction if it is `blurred`, so that states do not repeat.
    """

    strength: float = 2.0
    horizon: int | None = 1
    effect: float = 0.0  # of `treat`, for each level above the middle one, and so harmful below it
    cost: float = 0.0  # of `treat`
    lasting: bool = False
    blurred: bool = False

    @property
    def gamma(self) -> float:
        return 1.0 if self.horizon else 0.8

    @cached_property
    def _chances(self) -> Floats:
        """(levels, well): the chance of `treat`."""
        usual = 0.4 * (np.arange(_LEVELS) - 2)
        return np.asarray(expit(usual[:, None] + np.log(self.strength) * np.array([-1, 1])))

    @cached_property
    def _well(self) -> Floats:
        """The chance of being well, at each level, at which the odds given the level alone are the usual ones."""
        if self.lasting:
            return np.full(_LEVELS, 0.5)
        unwell, well = self._chances.T
        return np.asarray((expit(0.4 * (np.arange(_LEVELS) - 2)) - unwell) / np.maximum(well - unwell, 1e-12)).clip(0.2)

    def _means(self, level: Ints, well: Ints, treated: Ints | Floats) -> Floats:
        return np.asarray(2.0 * well - 0.5 * level + (self.effect * (level - 2) - self.cost) * treated)

    @cached_property
    def _moves(self) -> Floats:
        """(levels, well, levels)."""
        moves = np.zeros((_LEVELS, 2, _LEVELS))
        for level in range(_LEVELS):
            for well, down in enumerate((0.2, 0.8)):
                moves[level, well, max(level - 1, 0)] += down
                moves[level, well, min(level + 1, _LEVELS - 1)] += 1 - down
        return moves

    def table(self, episodes: int, rng: np.random.Generator) -> pl.DataFrame:
        level = rng.integers(0, _LEVELS, episodes)
        well = 1 * (rng.random(episodes) < self._well[level])
        rows = []
        for step in range(self.horizon or _TAIL):
            treated = 1 * (rng.random(episodes) < self._chances[level, well])
            columns = {
                "episode": np.arange(episodes),
                "step": step,
                "severity": level + rng.random(episodes) if self.blurred else level,
                "action": np.array(["wait", "treat"])[treated],
                "reward": rng.normal(self._means(level, well, treated), _NOISE),
            }
            rows.append(pl.DataFrame(columns))
            level = (rng.random((episodes, 1)) > self._moves[level, well].cumsum(axis=1)[:, :-1]).sum(axis=1)
            well = well if self.lasting else 1 * (rng.random(episodes) < self._well[level])
        return pl.concat(rows)

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `read_log`."""
        return {"horizon": self.horizon} if self.horizon else {"ends": "truncated"}

    def value(self, treats: Floats | None) -> float:
        """`treats` is the chance of `treat` at each (step, level), or broadcasts to that. None is the behaviour."""
        level, well = np.indices((_LEVELS, 2))
        wellness = np.column_stack([1 - self._well, self._well])
        steps = self.horizon or 100
        v = np.zeros((_LEVELS, 2))
        for step in reversed(range(steps)):
            chance = self._chances if treats is None else np.broadcast_to(treats, (steps, _LEVELS))[step, :, None]
            ahead = (
                np.einsum("lwn,nw->lw", self._moves, v) if self.lasting else self._moves @ (wellness * v).sum(axis=1)
            )
            v = self._means(level, well, chance) + self.gamma * ahead
        return float((wellness * v).sum() / _LEVELS)

    def sharp_bound(self, actions: Ints, strength: float, side: int) -> float:
        """Return the least (-1) or greatest (1) value of these actions, one a level, that an endless log allows.

        Each backup is a linear programme over the weights of (reward, next level). It is for a cause drawn afresh.
        """
        chances = np.where(actions[:, None] == 1, self._chances, 1 - self._chances)
        joint = chances * np.column_stack([1 - self._well, self._well])
        propensity = joint.sum(axis=1)
        edges = np.concatenate([[-np.inf], (_REWARDS[1:] + _REWARDS[:-1]) / 2, [np.inf]])
        v = np.zeros(_LEVELS)
        for _ in range(self.horizon or 30):
            earlier = v.copy()
            for level, e in enumerate(propensity):
                means = self._means(np.full(2, level), np.arange(2), actions[level])
                rewards = np.diff(ndtr((edges - means[:, None]) / _NOISE))
                logged = np.einsum("w,wr,wn->rn", joint[level] / e, rewards, self._moves[level])
                outcomes = (_REWARDS[:, None] + self.gamma * earlier)[logged > 0]
                logged = logged[logged > 0]
                limits = (e + (1 - e) / strength, e + (1 - e) * strength)
                best = linprog(-side * logged * outcomes, A_eq=[logged], b_eq=[1], bounds=limits)
                v[level] = -side * best.fun
        return float(v.mean())
