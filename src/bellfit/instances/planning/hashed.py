"""Worlds with more states than can be listed, in which an expert's value is exactly linear.

A state is 64 bits with the step in the low byte, and everything about it comes from a hash. Rewards are built backwards
from the value: r(s, a) = v(s) - gamma mean v(s') - gap(s, a), where the expert's gap is 0. A policy's loss against the
expert is therefore its expected sum of gaps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError
from bellfit.planning.plan import Plan
from bellfit.planning.task import steps_until_negligible
from bellfit.simulators.protocols import Generative, Outcome, Samples

_MASK = 2**64 - 1


def _mix(number: int) -> int:
    """One step of SplitMix64."""
    number = (number + 0x9E3779B97F4A7C15) & _MASK
    number = ((number ^ number >> 30) * 0xBF58476D1CE4E5B9) & _MASK
    number = ((number ^ number >> 27) * 0x94D049BB133111EB) & _MASK
    return number ^ number >> 31


def _hash(state: int, key: int) -> int:
    return _mix(_mix(state) + key)


def _uniform(state: int, key: int) -> float:
    return (_hash(state, key) >> 11) / 2**53


@dataclass(frozen=True)
class Hashed:
    """The rules and the ground truth. `env()` and `simulator()` play it.

    Args:
        horizon: at most 255. None makes the world endless, and needs `gamma` below 1.
        successors: how many equally likely next states an action has.
        noise: the standard deviation of the reward.
        gaps: the range of what another action loses against the expert's.
        better_share: the share of other actions that gain their gap instead, which makes the expert suboptimal.
        misfit: the value misses the features by up to this much.
        start_bits: there are at most 2 ** start_bits start states.
    """

    dimension: int
    horizon: int | None
    actions: int
    successors: int = 1
    noise: float = 0.0
    gamma: float = 1.0
    gaps: tuple[float, float] = (0.1, 0.5)
    better_share: float = 0.0
    misfit: float = 0.0
    start_bits: int = 56
    seed: int = 0

    def __post_init__(self) -> None:
        if self.dimension < 2 or self.actions < 1 or self.successors < 1 or not 0 <= self.start_bits <= 56:
            raise InputError("A hashed world needs 2 or more features, an action, a successor, and 0 to 56 start bits.")
        if not (0 <= self.gamma < 1 if self.horizon is None else 1 <= self.horizon <= 255):
            raise InputError("A hashed world needs a horizon from 1 to 255, or none and a discount below 1.")

    @property
    def deterministic(self) -> bool:
        return self.successors == 1 and not self.noise

    @property
    def stationary(self) -> bool:
        return self.horizon is None

    @cached_property
    def theta(self) -> Floats:
        """The expert's parameter."""
        weights = np.random.default_rng(self.seed).normal(size=self.dimension - 1)
        level = (self.horizon or 1 / (1 - self.gamma)) / 2
        return np.concatenate([[level], weights * np.sqrt(self.dimension - 1) / np.linalg.norm(weights)])

    @property
    def bound(self) -> float:
        return 2 * float(np.linalg.norm(self.theta))

    @property
    def expert_value(self) -> float:
        """The expert's value, averaged over many starts."""
        return float(self.theta[0])

    def features(self, state: int, step: int = 0) -> Floats:
        """Return the share of the episode that is left, and then d - 1 signs of unit length together."""
        signs = self.dimension - 1
        words = b"".join(_hash(state, word << 20).to_bytes(8, "little") for word in range((signs + 63) // 64))
        psi = np.empty(self.dimension)
        psi[0] = 1 - (state & 255) / self.horizon if self.horizon else 1
        psi[1:] = np.unpackbits(np.frombuffer(words, np.uint8), count=signs, bitorder="little")
        psi[1:] = (psi[1:] - 0.5) * (2 / signs**0.5)
        return psi

    def expert(self, state: int, step: int = 0) -> int:
        return _hash(state, 1) % self.actions

    def ended(self, state: int) -> bool:
        return state & 255 == self.horizon

    def value(self, state: int) -> float:
        """Return the expert's value."""
        if self.ended(state):
            return 0.0
        return float(self.features(state) @ self.theta) + (self.misfit and self.misfit * (2 * _uniform(state, 2) - 1))

    def gap(self, state: int, action: int) -> float:
        """Return what an action loses, if the expert takes over after it."""
        if action == self.expert(state):
            return 0.0
        gap = self.gaps[0] + (self.gaps[1] - self.gaps[0]) * _uniform(state, 10 + action)
        return -gap if self.better_share and _uniform(state, 50 + action) < self.better_share else gap

    def first_state(self, rng: np.random.Generator) -> int:
        return _hash(int(rng.integers(2**self.start_bits)), self.seed) & ~255

    def law(self, state: int, action: int) -> tuple[list[int], float]:
        """Return the equally likely next states, and the mean reward."""
        step = (state & 255) + 1 if self.horizon else 0
        keys = range(100 + action * self.successors, 100 + (action + 1) * self.successors)
        following = [_hash(state, key) & ~255 | step for key in keys]
        ahead = sum(map(self.value, following)) / self.successors
        return following, self.value(state) - self.gamma * ahead - self.gap(state, action)

    def env(self) -> "HashedEnv":
        return HashedEnv(self)

    def simulator(self, seed: int = 0) -> "HashedSimulator":
        return HashedSimulator(self, seed)

    def rows(self, state: int, step: int = 0) -> Floats:
        """Return the exact TD rows of a state, (actions, 1 + d)."""
        rows = np.zeros((self.actions, 1 + self.dimension))
        for action, row in enumerate(rows):
            following, row[0] = self.law(state, action)
            row[1:] = sum(self.features(each) for each in following if not self.ended(each))
        rows[:, 1:] = rows[:, 1:] * (self.gamma / self.successors) - self.features(state)
        return rows

    def exact_loss(self, choose: Callable[[Floats], int], enough: float = math.inf) -> float:
        """Return the mean sum of gaps of a policy that picks among exact rows. It stops once past `enough`."""
        rng, total = np.random.default_rng([self.seed, 2]), 0.0
        length = self.horizon or steps_until_negligible(self.gamma, 1e-4)
        episodes = max(20, 1500 // length)
        for episode in range(1, episodes + 1):
            state = self.first_state(rng)
            for step in range(length):
                action = choose(self.rows(state))
                total += self.gamma**step * self.gap(state, action)
                state = _draw(self, state, action, rng)[0]
            if total > enough * episodes:
                return total / episode
        return total / episodes

    def loss(self, plan: Plan, episodes: int = 20, seed: int = 0) -> float:
        """Return a plan's mean discounted sum of gaps over fresh episodes."""
        simulator, total = self.simulator(seed), 0.0
        for _ in range(episodes):
            state = simulator.start()
            for step in range(plan.episode_length):
                action = plan.act(simulator, state, step)
                total += self.gamma**step * self.gap(state, action)
                state = simulator.step(action).observation
        return total / episodes


class HashedSimulator(Generative):
    """Draws any number of samples at once, as counts and sufficient statistics."""

    def __init__(self, world: Hashed, seed: int = 0) -> None:
        self.actions = range(world.actions)
        self._world, self._rng, self._state = world, np.random.default_rng(seed), 0

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def start(self) -> int:
        self._state = self._world.first_state(self._rng)
        return self._state

    def step(self, action: int) -> Outcome:
        self._state, reward = _draw(self._world, self._state, action, self._rng)
        return Outcome(self._state, reward, self._world.ended(self._state))

    def sample(self, action: int, count: int) -> Samples:
        world, rng = self._world, self._rng
        following, reward = world.law(self._state, action)
        counts = rng.multinomial(count, [1 / world.successors] * world.successors)
        following, counts = [following[index] for index in counts.nonzero()[0]], counts[counts > 0]
        rewards = reward + world.noise * rng.normal(size=len(counts)) / np.sqrt(counts)
        variances = world.noise**2 * 2 * rng.standard_gamma((counts - 1) / 2) / counts
        return Samples(following, np.full(len(counts), world.ended(following[0])), counts, rewards, variances)

    def checkpoint(self) -> int:
        return self._state

    def restore(self, checkpoint: int) -> None:
        self._state = checkpoint

    def place(self, observation: int, step: int = 0) -> None:
        self._state = observation


def _draw(world: Hashed, state: int, action: int, rng: np.random.Generator) -> tuple[int, float]:
    following, reward = world.law(state, action)
    if world.deterministic:
        return following[0], reward
    return following[int(rng.random() * world.successors)], reward + world.noise * rng.standard_normal()


class _States(gymnasium.Space[int]):
    """Whole numbers of 64 bits, which `Discrete` cannot hold."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, int) and 0 <= x <= _MASK

    def sample(self, mask: Any = None, probability: Any = None) -> int:
        return int(self.np_random.integers(2**63))


class HashedEnv(gymnasium.Env[Any, Any]):
    """The same world as a plain Gymnasium environment, one sample a call."""

    constant_attributes = ("_world",)

    def __init__(self, world: Hashed) -> None:
        self.action_space = gymnasium.spaces.Discrete(world.actions)
        self.observation_space = _States()
        self._world, self._state = world, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._world.first_state(self.np_random)
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._state, reward = _draw(self._world, self._state, int(action), self.np_random)
        return self._state, reward, self._world.ended(self._state), False, {}
