import numpy as np
import pytest

import bellfit
from bellfit.base.errors import ConvergenceError, InputError
from bellfit.instances.online.problems import Problem
from bellfit.online.betting import bet_on_positive_mean
from bellfit.online.classes import ValueClass


def search(method, models, truth=0, **settings):
    """Return the run of either method on a family of models, and the exact loss of its policy."""
    problem = Problem(models[truth], ValueClass.listed([bellfit.solve(model).q for model in models]))
    found = method(problem.mdp, problem.functions if method is bellfit.olive else models, **settings)
    return found, problem.loss(found.actions)


def one_state(rewards, horizon=4):
    return bellfit.FiniteMDP(np.ones((1, 2, 1)), np.array([rewards], float), horizon=horizon)


def random_family(seed, unit=1.0):
    """Six models with a random start, skewed moves and returns in [0, unit]. Rivals redraw some of the truth."""
    rng = np.random.default_rng(seed)
    states, actions, horizon = rng.integers(2, [6, 4, 7]).tolist()
    moves = rng.dirichlet(np.full(states, 0.3), (6, horizon, states, actions))
    rewards = unit * rng.random((6, horizon, states, actions)) / horizon
    kept = rng.random(rewards.shape) < rng.random((6, 1, 1, 1))
    moves = np.where(kept[..., None], moves[0], moves)
    rewards = np.where(kept, rewards[0], rewards)
    start = rng.dirichlet(np.ones(states))
    return [bellfit.FiniteMDP(*each, horizon=horizon, start=start) for each in zip(moves, rewards, strict=True)]


METHODS = pytest.mark.parametrize("method", [bellfit.olive, bellfit.eliminate_models])


@METHODS
def test_an_error_spread_over_the_steps_is_found(method):
    models = [one_state([0, 0.1]), one_state([0.15, 0.1])]
    found, loss = search(method, models, max_episodes=5000)
    assert loss < 1e-9 and not found.refuted
    with pytest.raises(ConvergenceError):
        search(method, models, threshold=0.3, max_episodes=5000)


@METHODS
@pytest.mark.parametrize("unit", [1, 100])
def test_random_realizable_classes_end_within_epsilon(method, unit):
    rounds = []
    for seed in range(6):
        found, loss = search(method, random_family(seed, unit), epsilon=0.08 * unit, max_return=unit, seed=seed)
        assert loss <= 0.08 * unit and not found.refuted
        rounds.append(len(np.unique(found.choices, axis=0)))
    assert max(rounds) > 1


@pytest.mark.parametrize("seed", range(5))
def test_olive_ends_within_epsilon_on_a_product_of_perturbed_values(seed):
    rng = np.random.default_rng(seed)
    mdp = random_family(seed)[0]
    q = bellfit.solve(mdp).q
    layers = [[*(table + rng.normal(0, 0.15, (5, *table.shape))), table] for table in q]
    problem = Problem(mdp, ValueClass.product(layers))
    found = bellfit.olive(mdp, problem.functions, epsilon=0.08, seed=seed)
    assert problem.loss(found.actions) <= 0.08 and not found.refuted


@METHODS
def test_a_rare_reward_does_not_refute_the_truth(method):
    # The risky action pays 1 once in twenty, so most small samples show nothing.
    moves = np.tile([[0.95, 0.05, 0], [0, 0, 1]], (3, 1, 1))
    truth = bellfit.FiniteMDP(moves, np.tile([[0, 1, 0.0], [0, 0, 0]], (3, 1, 1)), horizon=1, start=0)
    for seed in range(10):
        found, loss = search(method, [truth], epsilon=0.04, evaluations=5, samples=5, seed=seed)
        assert loss == 0 and not found.refuted


@METHODS
def test_a_promise_at_the_first_start_seen_does_not_pass_for_the_best(method):
    moves = np.tile(np.eye(2)[:, None], (1, 2, 1))
    tables = ([[0.5, 0], [1, 0]], [[0.51, 0], [-1, 0]])  # The rival keeps its own low promise, and loses 0.5.
    models = [bellfit.FiniteMDP(moves, np.array(table), horizon=1, start=[0.5, 0.5]) for table in tables]
    assert [search(method, models, seed=seed)[1] for seed in range(6)] == [0] * 6


def test_a_lone_wrong_model_is_refuted():
    assert bellfit.eliminate_models(one_state([0, 0.1]), [one_state([0.15, 0.1])]).refuted


@pytest.mark.parametrize("setting", [{"epsilon": 0}, {"delta": 2}, {"max_return": -1}, {"samples": 0}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        search(bellfit.olive, [one_state([0, 1])], **setting)


@pytest.mark.parametrize(("mean", "low", "high"), [(0, 0, 0.05), (0.04, 0.8, 1)])
def test_the_bet_keeps_its_level_on_skewed_data_and_has_power(mean, low, high):
    draws = np.where(np.random.default_rng(0).random((400, 2000)) < 0.02, -0.98, 0.02) + mean
    evidence = bet_on_positive_mean(range(400), lambda index: draws[index], np.ones(2000))
    assert evidence.total == pytest.approx(draws.sum(axis=0))
    assert low <= np.mean(evidence.log_wealth > np.log(20)) <= high
