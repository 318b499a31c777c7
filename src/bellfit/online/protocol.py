"""What `explore` asks of a method, and of the learner that the method starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from bellfit.approx.protocol import QFunction
from bellfit.online.observations import Observations
from bellfit.simulators.collect import Decision
from bellfit.simulators.protocols import Features, Outcome

MAX_BYTES = 4 << 30  # of a learner's tables


@dataclass(frozen=True)
class Task:
    actions: int
    horizon: int
    episodes: int
    observations: Observations
    features: Features | None = None

    def may_scout(self, episode: int) -> bool:
        """Pick about sqrt(2 * episodes) episodes of the first half, ever more thinly."""
        return 2 * episode < self.episodes and math.isqrt(4 * episode) < math.isqrt(4 * episode + 4)


class Learner(Protocol):
    """Actions are indices from 0. A learner remembers the state that `start` or `learn` last showed it."""

    def plan(self, episode: int) -> None:
        """Prepare to act in an episode."""

    def start(self, observation: Any) -> None: ...

    def act(self, step: int) -> int: ...

    def learn(self, step: int, action: int, outcome: Outcome) -> None:
        """Take in a transition. The last of an episode is terminated or truncated. The action need not be its own."""

    def function(self, decisions: Sequence[Decision]) -> QFunction:
        """Return the values whose best action is the final policy, on states as `Observations.encode` gives them."""


@runtime_checkable
class Method(Protocol):
    """Settings only."""

    takes_features: ClassVar[bool]

    @property
    def name(self) -> str: ...

    def learner(self, task: Task, rng: np.random.Generator) -> Learner: ...
