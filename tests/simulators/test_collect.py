import gymnasium
import numpy as np
import pytest

import bellfit
from bellfit.instances.worlds.control import Acrobot, CartPole, MountainCar


def test_a_collected_log_teaches_the_shortest_path():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    table = bellfit.collect(env, episodes=600)
    assert table["propensity"].unique().to_list() == [0.25]
    fit = bellfit.fqi(bellfit.read_log(table), bellfit.Table(), gamma=0.9)
    assert fit.start_value == pytest.approx(0.9**5)
    played = bellfit.collect(env, fit.policy, episodes=1)
    assert played["reward"].to_list() == [0, 0, 0, 0, 0, 1]


def test_collecting_repeats_and_loses_no_transition():
    tables = [
        bellfit.collect(gymnasium.make("Blackjack-v1"), lambda seen: 1, rows=50, epsilon=0.3, seed=4) for _ in range(2)
    ]
    assert tables[0].equals(tables[1])
    assert bellfit.read_log(tables[0]).transitions == 50


@pytest.mark.parametrize(
    ("name", "world"), [("CartPole-v1", CartPole()), ("Acrobot-v1", Acrobot()), ("MountainCar-v0", MountainCar())]
)
def test_the_control_worlds_move_as_gymnasium_does(name, world):
    env = gymnasium.make(name)
    table = bellfit.collect(
        env, lambda seen: int(world.proposal({f"obs_{j}": x for j, x in enumerate(seen)})), rows=400, epsilon=0.4
    )
    state = {column: table[column].to_numpy() for column in table.columns if column.startswith("obs")}
    if name == "Acrobot-v1":
        state |= {
            "_upper": np.arctan2(state["obs_1"], state["obs_0"]),
            "_lower": np.arctan2(state["obs_3"], state["obs_2"]),
        }
    following, reward, terminated = world.step(state, table["action"].to_numpy(), None)
    for column in (f"obs_{index}" for index in range(env.observation_space.shape[0])):
        assert following[column] == pytest.approx(table[f"next_{column}"].to_numpy(), abs=1e-4)
    assert (reward.tolist(), terminated.tolist()) == (table["reward"].to_list(), table["terminated"].to_list())


def test_discrete_observations_are_labels():
    table = bellfit.collect(gymnasium.make("Blackjack-v1"), rows=300)
    assert all(column.categories for column in bellfit.read_log(table).schema.columns)
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    log = bellfit.read_log(bellfit.collect(env, rows=6000))
    assert log.schema.columns[0].categories[:3] == (0, 1, 2)
    played = bellfit.collect(env, bellfit.fqi(log, bellfit.Linear(), gamma=0.9).policy, episodes=1)
    assert played["reward"].to_list() == [0, 0, 0, 0, 0, 1]


def test_a_loop_seen_once_is_real_where_every_move_is_sure():
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=100)
    table = bellfit.collect(env, rows=4000).drop("propensity")
    bumps = (table["obs"] == "36") & (table["action"] == 2)  # into the wall below the start, for ever
    log = bellfit.read_log(table.filter(~bumps | (bumps.cum_sum() == 1)), allow_gaps=True)
    value = bellfit.evaluate(log, lambda frame: [2] * len(frame), gamma=0.9, estimator="table")
    assert value.evaluation.estimate.value == pytest.approx(-10)


class Aim(gymnasium.Env):
    """One shot, whose best amount is half of what is seen."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.seen, -float((action - self.seen / 2).item() ** 2), True, False, {}


def test_a_box_of_one_number_is_collected_learned_and_played():
    table = bellfit.collect(Aim(), episodes=600)
    assert "propensity" not in table.columns
    policy = bellfit.learn(bellfit.read_log(table), method="linear").policy
    played = bellfit.collect(Aim(), policy, episodes=50, seed=1)
    assert (played["action"] - played["obs_0"] / 2).abs().mean() < 0.05


def test_an_amount_outside_the_box_is_refused():
    with pytest.raises(bellfit.BellfitError, match="one number in Box"):
        bellfit.collect(Aim(), lambda seen: 3.0, episodes=1)
