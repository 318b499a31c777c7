import copy
import functools
import random
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle

import bellfit
from bellfit.simulators.access import online, with_resets


class Walk(gymnasium.Env):
    """A random walk that keeps its place in an array, which it also returns."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-99, 99, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(1)
        return self.place, {}

    def coin(self):
        return self.np_random.random()

    def step(self, action):
        self.place += 1 if self.coin() < 0.25 else -1
        return self.place, float(action), False, False, {}


class OwnGenerator(Walk):
    def __init__(self):
        self.parts = {"dice": [np.random.default_rng()]}

    def coin(self):
        return self.parts["dice"][0].random()


class Legacy(Walk):
    def __init__(self):
        self.rng = np.random.RandomState(0)

    def coin(self):
        return self.rng.rand()


class GlobalGenerator(Walk):
    def coin(self):
        return random.random()


class Pickled(Walk, EzPickle):
    def __init__(self):
        EzPickle.__init__(self)


class Cached(Walk):
    def __init__(self):
        self.square = functools.cache(lambda number: number**2)


class Locked(Walk):
    def __init__(self):
        self.lock = threading.Lock()


class DropsItsLock(Locked):
    def __getstate__(self):
        return vars(self) | {"lock": None}


def locked_with_functions():
    return bellfit.GymSimulator(
        Locked(),
        save=lambda env: (env.place, copy.deepcopy(env.np_random)),
        restore=lambda env, saved: vars(env).update(place=saved[0], _np_random=saved[1]),
    )


def simulator_of(env, seed=0):
    return with_resets(env, np.random.default_rng(seed))


REPEATABLE = [Walk, OwnGenerator, Legacy, Pickled, Cached, DropsItsLock, locked_with_functions]
REPEATABLE.append(lambda: bellfit.GymSimulator(Locked(), replay=True))


@pytest.mark.parametrize("make", [*REPEATABLE, GlobalGenerator])
def test_a_restored_state_keeps_its_place_and_draws_afresh(make):
    simulator = simulator_of(make())
    simulator.start()
    here = [simulator.step(0) for _ in range(3)][-1].observation[0]
    samples = simulator.sample(1, 400)
    counts = {place[0] - here: count for place, count in zip(samples.observations, samples.counts, strict=True)}
    assert set(counts) == {-1, 1}
    assert abs(counts[1] - 100) < 5 * 8.7
    assert samples.rewards.tolist() == [1, 1]


@pytest.mark.parametrize("make", REPEATABLE)
def test_the_same_seed_gives_the_same_draws(make):
    def walk(seed):
        simulator = simulator_of(make(), seed)
        simulator.start()
        return [simulator.step(0).observation[0] for _ in range(40)]

    assert walk(1) == walk(1) != walk(2)


def test_slippery_frozen_lake_follows_its_table_and_is_left_untouched():
    env = gymnasium.make("FrozenLake-v1")
    env.reset(seed=3)
    generator = copy.deepcopy(env.unwrapped.np_random.bit_generator.state)
    simulator = simulator_of(env)
    simulator.start()
    samples = simulator.sample(1, 900)  # Far past the time limit of 100.
    assert sorted(samples.observations) == [0, 1, 4]
    assert np.abs(samples.counts - 300).max() < 60
    assert not simulator.step(0).truncated
    assert (env.unwrapped.s, env._elapsed_steps, env.unwrapped.np_random.bit_generator.state) == (0, 0, generator)


def test_cartpole_pays_for_a_repeated_terminal_step():
    simulator = simulator_of(gymnasium.make("CartPole-v1"))
    simulator.start()
    while not (samples := simulator.sample(1, 3)).terminated[0]:
        simulator.step(1)
    assert (samples.counts.tolist(), samples.rewards.tolist()) == ([3], [1])


def test_a_wrapper_with_state_and_a_closure_over_the_environment_are_restored():
    inner = Walk()
    env = wrappers.TransformObservation(inner, lambda _: 2 * inner.place, inner.observation_space)
    simulator = simulator_of(wrappers.FrameStackObservation(env, 2))
    simulator.start()
    frames = simulator.step(0).observation
    assert abs(frames[1, 0]) == 2
    assert {each[0, 0] for each in simulator.sample(0, 50).observations} == {frames[1, 0]}


def test_a_large_array_is_restored_once_the_environment_writes_to_it():
    class Painter(Walk):
        def __init__(self):
            self.canvas = np.zeros(1000)

        def step(self, action):
            self.place += 1
            if self.place[0] > 8:
                self.canvas[action] += 1
            return self.place, self.canvas.sum(), False, False, {}

    env = Painter()
    simulator = simulator_of(env)
    simulator.start()
    assert [simulator.step(0).reward for _ in range(8)] == [0] * 8
    before = simulator.checkpoint()
    assert [simulator.step(0).reward for _ in range(2)] == [1, 2]
    simulator.restore(before)
    assert simulator.sample(1, 5).rewards.tolist() == [1]
    assert env.canvas.flags.writeable and not env.canvas.any()


class Outside(Walk):
    clock = 0

    def step(self, action):
        Outside.clock += 1
        return self.place, Outside.clock, False, False, {}


class Engine(Locked, EzPickle):
    pass


class Refuses(Walk):
    def __deepcopy__(self, memo):
        raise TypeError("it is wired to a machine")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Locked, "cannot be copied.*save=.*restore=.*replay=True"),
        (Refuses, "wired to a machine.*save="),
        (Engine, "EzPickle"),
        (Outside, "not being saved"),
        (lambda: wrappers.NormalizeObservation(Walk()), "NormalizeObservation"),
        (lambda: gymnasium.make("Pendulum-v1"), "Discrete"),
        (lambda: "Taxi-v4", "gymnasium.make"),
    ],
)
def test_what_cannot_be_simulated_is_refused_with_a_mend(make, message):
    with pytest.raises(bellfit.BellfitError, match=message):
        simulator_of(make())


def test_online_access_needs_no_copy_and_keeps_the_time_limit():
    simulator = online(wrappers.TimeLimit(Locked(), 2), np.random.default_rng(0))
    simulator.start()
    assert [simulator.step(0).truncated for _ in range(2)] == [False, True]
