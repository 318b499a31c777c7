import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bellfit
from bellfit.instances.planning.hashed import Hashed
from bellfit.instances.planning.tabular import grid, taxi
from bellfit.mdp.evaluation import evaluate_policy


def plan_for(world, env=None, **options):
    options = {"bound": world.bound, "deterministic": world.deterministic, "stationary": world.stationary} | options
    env = env or world.simulator()
    return bellfit.delphi(env, world.features, world.expert, horizon=world.horizon, gamma=world.gamma, **options)


@settings(max_examples=6)
@given(st.integers(2, 14), st.integers(1, 12), st.integers(1, 4), st.sampled_from([0, 0.25]), st.integers(0, 99))
def test_exact_rows_take_at_most_d_queries_and_lose_nothing(dimension, horizon, actions, better_share, seed):
    world = Hashed(dimension, horizon, actions, better_share=better_share, seed=seed)
    plan = plan_for(world, seed=seed)
    assert plan.status == "matched"
    assert plan.expert_queries <= dimension
    assert world.loss(plan, 3) == 0


@pytest.mark.parametrize(("horizon", "gamma", "start_bits"), [(3, 1, 56), (30, 1, 0), (None, 0.7, 56), (6, 0.8, 8)])
def test_queries_do_not_depend_on_the_horizon_or_the_states(horizon, gamma, start_bits):
    world = Hashed(8, horizon, 3, gamma=gamma, start_bits=start_bits)
    plan = plan_for(world, world.env(), bound=0.5)  # Too small a bound costs no query either.
    assert plan.expert_queries == 8
    assert plan.theta == pytest.approx(world.theta)


def test_noisy_rows_take_at_most_2d_queries():
    world = Hashed(10, 10, 3, successors=4, noise=0.1)
    plan = plan_for(world)
    assert plan.status == "matched" and plan.loss_bound <= 0.1
    assert plan.expert_queries <= 20 and plan.samples <= 10**7
    assert world.loss(plan, 10) < 0.1
    assert plan.value.low <= world.expert_value <= min(plan.value.high, plan.upper_bound)


def test_taxi_as_gymnasium_gives_it():
    world, asked = taxi(), []
    assert world.expert_value == pytest.approx(7.93)

    def expert(observation, step):
        asked.append((observation, step))
        return world.expert(observation)

    plan = bellfit.delphi(world.env(), world.features, expert, horizon=200, bound=world.bound, deterministic=True)
    assert plan.expert_queries == 112
    assert plan.expert_queries + plan.check_queries == len(asked) == len(set(asked))
    assert world.loss(plan) == pytest.approx(0, abs=1e-9)
    assert plan.value.low < 7.93 < plan.value.high


def test_no_start_is_missed_where_each_has_a_direction_of_its_own():
    """A start that the optimistic objective lacks is valued at 0, where doing nothing is consistent."""
    count = 800
    simulator = bellfit.FunctionSimulator(lambda rng: int(rng.integers(count)), lambda s, a, _: (s, a, True), 2)
    one_hot = np.eye(count)
    plan = bellfit.delphi(simulator, lambda s, _: one_hot[s], lambda *_: 1, horizon=1, bound=60, deterministic=True)
    assert np.mean([plan.act(simulator, start, 0) for start in range(count)]) > 0.99


def test_small_inconsistencies_cannot_hide_a_large_loss():
    """Walking into a wall misses by only (1 - gamma) v a step, far under epsilon, and earns nothing."""
    rules = gymnasium.make("FrozenLake-v1").unwrapped
    transitions, rewards = np.zeros((16, 4, 16)), np.zeros((16, 4, 16))
    for state, action in np.ndindex(16, 4):
        for probability, following, reward, _ in rules.P[state][action]:
            transitions[state, action, following] += probability
            rewards[state, action, following] = reward
    mdp = bellfit.FiniteMDP(transitions, rewards, 0.95, start=0, terminal=[5, 7, 11, 12, 15])
    best = bellfit.solve(mdp)
    plan = bellfit.delphi(mdp, lambda s, _: np.eye(16)[s], lambda s, _: best.actions[s], None, 2, 0.08, gamma=0.95)
    earned = evaluate_policy(mdp, [plan.act(mdp, state, 0) for state in range(16)]).start_value
    assert plan.status == "matched" and plan.expert_queries <= 11
    assert earned >= best.v[0] - 0.08 > 0.1


def test_the_policy_is_consistent_where_greedy_would_earn_nothing():
    transitions = np.zeros((3, 2, 3))
    transitions[:, :, 2] = 1
    transitions[0, 1] = [0, 1, 0]
    mdp = bellfit.FiniteMDP(transitions, [[1, 0], [0, 0], [0, 0]], 1.0, start=0, terminal=[2])
    plan = bellfit.delphi(mdp, lambda s, _: [(1, 0), (2, 1)][s], lambda *_: 0, horizon=2, bound=3, deterministic=True)
    assert (plan.expert_queries, plan.theta.tolist(), plan.act(mdp, 0, 0)) == (1, [1, 0], 0)
    assert plan.value.estimate == 1


def test_greedy_can_beat_a_suboptimal_expert():
    world = Hashed(5, 10, 4, better_share=0.25)
    plan = plan_for(world, try_greedy=True)
    assert plan.policy.greedy and world.loss(plan, 5) < -0.5


@pytest.mark.parametrize("noise", [0, 0.05])
def test_features_that_miss_are_reported_with_true_evidence(noise):
    world = Hashed(4, 5, 3, noise=noise, misfit=0.3)
    plan = plan_for(world)
    assert plan.status == "unrealizable" and "cannot represent" in plan.reasons[0]
    assert 0 < plan.misfit <= 2 * world.misfit  # The true parameter misses no row by more.
    assert plan.upper_bound is None and plan.loss_bound is None
    assert plan.value.low - 0.2 <= world.expert_value - world.loss(plan) <= plan.value.high + 0.2


def test_32_bit_features_are_not_called_wrong():
    world = Hashed(30, 6, 3)
    plan = bellfit.delphi(
        world.env(), lambda s, _: world.features(s).astype(np.float32), world.expert, 6, world.bound, deterministic=True
    )
    assert (plan.status, plan.expert_queries) == ("matched", 30)
    assert plan.theta == pytest.approx(world.theta, abs=1e-3)


def test_budgets_hold_and_leave_a_measured_plan():
    world = Hashed(6, 4, 2, successors=2)
    for budget in ({"max_queries": 2}, {"max_samples": 8000}):
        plan = plan_for(world, **budget)
        assert plan.status == "out of budget" and plan.loss_bound is None
        assert plan.expert_queries <= budget.get("max_queries", 6) and plan.samples <= budget.get("max_samples", 1e9)
        assert plan.value.low < plan.value.estimate < plan.value.high < np.inf


def test_standing_still_for_free_is_not_a_match():
    simulator = bellfit.FunctionSimulator(lambda _: 0, lambda state, action, _: (0, action, action == 1), 2)
    plan = bellfit.delphi(simulator, lambda *_: [1], lambda *_: 1, 5, 2, deterministic=True, stationary=True)
    assert plan.status == "stalled" and "standing still" in plan.reasons[0]


class Shifted(gymnasium.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = gymnasium.spaces.Discrete(4, start=-2)

    def action(self, action):
        return action + 2


def test_a_saved_plan_acts_in_a_live_environment_and_leaves_it_alone(tmp_path):
    world = grid(6)
    env = gymnasium.wrappers.TimeLimit(Shifted(world.env()), 12)
    made = bellfit.delphi(env, world.features, lambda s, _: world.expert(s) - 2, horizon=12, bound=20, seed=3)
    made.save(tmp_path / "plan.bellfit")
    plan = bellfit.load_plan(tmp_path / "plan.bellfit", world.features)
    assert plan.summary() == made.summary()
    observation, _ = env.reset(seed=5)
    for step in range(round(6 * world.features(observation).sum())):
        action = plan.act(env, observation, step)
        assert (env.unwrapped.cell, env._elapsed_steps) == (observation, step)
        observation, _, terminated, _, _ = env.step(action)
    assert terminated


def test_the_same_seed_gives_the_same_file():
    world = Hashed(3, 2, 2, successors=2, noise=0.1)
    files = [plan_for(world, seed=seed, epsilon=0.5).to_bytes() for seed in (1, 1, 2)]
    assert files[0] == files[1] != files[2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"horizon": None}, "Give a horizon"),
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 10**9}, "limit"),
        ({"gamma": 1.5}, "gamma"),
        ({"bound": float("nan")}, "bound"),
        ({"epsilon": 0}, "epsilon"),
        ({"seed": -1}, "seed"),
        ({"max_samples": 3}, "budget"),
        ({"features": lambda *_: 1.0}, "flat vector"),
        ({"features": lambda *_: "abc"}, "array of numbers"),
        ({"features": lambda _, step: np.ones(2 - step)}, "same length"),
        ({"features": lambda _, step: [np.nan if step else 1]}, "NaN"),
        ({"expert": lambda *_: 7}, "not an action"),
        ({"env": Hashed(3, 3, 2, noise=1).env()}, "not deterministic"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    world = Hashed(3, 3, 2)
    given = {"env": world.env(), "features": world.features, "expert": world.expert, "horizon": 3, "bound": 9}
    with pytest.raises(bellfit.BellfitError, match=message):
        bellfit.delphi(**given | change, deterministic=True)
