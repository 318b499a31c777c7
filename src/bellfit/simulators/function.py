"""A user's step function behind the access protocols."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bellfit.base.errors import InputError
from bellfit.simulators.protocols import Generative, Outcome, Samples, detached

Start = Callable[[np.random.Generator], Any]
Step = Callable[[Any, int, np.random.Generator], tuple[Any, float, bool]]
StepMany = Callable[[Any, int, int, np.random.Generator], tuple[Any, Any, Any]]


class FunctionSimulator(Generative):
    """A simulator made of functions. The observation is the state itself.

    Args:
        start: `start(rng)` returns a first state.
        step: `step(state, action, rng)` returns `(next_state, reward, terminated)`. It may write into `state`.
        actions: how many actions there are.
        step_many: `step_many(state, action, count, rng)` returns the same three, each with `count` entries. It spares
            a Python call for each sample.
    """

    def __init__(
        self,
        start: Start,
        step: Step,
        actions: int,
        *,
        step_many: StepMany | None = None,
        seed: int | np.random.Generator = 0,
    ) -> None:
        if actions < 1:
            raise InputError(f"actions is {actions}. Give the number of actions, at least 1.")
        self.actions = range(actions)
        self._start, self._step, self._step_many = start, step, step_many
        self._rng = np.random.default_rng(seed)
        self._state: Any = None

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def start(self) -> Any:
        self._state = self._start(self._rng)
        return self._state

    def step(self, action: int) -> Outcome:
        returned = self._step(detached(self._state), action, self._rng)
        if not isinstance(returned, tuple) or len(returned) != 3:
            raise InputError(f"The step function returned {returned!r:.80}. Return (next_state, reward, terminated).")
        self._state = returned[0]
        return Outcome(self._state, float(returned[1]), bool(returned[2]))

    def sample(self, action: int, count: int) -> Samples:
        if self._step_many is None:
            return super().sample(action, count)
        states, rewards, terminated = map(np.asarray, self._step_many(detached(self._state), action, count, self._rng))
        if not states.shape[:1] == rewards.shape == terminated.shape == (count,):
            raise InputError(f"step_many must return three arrays of {count} entries: states, rewards and terminated.")
        _, places = np.unique(states, axis=0 if states.ndim > 1 else None, return_inverse=True)
        groups = 2 * places.ravel() + terminated.astype(bool)
        _, first, members, counts = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
        means = np.bincount(members, rewards) / counts
        variances = np.bincount(members, (rewards - means[members]) ** 2) / counts
        return Samples(list(states[first]), terminated[first].astype(bool), counts, means, variances)

    def checkpoint(self) -> Any:
        return self._state

    def restore(self, checkpoint: Any) -> None:
        self._state = checkpoint

    def place(self, observation: Any, step: int = 0) -> None:
        self._state = observation
