"""Worlds whose action is an amount."""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

from bellfit.base.arrays import Floats
from bellfit.instances.worlds.scenario import Actions, Rule, Scenario, best_on_grid
from bellfit.instances.worlds.world import Columns


class Dose(Scenario):
    """The sicker get more, and do worse whatever they get. The best dose grows with weight and severity."""

    options = {"continuous": True}  # noqa: RUF012

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {name: rng.normal(size=episodes) for name in ("severity", "weight", "age")}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return {"action": 50 + 8 * state["severity"] + rng.normal(0, 12, len(state["age"]))}

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        benefit = 3 * np.exp(-0.5 * ((action - self.optimum(state)) / 16) ** 2)
        return {"reward": benefit - state["severity"] - 0.3 * state["age"] + rng.normal(0, 0.7, len(action))}

    def proposal(self, state: Columns) -> Actions:
        return 54 + 6 * state["severity"] + 2 * state["weight"]

    def optimum(self, state: Columns) -> Actions:
        return 56 + 4 * state["severity"] + 5 * state["weight"]


class LastingPrice(Scenario):
    """Buyers compare the price with those that they remember, so a cut sells now and costs later."""

    gamma = 0.9
    episodes = 500
    length = 20
    horizon = None
    options = {"continuous": True}  # noqa: RUF012

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"remembered": rng.normal(10, 1, episodes)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return {"action": 9.5 + 0.3 * (state["remembered"] - 10) + rng.normal(0, 1.5, len(state["step"]))}

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        sold = 18 - action + 0.8 * (state["remembered"] - action) + rng.normal(0, 1, len(action))
        remembered = 0.6 * state["remembered"] + 0.4 * action + rng.normal(0, 0.4, len(action))
        return {"reward": (action - 4) * sold, "remembered": remembered}

    def proposal(self, state: Columns) -> Actions:
        return 10.2 + 0.2 * (state["remembered"] - 10)

    @cached_property
    def _best(self) -> Rule:
        return best_on_grid(self, "remembered", np.linspace(5, 15, 51), np.linspace(7, 14, 71))

    def optimum(self, state: Columns) -> Actions:
        return self._best(state)


class Regulator(Scenario):
    """A linear-quadratic controller: x' = A x + B u + noise, at a cost of |x|^2 + R u^2."""

    gamma = 0.9
    episodes = 500
    length = 20
    horizon = None
    options = {"continuous": True}  # noqa: RUF012
    PROPOSED_GAIN = np.array([0.3, 0.6])
    _A = np.array([[0.9, 0.3], [0.0, 0.8]])
    _B = np.array([0.0, 0.6])
    _R = 0.3
    _NOISE = 0.4

    def _x(self, state: Columns) -> Floats:
        return np.array([state["position"], state["speed"]])

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"position": rng.normal(size=episodes), "speed": rng.normal(size=episodes)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return {"action": -np.array([0.2, 0.3]) @ self._x(state) + rng.normal(size=len(state["step"]))}

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        x = self._x(state)
        position, speed = self._A @ x + np.outer(self._B, action) + rng.normal(0, self._NOISE, x.shape)
        return {"reward": -(x**2).sum(axis=0) - self._R * action**2, "position": position, "speed": speed}

    def proposal(self, state: Columns) -> Actions:
        return np.asarray(-self.PROPOSED_GAIN @ self._x(state))

    @cached_property
    def best_gain(self) -> Floats:
        """From the discounted Riccati equation."""
        root = np.sqrt(self.gamma)
        cost = solve_discrete_are(root * self._A, root * self._B[:, None], np.eye(2), [[self._R]])
        return np.asarray(self.gamma * self._B @ cost @ self._A / (self._R + self.gamma * self._B @ cost @ self._B))

    def optimum(self, state: Columns) -> Actions:
        return np.asarray(-self.best_gain @ self._x(state))

    def exact_value(self, gain: Floats) -> float:
        """Return the value of u = -gain x, from the Lyapunov equation."""
        closed_loop = np.sqrt(self.gamma) * (self._A - np.outer(self._B, gain))
        cost = solve_discrete_lyapunov(closed_loop.T, np.eye(2) + self._R * np.outer(gain, gain))
        return float(-np.trace(cost) * (1 + self._NOISE**2 * self.gamma / (1 - self.gamma)))
