"""Worlds with a `cost` outcome. Each one's optimum is the best rule whose cost has a value of at most `limit`."""

from functools import cached_property, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bellfit.base.arrays import Floats
from bellfit.instances.worlds.scenario import Actions, Scenario, chosen
from bellfit.instances.worlds.world import Columns


class Budget(Scenario):
    """The best rule spends wherever some priority passes a threshold."""

    options = {"outcomes": ["cost"]}  # noqa: RUF012
    labels: tuple[str, str]  # The second one costs.
    limit: float

    def priority(self, state: Columns) -> Floats:
        raise NotImplementedError

    def above(self, threshold: float, state: Columns) -> Actions:
        return np.array(self.labels)[1 * (self.priority(state) > threshold)]

    @cached_property
    def _threshold(self) -> float:
        def overspent(threshold: float) -> float:
            return self.value(partial(self.above, threshold), "cost") - self.limit

        return float(brentq(overspent, 0, 8, xtol=2e-3))

    def optimum(self, state: Columns) -> Actions:
        return self.above(self._threshold, state)


class Mailing(Budget):
    """A catalogue helps nearly everyone, and costs more to send abroad. The budget covers about a third."""

    labels = ("none", "mail")
    limit = 0.4

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        abroad = 1 * (rng.random(episodes) < 0.3)
        return {"interest": rng.normal(size=episodes), "wealth": rng.normal(size=episodes), "abroad": abroad}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(self.labels, expit(0.5 * state["wealth"] - 0.3), rng)

    def _effect(self, state: Columns) -> Floats:
        return np.asarray(3 * expit(1.5 * state["interest"] + 0.5 * state["wealth"] - 0.5))

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        mails = action == "mail"
        reward = 2 + 0.6 * state["wealth"] + mails * self._effect(state) + rng.normal(size=len(action))
        return {"reward": reward, "cost": mails * (1.0 + state["abroad"])}

    def priority(self, state: Columns) -> Floats:
        return np.asarray(self._effect(state) / (1 + state["abroad"]))

    def proposal(self, state: Columns) -> Actions:
        return np.where(state["interest"] > 0.5, "mail", "none")


class Upkeep(Budget):
    """Wear lowers output. A service undoes it, and is paid from a budget that the reward does not count."""

    labels = ("run", "service")
    limit = 1.5
    gamma = 0.9
    episodes = 500
    length = 20
    horizon = None

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"wear": rng.uniform(0, 3, episodes)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(self.labels, expit(0.15 * state["wear"] - 2), rng)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        services = action == "service"
        wear = state["wear"] * ~services + rng.gamma(1, 0.5, len(action))
        reward = 5 - 4 * expit(1.5 * (wear - 3)) + rng.normal(0, 0.5, len(action))
        return {"reward": reward, "cost": 1.0 * services, "wear": wear}

    def priority(self, state: Columns) -> Floats:
        return state["wear"]

    def proposal(self, state: Columns) -> Actions:
        return self.above(2.5, state)
