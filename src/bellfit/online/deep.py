"""DQN and online Bellman residual minimisation: epsilon-greedy play, and gradient steps on replayed transitions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium import spaces

from bellfit.approx.network import STEPS_A_CALL, Network, NetworkFunction, network_inputs
from bellfit.approx.standardiser import NUMBER, Standardiser
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number
from bellfit.base.extras import require
from bellfit.online.observations import finite_states
from bellfit.online.protocol import Task
from bellfit.simulators.collect import Decision
from bellfit.simulators.protocols import Outcome

_WARM_UP = 200  # transitions of random play before the first step
_EXPLORING_SHARE = 0.3  # of the episodes, over which epsilon falls from 1
_MAX_BYTES = 1 << 30  # of remembered states
_MAX_FLAGS = 1024
_LOOSE = 1e3  # Bounds this many times wider than the observed spread say nothing about the scale.


@dataclass(frozen=True, kw_only=True)
class DQN:
    """A network trained online (Mnih and others, 2015). With `gradient="residual"` it is BRM.

    It learns one policy for all steps, for the return discounted by `gamma`, and treats the horizon as a truncation.

    Args:
        hidden, batch, rate, gradient: as for `Network`.
        every: steps in the environment for each gradient step.
        epsilon: the chance of a random action, once that has fallen from 1.
        memory: how many of the latest transitions are replayed.
    """

    hidden: Sequence[int] = (64, 64)
    batch: int = 64
    rate: float = 0.002
    gradient: Literal["semi", "residual"] = "semi"
    gamma: float = 0.99
    every: int = 2
    epsilon: float = 0.05
    memory: int = 1_000_000

    takes_features: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.network()
        check_number("gamma", self.gamma, minimum=0, maximum=1)
        check_count("every", self.every)
        check_number("epsilon", self.epsilon, minimum=0, maximum=1)
        check_count("memory", self.memory, minimum=_WARM_UP)

    @property
    def name(self) -> str:
        return "dqn" if self.gradient == "semi" else "brm"

    def network(self) -> Network:
        return Network(hidden=self.hidden, batch=self.batch, rate=self.rate, gradient=self.gradient)

    def learner(self, task: Task, rng: np.random.Generator) -> "DeepLearner":
        require("neural", "bellfit.approx.network_training")
        return DeepLearner(self, task, rng)


def _embedding(space: spaces.Space[Any], states: Floats) -> Standardiser:
    """Give a Discrete observation one flag a value. Scale numbers by their bounds too, since random play stays put."""
    if isinstance(space, spaces.Discrete) and space.start >= 0 and space.n <= _MAX_FLAGS:
        levels = np.arange(space.start, space.start + space.n)
        return Standardiser(np.zeros_like(levels), levels, np.zeros(len(levels)), np.ones(len(levels)))
    spread = np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), 1.0)
    if isinstance(space, spaces.Box):
        width = space.high.ravel().astype(float) - space.low.ravel()
        spread = np.where(width < _LOOSE * spread, np.maximum(spread, width / 4), spread)
    return Standardiser(np.arange(len(spread)), np.full(len(spread), NUMBER), states.mean(axis=0), 1 / spread)


class DeepLearner:
    """Plays at random until it has seen a reward, which sets the scale of the network's outputs."""

    def __init__(self, settings: DQN, task: Task, rng: np.random.Generator) -> None:
        self._settings, self._task, self._rng = settings, task, rng
        schema = task.observations.schema
        self._width = len(schema.columns) - (schema.clock is not None)
        self._size = min(settings.memory, task.episodes * task.horizon, _MAX_BYTES // (16 * self._width))
        self._states = np.empty((2, self._size, self._width))  # before and after
        self._action, (self._reward, self._discount) = np.empty(self._size, np.int32), np.empty((2, self._size))
        self._count = self._trained_at = 0
        self._least = self._most = 0.0
        self._lasts = task.horizon if settings.gamma == 1 else 1 / (1 - settings.gamma)
        self._function: NetworkFunction | None = None
        self._share = -1.0  # of the episodes played; negative while earlier episodes are shown

    def plan(self, episode: int) -> None:
        self._share = episode / self._task.episodes

    def start(self, observation: Any) -> None:
        self._state = self._task.observations.encode([observation], [0])[:, : self._width]

    def act(self, step: int) -> int:
        epsilon = max(self._settings.epsilon, 1 - self._share / _EXPLORING_SHARE)
        if self._function is None or self._rng.random() < epsilon:
            return int(self._rng.random() * self._task.actions)
        return int(self._function(self._state).argmax())

    def learn(self, step: int, action: int, outcome: Outcome) -> None:
        slot, reward = self._count % self._size, outcome.reward
        self._states[0, slot] = self._state
        self.start(outcome.observation)
        self._states[1, slot], self._action[slot], self._reward[slot] = self._state, action, reward
        self._discount[slot] = 0.0 if outcome.terminated else self._settings.gamma
        self._least, self._most = min(self._least, reward), max(self._most, reward)
        self._count += 1
        is_due = self._count >= max(_WARM_UP, self._trained_at + STEPS_A_CALL * self._settings.every)
        if is_due and self._share >= 0 and self._least < self._most:
            self._train()

    def _begin(self) -> NetworkFunction:
        states = self._states[0, : min(self._count, self._size)]
        embedding = _embedding(self._task.observations.space, finite_states(states))
        self._trainer = self._settings.network().trainer(
            len(embedding.column), self._task.actions, self._rng, greedy=True
        )
        self._scale = (max(-self._least, self._most) or 1.0) * math.sqrt(self._lasts)
        return NetworkFunction.of(embedding, self._trainer.layers(), 0.0, self._scale)

    def _train(self) -> None:
        from bellfit.approx.network_training import Batches, Strengths

        embedding, shape = (self._function or self._begin()).standardiser, (STEPS_A_CALL, self._settings.batch)
        rows = self._rng.integers(min(self._count, self._size), size=shape)
        states = finite_states(self._states.take(rows, axis=1)).reshape(-1, self._width)
        inputs, next_inputs = network_inputs(embedding, states).astype(np.float32).reshape(2, *shape, -1)
        reward, discount = np.array([self._reward[rows] / self._scale, self._discount[rows]], np.float32)
        ones = np.ones((*shape, self._task.actions), np.float32)
        low, high = (bound * self._lasts / self._scale for bound in (self._least, self._most))
        self._trainer.train(
            Batches(inputs, self._action[rows], ones[..., 0], reward, discount, next_inputs, ones),
            Strengths(self._settings.rate * (1 - self._share), 0.0, 0.0, low, high),
        )
        self._trainer.back_up()
        self._function = NetworkFunction.of(embedding, self._trainer.layers(), 0.0, self._scale)
        self._trained_at = self._count

    def function(self, decisions: Sequence[Decision]) -> NetworkFunction:
        return self._function or self._begin()
