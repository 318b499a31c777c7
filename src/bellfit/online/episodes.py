"""Playing tabular policies, for the algorithms that search a finite class."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError
from bellfit.simulators.access import online

MAX_EPISODES = 10_000_000

Row = tuple[int, int, float, int]
"""A state, an action's index, the reward and the next state, which is -1 after a termination."""


@dataclass(frozen=True, eq=False)
class Search:
    """A run over a finite class. Actions are indices from 0."""

    returns: Floats  # (episodes,)
    choices: Ints  # (episodes, steps) the member of each layer that was followed; for models, (episodes,)
    actions: Ints  # (steps, states) the policy that the run ends with
    refuted: bool  # True if the data ruled out the whole class at some point; False does not prove it right


class Player:
    """Plays episodes in an environment whose observations are the states 0, 1, 2, ..., and keeps their returns."""

    def __init__(self, env: Any, shape: tuple[int, ...], seed: int) -> None:
        environment_rng, self._rng = np.random.default_rng(seed).spawn(2)
        self._simulator = online(env, environment_rng)
        if len(self._simulator.actions) != shape[1]:
            raise InputError(f"The environment has {len(self._simulator.actions)} actions, and the class {shape[1]}.")
        self.starts = np.zeros(shape[0] + 1)
        self.returns: list[float] = []

    def start(self) -> None:
        self._state = self._checked(self._simulator.start())
        self.starts[self._state] += 1

    def finish(self, policy: Ints, random_at: int = -1) -> list[Row]:
        """Play the started episode to its end, with a uniform action at step `random_at`."""
        rows, state, actions = [], self._state, self._simulator.actions
        for step, choices in enumerate(policy):
            action = int(self._rng.integers(len(actions)) if step == random_at else choices[state])
            outcome = self._simulator.step(actions[action])
            if not math.isfinite(outcome.reward):
                raise InputError(f"The environment paid {outcome.reward} in state {state}. Rewards must be finite.")
            following = -1 if outcome.terminated or step + 1 == len(policy) else self._checked(outcome.observation)
            rows.append((state, action, outcome.reward, following))
            if outcome.terminated or outcome.truncated:
                break
            state = following
        self.returns.append(sum(row[2] for row in rows))
        return rows

    def play(self, policy: Ints, episodes: int, random_at: int = -1) -> list[list[Row]]:
        """Play whole episodes, and return the rows of each step."""
        layers: list[list[Row]] = [[] for _ in policy]
        for _ in range(episodes):
            self.start()
            for layer, row in zip(layers, self.finish(policy, random_at), strict=False):
                layer.append(row)
        return layers

    def _checked(self, observation: Any) -> int:
        if not isinstance(observation, Integral) or not 0 <= int(observation) < len(self.starts) - 1:
            raise InputError(
                f"The environment showed {observation!r:.80}, and the class knows the states 0 to "
                f"{len(self.starts) - 2}. Wrap the environment so that it shows a state's number."
            )
        return int(observation)
