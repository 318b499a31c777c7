import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bellfit
from bellfit.base.errors import LimitError
from bellfit.instances.planning.hashed import Hashed
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.planning.branching import Branching
from bellfit.planning.tensorplan import iteration_bound


@given(st.integers(0, 999), st.integers(1, 5), st.integers(2, 3))
def test_branch_and_bound_agrees_with_trying_every_choice(seed, states, actions):
    rng = np.random.default_rng(seed)
    rows, start, truth = rng.normal(size=(states, actions, 4)), rng.normal(size=3), rng.uniform(-1, 1, 3)
    rows[:, 0, 0] = -rows[:, 0, 1:] @ truth
    tree, best = Branching(start, 2.0, actions, 1e-9), -np.inf
    for each in rows:
        tree.add_state(each, np.ones(3))
        while (theta := tree.advance()) is None:
            pass
    for choice in itertools.product(*rows):
        rewards, matrix = np.array(choice)[:, 0], np.array(choice)[:, 1:]
        inverse = np.linalg.pinv(matrix)
        point, free = -inverse @ rewards, start - inverse @ matrix @ start
        if np.allclose(matrix @ point, -rewards) and point @ point <= 4:
            best = max(best, start @ point + np.linalg.norm(free) * np.sqrt(4 - point @ point))
    assert start @ theta == pytest.approx(best)


@pytest.mark.parametrize(("dimension", "actions"), [(10, 2), (6, 3)])
def test_tensorplan_is_optimal_within_its_iteration_bound(dimension, actions):
    world = Hashed(dimension, 5, actions)
    plan = bellfit.tensorplan(world.env(), world.features, horizon=5, bound=world.bound, epsilon=0.1, seed=0)
    assert (plan.status, plan.expert_queries, world.loss(plan, 5)) == ("matched", 0, 0)
    assert plan.iterations <= iteration_bound(dimension, actions) <= (dimension + 1) ** actions


def test_tensorplan_notices_noise():
    world = Hashed(4, 4, 2, successors=3, noise=0.1)
    plan = bellfit.tensorplan(world.simulator(), world.features, horizon=4, bound=world.bound)
    assert plan.status == "matched" and plan.policy.draws > 1
    assert world.loss(plan, 10) < 0.1


@pytest.mark.parametrize(("misfit", "status"), [(1e-4, "matched"), (0.01, "unrealizable")])
def test_tensorplan_bears_features_that_miss_a_little(misfit, status):
    world = Hashed(4, 4, 2, misfit=misfit)
    plan = bellfit.tensorplan(world.simulator(), world.features, horizon=4, bound=world.bound)
    assert plan.status == status and world.loss(plan) < 0.1


def test_tensorplan_refuses_large_problems_unless_given_a_budget():
    world = Hashed(50, 3, 4)
    with pytest.raises(LimitError, match=r"4\^50 nodes"):
        bellfit.tensorplan(world.simulator(), world.features, horizon=3, bound=world.bound)
    plan = bellfit.tensorplan(world.simulator(), world.features, 3, world.bound, max_nodes=100, deterministic=True)
    assert plan.status == "out of budget" and plan.upper_bound >= world.expert_value


def test_tensorplan_gives_up_early_where_structure_does_not_help():
    world = Hashed(12, 3, 5)
    with pytest.raises(LimitError, match="did not finish in 200,000 nodes"):
        bellfit.tensorplan(world.simulator(), world.features, horizon=3, bound=world.bound)


def linear_q(seed, states, actions, horizon, dimension):
    """Return a deterministic model and random features, of which a rotated one is q* from the exact solver."""
    rng = np.random.default_rng(seed)
    transitions = np.eye(states)[rng.integers(states, size=(states, actions))]
    mdp = bellfit.FiniteMDP(transitions, rng.random((states, actions)), horizon=horizon, start=0)
    solution = bellfit.solve(mdp)
    phi = np.concatenate([solution.q[..., None] / horizon, rng.normal(size=(*solution.q.shape, dimension - 1))], axis=3)
    phi = phi @ np.linalg.qr(rng.normal(size=(dimension, dimension)))[0]
    return mdp, lambda state, step: phi[step, state], solution.start_value


@pytest.mark.parametrize(("seed", "actions"), [(0, 2), (1, 3)])
def test_tensorplan_with_a_linear_q(seed, actions):
    mdp, features, best = linear_q(seed, 30, actions, 6, 4)
    plan = bellfit.tensorplan_q(mdp, features, horizon=6, bound=9)
    assert plan.status == "matched" and len(plan.actions) == 6
    assert plan.value.estimate == pytest.approx(best)


def test_the_reduction_refuses_random_transitions():
    mdp = bellfit.FiniteMDP(np.full((2, 2, 2), 0.5), np.eye(2), horizon=3, start=0)
    with pytest.raises(bellfit.BellfitError, match="deterministic transitions"):
        bellfit.tensorplan_q(mdp, lambda state, step: [[state, 1], [step, 0]], horizon=3, bound=9)


@pytest.mark.parametrize("seed", range(2))
def test_constraint_propagation_has_at_most_d_suboptimal_episodes(seed):
    mdp, features, best = linear_q(seed, 30, 4, 4, 5)
    run = bellfit.propagate_constraints(mdp, features, horizon=4, bound=9)
    assert run.status == "optimal" and run.returns[-1] == pytest.approx(best)
    assert np.sum(run.returns < best - 1e-6) <= 5


@pytest.mark.parametrize("unit", [1e-7, 1e13 / 3])
def test_constraint_propagation_does_not_depend_on_the_unit_of_reward(unit):
    mdp, features, best = linear_q(1, 30, 4, 4, 5)
    scaled = bellfit.FiniteMDP(mdp.transitions, unit * mdp.rewards, horizon=4, start=0)
    run = bellfit.propagate_constraints(scaled, features, horizon=4, bound=9 * unit)
    assert run.status == "optimal" and run.returns[-1] / unit == pytest.approx(best)


def test_constraint_propagation_reports_a_contradiction():
    mdp = bellfit.FiniteMDP(np.ones((1, 2, 1)), [[1, 1]], horizon=2)
    assert bellfit.propagate_constraints(mdp, lambda *_: np.ones((2, 1)), horizon=2).status == "contradicted"


def test_the_design_for_a_parabola_is_its_ends_and_middle():
    design = bellfit.g_optimal_design(np.vander(np.linspace(-1, 1, 21), 3), slack=1e-3)
    assert dict(zip(design.support, design.weights.round(2), strict=True)) == {0: 0.33, 10: 0.33, 20: 0.33}


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([0.05, 1.0]))
def test_a_design_bounds_every_leverage(seed, rank, slack):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, rank)) @ rng.normal(size=(rank, 8))
    design = bellfit.g_optimal_design(points, slack)
    gram = points[design.support].T * design.weights @ points[design.support]
    largest = np.vecdot(points @ np.linalg.pinv(gram, rtol=1e-10), points).max()
    assert largest == pytest.approx(design.largest_leverage, rel=1e-5)
    assert rank - 1e-6 <= largest <= (1 + slack) * rank + 1e-6


def test_policy_iteration_on_a_design_solves_a_linear_model_from_few_points():
    rng = np.random.default_rng(0)
    phi = rng.dirichlet(np.full(3, 0.3), size=(40, 5))
    mdp = bellfit.FiniteMDP(phi @ rng.dirichlet(np.full(40, 0.1), size=3), phi @ [0, 0.4, 1], 0.5)
    states = [(state, 0) for state in range(40)]
    plan = bellfit.design_policy_iteration(mdp, lambda state, _: phi[state], states, gamma=0.5, rollouts=40)
    earned = evaluate_policy(mdp, [plan.act(state, 0) for state in range(40)]).start_value
    assert len(plan.design.support) <= 6
    assert earned >= bellfit.solve(mdp).start_value - 0.01
    assert plan.value.low <= earned <= plan.value.high
