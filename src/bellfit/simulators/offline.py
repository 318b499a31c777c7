"""Offline access, made from a generative model (equation 7 of Amortila's thesis proposal)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bellfit.simulators.protocols import Generative, Offline, Transition


class OfflineSampler(Offline):
    """Independent transitions: a state from `states(rng)`, and both actions from `behaviour(observation, rng)`."""

    def __init__(
        self,
        simulator: Generative,
        states: Callable[[np.random.Generator], Any],
        behaviour: Callable[[Any, np.random.Generator], int],
        seed: int | np.random.Generator = 0,
    ) -> None:
        self._simulator, self._states, self._behaviour = simulator, states, behaviour
        self._rng = np.random.default_rng(seed)

    def transitions(self, count: int) -> list[Transition]:
        return [self._transition() for _ in range(count)]

    def _transition(self) -> Transition:
        observation = self._states(self._rng)
        action = self._behaviour(observation, self._rng)
        self._simulator.place(observation)
        following, reward, terminated, _ = self._simulator.step(action)
        next_action = None if terminated else self._behaviour(following, self._rng)
        return Transition(observation, action, reward, following, terminated, next_action)
