"""Stock environments, with scripted experts and with features such as people write: polynomials and distances."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import gymnasium
import numpy as np

from bellfit.instances.planning.tabular import taxi

STANDS = ((0, 0), (0, 4), (4, 0), (4, 3))


@dataclass(frozen=True)
class Ordinary:
    name: str
    horizon: int
    features: Callable
    expert: Callable

    def env(self):
        return gymnasium.make(self.name, max_episode_steps=self.horizon)

    def mean_return(self, act, episodes=100):
        """Play on starts that no method has seen. `act(env, observation, step)` returns an action."""
        env = self.env()
        total = 0.0
        for episode in range(episodes):
            observation, _ = env.reset(seed=10_000 + episode)
            for step in range(self.horizon):
                observation, reward, terminated, _, _ = env.step(act(env, observation, step))
                total += reward
                if terminated:
                    break
        return total / episodes


def quadratic(scales):
    first, second = np.transpose(list(combinations_with_replacement(range(len(scales) + 1), 2)))

    def features(observation, step):
        factors = np.concatenate([[1.0], observation / scales])
        return factors[first] * factors[second]

    return features


def cliff_distances(cell, step):
    row, column = divmod(cell, 12)
    return np.array([1.0, 3 - row, 11 - column])


def taxi_distances(state, step):
    row, column, passenger, destination = np.unravel_index(state, (5, 5, 5, 4))
    aboard = passenger == 4
    target = STANDS[destination if aboard else passenger]
    trip = 0 if aboard else np.abs(np.subtract(target, STANDS[destination])).sum()
    return np.array(
        [1.0, aboard, target[0] - row, target[1] - column, abs(target[0] - row), abs(target[1] - column), trip]
    )


def balance(observation, step):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


def rock(observation, step):
    return 2 if observation[1] > 0 else 0


def swing(observation, step):
    return 2 if observation[5] - 2 * observation[4] > 0 else 0


def skirt_cliff(cell, step):
    return 0 if cell == 36 else 2 if cell < 24 or cell % 12 == 11 else 1


def problems():
    return [
        Ordinary("CartPole-v1", 500, quadratic(np.array([2.4, 3, 0.21, 3])), balance),
        Ordinary("MountainCar-v0", 200, quadratic(np.array([1, 0.07])), rock),
        Ordinary("Acrobot-v1", 500, quadratic(np.array([1, 1, 1, 1, 6, 12])), swing),
        Ordinary("CliffWalking-v1", 100, cliff_distances, skirt_cliff),
        Ordinary("Taxi-v4", 200, taxi_distances, taxi().expert),
    ]
