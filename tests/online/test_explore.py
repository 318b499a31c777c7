import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import bellfit
from bellfit.base.errors import InputError, LimitError
from bellfit.instances.online.deep_sea import DeepSea
from bellfit.instances.online.problems import combination_lock
from bellfit.logs.dataset import Dataset
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.tabular import from_gymnasium
from bellfit.online.observations import Observations
from bellfit.policies.targets import LearnedTarget
from bellfit.simulators.collect import collect

SIZE = 12
VIEWS = {
    "discrete": (spaces.Discrete(200, start=-7), lambda row, column: row * SIZE + column - 7),
    "tuple": (spaces.Tuple([spaces.Discrete(SIZE + 1)] * 2), lambda row, column: (row, column)),
    "multi": (spaces.MultiDiscrete([SIZE + 1] * 2), lambda row, column: np.array([row, column])),
    "fractions": (spaces.Box(0, 1, (2,)), lambda row, column: np.float32([row, column]) / SIZE),
    "one-hot": (
        spaces.Box(0, 1, (SIZE, SIZE)),
        lambda row, column: np.float32(np.arange(SIZE**2) == row * SIZE + column).reshape(SIZE, SIZE),
    ),
    "dict": (
        spaces.Dict(row=spaces.Discrete(SIZE + 1), x=spaces.Box(0, 1, (1,))),
        lambda row, column: {"row": row, "x": np.float32([column / SIZE])},
    ),
    "no clock": (spaces.Discrete(SIZE), lambda row, column: column),
}


class Sea(gymnasium.Env):
    """Written apart from the package's own."""

    def __init__(self, view="discrete", scale=1.0, shift=0.0, start=-1):
        (self.observation_space, self.view), self.scale, self.shift = VIEWS[view], scale, shift
        self.action_space = spaces.Discrete(2, start=start)
        self.right = start + np.random.default_rng(5).integers(2, size=(SIZE, SIZE))

    def reset(self, *, seed=None, options=None):
        self.row = self.column = 0
        return self.view(0, 0), {}

    def step(self, action):
        assert action in self.action_space
        right = action == self.right[self.row, self.column]
        reward = right * ((self.column == SIZE - 1) - 0.01 / SIZE)
        self.row, self.column = self.row + 1, min(max(self.column + 2 * right - 1, 0), SIZE - 1)
        return self.view(self.row, self.column), self.scale * reward + self.shift, self.row == SIZE, False, {}


def one_hot(observation, step):
    return np.eye(SIZE)[observation]


@pytest.mark.parametrize("seed", range(2))
def test_defaults_solve_deep_sea_where_dithering_is_never_paid(seed):
    run = bellfit.explore(DeepSea(20, seed=seed), horizon=20, episodes=500, seed=seed)
    assert run.returns[-200:].mean() > 0.97
    assert run.final_return == pytest.approx(0.99)
    assert run.regret[-1] == pytest.approx(500 * 0.99 - run.returns.sum())
    dithered = bellfit.explore(DeepSea(20, seed=seed), horizon=20, episodes=500, method="epsilon-greedy", seed=seed)
    assert dithered.returns.max() <= 0


def test_defaults_come_within_a_tenth_of_the_frozen_lake_optimum():
    env = gymnasium.make("FrozenLake8x8-v1")
    run, mdp = bellfit.explore(env, episodes=1000), from_gymnasium(env, horizon=200)
    steps, states = np.indices((200, mdp.n_states)).reshape(2, -1)
    actions = np.reshape(run.policy.act({"obs": states, "step": steps}), (200, -1))
    assert run.optimum == pytest.approx(0.9132, abs=1e-4)
    assert evaluate_policy(mdp, actions).start_value > 0.9 * run.optimum


@pytest.mark.parametrize("view", VIEWS)
def test_any_observation_space_is_solved_and_the_saved_policy_plays_it(view, tmp_path):
    run = bellfit.explore(Sea(view), horizon=SIZE, episodes=300)
    run.policy.save(tmp_path / "policy")
    played = collect(Sea(view), bellfit.load_policy(tmp_path / "policy"), episodes=1)
    assert played["reward"].sum() == pytest.approx(0.99) == run.final_return
    assert run.act(Sea(view).reset()[0]) == played["action"][0]
    assert run.log.transitions == 300 * SIZE


@pytest.mark.parametrize("method", ["ucbvi", "lsvi-ucb", "rlsvi"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, -5), (1, 5)])
def test_the_unit_and_origin_of_the_rewards_do_not_matter(method, scale, shift):
    features = None if method == "ucbvi" else one_hot
    run = bellfit.explore(Sea("no clock", scale, shift), horizon=SIZE, episodes=300, method=method, features=features)
    assert (run.final_return - SIZE * shift) / scale == pytest.approx(0.99)


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_features_may_be_dense_and_of_any_size_and_may_name_the_action(size):
    rotation = size * np.linalg.qr(np.random.default_rng(0).standard_normal((2 * SIZE, 2 * SIZE)))[0]
    run = bellfit.explore(
        Sea("no clock"), horizon=SIZE, episodes=200, features=lambda column, step: rotation[2 * column : 2 * column + 2]
    )
    assert (run.method, run.final_return) == ("lsvi-ucb", pytest.approx(0.99))


def test_lsvi_shares_the_steps_data_only_where_they_are_alike():
    def regret(alike, stationary):
        rng, horizon = np.random.default_rng(0), 10
        features = rng.dirichlet(np.full(6, 0.3), (20, 3))
        laws, prizes = rng.dirichlet(np.full(20, 0.1), (horizon, 6)), rng.random((horizon, 6))
        steps = [0 if alike else step for step in range(horizon)]
        transitions, rewards = (np.array([features @ part[step] for step in steps]) for part in (laws, prizes))
        mdp, method = bellfit.FiniteMDP(transitions, rewards, horizon=horizon), bellfit.LSVI(stationary=stationary)
        run = bellfit.explore(mdp, episodes=100, features=lambda state, step: features[state], method=method)
        q = bellfit.solve(mdp).q
        return sum(q[row[1:3]].max() - q[row[1:4]] for row in run.decisions)

    assert regret(True, None) < 0.8 * regret(True, False)
    assert regret(False, None) < 0.6 * regret(False, True)


def test_a_small_sure_reward_does_not_hide_a_risky_large_one():
    lock = combination_lock(5, 2, 0.7).mdp
    rewards = np.array([lock.stage(step).rewards for step in range(5)]) * 100
    rewards[0, 1, 1 - bellfit.solve(lock).actions[0, 1]] = 1
    mdp = bellfit.FiniteMDP([stage.transitions for stage in lock.stages], rewards, horizon=5, start=1)
    for seed in range(4):
        assert bellfit.explore(mdp, episodes=1000, seed=seed).final_return > 10


@pytest.mark.parametrize("method", ["ucbvi", "lsvi-ucb", "rlsvi"])
def test_river_swim_is_crossed_in_spite_of_unlucky_tries(method):
    left, right = np.eye(6)[[0, 0, 1, 2, 3, 4]], np.eye(6)[[1, 2, 3, 4, 5, 5]]
    rewards = np.zeros((6, 2))
    rewards[0, 0], rewards[5, 1] = 0.005, 1
    mdp = bellfit.FiniteMDP(
        np.stack([left, 0.35 * right + 0.6 * np.eye(6) + 0.05 * left], 1), rewards, horizon=20, start=0
    )
    for seed in (0, 4, 9):
        assert bellfit.explore(mdp, episodes=200, method=method, seed=seed).final_return > 2


def test_a_time_limit_shorter_than_the_horizon_is_respected():
    class Hasty(gymnasium.Env):
        """Waiting pays 1 a step. Investing for three steps then pays 3 a step, which is too late."""

        observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.state = self.steps = 0
            return 0, {}

        def step(self, action):
            reward = 3 if self.state == 3 else 1 - action
            self.state, self.steps = min(self.state + action, 3), self.steps + 1
            return self.state, reward, False, self.steps == 4, {}

    assert bellfit.explore(Hasty(), horizon=50, episodes=100).final_return == 4


def test_continuous_observations_are_learned_on_a_grid_or_on_features():
    class Sign(gymnasium.Env):
        observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,), float), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x = self.np_random.normal(size=2) * [1e3, 1e-3]
            return self.x, {}

        def step(self, action):
            return self.x, action * self.x[1] * 1e3, True, False, {}

    points = {"obs_0": [0.0, 0.0], "obs_1": [-1e-3, 1e-3]}
    for features, word in ((None, "grid"), (lambda x, step: x * [1e-3, 1e3], "forest")):
        run = bellfit.explore(Sign(), horizon=1, episodes=600, features=features)
        assert run.policy.act(points) == [0, 1]
        assert word in run.notes[0]


def test_a_grid_over_six_columns_keeps_the_sign_of_each():
    seen = list(np.random.default_rng(0).normal(size=(2000, 6)))
    grid = Observations(spaces.Box(-np.inf, np.inf, (6,), float), range(2), 10, seen)
    assert len({grid.key(sign * axis) for axis in np.eye(6) for sign in (-1, 1)}) == 12


def test_the_same_seed_gives_the_same_run():
    runs = [bellfit.explore(combination_lock(3, 2, 0.7).mdp, episodes=60, seed=seed).returns for seed in (1, 1, 2)]
    assert runs[0].tolist() == runs[1].tolist() != runs[2].tolist()


def test_the_theory_s_constants_explore_for_far_longer():
    sizes = {"horizon": 4, "episodes": 100, "rewards": (-0.01, 1)}
    for name, theory in (
        ("ucbvi", bellfit.UCBVI.theory(states=20, actions=2, **sizes)),
        ("lsvi-ucb", bellfit.LSVI.theory(dimension=40, **sizes)),
    ):
        slow, quick = (bellfit.explore(DeepSea(4), horizon=4, episodes=100, method=each) for each in (theory, name))
        assert slow.regret[-1] > 2 * quick.regret[-1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"horizon": None}, "no time limit"),
        ({"episodes": 0}, "episodes"),
        ({"seconds": 0}, "seconds"),
        ({"method": "best"}, "no method"),
        ({"method": "ucbvi", "features": one_hot}, "ignore the features"),
        ({"features": lambda observation, step: [np.nan]}, "NaN"),
        ({"features": lambda observation, step: np.ones(step + 1)}, "shape"),
        ({"features": lambda observation, step: "text"}, "numbers"),
        ({"env": Sea(scale=np.nan)}, "finite"),
        ({"env": Sea("fractions"), "method": "rlsvi"}, "needs features"),
        ({"env": gymnasium.make("Pendulum-v1")}, "Discrete"),
    ],
)
def test_bad_input_is_named(settings, words):
    with pytest.raises(InputError, match=words):
        bellfit.explore(**{"env": Sea(), "horizon": SIZE, "episodes": 5} | settings)


def test_too_many_features_are_refused_before_allocating():
    with pytest.raises(LimitError):
        bellfit.explore(Sea(), horizon=SIZE, episodes=5, features=lambda observation, step: np.ones(100_000))


def test_the_command_saves_a_policy_and_a_log_that_agree(cli, tmp_path):
    arguments = ["bellfit/DeepSea-v0", "--option", "size=6", "--horizon", 6, "--episodes", 100]
    found = cli("explore", *arguments, "--out", tmp_path, "--json").json
    assert found["final_return"] == pytest.approx(found["optimum"]) == pytest.approx(0.99)
    log, policy = (
        bellfit.read_log(tmp_path / "log.parquet", horizon=6),
        bellfit.load_policy(tmp_path / "policy.bellfit"),
    )
    old = LearnedTarget(policy).training_episodes(Dataset.of(log))
    assert (old.episodes[0].tolist(), old.more_are_hidden) == ([True] * 90 + [False] * 10, False)
    assert log.reward.sum() == pytest.approx(sum(found["returns"]))
    assert "<img" in (tmp_path / "report.html").read_text()
    assert "0.99" in cli("explore", *arguments).out
    assert cli("explore", "NoSuchWorld-v0").status == 2


def test_a_failure_in_the_users_features_is_a_message(cli):
    failed = cli("explore", "FrozenLake-v1", "--features", "operator:truediv", "--episodes", 20)
    assert failed.status == 2 and "ZeroDivisionError" in failed.err


def test_a_wrapper_that_only_records_keeps_the_optimum_known():
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1", is_slippery=False))
    assert bellfit.explore(env, episodes=5).optimum == pytest.approx(1)
