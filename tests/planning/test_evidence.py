"""A status rests on evidence, and a plan goes on where its features fail."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from random_models import exact_loss, random_problem

import bellfit
from bellfit.base.errors import InputError
from bellfit.instances.planning.tabular import grid

LAKE_ROUTE = [1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]
LAKE_CASES = [
    (lambda cell, _: np.eye(16)[cell], {"horizon": 100}),
    (lambda cell, _: [1, *divmod(cell, 4)], {"gamma": 0.95}),
]


def firm_lake():
    return gymnasium.make("FrozenLake-v1", is_slippery=False)


def lake_expert(cell, step):
    return LAKE_ROUTE[cell]


@pytest.mark.parametrize("seed", [*range(40), 374])
def test_a_match_never_loses_more_than_its_bound_whatever_the_features(seed):
    problem = random_problem(seed, deterministic=4 <= seed < 40)
    plan = bellfit.delphi(**problem, seed=seed, fallback=False)
    assert plan.status != "unverified"
    assert plan.status != "matched" or exact_loss(problem, plan) <= plan.loss_bound + 1e-9 <= 0.1 + 1e-9


@pytest.mark.parametrize(("features", "timing"), LAKE_CASES)
def test_a_guess_that_promises_nothing_is_exposed(features, timing):
    best = 1 if "horizon" in timing else 0.95**5
    plan = bellfit.delphi(firm_lake(), features, lake_expert, deterministic=True, **timing)
    assert (plan.status, plan.fallback) == ("unrealizable", "model")
    assert plan.value.estimate == pytest.approx(best) == plan.expert_return.estimate
    alone = bellfit.tensorplan(firm_lake(), features, **timing)
    assert (alone.status, alone.value.estimate) == ("unrealizable", pytest.approx(best))


def test_a_match_that_nothing_confirmed_says_so():
    features, timing = LAKE_CASES[1]
    alone = bellfit.tensorplan(firm_lake(), features, fallback=False, **timing)
    assert (alone.status, alone.value.estimate) == ("matched", 0) and "only if" in alone.summary()["proviso"]
    unwatched = bellfit.delphi(
        firm_lake(), features, lake_expert, deterministic=True, max_check_queries=0, fallback=False, **timing
    )
    assert (unwatched.status, unwatched.loss_bound, unwatched.check_queries) == ("unverified", None, 0)


@pytest.mark.parametrize(
    ("budgets", "status", "most"),
    [
        ({}, "matched", 35),
        ({"max_queries": 5}, "unverified", 5),
        ({"max_queries": 2, "max_check_queries": 33}, "matched", 35),
    ],
)
def test_the_questions_of_the_check_are_counted_apart_and_within_the_budgets(budgets, status, most):
    world = grid(6)
    asked = []

    def expert(cell, step):
        asked.append(cell)
        return world.expert(cell)

    plan = bellfit.delphi(world.env(), world.features, expert, 12, deterministic=True, stationary=True, **budgets)
    assert (plan.status, plan.expert_queries, plan.proviso) == (status, 2, None)
    assert plan.expert_queries + plan.check_queries == len(asked) == len(set(asked)) == most


def test_a_noisy_grid_with_distance_features_is_solved_through_its_model(tmp_path):
    env = gymnasium.make("FrozenLake-v1")
    mdp = bellfit.read_model(env, 0.95)
    best = bellfit.solve(mdp)
    features = LAKE_CASES[1][0]
    bellfit.delphi(mdp, features, lambda cell, _: best.actions[cell], gamma=0.95, epsilon=0.05).save(tmp_path / "plan")
    plan = bellfit.load_plan(tmp_path / "plan", features)
    actions = [plan.act(mdp, cell, 0) for cell in range(16)]
    assert plan.fallback == "model" and plan.expert_queries <= 6
    assert bellfit.evaluate_policy(mdp, [*actions, 0]).start_value > 0.95 * best.start_value


def on_target(seen, step=0):
    return int(np.hypot(*seen[:2]) < 0.75)


def test_endless_states_are_imitated_with_few_questions(tmp_path):
    """Each step shows a new point, and the next pays for saying whether it lay in a disc. No line can do that."""

    def start(rng):
        return np.append(rng.uniform(-1, 1, 2), 0)

    def step(seen, action, rng):
        following = np.array([np.sin(9 * seen[1]), np.sin(7 * seen[0] + 1), action == on_target(seen)])
        return following, seen[2], False

    def features(seen, step):
        return seen[:2]

    simulator = bellfit.FunctionSimulator(start, step, 2)
    made = bellfit.delphi(simulator, features, on_target, horizon=4, deterministic=True)
    made.save(tmp_path / "plan")
    plan = bellfit.load_plan(tmp_path / "plan", features)
    assert plan.summary() == made.summary()
    starts = map(start, np.random.default_rng(0).spawn(300))
    assert plan.fallback == "classifier" and plan.expert_queries <= 100
    assert np.mean([plan.act(simulator, seen, 0) == on_target(seen) for seen in starts]) > 0.9


def test_a_policy_of_scores_survives_saving(tmp_path):
    world = grid(4)
    arguments = world.env(), world.features, world.expert
    scores = bellfit.imitate(*arguments, queries=15, horizon=8, stationary=True, deterministic=True).policy
    replace(bellfit.delphi(*arguments, 8, deterministic=True), policy=scores).save(tmp_path / "plan")
    plan = bellfit.load_plan(tmp_path / "plan", world.features)
    assert (plan.fallback, plan.policy.reward_weight, world.loss(plan)) == ("scores", scores.reward_weight, 0)


@pytest.mark.parametrize("other", [lambda psi: psi[::-1], lambda psi: 1.01 * psi, lambda psi: np.append(psi, 0)])
def test_a_saved_plan_refuses_other_features(other, tmp_path):
    world = grid(4)
    bellfit.delphi(world.env(), world.features, world.expert, 8, deterministic=True).save(tmp_path / "plan")
    with pytest.raises(InputError, match="features"):
        bellfit.load_plan(tmp_path / "plan", lambda cell, _: other(world.features(cell)))


class Place:
    def __init__(self, steps):
        self.steps = steps


@pytest.mark.parametrize(
    ("shown", "steps", "status"),
    [
        (lambda steps: {"at": (np.int8(steps), np.float32([steps]))}, lambda seen: seen["at"][1].item(), "matched"),
        (Place, lambda seen: seen.steps, "unverified"),
    ],
)
def test_a_loaded_plan_matches_only_if_its_features_could_be_compared(shown, steps, status, tmp_path):
    def step(seen, action, rng):
        return shown(steps(seen) - action), -1.0, steps(seen) == action

    def features(seen, step):
        return [steps(seen)]

    simulator = bellfit.FunctionSimulator(lambda _: shown(3), step, 2)
    bellfit.delphi(simulator, features, lambda *_: 1, 9, deterministic=True).save(tmp_path / "plan")
    assert bellfit.load_plan(tmp_path / "plan", features).status == status


def test_a_plan_of_format_1_opens_whole():
    world = grid(4)
    plan = bellfit.load_plan(Path(__file__).with_name("format_1.bellfit"), world.features)
    assert (plan.status, plan.expert_queries, plan.policy.max_draws) == ("matched", 2, 2**24)
    assert plan.theta == pytest.approx([-4, -4]) and "not confirmed" in plan.proviso
    assert world.loss(plan) == 0
