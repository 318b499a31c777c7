"""The kinds of access that an algorithm can ask for, from the weakest to the strongest.

Section 2 and Assumption 5.1 of Amortila's thesis proposal. A class that has the methods is accepted as it is. One that
inherits from a protocol also gets `available` and `sample` for free.
"""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints

Expert = Callable[[Any, int], Any]
"""Takes an observation and the step, counted from 0, and returns the expert's action."""

Features = Callable[[Any, int], Any]
"""Takes the same two, and returns a vector or, for an algorithm that fits q, one for each action."""


class Outcome(NamedTuple):
    """What one step gave. Only `terminated` says that nothing more is earned."""

    observation: Any
    reward: float
    terminated: bool
    truncated: bool = False


Tried = tuple[Sequence[Any], Sequence[float], Sequence[bool]]
"""One draw of each of some actions: the observations, the rewards, and whether each terminated."""


class Samples(NamedTuple):
    """Independent draws from one state and action, grouped by where they led. Arrays are (groups,)."""

    observations: Sequence[Any]
    terminated: Bools
    counts: Ints  # each at least 1
    rewards: Floats  # the mean within the group
    reward_variances: Floats  # the mean squared deviation within the group


class Transition(NamedTuple):
    """One row of offline data. `next_action` is None where the episode terminated."""

    observation: Any
    action: int
    reward: float
    next_observation: Any
    terminated: bool
    next_action: int | None


@runtime_checkable
class Offline(Protocol):
    """Independent transitions from a distribution that the learner cannot steer."""

    def transitions(self, count: int) -> list[Transition]: ...


@runtime_checkable
class Online(Protocol):
    """Episodes, played forward only."""

    actions: range

    def reseed(self, rng: np.random.Generator) -> None:
        """Draw all further randomness from `rng`."""

    def start(self) -> Any:
        """Begin an episode, and return its first observation."""

    def step(self, action: int) -> Outcome:
        """Take an action."""

    def available(self) -> Sequence[int]:
        """Return the actions that the current state allows."""
        return self.actions


@runtime_checkable
class Resettable(Online, Protocol):
    """Online access that can return to a state that it has been in (Assumption 2.3)."""

    def checkpoint(self) -> Any:
        """Return a token for the current state."""

    def restore(self, checkpoint: Any) -> None:
        """Return to a checkpoint. What follows is drawn afresh."""

    def sample(self, action: int, count: int) -> Samples:
        """Draw `count` outcomes of one action, and stay in the current state. Override it to draw them at once."""
        here, outcomes = self.checkpoint(), []
        for _ in range(count):
            outcomes.append(self.step(action))
            self.restore(here)
        return grouped(outcomes)


@runtime_checkable
class Generative(Resettable, Protocol):
    """Access to any state, visited or not (Assumption 2.4)."""

    def place(self, observation: Any, step: int = 0) -> None:
        """Go to the state with this observation, at this step."""


_ATOMS = (int, float, str, bytes, np.generic, type(None))


def observation_key(observation: Any) -> Hashable:
    """Return a hashable value that is equal for equal observations."""
    if isinstance(observation, _ATOMS):
        return observation
    if isinstance(observation, np.ndarray) and observation.dtype != object:
        return observation.shape, observation.tobytes()
    if isinstance(observation, Mapping):
        return frozenset((name, observation_key(part)) for name, part in observation.items())
    if isinstance(observation, tuple | list | np.ndarray):
        return tuple(observation_key(part) for part in observation)
    if isinstance(observation, set | frozenset):
        return frozenset(observation)
    return observation_key(vars(observation)) if hasattr(observation, "__dict__") else observation


def detached(observation: Any) -> Any:
    """Return a copy, because an environment may go on to write into the array that it returned."""
    if isinstance(observation, _ATOMS):
        return observation
    if isinstance(observation, np.ndarray):
        return observation.copy()
    if type(observation) is tuple:
        return tuple(map(detached, observation))
    return copy.deepcopy(observation)


def grouped(outcomes: Sequence[Outcome]) -> Samples:
    """Group outcomes by observation and termination, so that features are computed once a group."""
    numbers: dict[Hashable, int] = {}
    groups = [numbers.setdefault((observation_key(each[0]), each[2]), len(numbers)) for each in outcomes]
    examples = dict(zip(groups, outcomes, strict=True)).values()
    rewards, members = np.array([each[1] for each in outcomes], dtype=float), np.array(groups)
    counts = np.bincount(members)
    means = np.bincount(members, rewards) / counts
    variances = np.bincount(members, (rewards - means[members]) ** 2) / counts
    return Samples([each[0] for each in examples], np.array([each[2] for each in examples]), counts, means, variances)
