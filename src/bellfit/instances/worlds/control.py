"""Gymnasium's classic control tasks, many episodes at a time. Long, and deterministic after the start."""

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.instances.worlds.world import Columns, Step, World


def _named(observations: Floats) -> Columns:
    return {f"obs_{index}": column for index, column in enumerate(observations)}


class CartPole(World):
    """CartPole-v1: Barto, Sutton and Anderson (1983)."""

    actions = (0, 1)
    gamma = 0.99
    length = 500

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return _named(rng.uniform(-0.05, 0.05, (4, episodes)))

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        place, speed, angle, spin = state.values()
        push = (20.0 * action - 10 + 0.05 * spin**2 * np.sin(angle)) / 1.1
        twist = (9.8 * np.sin(angle) - push * np.cos(angle)) / (0.5 * (4 / 3 - np.cos(angle) ** 2 / 11))
        rates = [speed, push - twist * np.cos(angle) / 22, spin, twist]
        following = np.array([place, speed, angle, spin]) + 0.02 * np.array(rates)
        return _named(following), np.ones(len(action)), (abs(following[0]) > 2.4) | (abs(following[2]) > np.pi / 15)

    def habit(self, state: Columns) -> Ints:
        return (state["obs_2"] + 0.3 * state["obs_3"] > 0).astype(int)

    def proposal(self, state: Columns) -> Ints:
        return (state["obs_2"] + 0.05 * state["obs_3"] > 0).astype(int)


class Acrobot(World):
    """Acrobot-v1: Sutton (1996), with the dynamics of Sutton and Barto's book."""

    actions = (0, 1, 2)
    gamma = 0.99
    length = 500

    def _seen(self, joints: Floats) -> Columns:
        upper, lower = joints[:2]
        seen = np.array([np.cos(upper), np.sin(upper), np.cos(lower), np.sin(lower), *joints[2:]])
        return _named(seen) | {"_upper": upper, "_lower": lower}

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return self._seen(rng.uniform(-0.1, 0.1, (4, episodes)))

    def _rates(self, joints: Floats, torque: Ints) -> Floats:
        upper, lower, upper_spin, lower_spin = joints
        inertia, coupling, bend = 3.5 + np.cos(lower), 1.25 + 0.5 * np.cos(lower), 0.5 * np.sin(lower)
        lower_pull = 4.9 * np.sin(upper + lower)
        upper_pull = 14.7 * np.sin(upper) + lower_pull - bend * lower_spin * (lower_spin + 2 * upper_spin)
        lower_push = torque + coupling / inertia * upper_pull - bend * upper_spin**2 - lower_pull
        lower_twist = lower_push / (1.25 - coupling**2 / inertia)
        return np.array([upper_spin, lower_spin, -(coupling * lower_twist + upper_pull) / inertia, lower_twist])

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        joints = np.array([state[name] for name in ("_upper", "_lower", "obs_4", "obs_5")])
        rates, total = np.zeros_like(joints), np.zeros_like(joints)
        for ahead, weight in ((0.0, 1), (0.1, 2), (0.1, 2), (0.2, 1)):  # Runge-Kutta over 0.2 seconds
            rates = self._rates(joints + ahead * rates, action - 1)
            total += weight * rates
        joints += 0.2 / 6 * total
        fastest = np.pi * np.array([[4], [9]])
        joints[2:] = np.clip(joints[2:], -fastest, fastest)
        raised = -np.cos(joints[0]) - np.cos(joints[0] + joints[1]) > 1
        return self._seen(joints), raised - 1.0, raised

    def habit(self, state: Columns) -> Ints:
        return 2 * (state["obs_5"] > 0)

    def proposal(self, state: Columns) -> Ints:
        return 2 * (state["obs_4"] < 0)


class MountainCar(World):
    """MountainCar-v0's dynamics (Moore, 1990), started anywhere, since random actions never leave the valley."""

    actions = (0, 1, 2)
    gamma = 0.99
    length = 200

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return _named(np.array([rng.uniform(-1.2, 0.5, episodes), rng.uniform(-0.07, 0.07, episodes)]))

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        place, speed = state.values()
        speed = np.clip(speed + 0.001 * (action - 1) - 0.0025 * np.cos(3 * place), -0.07, 0.07)
        place = np.clip(place + speed, -1.2, 0.6)
        speed = np.where(place == -1.2, np.maximum(speed, 0), speed)
        return _named(np.array([place, speed])), -np.ones(len(action)), (place >= 0.5) & (speed >= 0)

    def habit(self, state: Columns) -> Ints:
        return 1 + (state["obs_1"] > 0)

    def proposal(self, state: Columns) -> Ints:
        return 2 * (state["obs_1"] > 0)
