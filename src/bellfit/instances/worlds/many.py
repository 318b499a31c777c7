"""Worlds with many columns, levels or actions, among which a fit must find the few things that matter."""

import numpy as np
from scipy.special import expit, softmax

from bellfit.base.arrays import Floats, Ints
from bellfit.instances.worlds.world import Columns, Step, World, never


class CurvedConfounding(World):
    """How far eight of twenty readings lie from normal drives both the treatment and the outcome. One step."""

    actions = ("control", "treat")
    gamma = 1.0
    length = horizon = 1

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {f"x{index}": rng.normal(size=episodes) for index in range(20)}

    def _risk(self, state: Columns) -> Floats:
        return np.asarray(sum(np.abs(state[f"x{index}"]) - 0.8 for index in range(0, 16, 2)) / 1.7)

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        effect = action * (0.3 + 0.3 * state["x1"])
        return state, effect - 0.6 * self._risk(state) + rng.normal(size=len(action)), never(action)

    def habit(self, state: Columns) -> Ints:
        return (self._risk(state) > 0).astype(int)

    def behaviour(self, state: Columns) -> Floats:
        treated = expit(self._risk(state))
        return np.column_stack([1 - treated, treated])

    def proposal(self, state: Columns) -> Ints:
        return (state["x1"] > -1).astype(int)


class Drift(World):
    """Push a level up against its decay, at a cost. Further columns and a shop's name may mean nothing."""

    actions = ("wait", "push")
    gamma = 0.9
    length = 20

    def __init__(self, idle_columns: int = 2, shops: int = 0, shop_effect: float = 0.0) -> None:
        self._idle_columns = idle_columns
        self._shops = np.array([f"shop {index}" for index in range(shops)])
        self._shop_effects = shop_effect * np.random.default_rng(0).normal(size=shops)

    def _seen(self, level: Floats, rng: np.random.Generator) -> Columns:
        idle = rng.standard_normal((self._idle_columns, len(level)), np.float32)
        state = {"level": level} | {f"x{index}": column for index, column in enumerate(idle)}
        if not len(self._shops):
            return state
        shop = rng.integers(len(self._shops), size=len(level))
        return state | {"shop": self._shops[shop], "_shop_effect": self._shop_effects[shop]}

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return self._seen(rng.normal(size=episodes), rng)

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        level = 0.7 * state["level"] + 0.8 * action - 0.4 + rng.normal(0, 0.5, len(action))
        reward = 1 + np.tanh(level) - 0.4 * action + state.get("_shop_effect", 0) + rng.normal(0, 0.6, len(action))
        return self._seen(level, rng), reward, never(action)

    def habit(self, state: Columns) -> Ints:
        return (state["level"] < -0.5).astype(int)

    def proposal(self, state: Columns) -> Ints:
        return (state["level"] < 1).astype(int)


class Catalogue(World):
    """Recommend one of 60 items, each to a taste of its own. Popular items are shown to keen visitors. One step."""

    actions = tuple(f"item {index:02}" for index in range(60))
    gamma = 1.0
    length = horizon = 1
    _ITEMS = np.random.default_rng(0).normal(size=(3, 60))  # two tastes, and popularity

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {name: rng.normal(size=episodes) for name in ("sweet", "bold", "keen", "age")}

    def _appeal(self, state: Columns) -> Floats:
        return np.asarray(0.4 * np.column_stack([state["sweet"], state["bold"]]) @ self._ITEMS[:2])

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        appeal = self._appeal(state)[np.arange(len(action)), action]
        return state, np.tanh(appeal) + 0.5 * state["keen"] + rng.normal(0, 0.7, len(action)), never(action)

    def habit(self, state: Columns) -> Ints:
        return self.behaviour(state).argmax(axis=1)

    def behaviour(self, state: Columns) -> Floats:
        return np.asarray(softmax(0.3 * state["keen"][:, None] * self._ITEMS[2] + 0.5 * self._appeal(state), axis=1))

    def proposal(self, state: Columns) -> Ints:
        return self._appeal(state).argmax(axis=1)


class PriceLevels(World):
    """Set one of 50 prices. Demand falls smoothly with the price, and sellers charge more on good days. One step."""

    actions = tuple(range(50, 100))
    gamma = 1.0
    length = horizon = 1

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {name: rng.normal(size=episodes) for name in ("demand", "rivals", "weather")}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        price = 50 + action
        sold = 2 * expit((78 + 7 * state["demand"] + 3 * state["rivals"] - price) / 12)
        return state, price * sold / 70 + rng.normal(0, 0.3, len(action)), never(action)

    def habit(self, state: Columns) -> Ints:
        return np.clip(np.round(25 + 4 * state["demand"]), 0, 49).astype(int)

    def behaviour(self, state: Columns) -> Floats:
        return np.asarray(softmax(-0.5 * ((np.arange(50) - self.habit(state)[:, None]) / 14) ** 2, axis=1))

    def proposal(self, state: Columns) -> Ints:
        return np.clip(np.round(14 + 5 * state["demand"] + 2 * state["rivals"]), 0, 49).astype(int)
