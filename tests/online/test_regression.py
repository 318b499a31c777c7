import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from bellfit.online.linear import LSVI
from bellfit.online.observations import Observations
from bellfit.online.protocol import Task
from bellfit.simulators.protocols import Outcome

STATES, ACTIONS, HORIZON, DIMENSION = 5, 3, 2, 4


def taught(seed, shared, episodes, settings):
    rng = np.random.default_rng(seed)
    table = rng.standard_normal((STATES, ACTIONS, DIMENSION) if shared else (STATES, DIMENSION))
    observations = Observations(spaces.Discrete(STATES), range(ACTIONS), HORIZON, [0])
    learner = settings.learner(Task(ACTIONS, HORIZON, episodes, observations, lambda state, step: table[state]), rng)
    states, actions = rng.integers(STATES, size=(episodes, 3)), rng.integers(ACTIONS, size=(episodes, 2))
    rewards = rng.random((episodes, 2))
    for path, chosen, paid in zip(states, actions, rewards, strict=True):
        learner.start(path[0])
        for step in range(HORIZON):
            learner.learn(step, int(chosen[step]), Outcome(path[step + 1], paid[step], False, step == 1))
    features = table if shared else np.einsum("ab,sd->sabd", np.eye(ACTIONS), table).reshape(STATES, ACTIONS, -1)
    return learner, features, states, actions, rewards


@given(st.integers(0, 1000), st.booleans())
def test_rank_one_updates_give_the_textbook_weights_and_choices(seed, shared):
    settings = LSVI(flat=0.3, spread=0, ridge=0.5, rewards=(0, 1), stationary=False, scouting=False)
    learner, features, states, actions, rewards = taught(seed, shared, 30, settings)
    learner.plan(30)
    values = np.zeros(STATES)
    for step in (1, 0):
        rows = features[states[:, step], actions[:, step]]
        inverse = np.linalg.inv(rows.T @ rows + 0.5 * np.eye(rows.shape[1]))
        weights = inverse @ rows.T @ (rewards[:, step] + values[states[:, step + 1]])
        q = features @ weights + 0.3 * np.sqrt(np.vecdot(features @ inverse, features))
        values = q.max(axis=1).clip(step - HORIZON, HORIZON - step)
        assert learner._weights[step].ravel() == pytest.approx(weights, abs=1e-9)
    for state in range(STATES):
        learner.start(state)
        assert learner.act(0) == q[state].argmax()


def test_randomised_weights_have_the_posterior_covariance():
    settings = LSVI(randomised=True, flat=1, spread=0, ridge=1e-6, rewards=(0, 1), stationary=False, scouting=False)
    learner, features, states, actions, _ = taught(0, True, 40, settings)
    draws = []
    for episode in range(1500):
        learner.plan(episode)
        draws.append(learner._weights[1, 0].copy())
    rows = features[states[:, 1], actions[:, 1]]
    assert np.cov(draws, rowvar=False) @ rows.T @ rows == pytest.approx(np.eye(DIMENSION), abs=0.2)


def test_what_a_plan_reads_stops_growing_on_a_finite_state_space():
    layers = taught(0, False, 2000, LSVI())[0]._views[0]
    assert [len(layer.edge_numbers) for layer in layers] == [STATES * ACTIONS * STATES, STATES * ACTIONS]
