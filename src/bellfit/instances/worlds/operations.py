"""More noisy problems. They were written after the estimators' main settings, to show how those carry over."""

import numpy as np

from bellfit.base.arrays import Ints
from bellfit.instances.worlds.world import Columns, Step, World, never


class Queue(World):
    """Staff a help desk while the rush rises and falls. Mixes a count with a slow outside force."""

    actions = ("one", "two", "four")
    gamma = 0.95
    length = 48

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {
            "waiting": rng.poisson(3, episodes),
            "rush": rng.normal(size=episodes),
            "desk": rng.integers(0, 5, episodes),
        }

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        staff = np.array([1, 2, 4])[action]
        arrived = rng.poisson(3 * np.exp(0.35 * state["rush"]))
        waiting = np.clip(rng.binomial(state["waiting"], 0.9) + arrived - rng.poisson(1.4 * staff), 0, 40)
        rush = 0.9 * state["rush"] + rng.normal(0, 0.436, len(action))
        return (
            state | {"waiting": waiting, "rush": rush},
            -1.5 * staff - 0.8 * waiting - 5.0 * (waiting > 10),
            never(action),
        )

    def habit(self, state: Columns) -> Ints:
        return np.digitize(state["waiting"], [6, 12])

    def proposal(self, state: Columns) -> Ints:
        return np.digitize(state["waiting"] + state["rush"], [0.5, 3])


class Fishery(World):
    """Set a quota on a stock that regrows, and that can collapse for good. Prices have a long tail."""

    actions = ("closed", "modest", "heavy")
    gamma = 0.92
    length = 30

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"stock": rng.uniform(0.3, 1, episodes), "price": rng.lognormal(0, 0.35, episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        size, caught = len(action), np.array([0, 0.12, 0.4])[action] * state["stock"]
        left = state["stock"] - caught
        stock = np.minimum((left + 0.5 * left * (1 - left)) * rng.lognormal(0, 0.1, size), 1.6)
        price = np.exp(0.5 * np.log(state["price"]) + rng.normal(0, 0.3, size))
        collapses = rng.random(size) < 0.5 * (stock < 0.2)
        return {"stock": stock, "price": price}, 100 * caught * state["price"] - 2.0 * action, collapses

    def habit(self, state: Columns) -> Ints:
        return 1 + (state["stock"] > 0.4)

    def proposal(self, state: Columns) -> Ints:
        return np.digitize(state["stock"] * np.sqrt(state["price"]), [0.5, 0.72])


class Boiler(World):
    """Heat a room against the weather, under a tariff that switches. The noise is small beside the drift."""

    actions = ("off", "on")
    gamma = 0.9
    length = 48

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        tariff = rng.choice(["day", "night"], episodes)
        return {"room": rng.normal(18, 1.5, episodes), "outside": rng.normal(5, 4, episodes), "tariff": tariff}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        size, day = len(action), state["tariff"] == "day"
        room = state["room"] + 0.06 * (state["outside"] - state["room"]) + 1.8 * action + rng.normal(0, 0.15, size)
        outside = 5 + 0.95 * (state["outside"] - 5) + rng.normal(0, 1.25, size)
        reward = -action * np.where(day, 2.0, 0.7) - np.abs(room - 20) * np.where(day, 1.0, 0.3)
        tariff = np.where(day ^ (rng.random(size) < 0.15), "day", "night")
        return {"room": room, "outside": outside, "tariff": tariff}, reward, never(action)

    def habit(self, state: Columns) -> Ints:
        return (state["room"] < 18).astype(int)

    def proposal(self, state: Columns) -> Ints:
        return (state["room"] < np.where(state["tariff"] == "day", 19.2, 20)).astype(int)
