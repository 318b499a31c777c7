"""Noisy problems of the kind that analysts bring."""

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.instances.worlds.world import Columns, Step, World, never


class Stock(World):
    """Order stock against a random demand. The states are few, and repeat."""

    actions = ("none", "small", "large")
    gamma = 0.9
    length = 30

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"on_hand": rng.integers(0, 8, episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        ordered = np.array([0, 3, 8])[action]
        shelf = np.minimum(state["on_hand"] + ordered, 15)
        sold = np.minimum(shelf, rng.poisson(3, len(action)))
        reward = 3.0 * sold - ordered - 3 * (ordered > 0) - 0.2 * (shelf - sold)
        return {"on_hand": shelf - sold}, reward, never(action)

    def habit(self, state: Columns) -> Ints:
        return (state["on_hand"] < 6).astype(int)

    def proposal(self, state: Columns) -> Ints:
        return 2 * (state["on_hand"] < 3)


class Dosing(World):
    """Steer a marker to its target with a drug that builds up. Six more columns mean nothing."""

    actions = ("rest", "low", "high")
    gamma = 0.9
    length = 25

    def _with_noise(self, marker: Floats, level: Floats, rng: np.random.Generator) -> Columns:
        noise = {f"lab_{index}": rng.normal(0, 10.0**index, len(marker)) for index in range(6)}
        return {"marker": marker, "level": level} | noise

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return self._with_noise(rng.normal(2, 1, episodes), rng.uniform(0, 1, episodes), rng)

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        level = 0.6 * state["level"] + 0.5 * action + rng.normal(0, 0.1, len(action))
        marker = 0.8 * state["marker"] + 0.6 - 0.7 * np.tanh(level) + rng.normal(0, 0.3, len(action))
        reward = -np.abs(marker - 0.5) - 0.25 * level**2 + rng.normal(0, 0.5, len(action))
        return self._with_noise(marker, level, rng), reward, never(action)

    def habit(self, state: Columns) -> Ints:
        return 2 * (state["marker"] > 1.8)

    def proposal(self, state: Columns) -> Ints:
        return np.digitize(state["marker"] - state["level"], [-0.3, 1.2])


class Offers(World):
    """Keep customers with offers, until they leave. Has categories, an empty cell in ten, and terminations."""

    actions = ("nothing", "email", "discount")
    gamma = 0.95
    length = 30

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {
            "engagement": rng.beta(3, 3, episodes),
            "segment": rng.choice(["student", "family", "business"], episodes, p=[0.3, 0.5, 0.2]),
            "region": rng.choice(list("ABCDEFGH"), episodes),
            "age": np.where(rng.random(episodes) < 0.1, np.nan, rng.integers(18, 80, episodes)),
        }

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        size, engagement = len(action), state["engagement"]
        segment = (state["segment"] == "family") + 2 * (state["segment"] == "business")
        lift = np.array([[0, -0.04, 0.22], [0, 0.09, 0.1], [0, 0.1, -0.03]])[segment, action]
        following = np.clip(0.85 * engagement + 0.04 + lift * (1.3 - engagement) + rng.normal(0, 0.06, size), 0, 1)
        spent = np.array([6, 9, 14])[segment] * following * rng.gamma(5, 0.2, size)
        leaves = rng.random(size) < 0.015 + 0.25 * (1 - following) ** 3
        return state | {"engagement": following}, spent - np.array([0, 0.4, 2])[action], leaves

    def habit(self, state: Columns) -> Ints:
        return 2 * (state["engagement"] < 0.3)

    def proposal(self, state: Columns) -> Ints:
        return np.where(state["segment"] == "student", 2 * (state["engagement"] < 0.6), 1)


class Pricing(World):
    """Sell a fixed number of seats in eight days, while interest drifts. A finite horizon."""

    actions = ("cheap", "usual", "dear")
    gamma = 1.0
    length = horizon = 8

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"seats": rng.integers(8, 25, episodes), "interest": rng.normal(0, 0.4, episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        sold = np.minimum(state["seats"], rng.poisson(np.array([3.6, 2.2, 1.1])[action] * np.exp(state["interest"])))
        interest = 0.8 * state["interest"] + rng.normal(0, 0.24, len(action))
        return (
            {"seats": state["seats"] - sold, "interest": interest},
            np.array([5.0, 7.5, 11])[action] * sold,
            never(action),
        )

    def habit(self, state: Columns) -> Ints:
        return (state["seats"] < 6).astype(int)

    def proposal(self, state: Columns) -> Ints:
        pace = state["seats"] / (8 - state["step"]) / np.exp(state["interest"])
        return 2 - np.digitize(pace, [1.5, 4.5])


class Adverts(World):
    """Show one of four adverts to each visitor, who clicks or not. One step."""

    actions = ("a", "b", "c", "d")
    gamma = 1.0
    length = horizon = 1

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {f"x{index}": rng.normal(size=episodes) for index in range(5)}

    def _appeal(self, state: Columns) -> Floats:
        x0, x1, x2 = state["x0"], state["x1"], state["x2"]
        return np.column_stack([x0, -x0 + 0.5 * x1, x1 * x2, np.cos(2 * x2)]) + 0.5 * state["x3"][:, None] - 1.5

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        appeal = self._appeal(state)[np.arange(len(action)), action]
        return state, (rng.logistic(size=len(action)) < appeal).astype(float), never(action)

    def habit(self, state: Columns) -> Ints:
        return np.digitize(state["x3"], [-0.7, 0, 0.7])

    def proposal(self, state: Columns) -> Ints:
        return (state["x0"] < 0).astype(int)


class Placebo(World):
    """Another world, in which the chosen action is ignored, so that every policy has the same value."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.actions, self.gamma, self.length, self.horizon = world.actions, world.gamma, world.length, world.horizon

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return self.world.start(episodes, rng)

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        return self.world.step(state, rng.integers(len(self.actions), size=len(action)), rng)

    def habit(self, state: Columns) -> Ints:
        return self.world.habit(state)

    def proposal(self, state: Columns) -> Ints:
        return self.world.proposal(state)
