"""A world whose log is more than labels on Markov states: dates, amounts, costs, elapsed time or lost rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bellfit.base.arrays import Floats, sums
from bellfit.instances.worlds.world import Columns
from bellfit.logs.large import LargeLog
from bellfit.logs.log import Log
from bellfit.logs.read import read_log
from bellfit.policies.policy import Policy

Actions = NDArray[Any]
"""A label or an amount for each episode."""

Rule = Callable[[Columns], Actions]
"""Beside the state, a rule may read `step`, and in `_usual` what the people in the log would do."""

FIRST_DAY = np.datetime64("2024-01-01")

_NEGLIGIBLE = 1e-3  # Rollouts stop once the discount has fallen to this.
_STEPS = 1_000_000  # that a true value is averaged over, by default
_DRAWS = 400  # of the next state, for each state and action of a grid


def usual(state: Columns) -> Actions:
    """The logged behaviour, as a rule."""
    return state["_usual"]


class Scenario(ABC):
    gamma = 1.0
    episodes = 4000  # of a log, by default
    length = 1  # a logged episode is truncated after this many rows
    horizon: int | None = 1
    options: Mapping[str, Any] = {}  # further keywords of `read_log`

    @abstractmethod
    def start(self, episodes: int, rng: np.random.Generator) -> Columns: ...

    @abstractmethod
    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        """Return the logged `action`, and its `propensity` if the log records that."""

    @abstractmethod
    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        """Return the `reward`, other outcomes, any `_elapsed` time, and the state columns that change."""

    @abstractmethod
    def proposal(self, state: Columns) -> Actions:
        """A rule of the visible state, which someone might ask to have evaluated."""

    @abstractmethod
    def optimum(self, state: Columns) -> Actions:
        """The best rule of what a policy can see, the episode's past included."""

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        """Return what the log holds of the episodes as they were played."""
        return table

    def table(self, rng: np.random.Generator, episodes: int | None = None) -> pl.DataFrame:
        steps = self._play(usual, episodes or self.episodes, self.horizon or self.length, rng)
        played = pl.concat([pl.DataFrame(step) for step in steps]).sort("episode", "step")
        return self.recorded(played, rng).drop("^_.*$")

    def read(self, table: pl.DataFrame, **options: Any) -> Log | LargeLog:
        ends: dict[str, Any] = {"horizon": self.horizon} if self.horizon else {"ends": "truncated"}
        return read_log(table, **{**ends, **self.options, **options})

    def as_function(self, rule: Rule) -> Callable[[pl.DataFrame], Actions]:
        """Return the rule in the form that `evaluate` takes."""
        return lambda frame: rule({column.name: column.to_numpy() for column in frame})

    def acting(self, policy: Policy) -> Rule:
        """Return a learned policy as a rule. One that uses history is shown each episode's earlier rows."""
        earlier: list[Columns] = []

        def rule(state: Columns) -> Actions:
            seen = {name: column for name, column in state.items() if not name.startswith("_")}
            if policy.history is None or not state["step"].any():
                earlier.clear()
            else:
                earlier[-1] |= {"action": state["_action"], "reward": state["_reward"]}
            earlier.append(seen)
            rows = pl.concat([pl.DataFrame(step) for step in earlier], how="diagonal_relaxed").sort("episode", "step")
            if policy.history is not None and len(earlier) == 1:
                rows = rows.with_columns(action=None, reward=None)
            return np.array(policy.act(rows)[len(earlier) - 1 :: len(earlier)])

        return rule

    def value(self, rule: Rule, outcome: str = "reward", episodes: int | None = None) -> float:
        """Return the mean discounted sum of an outcome. Every rule meets the same draws, so differences are sharp."""
        steps = self.horizon or math.ceil(math.log(_NEGLIGIBLE) / math.log(self.gamma))
        episodes = episodes or _STEPS // steps
        total = 0.0
        discount = np.ones(episodes)
        for played in self._play(rule, episodes, steps, np.random.default_rng(0)):
            total += float(discount @ played[outcome]) / episodes
            discount = discount * self.gamma ** played.get("_elapsed", 1)
        return total

    @cached_property
    def logged_value(self) -> float:
        return self.value(usual)

    @cached_property
    def optimal_value(self) -> float:
        return self.value(self.optimum)

    def _play(self, rule: Rule, episodes: int, steps: int, rng: np.random.Generator) -> Iterator[Columns]:
        state = self.start(episodes, rng)
        before: Columns = {}
        for step in range(steps):
            row = {"episode": np.arange(episodes), "step": np.full(episodes, step)} | state
            logged = self.behave(row, rng)
            action = rule(row | before | {"_usual": logged["action"]})
            after = self.step(row, action, rng)
            outcomes = {name: column for name, column in after.items() if name not in state}
            yield row | logged | {"action": action} | outcomes
            state = {name: after.get(name, column) for name, column in state.items()}
            before = {"_action": action, "_reward": after["reward"]}


def chosen(labels: tuple[str, str], chance: Floats, rng: np.random.Generator) -> Columns:
    """Draw the second label with this chance, and record no propensity."""
    return {"action": np.where(rng.random(len(chance)) < chance, labels[1], labels[0])}


def best_on_grid(scenario: Scenario, column: str, grid: Floats, actions: Sequence[Any] | Floats) -> Rule:
    """Solve a scenario whose state is one number, by value iteration on sampled steps."""
    places = np.arange(len(grid))
    origin = np.repeat(places, _DRAWS)
    rewards = np.empty((len(actions), len(grid)))
    moves = np.empty((len(actions), len(grid), len(grid)))
    for index, action in enumerate(actions):
        after = scenario.step({column: grid[origin]}, np.full(len(origin), action), np.random.default_rng(0))
        rewards[index] = sums(origin, after["reward"]) / _DRAWS
        nearness = np.maximum(1 - np.abs(np.interp(after[column], grid, places)[:, None] - places), 0)
        discount = scenario.gamma ** after.get("_elapsed", np.ones(len(origin)))
        moves[index] = (discount[:, None] * nearness).reshape(len(grid), _DRAWS, -1).mean(axis=1)
    q = rewards
    for _ in range(300):
        q = rewards + moves @ q.max(axis=0)
    best = np.asarray(actions)[q.argmax(axis=0)]
    return lambda state: best[np.interp(state[column], grid, places).round().astype(int)]
