"""For each allowance, a log whose interval holds the truth with it and misses without it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats
from tiny_logs import always

import bellfit
from bellfit.instances.worlds.borders import Maze
from bellfit.instances.worlds.business import Pricing
from bellfit.instances.worlds.control import CartPole
from bellfit.instances.worlds.many import CurvedConfounding
from bellfit.instances.worlds.misleading import Fatigue
from bellfit.instances.worlds.operations import Fishery
from bellfit.ope.aggregation import solve_sparse
from bellfit.ope.gaps import Gaps
from bellfit.ope.interval import Uncertainty
from bellfit.ope.lstd.estimator import GrownFit, GrownLSTD
from bellfit.ope.verdict import Concern


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def without(result, name):
    """Return the value's interval without the terms of this name."""
    estimate = result.evaluation.estimate
    assert name == "gaps" or name in estimate.variance_terms | estimate.bias_terms
    reduced = replace(
        estimate,
        variance_terms={key: size for key, size in estimate.variance_terms.items() if key != name},
        bias_terms={key: size for key, size in estimate.bias_terms.items() if key != name},
        gaps=Gaps() if name == "gaps" else estimate.gaps,
    )
    return Uncertainty.of(reduced, result.evaluation.problem.structure.bounds).interval(0.95)


def assert_needs(result, name, truth):
    assert holds(result.value, truth)
    assert not holds(without(result, name), truth)


def one_step(policy, **columns):
    return bellfit.evaluate(bellfit.read_log(pl.DataFrame(columns), horizon=1), policy, estimator="table")


def scored(world, behaviour, episodes, seed, setting="own", target=None):
    """Repeat one run of benchmarks/calibration.py."""
    rng = np.random.default_rng([seed, *setting.encode()])
    table = world.table(behaviour, episodes, rng).drop("propensity")
    policy = world.as_function(target or world.following(world.proposal))
    return bellfit.evaluate(world.read(table), policy, gamma=world.gamma, seed=seed)


def test_a_rare_event_may_have_missed_the_weighted_rows():
    # One row in 50 pays whatever the action, but none of the policy's 40 did.
    action = np.repeat(["a", "b"], [40, 1000])
    reward = 1.0 * (np.arange(1040) % 50 == 49)
    assert_needs(one_step(always("a"), x=np.zeros(1040), action=action, reward=reward), "rare event", 0.02)


def test_a_row_that_is_alone_in_its_cell_has_noise_although_it_has_no_residual():
    x = np.arange(200).repeat(12)
    action = np.where(np.arange(2400) % 12, "b", "a")
    results = [
        one_step(always("a"), x=x, action=action, reward=rng.uniform(-1, 1, 2400))
        for rng in np.random.default_rng(0).spawn(20)
    ]
    assert sum(holds(result.value, 0) for result in results) >= 17
    assert sum(holds(without(result, "leverage"), 0) for result in results) <= 14


def test_residuals_are_enlarged_for_their_pull_on_the_fit():
    x = np.arange(1000).repeat(20)
    action = np.where(np.arange(20_000) % 20 < 2, "a", "b")
    result = one_step(always("a"), x=x, action=action, reward=np.random.default_rng(0).normal(size=20_000))
    assert result.evaluation.estimate.plain_variance == pytest.approx(1 / 2000, rel=0.15)


def test_noise_that_one_episode_carries_has_few_degrees_of_freedom():
    influence = np.append(1.0, np.full(999, -1 / 999))
    assert Uncertainty(0.0, influence, 0.0, 0.0, 0.0, 0.0).noise(0.95) == pytest.approx(stats.t.ppf(0.975, 2), rel=0.01)


def test_folds_that_disagree_double_the_variance_at_most():
    errors = Uncertainty(0.0, np.tile([0.01, -0.01], 5000), 0.0, 0.0, 0.0, 0.0)
    widened = [replace(errors, instability=size).standard_error ** 2 for size in (0.5, 9.0)]
    assert widened == pytest.approx([1.5, 2], rel=1e-3)


def test_cells_that_are_empty_by_chance_may_differ_from_their_states_mean():
    rng = np.random.default_rng(0)
    action = np.where(rng.random(4000) < 0.2, "a", "b")
    reward = (action == "a") + rng.normal(0, 0.1, 4000)
    assert_needs(one_step(always("a"), x=np.arange(400).repeat(10), action=action, reward=reward), "empty cells", 1)


def test_a_gap_may_hold_any_logged_reward():
    rng = np.random.default_rng(0)
    x = np.arange(5000) % 10
    action = np.where((x > 0) & (rng.random(5000) < 0.5), "a", "b")
    result = one_step(always("a"), x=x, action=action, reward=1.0 * (rng.random(5000) < 0.9))
    assert result.evaluation.concerns == [Concern.GAPS]
    assert_needs(result, "gaps", 0.81)  # as it is if `a` earns nothing where it was never tried


def test_a_short_run_of_one_action_is_no_gap():
    world = CurvedConfounding()
    gaps = scored(world, world.behaviour, 8000, seed=0).evaluation.estimate.gaps
    assert gaps.holes
    assert gaps.chance < gaps.holes[0].share / 2


def hidden_loyalty(episodes, steps, rng):
    """Loyalty pays 1 a step, draws `a`, and is no column. The action does nothing."""
    rows = episodes * steps
    is_loyal = rng.random(rows) < 0.5
    chance = np.where(is_loyal, 0.85, 0.55)
    takes = rng.random(rows) < chance
    columns = {"episode": np.arange(rows) // steps, "x": rng.integers(2, size=rows), "reward": 1.0 * is_loyal}
    return pl.DataFrame(
        columns | {"action": np.where(takes, "a", "b"), "propensity": np.where(takes, chance, 1 - chance)}
    )


def test_a_fit_that_the_propensities_contradict_covers_both():
    table = hidden_loyalty(3000, 6, np.random.default_rng(0))
    result = bellfit.evaluate(bellfit.read_log(table, horizon=6), always("a"))
    assert result.evaluation.concerns == [Concern.DISAGREEMENT]
    assert_needs(result, "disagreement", 3)


def test_importance_weights_that_stop_early_keep_the_fits_noise():
    rng = np.random.default_rng(0)
    logs = [hidden_loyalty(300, 3, rng).with_columns(propensity=1.0, action=0) for _ in range(20)]
    results = [
        bellfit.evaluate(bellfit.read_log(log, ends="truncated"), always(0), gamma=0.95, estimator="importance")
        for log in logs
    ]
    assert sum(holds(result.value, 10) for result in results) >= 17
    assert sum(holds(without(result, "truncation"), 10) for result in results) <= 10


def test_a_past_that_the_log_shows_too_little_of_widens_the_interval():
    world = Fatigue()
    world.length = world.horizon = 20
    result = bellfit.evaluate(world.read(world.table(np.random.default_rng(0), 600)), always("message"))
    assert Concern.MEMORY in result.evaluation.concerns
    assert_needs(result, "memory", world.value(lambda state: np.full(len(state["step"]), "message")))


def test_growth_that_goes_on_for_long_may_have_stopped_short():
    world = Maze(slant=-0.1, bend=1.2)
    truth = world.returns(world.following(world.proposal), 4000, np.random.default_rng(0)).mean()
    result = scored(world, world.behaviour, 250, seed=102)  # About one log in ten needs it.
    assert result.evaluation.problem.structure.inputs.sources.walls
    assert_needs(result, "approximation", truth)


def test_the_rim_of_a_narrow_log_is_no_wall():
    world = Fishery()
    truth = world.returns(world.following(world.proposal), 4000, np.random.default_rng(0)).mean()
    for seed in range(2):
        assert holds(scored(world, world.following(world.habit, 0.05), 500, seed, "narrow").value, truth)


def test_an_unstable_fit_is_grown_again_with_flat_tails(monkeypatch):
    world = Pricing()
    truth = world.returns(world.following(world.proposal), 20_000, np.random.default_rng(0)).mean()
    assert holds(scored(world, world.following(world.habit, 0.05), 500, 4, "narrow").value, truth)
    monkeypatch.setattr(GrownLSTD, "estimate", lambda self, problem, rng: GrownFit.of(problem, rng).estimate())
    assert scored(world, world.following(world.habit, 0.05), 500, 4, "narrow").evaluation.concerns == [Concern.UNSTABLE]


def test_a_sample_of_a_large_log_holds_every_step():
    world = Pricing()
    truth = world.returns(world.following(world.proposal), 100_000, np.random.default_rng(0)).mean()
    # One row in 8 is sampled, and episodes have 8 steps. With only the first step the estimate is 16 too low.
    assert scored(world, world.behaviour, 20_000, seed=0).value.estimate == pytest.approx(truth, abs=2)


def test_a_rollout_allows_for_a_rare_fall():
    world = CartPole()
    target = world.following(world.proposal, 0.1)
    result = scored(world, world.following(world.habit, 0.6), 50, seed=103, setting="small", target=target)
    assert result.method == "rollout"
    assert_needs(result, "rare event", 99.947)  # the mean of 3,000 simulated episodes


@pytest.mark.parametrize("wraps", [False, True])
def test_a_large_layered_chain_is_solved(wraps):
    rng = np.random.default_rng(0)
    rows = np.arange(6000).repeat(4)
    following = (rows // 60 + 1) * 60 + rng.integers(60, size=len(rows))
    chances = np.where(wraps | (following < 6000), 0.2499, 0)
    system = sparse.eye_array(6000) - sparse.csr_array((chances, (rows, following % 6000)))
    vector = rng.random(6000)
    assert system @ solve_sparse(system, vector) == pytest.approx(vector, abs=1e-6)
