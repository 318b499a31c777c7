"""A world plays many episodes side by side, so that it can both draw a log and tell a policy's true value."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.draws import draw
from bellfit.logs.large import LargeLog
from bellfit.logs.log import Log
from bellfit.logs.read import read_log
from bellfit.logs.schema import Label
from bellfit.policies.policy import Policy

Columns = dict[str, NDArray[Any]]
"""One entry an episode in each column. A name that begins with an underscore is hidden from logs and policies."""

Step = tuple[Columns, Floats, Bools]
"""The next state, the reward, and whether the episode terminated."""

StochasticRule = Callable[[Columns], Floats]
"""A policy: from the visible columns, and `step`, to probabilities (episodes, actions)."""

_NEGLIGIBLE = 3e-4  # Rollouts stop once the discount has fallen to this.
_LONGEST = 5000


class World(ABC):
    actions: tuple[Label, ...]
    gamma: float
    length: int  # a logged episode is truncated after this many rows
    horizon: int | None = None

    @abstractmethod
    def start(self, episodes: int, rng: np.random.Generator) -> Columns: ...

    @abstractmethod
    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step: ...

    @abstractmethod
    def habit(self, state: Columns) -> Ints:
        """What the people in the log prefer to do."""

    @abstractmethod
    def proposal(self, state: Columns) -> Ints:
        """A better rule, which someone might ask to have evaluated."""

    def behaviour(self, state: Columns) -> Floats:
        """The probabilities with which the people in the log act."""
        return self.following(self.habit, 0.6)(state)

    def following(self, rule: Callable[[Columns], Ints], epsilon: float = 0.0) -> StochasticRule:
        """Return the policy that follows a rule, but acts uniformly with chance `epsilon`."""
        table = (1 - epsilon) * np.eye(len(self.actions)) + epsilon / len(self.actions)
        return lambda state: table[np.asarray(rule(state), int)]

    def acting(self, policy: Policy) -> StochasticRule:
        """Return a learned policy as probabilities over this world's actions."""
        placing = np.eye(len(self.actions))[[self.actions.index(label) for label in policy.actions]]
        return lambda state: policy.probabilities(state) @ placing

    def as_function(self, policy: StochasticRule) -> Callable[[pl.DataFrame], dict[Label, Floats]]:
        """Return the policy in the form that `evaluate` takes."""
        return lambda frame: dict(zip(self.actions, policy({one.name: one.to_numpy() for one in frame}).T, strict=True))

    def table(self, policy: StochasticRule, episodes: int, rng: np.random.Generator) -> pl.DataFrame:
        """Draw a table of decisions, with the true propensities."""
        steps = list(self._play(policy, episodes, self.horizon or self.length, rng))
        columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
        table = pl.DataFrame(columns | {"action": np.array(self.actions)[columns["action"]]})
        cut_short = (pl.col("step") == len(steps) - 1) & ~pl.col("terminated")
        return table.with_columns(truncated=cut_short).sort("episode", "step")

    def read(self, table: pl.DataFrame) -> Log | LargeLog:
        return read_log(table, horizon=self.horizon)

    def returns(self, policy: StochasticRule, episodes: int, rng: np.random.Generator) -> Floats:
        """Return the discounted returns of fresh episodes, each played to its end or until the rest is negligible."""
        steps = _LONGEST if self.gamma == 1 else math.ceil(math.log(_NEGLIGIBLE) / math.log(self.gamma))
        returns = np.zeros(episodes)
        for step, played in enumerate(self._play(policy, episodes, self.horizon or steps, rng)):
            is_cut = self.horizon is None and self.gamma < 1 and step == steps - 1  # Its reward stands for the rest.
            returns[played["episode"]] += self.gamma**step * played["reward"] / (1 - self.gamma * is_cut)
        return returns

    def _play(self, policy: StochasticRule, episodes: int, steps: int, rng: np.random.Generator) -> Iterator[Columns]:
        state, episode = self.start(episodes, rng), np.arange(episodes)
        for step in range(steps):
            seen = {"step": np.full(len(episode), step)} | {k: v for k, v in state.items() if not k.startswith("_")}
            probabilities = policy(seen)
            action = draw(probabilities, rng)
            state, reward, terminated = self.step(state, action, rng)
            terminated = terminated | (step + 1 == self.horizon)
            propensity = probabilities[np.arange(len(action)), action]
            outcome = {"action": action, "reward": reward, "terminated": terminated, "propensity": propensity}
            yield {"episode": episode} | seen | outcome
            if terminated.all():
                return
            if terminated.any():
                state, episode = {name: column[~terminated] for name, column in state.items()}, episode[~terminated]


def never(action: Ints) -> Bools:
    """Return that no episode terminated."""
    return np.zeros(len(action), bool)
