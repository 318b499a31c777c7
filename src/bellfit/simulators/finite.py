"""A `FiniteMDP` behind the access protocols. An observation is the index of a state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bellfit.base.errors import InputError
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.stage import Outcomes
from bellfit.simulators.protocols import Generative, Outcome, Samples


class FiniteSimulator(Generative):
    """Draws from a known model, any number of samples at once. Terminal states and the horizon terminate."""

    def __init__(self, mdp: FiniteMDP, seed: int | np.random.Generator = 0) -> None:
        self.actions = range(mdp.n_actions)
        self._mdp = mdp
        self._rng = np.random.default_rng(seed)
        self._outcomes = [stage.outcomes() for stage in mdp.stages]
        self._start_sums = np.cumsum(mdp.start)
        self._state, self._step = 0, 0

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def start(self) -> int:
        self._state, self._step = self._draw(self._start_sums), 0
        return self._state

    def available(self) -> Sequence[int]:
        return self._mdp.stage(self._step).allowed[self._state].nonzero()[0].tolist()

    def step(self, action: int) -> Outcome:
        outcomes, entries = self._law(action)
        entry = entries.start + self._draw(outcomes.probabilities[entries].cumsum())
        self._state, self._step = int(outcomes.next_states[entry]), self._step + 1
        ended = bool(self._mdp.terminal[self._state]) or self._step == self._mdp.horizon
        return Outcome(self._state, float(outcomes.rewards[entry]), ended)

    def sample(self, action: int, count: int) -> Samples:
        outcomes, entries = self._law(action)
        probabilities = outcomes.probabilities[entries]
        counts = self._rng.multinomial(count, probabilities / probabilities.sum())
        drawn = counts.nonzero()[0]
        states = outcomes.next_states[entries][drawn]
        ended = self._mdp.terminal[states] | (self._step + 1 == self._mdp.horizon)
        return Samples(states.tolist(), ended, counts[drawn], outcomes.rewards[entries][drawn], np.zeros(len(drawn)))

    def checkpoint(self) -> Any:
        return self._state, self._step

    def restore(self, checkpoint: Any) -> None:
        self._state, self._step = checkpoint

    def place(self, observation: Any, step: int = 0) -> None:
        if observation not in range(self._mdp.n_states):
            raise InputError(f"{observation!r} is not a state. Give an index from 0 to {self._mdp.n_states - 1}.")
        self._state, self._step = int(observation), step

    def _draw(self, sums: Any) -> int:
        return int(sums.searchsorted(self._rng.random() * sums[-1], side="right"))

    def _law(self, action: int) -> tuple[Outcomes, slice]:
        if self._mdp.horizon is not None and self._step >= self._mdp.horizon:
            raise InputError(f"The model ends after {self._mdp.horizon} steps. Start a new episode.")
        if action not in self.actions or not self._mdp.stage(self._step).allowed[self._state, action]:
            raise InputError(f"State {self._state} does not allow action {action}. It allows {self.available()}.")
        outcomes = self._outcomes[self._step if len(self._outcomes) > 1 else 0]
        pair = self._state * len(self.actions) + action
        return outcomes, slice(outcomes.first[pair], outcomes.first[pair + 1])
