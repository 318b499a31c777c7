"""Worlds whose logs mislead by the way in which they were recorded."""

from abc import abstractmethod

import numpy as np
import polars as pl
from scipy.special import expit

from bellfit.base.arrays import Floats, Ints
from bellfit.instances.worlds.world import Columns, Step, StochasticRule, World, never


def _either(chance: Floats) -> Floats:
    return np.column_stack([1 - chance, chance])


class Leaky(World):
    """Its log has a column, `leak`, that was written after the row's action, and should be refused."""

    leak: str

    @abstractmethod
    def leaked(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        """Return an honest table as it is exported."""

    def honest_table(self, policy: StochasticRule, episodes: int, rng: np.random.Generator) -> pl.DataFrame:
        return super().table(policy, episodes, rng)

    def table(self, policy: StochasticRule, episodes: int, rng: np.random.Generator) -> pl.DataFrame:
        return self.leaked(self.honest_table(policy, episodes, rng), rng)


class SecondOutcome(Leaky):
    """Call customers to renew a contract. The export holds the months signed for, which are 0 for all who left."""

    actions = ("skip", "call")
    gamma = 1.0
    length = horizon = 1
    leak = "months_signed"

    def __init__(self, effect: float = 0.7, cost: float = 0.05) -> None:
        self._effect = effect
        self._cost = cost

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"tenure": rng.integers(1, 9, episodes), "usage": rng.normal(size=episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        chance = expit(-1.6 + 0.1 * state["tenure"] + 0.5 * state["usage"] + self._effect * action)
        return state, (rng.random(len(action)) < chance) - self._cost * action, never(action)

    def habit(self, state: Columns) -> Ints:
        return (state["usage"] < 0).astype(int)

    def proposal(self, state: Columns) -> Ints:
        return (state["usage"] > -1.5).astype(int)

    def leaked(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        months = (table["reward"].to_numpy() > 0) * rng.integers(6, 37, len(table))
        return table.with_columns(pl.Series(self.leak, months))


class Irrigation(World):
    """Water a field against the heat. Water helps at once and leaves salt, which harms for weeks."""

    actions = ("dry", "water")
    gamma = 0.9
    length = 20

    def __init__(self, effect: float = 0.6, persistence: float = 0.8) -> None:
        self._effect = effect
        self._persistence = persistence

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"heat": rng.normal(size=episodes), "salt": rng.uniform(0, 2, episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        size = len(action)
        reward = self._effect * action * (1 + state["heat"] / 2) - 0.4 * (state["heat"] + state["salt"])
        heat = 0.6 * state["heat"] + rng.normal(0, 0.8, size)
        salt = self._persistence * state["salt"] + 0.5 * action + rng.normal(0, 0.2, size)
        return {"heat": heat, "salt": salt}, reward + rng.normal(0, 0.6, size), never(action)

    def habit(self, state: Columns) -> Ints:
        return (state["heat"] > state["salt"] - 1.2).astype(int)

    def proposal(self, state: Columns) -> Ints:
        return (state["heat"] > 0.4).astype(int)


class NoisyCopy(Leaky, Irrigation):
    """The export holds an inspector's rating, which is the reward under noise of `noise` times its own spread."""

    leak = "rating"

    def __init__(self, effect: float = 0.6, noise: float = 0.5) -> None:
        super().__init__(effect)
        self._noise = noise

    def leaked(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        reward = table["reward"].to_numpy()
        rating = 50 + 10 * rng.normal(reward / reward.std(), self._noise)
        return table.with_columns(pl.Series(self.leak, rating.round()))


class EndOfDay(Leaky, Irrigation):
    """The salt is measured in the evening, after the row's own watering."""

    leak = "salt"

    def leaked(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        table = table.with_columns(pl.col(self.leak).shift(-1).over("episode")).drop_nulls(self.leak)
        return table.with_columns(truncated=pl.col("step") == self.length - 2)


class Tutoring(World):
    """Tutor pupils or not. Last year's score is honest, foretells much of this year's, and sways who is tutored."""

    actions = ("class", "tutor")
    gamma = 1.0
    length = horizon = 1

    def __init__(self, effect: float = 0.3, noise: float = 0.4, selection: float = -1.0) -> None:
        self._effect = effect
        self._noise = noise
        self._selection = selection

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"last_score": rng.normal(size=episodes), "absences": rng.poisson(3, episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        mean = state["last_score"] - 0.05 * state["absences"] + self._effect * action
        return state, rng.normal(mean, self._noise), never(action)

    def habit(self, state: Columns) -> Ints:
        return (self._selection * state["last_score"] > 0).astype(int)

    def behaviour(self, state: Columns) -> Floats:
        return _either(expit(self._selection * state["last_score"]))

    def proposal(self, state: Columns) -> Ints:
        return (state["last_score"] < 1).astype(int)


class Mediator(Leaky, Tutoring):
    """The export holds the hours studied, which tutoring raises. Only the propensities show that they came later."""

    leak = "hours"

    def leaked(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        hours = 3 + (pl.col("action") == "tutor") + pl.col("reward") - 0.5 * pl.col("last_score")
        return table.with_columns((hours + pl.Series(rng.normal(size=len(table)))).alias(self.leak))


class Dropout(World):
    """Keep subscribers, who pay until they cancel. Those who are nudged, or idle, more often opt out of tracking."""

    actions = ("leave", "nudge")
    gamma = 0.9
    length = 25

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"activity": rng.integers(0, 5, episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        size = len(action)
        activity = np.clip(state["activity"] + (rng.random(size) < 0.2 + 0.4 * action) - (rng.random(size) < 0.4), 0, 4)
        cancels = rng.random(size) < 0.2 - 0.04 * state["activity"]
        return {"activity": activity}, 1 - 0.1 * action, cancels

    def habit(self, state: Columns) -> Ints:
        return (state["activity"] < 2).astype(int)

    def proposal(self, state: Columns) -> Ints:
        return (state["activity"] < 4).astype(int)

    def table(self, policy: StochasticRule, episodes: int, rng: np.random.Generator) -> pl.DataFrame:
        table = super().table(policy, episodes, rng)
        chance = 0.02 + 0.25 * (pl.col("action") == "nudge") + 0.1 * (pl.col("activity") < 2)
        opts_out = (pl.Series(rng.random(len(table))) < chance) & ~pl.col("terminated")
        table = table.with_columns(truncated=pl.col("truncated") | opts_out)
        return table.filter(pl.col("truncated").cum_sum().shift(fill_value=0).over("episode") == 0)
