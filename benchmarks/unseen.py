"""Five worlds that were written after the estimator's design was frozen. Nothing was tuned on them."""

import numpy as np
from scipy.special import expit

from bellfit.instances.worlds.scenario import Scenario, chosen


class Unseen(Scenario):
    def optimum(self, state):
        raise NotImplementedError("These worlds only test `evaluate`.")


class Sequential(Unseen):
    gamma = 0.9
    episodes = 400
    length = 20
    horizon = None


class BigSpenders(Unseen):
    """One customer in 25 buys, and what they spend has a long tail."""

    episodes = 8000

    def start(self, episodes, rng):
        return {"visits": rng.poisson(2, episodes), "income": rng.lognormal(0, 0.6, episodes)}

    def behave(self, state, rng):
        return chosen(("none", "coupon"), expit(0.4 * state["visits"] - 1), rng)

    def step(self, state, action, rng):
        buys = rng.random(len(action)) < expit(-4 + 0.25 * state["visits"] + 0.4 * (action == "coupon"))
        return {"reward": buys * state["income"] * rng.lognormal(3, 0.9, len(action))}

    def proposal(self, state):
        return np.where(state["income"] > 0.8, "coupon", "none")


class MissingTests(Sequential):
    """The well are seldom tested, so an empty cell is itself a sign of health."""

    def start(self, episodes, rng):
        return self._seen(rng.normal(size=episodes), rng)

    def _seen(self, marker, rng):
        is_tested = rng.random(len(marker)) < expit(2 * marker + 1)
        return {"marker": np.where(is_tested, marker, np.nan), "pulse": rng.normal(70, 8, len(marker))}

    def _level(self, state):
        return np.nan_to_num(state["marker"], nan=-1.2)

    def behave(self, state, rng):
        return chosen(("watch", "treat"), expit(self._level(state)), rng)

    def step(self, state, action, rng):
        treats = action == "treat"
        marker = 0.6 * self._level(state) + 0.5 - 0.9 * treats + rng.normal(0, 0.7, len(action))
        return self._seen(marker, rng) | {"reward": -(np.maximum(marker, 0) ** 2) - 0.3 * treats}

    def proposal(self, state):
        return np.where(self._level(state) > -0.2, "treat", "watch")


class Battery(Sequential):
    """Buy and sell power at a price that follows the hour, which wraps round. The charge has two hard limits."""

    gamma = 0.95
    length = 36
    episodes = 200

    def start(self, episodes, rng):
        return {"hour": rng.integers(24, size=episodes), "charge": rng.uniform(0, 4, episodes)}

    def behave(self, state, rng):
        return {"action": rng.choice(["buy", "hold", "sell"], len(state["hour"]))}

    def step(self, state, action, rng):
        flow = ((action == "buy") * 1 - (action == "sell")) * rng.uniform(0.7, 1.1, len(action))
        charge = np.clip(state["charge"] + flow, 0, 4)
        price = 3 - 1.5 * np.cos(2 * np.pi * (state["hour"] - 4) / 24) + rng.normal(0, 0.5, len(action))
        return {"reward": price * (state["charge"] - charge), "charge": charge, "hour": (state["hour"] + 1) % 24}

    def proposal(self, state):
        return np.select([state["hour"] < 7, (state["hour"] > 13) & (state["hour"] < 20)], ["buy", "sell"], "hold")


class SlowDelivery(Sequential):
    """An order arrives two steps later, and no column shows what is on its way."""

    def start(self, episodes, rng):
        return {"stock": rng.uniform(0, 6, episodes), "_ordered": np.zeros(episodes), "_due": np.zeros(episodes)}

    def behave(self, state, rng):
        return chosen(("wait", "order"), expit(0.4 - 0.25 * state["stock"]), rng)

    def step(self, state, action, rng):
        sold = np.minimum(state["stock"], rng.gamma(3, 0.5, len(action)))
        ordered = 3.0 * (action == "order")
        stock = 0.9 * (state["stock"] - sold) + state["_due"]
        reward = 3 * sold - ordered - 0.2 * stock
        return {"reward": reward, "stock": stock, "_ordered": ordered, "_due": state["_ordered"]}

    def proposal(self, state):
        return np.where(state["stock"] < 3, "order", "wait")


class Auction(Unseen):
    """A bid is a skewed amount, and earns nothing unless it beats the best rival's."""

    options = {"continuous": True}  # noqa: RUF012

    def start(self, episodes, rng):
        return {"worth": rng.lognormal(1, 0.4, episodes), "bidders": rng.integers(1, 6, episodes)}

    def behave(self, state, rng):
        return {"action": 0.5 * state["worth"] * rng.lognormal(0, 0.45, len(state["worth"]))}

    def step(self, state, action, rng):
        rival = state["worth"] * (0.35 + 0.05 * state["bidders"]) * rng.lognormal(0, 0.2, len(action))
        return {"reward": (action > rival) * (state["worth"] - action)}

    def proposal(self, state):
        return 0.6 * state["worth"]
