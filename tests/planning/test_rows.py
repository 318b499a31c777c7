import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import bellfit
from bellfit.instances.planning.hashed import Hashed
from bellfit.instances.planning.tabular import grid, taxi
from bellfit.planning.evaluation import mean_return
from bellfit.planning.task import Task
from bellfit.planning.td import TD, measure_td
from bellfit.planning.versions import CONFIDENCE, NoisyVersions


def test_merged_measurements_have_the_moments_of_their_draws():
    draws = []

    def step(state, action, rng):
        draws.append(rng.normal(size=3))
        return draws[-1][1:], draws[-1][0], False

    simulator = bellfit.FunctionSimulator(lambda _: np.ones(2), step, 1)
    task = Task(lambda state, _: state, 2, 5, gamma=0.5)
    state = task.start(simulator)
    measured = measure_td(simulator, task, state, 0, 50) + measure_td(simulator, task, state, 0, 7)
    rows, theta = np.array(draws) * [1, 0.5, 0.5] - [0, 1, 1], np.array([2.0, -1.0])
    assert measured.mean == pytest.approx(rows.mean(axis=0))
    assert measured.variance(theta) == pytest.approx(np.var(rows @ [1, *theta], ddof=1))


@given(st.integers(0, 999), st.integers(1, 6))
def test_the_optimistic_step_agrees_with_a_general_solver(seed, count):
    rng = np.random.default_rng(seed)
    truth, matrix, start = rng.normal(size=4), rng.normal(size=(count, 4)), rng.normal(size=4)
    bound, rewards = 1.2 * np.linalg.norm(truth), -matrix @ truth
    rows = [TD(row, 1, np.zeros((1, 5))) for row in np.column_stack([rewards, matrix])]
    limits = [
        {"type": "ineq", "fun": lambda x: bound**2 - x @ x},
        {"type": "ineq", "fun": lambda x: (0.2 * CONFIDENCE) ** 2 - np.sum((rewards + matrix @ x) ** 2)},
    ]
    solved = minimize(lambda x: -start @ x, truth, constraints=limits, method="SLSQP", tol=1e-10)
    assert start @ NoisyVersions(rows, 4, bound, 0, 0.2).optimistic(start) == pytest.approx(-solved.fun, abs=1e-4)


def test_optimism_covers_the_true_value_before_and_after_theta_is_pinned():
    world = Hashed(4, 3, 2, successors=3, noise=0.1)
    task, simulator, covered = Task(world.features, 4, 3), world.simulator(), []
    for count in [2, 4, 6] * 30:
        states, rows = [], []
        for _ in range(count):
            states.append(task.start(simulator))
            rows.append(measure_td(simulator, task, states[-1], world.expert(states[-1].observation), 500))
        start = -rows[0].mean[1:]
        covered.append(start @ (NoisyVersions(rows, 4, world.bound, 0.1).optimistic(start) - world.theta) >= 0)
    assert np.mean(covered) >= 0.95


@pytest.mark.parametrize("chance", [0.5, 0.9, 0.97])
def test_the_interval_holds_for_a_rare_failure(chance):
    wins = np.random.default_rng(0).random((300, 50)) < chance
    intervals = [mean_return(each.astype(float), 1.0) for each in wins]
    assert np.mean([each.low <= chance <= each.high for each in intervals]) >= 0.92


@pytest.mark.parametrize(("world", "value"), [(taxi(rainy=True), 3.95), (grid(5), -25 * 4 / 24)])
def test_the_goal_tasks_are_realizable_by_the_exact_solver(world, value):
    v = bellfit.solve(world.mdp).v
    assert world.psi @ world.theta == pytest.approx(v, abs=1e-5)
    assert world.expert_value == pytest.approx(value, abs=0.005)


def test_a_hashed_world_pays_its_expert_the_linear_value():
    world = Hashed(5, 3, 2, successors=2)

    def value(state):
        following, reward = world.law(state, world.expert(state))
        return reward + np.mean([0 if world.ended(each) else value(each) for each in following])

    start = world.first_state(np.random.default_rng(0))
    assert value(start) == pytest.approx(world.features(start) @ world.theta)
