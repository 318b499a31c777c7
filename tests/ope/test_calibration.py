"""A small seeded slice of benchmarks/calibration.py."""

import numpy as np
import pytest
from tiny_logs import simulated

import bellfit
from bellfit.instances.worlds.business import Adverts, Dosing, Placebo, Pricing, Stock
from bellfit.instances.worlds.control import CartPole
from bellfit.instances.worlds.machine import Machine
from bellfit.instances.worlds.tabular import Garnet, Sepsis
from bellfit.ope.importance import importance_sampling


def true_value(world, policy, episodes=20_000):
    return world.returns(policy, episodes, np.random.default_rng(99)).mean()


def holds(interval, truth):
    return interval.low <= truth <= interval.high


@pytest.mark.parametrize(
    ("world", "episodes", "runs"), [(Stock(), 300, 40), (Garnet(), 200, 40), (Machine(), 100, 30), (Pricing(), 500, 20)]
)
def test_intervals_hold_and_are_narrower_than_importance_sampling(world, episodes, runs):
    behaviour, target = world.following(world.habit, 0.6), world.following(world.proposal, 0.1)
    value, logged = true_value(world, target), true_value(world, behaviour)
    held, ratios = [], []
    for seed in range(runs):
        table = world.table(behaviour, episodes, np.random.default_rng(seed))
        result = bellfit.evaluate(world.read(table.drop("propensity")), world.as_function(target), gamma=world.gamma)
        held.append(
            [holds(result.value, value), holds(result.logged_value, logged), holds(result.improvement, value - logged)]
        )
        probabilities = result.evaluation.problem.first.probabilities
        sampled = importance_sampling(world.read(table), probabilities, world.gamma)[0]
        ratios.append((result.value.high - result.value.low) / (3.92 * sampled.standard_error))
    assert np.mean(held, axis=0).min() >= 0.85  # A true 95% seldom falls below this, even in so few runs.
    assert np.median(ratios) <= 0.4


def test_propensities_correct_for_what_the_state_leaves_out():
    world = Adverts()
    table = world.table(world.following(world.habit, 0.3), 30_000, np.random.default_rng(0))
    target = world.following(lambda state: np.full(len(state["x0"]), 3))
    result = bellfit.evaluate(world.read(table.drop("x3")), world.as_function(target))
    assert holds(result.value, truth := true_value(world, target, 200_000))
    assert not holds(
        bellfit.evaluate(world.read(table.drop("x3", "propensity")), world.as_function(target)).value, truth
    )


def test_a_deterministic_drift_that_fitted_values_miss_is_found_by_a_rollout():
    world = CartPole()
    target = world.following(lambda state: (state["obs_2"] + 0.3 * state["obs_3"] > 0.08).astype(int))
    result = bellfit.evaluate(world.read(simulated(world, 600, 1.0)), world.as_function(target), gamma=0.99)
    assert true_value(world, target, 50) < 90  # It balances the pole, but runs off the track.
    assert result.verdict == "unsupported"


def test_no_improvement_is_claimed_where_actions_do_nothing():
    world = Placebo(Stock())
    results = [bellfit.learn(simulated(world, 100, seed=seed), gamma=0.9, method="table") for seed in range(60)]
    assert sum(result.improves for result in results) <= 3
    assert all(
        "no improvement" in result.summary for result in results if result.improvement.low < 0 < result.improvement.high
    )


@pytest.mark.parametrize(("world", "episodes"), [(Machine(), 300), (Dosing(), 400)])
def test_the_learned_policy_is_about_as_good_as_a_tuned_rule(world, episodes):
    result = bellfit.learn(simulated(world, episodes), gamma=world.gamma)
    truth = true_value(world, world.acting(result.policy), 1000)
    logged, tuned = (
        true_value(world, world.following(world.habit, 0.6)),
        true_value(world, world.following(world.proposal)),
    )
    assert truth - logged > 0.85 * (tuned - logged)
    assert holds(result.value, truth)
    assert result.improves


def test_sepsis_survival_rises_from_the_clinicians():
    world = Sepsis()
    assert world.exact_value(world.clinicians) == pytest.approx(0.781845, abs=1e-6)
    result = bellfit.learn(world.table(world.clinicians, 20_000, np.random.default_rng(0)).drop("propensity"), gamma=1)
    truth = world.exact_value(world.acting(result.policy))
    assert truth >= 0.82
    assert holds(result.value, truth)
