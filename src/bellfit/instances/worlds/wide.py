"""A wide problem: what matters is spread thinly over many columns."""

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.instances.worlds.world import Columns, Step, World, never


class Furnace(World):
    """Keep a furnace at the heat that its charge needs, while a draught pushes it off.

    Each sensor shows a mix of heat, need and draught under noise that is `noise` times as large. The noise is
    orthogonal to the mixes, so all the sensors together give the three exactly, and the columns are a Markov state.
    """

    actions = ("cool", "hold", "stoke")
    gamma = 0.9
    length = 25

    def __init__(self, sensors: int = 120, noise: float = 2.0) -> None:
        self._mixes = np.linalg.qr(np.random.default_rng(0).normal(size=(sensors, 3)))[0]
        self._gain, self._noise = np.sqrt(sensors / 3), noise
        self._names = [f"sensor_{index}" for index in range(sensors)]

    def _sensed(self, factors: Floats, rng: np.random.Generator) -> Columns:
        noise = rng.normal(0, self._noise, (len(self._names), factors.shape[1]))
        readings = noise + self._mixes @ (self._gain * factors - self._mixes.T @ noise)
        return dict(zip(self._names, readings, strict=True))

    def factors(self, state: Columns) -> Floats:
        """Return heat, need and draught, (3, episodes)."""
        return np.asarray(self._mixes.T @ np.array([state[name] for name in self._names]) / self._gain)

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return self._sensed(rng.normal(size=(3, episodes)), rng)

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        heat, need, draught = self.factors(state)
        following = np.array([0.8 * heat + 0.3 * draught + 0.6 * (action - 1), 0.9 * need, 0.7 * draught])
        following += rng.normal(size=following.shape) * [[0.2], [0.4], [0.7]]
        reward = 2 - np.abs(following[0] - following[1]) - 0.15 * (action != 1) + rng.normal(0, 0.3, len(action))
        return self._sensed(following, rng), reward, never(action)

    def habit(self, state: Columns) -> Ints:
        return np.digitize(-self.factors(state)[0], [-1, 1])

    def proposal(self, state: Columns) -> Ints:
        heat, need, draught = self.factors(state)
        return np.digitize(0.9 * need - 0.8 * heat - 0.3 * draught, [-0.4, 0.4])
