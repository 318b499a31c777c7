"""Worlds whose logs are kept in other shapes: one long record, visits at uneven times, and counted rows."""

from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import expit

from bellfit.instances.worlds.misleading import Clinic
from bellfit.instances.worlds.scenario import FIRST_DAY, Actions, Rule, Scenario, best_on_grid, chosen
from bellfit.instances.worlds.world import Columns


class Plant(Scenario):
    """A filter clogs, and cleaning it costs output. Records start in the long-run state of the logged behaviour.

    With `drift`, rewards rise by so much over a record, and the true values are those at its end.
    """

    gamma = 0.9
    horizon = None
    _SETTLING = 40  # steps

    def __init__(self, records: int = 1, length: int = 6000, drift: float = 0.0) -> None:
        self.episodes = records
        self.length = length
        self._drift = drift

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        state = {"clogging": np.ones(episodes)}
        for _ in range(self._SETTLING):
            state = {"clogging": self.step(state, self.behave(state, rng)["action"], rng)["clogging"]}
        return state

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(("run", "clean"), expit(0.5 * state["clogging"] - 2.2), rng)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        cleans = action == "clean"
        return {
            "reward": 3 - 0.6 * state["clogging"] - 1.5 * cleans + rng.normal(0, 0.5, len(action)),
            "clogging": np.where(cleans, 0.2, 0.95) * state["clogging"] + rng.gamma(2, 0.25, len(action)),
        }

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        return table.with_columns(pl.col("reward") + self._drift * (pl.col("step") / self.length - 1))

    def proposal(self, state: Columns) -> Actions:
        return np.where(state["clogging"] > 2, "clean", "run")

    @cached_property
    def _best(self) -> Rule:
        return best_on_grid(self, "clogging", np.linspace(0, 10, 101), ["run", "clean"])

    def optimum(self, state: Columns) -> Actions:
        return self._best(state)


class UnevenVisits(Clinic):
    """The sick and the treated come back sooner, and the discount applies once a week."""

    options = {"step": "date", "per": "7d"}  # noqa: RUF012

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        mean_gap = np.where(action == "treat", 8, 14) * (0.5 + expit(state["health"]))
        days = np.ceil(rng.gamma(2, 0.5, len(action)) * mean_gap) + 2
        return super().step(state, action, rng) | {"_elapsed": days / 7, "_days": days.astype(int)}

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        joined = rng.integers(365, size=len(table) // self.length).repeat(self.length)
        since = table.select((pl.col("_days").cum_sum() - pl.col("_days")).over("episode")).to_series().to_numpy()
        return table.with_columns(date=FIRST_DAY + joined + since).drop("step")


class Tallies(Scenario):
    """A mailing whose equal rows are collapsed to a count. Old customers are mailed most, and gain least."""

    episodes = 300_000
    options = {"count": "count"}  # noqa: RUF012

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"orders": rng.integers(6, size=episodes), "channel": rng.choice(["web", "shop"], episodes)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(("none", "mail"), 0.15 + 0.12 * state["orders"], rng)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        effect = 0.035 - 0.01 * state["orders"]
        chance = 0.04 + 0.03 * state["orders"] + 0.02 * (state["channel"] == "web") + (action == "mail") * effect
        return {"reward": 1 * (rng.random(len(action)) < chance)}

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        return table.group_by("orders", "channel", "action", "reward", maintain_order=True).len("count")

    def proposal(self, state: Columns) -> Actions:
        return np.where(state["orders"] < 3, "mail", "none")

    def optimum(self, state: Columns) -> Actions:
        return np.where(state["orders"] < 4, "mail", "none")
