"""Worlds whose values jump at a border, so that a smooth fit is confidently wrong."""

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.instances.worlds.world import Columns, Step, World


class Maze(World):
    """Walk across the unit square to the lower right corner. A wall with no thickness ends short of the top.

    The proposal walks right and then down, so from most starts it presses against the wall. The wall lies where
    x = 0.5 + slant * (y - 0.4) + bend * (y - 0.4)^2.
    """

    actions = ("left", "right", "down", "up")
    gamma = 0.95
    length = 40
    _MOVES = 0.1 * np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])

    def __init__(self, slant: float = 0.0, bend: float = 0.0) -> None:
        self._slant = slant
        self._bend = bend

    def _is_past_the_wall(self, x: Floats, y: Floats) -> Bools:
        return x > 0.5 + self._slant * (y - 0.4) + self._bend * (y - 0.4) ** 2

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"x": rng.uniform(0, 0.3, episodes), "y": rng.random(episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        before = np.array([state["x"], state["y"]])
        after = np.clip(before + self._MOVES[:, action] + rng.normal(0, 0.03, before.shape), 0, 1)
        crosses = self._is_past_the_wall(*before) != self._is_past_the_wall(*after)
        x, y = np.where(crosses & (after[1] < 0.7), before, after)
        arrived = (x > 0.8) & (y < 0.3)
        return {"x": x, "y": y}, arrived * 1.0, arrived

    def habit(self, state: Columns) -> Ints:
        is_past = self._is_past_the_wall(state["x"], state["y"])
        return np.where(is_past, np.where(state["x"] > 0.85, 2, 1), np.where(state["y"] > 0.8, 1, 3))

    def behaviour(self, state: Columns) -> Floats:
        return self.following(self.habit, 0.75)(state)

    def proposal(self, state: Columns) -> Ints:
        return np.where(state["x"] > 0.85, 2, 1)


class Overheating(World):
    """Drive a unit hard for more output. Above 100 degrees it fails for good, which is rare in the log."""

    actions = ("idle", "run", "push")
    gamma = 0.95
    length = 40

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"heat": rng.normal(72, 6, episodes), "weather": rng.normal(0, 2, episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        weather = 0.9 * state["weather"] + rng.normal(0, 0.9, len(action))
        heat = state["heat"] + 0.12 * (70 + weather - state["heat"]) + 4.0 * (action - 1) + 1.5
        heat += rng.normal(0, 2, len(action))
        fails = heat > 100
        reward = action * heat / 60 - 20 * fails + rng.normal(0, 0.4, len(action))
        return {"heat": heat, "weather": weather}, reward, fails

    def habit(self, state: Columns) -> Ints:
        return 2 * (state["heat"] < 88)

    def proposal(self, state: Columns) -> Ints:
        return 2 * (state["heat"] < 92)
