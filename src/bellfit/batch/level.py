"""The part of a value that comes only from how many steps are left.

With a horizon, a large constant in the rewards makes values fall steeply with the step, and a local fit would spend all
its detail on that slope. Any function of the state can be taken out of the values and put back later (Ng, Harada and
Russell, 1999), so the fits see only the rest.
"""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.approx.protocol import QFunction
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats
from bellfit.logs.log import Log


@dataclass(frozen=True)
class Level:
    """The value if every step were an average one. It is 0 without a horizon."""

    gamma: float
    horizon: int = 0
    clock: int = 0
    reward: float = 0.0  # of a step before the last
    survival: float = 1.0  # of such a step
    last_reward: float = 0.0

    @classmethod
    def of(cls, log: Log, gamma: float) -> "Level":
        if log.horizon is None or log.schema.clock is None:
            return cls(gamma)
        early = log.states[log.point, log.schema.clock] < log.horizon - 1
        if not early.any():
            return cls(gamma)
        reward, last = log.reward[early].mean(), log.reward[early if early.all() else ~early].mean()
        return cls(gamma, log.horizon, log.schema.clock, reward, 1 - log.terminated[early].mean(), last)

    def __call__(self, states: Floats) -> Floats:
        if not self.horizon:
            return np.zeros(len(states))
        before, rate = np.maximum(self.horizon - 1 - states[:, self.clock], 0), self.gamma * self.survival
        steps = before if rate == 1 else (1 - rate**before) / (1 - rate)
        return self.reward * steps + self.last_reward * rate**before

    def removed(self, sample: Sample) -> Sample:
        """Return the sample whose values are all less by the level."""
        if not self.horizon:
            return sample
        level = self(sample.states)
        return replace(sample, reward=sample.targets(level, self.gamma) - level[sample.state])

    def restored(self, function: QFunction, states: Floats) -> Floats:
        return function(states) + self(states)[:, None]
