import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import bellfit
from bellfit.approx.tiles import TileFunction
from bellfit.online import q_lambda
from bellfit.online.observations import Observations
from bellfit.online.protocol import Task
from bellfit.simulators.collect import collect
from bellfit.simulators.protocols import Outcome


class Current(gymnasium.Env):
    """Only one of three actions swims against the current, so random play never nears the prize upstream."""

    observation_space = spaces.Box(0, 1, (1,), float)
    action_space = spaces.Discrete(3, start=1)

    def __init__(self, prize):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0.05 * self.np_random.random()
        return np.array([self.place]), {}

    def step(self, action):
        self.place = abs(self.place + (0.05 if action == 2 else -0.06) + 0.005 * self.np_random.normal())
        return np.array([self.place]), self.prize * (self.place > 1), self.place > 1, False, {}


@pytest.mark.parametrize("prize", [1e-3, 1, 1e3])
def test_optimism_finds_a_prize_of_any_size_that_dithering_never_would(prize):
    run = bellfit.explore(Current(prize), horizon=40, episodes=500)
    assert (run.method, run.returns[0]) == ("q-lambda", 0)
    assert run.final_return == pytest.approx(prize)


def test_mountain_car_is_learned_and_the_saved_policy_plays_it(tmp_path):
    env = gymnasium.make("MountainCar-v0")
    bellfit.explore(env, episodes=300).policy.save(tmp_path / "policy")
    played = collect(env, bellfit.load_policy(tmp_path / "policy"), episodes=10)
    assert played["reward"].sum() / 10 > -130


def test_two_points_share_tiles_as_far_as_they_overlap():
    offsets = np.arange(100)[:, None] / 100
    coding = TileFunction(np.zeros((100, 1), int), np.ones((100, 1)), offsets, np.zeros((2**18, 1)))
    tiles = coding.tiles(np.array([[-0.105], [0.195], [0.995]]))
    assert (tiles[0] == tiles[1:]).sum(axis=1).tolist() == [70, 0]


@pytest.mark.parametrize(("terminated", "following"), [(True, 0.0), (False, 7.0)])
def test_a_replay_moves_each_value_to_its_lambda_return(terminated, following):
    weights = np.array([[0.0, 0.0], [0.0, 5.0], [6.0, 1.0]])
    path = np.arange(3)[:, None], np.array([0, 0]), np.array([1.0, -4.0])
    q_lambda._back_up(weights, *path, terminated, 1.0, 0.9, 0.25, 1.0)
    last = -4 + 0.9 * following
    assert 1 + weights[:2, 0] == pytest.approx([1 + 0.9 * (0.25 * last + 0.75 * 6), last])


def test_earlier_values_come_back_once_the_returns_collapse():
    seen = list(np.random.default_rng(0).random((50, 1)))
    task = Task(2, 1, 200, Observations(spaces.Box(0, 1, (1,)), range(2), 1, seen))
    learner = bellfit.QLambda().learner(task, np.random.default_rng(0))
    for rewards in ([1.0, 0.0], [-9.0, -1.0]):
        for action in [0, 1] * 50:
            learner.start(seen[0])
            learner.learn(0, action, Outcome(seen[0], rewards[action], True))
    assert learner.function([])(seen[0][None])[0] == pytest.approx([1, 0], abs=0.01)
