"""What the interactive instances share. Each writes its law once, in `branches`, and gets from it a simulator, a
Gymnasium environment and, while it is small, a `FiniteMDP`."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError, LimitError
from bellfit.mdp.finite import FiniteMDP
from bellfit.simulators.protocols import Generative, Outcome, Samples

State = tuple[Any, ...]
"""Numbers, the first of which is the stage, counted from 1. Nothing in a state gives the instance's secret away."""

MAX_PAIRS = 2_000_000


class Branch(NamedTuple):
    """One thing that can follow an action. `state` is None where the episode ends."""

    probability: float
    reward: float
    state: State | None


def final_reward(mean: float, *, bernoulli: bool = False) -> list[Branch]:
    """Pay, and end the episode."""
    return [Branch(1 - mean, 0.0, None), Branch(mean, 1.0, None)] if bernoulli else [Branch(1.0, mean, None)]


@dataclass(frozen=True, eq=False)
class Tabulated:
    """An instance as a `FiniteMDP`. The stage is part of the state, and one last state stands for the end."""

    mdp: FiniteMDP
    states: list[State]  # all but the end

    def of_states(self, function: Callable[[State], Any]) -> Any:
        """Return a function's values as (states, ...), with zeros at the end."""
        values = np.array([function(state) for state in self.states])
        return np.concatenate([values, np.zeros_like(values[:1])])

    def of_pairs(self, function: Callable[[State, int], Any]) -> Floats:
        """Return a function's values as (states, actions, ...), with zeros at the end."""
        return self.of_states(lambda state: [function(state, action) for action in range(self.mdp.n_actions)])


class Instance(ABC):
    actions: int
    horizon: int | None
    gamma: float = 1.0

    @abstractmethod
    def starts(self) -> Sequence[State]:
        """Return the equally likely first states."""

    @abstractmethod
    def branches(self, state: State, action: int) -> list[Branch]:
        """Return the law of what follows. It shows the secret, so a learner must be given a simulator instead."""

    @abstractmethod
    def limits(self) -> tuple[Sequence[float], Sequence[float]]:
        """Return the least and the greatest value of each entry of a state. The range includes 0."""

    def unreachable(self, state: State) -> Iterable[State]:
        """Return next states that the dynamics avoid, but that a generative model can be asked about."""
        return ()

    def simulator(self, seed: int | np.random.Generator = 0) -> "InstanceSimulator":
        return InstanceSimulator(self, seed)

    def environment(self) -> "InstanceEnv":
        return InstanceEnv(self)

    def tabulate(self, stages: int | None = None) -> Tabulated:
        """List the states, and build the `FiniteMDP`. With `stages`, episodes are cut after that many."""
        if stages is None and self.horizon is None:
            raise InputError("This instance has no last stage. Say where to cut it: tabulate(stages=...).")
        states = list(self.starts())
        numbers = {state: number for number, state in enumerate(states)}
        start = np.full(len(states), 1 / len(states))

        def number(state: State | None) -> int:
            if state is None or (stages is not None and state[0] > stages):
                return -1
            if state not in numbers:
                numbers[state] = len(states)
                states.append(state)
            return numbers[state]

        entries = []
        for source, state in enumerate(states):  # The list grows as states are found.
            if len(states) * self.actions > MAX_PAIRS:
                raise LimitError(f"The table would pass {MAX_PAIRS:,} state-action pairs. Use simulator() instead.")
            for action in range(self.actions):
                for probability, reward, following in self.branches(state, action):
                    entries.append(
                        (source * self.actions + action, number(following), probability, probability * reward)
                    )
            for other in self.unreachable(state):
                number(other)

        size = len(states) + 1
        pairs, successors, probabilities, paid = map(np.array, zip(*entries, strict=True))
        transitions = sparse.csr_array((probabilities, (pairs, successors % size)), shape=(size * self.actions, size))
        rewards = np.bincount(pairs, paid, size * self.actions).reshape(size, -1)
        start = np.pad(start, (0, size - len(start)))
        return Tabulated(FiniteMDP(transitions, rewards, self.gamma, start=start, terminal=[size - 1]), states)


class InstanceSimulator(Generative):
    """A generative model that draws any number of samples at once. After the end, the observation is all zeros."""

    def __init__(self, instance: Instance, seed: int | np.random.Generator = 0) -> None:
        self.actions = range(instance.actions)
        self._instance = instance
        self._rng = np.random.default_rng(seed)
        self._starts = instance.starts()
        self._end = self._state = (0,) * len(self._starts[0])

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def start(self) -> State:
        self._state = self._starts[int(self._rng.integers(len(self._starts)))]
        return self._state

    def step(self, action: int) -> Outcome:
        branches = self._branches(action)
        draw = self._rng.random()
        passed = sum(total <= draw for total in itertools.accumulate(each.probability for each in branches[:-1]))
        _, reward, following = branches[passed]
        self._state = following or self._end
        return Outcome(self._state, float(reward), following is None)

    def sample(self, action: int, count: int) -> Samples:
        branches = self._branches(action)
        counts = self._rng.multinomial(count, [branch.probability for branch in branches])
        _, rewards, states = zip(*itertools.compress(branches, counts), strict=True)
        ended = np.array([state is None for state in states])
        observations = [state or self._end for state in states]
        return Samples(observations, ended, counts[counts > 0], np.array(rewards, float), np.zeros(len(states)))

    def checkpoint(self) -> State:
        return self._state

    def restore(self, checkpoint: State) -> None:
        self._state = checkpoint

    def place(self, observation: Any, step: int = 0) -> None:
        low, high = self._instance.limits()
        entries = np.asarray(observation, float)
        if entries.shape != np.shape(low) or not np.all((entries >= low) & (entries <= high)):
            raise InputError(f"{observation!r:.80} is not a state. Each entry lies between those of {low} and {high}.")
        self._state = tuple(entries.tolist())

    def _branches(self, action: int) -> list[Branch]:
        if not 0 <= action < len(self.actions) or action != int(action):
            raise InputError(f"{action!r} is not an action. Give a whole number from 0 to {len(self.actions) - 1}.")
        if not self._state[0]:
            raise InputError("No episode is under way. Start one first.")
        return self._instance.branches(self._state, int(action))


class InstanceEnv(gymnasium.Env[Floats, int]):
    """The observation is the state, as an array. `instance` has the features, and the truth to score against."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self._simulator = instance.simulator()
        low, high = instance.limits()
        self.observation_space = gymnasium.spaces.Box(np.array(low, float), np.array(high, float), dtype=np.float64)
        self.action_space = gymnasium.spaces.Discrete(instance.actions)  # type: ignore[assignment]
        self.state = self._simulator.checkpoint()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.reseed(self.np_random)
        self.state = self._simulator.start()
        return np.array(self.state, float), {}

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        # A planner with resets may have replaced the generator or the state since the last step.
        self._simulator.reseed(self.np_random)
        self._simulator.restore(self.state)
        self.state, reward, terminated, _ = self._simulator.step(action)
        return np.array(self.state, float), reward, terminated, False, {}
