"""An instance as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from bellfit.base.arrays import Floats
from bellfit.instances.interactive import Instance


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
