import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.approx.sample import Sample
from bellfit.diagnostics.action_coverage import log_coverage
from bellfit.diagnostics.amplification import amplification
from bellfit.diagnostics.completeness import completeness_test
from bellfit.diagnostics.markov import markov_test
from bellfit.instances.linear_evaluation import aliased_pair, baird, lstd_factor, singular_lstd
from bellfit.instances.worlds.control import CartPole
from bellfit.instances.worlds.machine import Machine
from bellfit.instances.worlds.tabular import Garnet
from bellfit.logs.sampling import halves

RUNS = 80


def drawn(world, episodes, seed, hidden=()):
    table = world.table(world.following(world.habit, 0.6), episodes, np.random.default_rng(seed))
    return world.read(table.drop(hidden))


def drifting(seed, reward, move=lambda x: 0.7 * x, episodes=100, steps=12):
    """`reward` takes the state, the action, the previous action and a trait of the episode that the log hides."""
    rng = np.random.default_rng(seed)
    x, action = np.zeros((steps, episodes)), rng.integers(0, 2, (steps, episodes))
    x[0] = rng.normal(size=episodes)
    for step in range(1, steps):
        x[step] = move(x[step - 1]) + rng.normal(0, 0.5, episodes)
    means = reward(x, action, np.roll(action, 1, axis=0), rng.choice([-1, 1], episodes))
    step, episode = np.indices(x.shape)
    columns = {"episode": episode, "step": step, "x": x, "action": action, "reward": rng.normal(means, 0.5)}
    return bellfit.read_log({name: column.ravel() for name, column in columns.items()}, ends="truncated")


def memory(log, seed=0):
    rng = np.random.default_rng(seed)
    return markov_test(log, np.ones(len(log.state_columns), bool), halves(log, rng)[1], rng)


def backups(log, seed=0, degree=1):
    rng = np.random.default_rng(seed)
    return completeness_test(
        log, Sample.of(log), bellfit.Linear(bellfit.Polynomial(degree)), 0.9, *halves(log, rng), rng
    )


def terms(problem, rows, seed=0):
    rng, chain = np.random.default_rng(seed), problem.mdp.transitions
    chain = (chain.toarray() if hasattr(chain, "toarray") else chain).reshape(len(problem.mu), -1)
    state = rng.choice(len(chain), rows, p=problem.mu[:, 0])
    following = (chain.cumsum(axis=1)[state] < rng.random((rows, 1))).sum(axis=1)
    log = bellfit.read_log(
        pl.DataFrame({"s": state, "next_s": following, "action": 0, "reward": 0, "terminated": False}), state="s"
    )
    sample = Sample.of(log)
    features = problem.features[sample.states[:, 0].astype(int)]
    return amplification(log, sample, features, np.ones((len(features), 1)), problem.mdp.gamma, log.episode)


def assert_near_the_level(p_values):
    """Binomial limits: at most 10 of 80 fall below 0.05, and a test that never reacts has too few below 0.5."""
    p_values = np.array(p_values)
    assert np.mean(p_values < 0.05) <= 0.125 and np.mean(p_values < 0.5) >= 0.2


def test_memory_false_alarms_are_near_the_level():
    assert_near_the_level([memory(drawn(Machine(), 60, seed), seed).p_value for seed in range(RUNS)])


def test_a_curved_world_is_not_taken_for_memory():
    curved = [memory(drifting(seed, lambda x, *_: 3 * np.sin(3 * x), np.cos), seed).p_value for seed in range(RUNS)]
    assert np.mean(np.array(curved) < 0.05) <= 0.125
    assert memory(drawn(CartPole(), 150, 0)).p_value > 0.05  # with no noise to hide the gaps between near states


@pytest.mark.parametrize(
    ("reward", "past"),
    [
        (lambda x, action, previous, trait: x + previous, "the previous action"),
        (lambda x, action, previous, trait: x + trait, "the episode's earlier rewards"),
        (lambda x, action, previous, trait: trait * (2 * action - 1), "the same action's earlier rewards"),
    ],
)
def test_memory_is_found_and_named(reward, past):
    found = memory(drifting(0, reward, episodes=200))
    assert found.p_value < 0.001 and found.outcome == "the reward" and found.past.startswith(past)


def test_a_dropped_column_shows_as_memory():
    assert memory(drawn(Machine(), 200, 0, hidden=["load"])).outcome == "the next `wear`"
    assert memory(drawn(Machine(), 200, 0, hidden=["load"])).p_value < 0.01
    assert memory(drawn(CartPole(), 150, 0, hidden=["obs_1", "obs_3"])).p_value < 0.001


def test_one_long_episode_can_be_tested():
    assert memory(drifting(0, lambda x, action, previous, _: previous, episodes=1, steps=2000)).p_value < 0.001


def test_completeness_false_alarms_are_near_the_level():
    # One action is better everywhere, so the maximum is linear too.
    logs = (drifting(seed, lambda x, action, *_: x + 4 * action) for seed in range(RUNS))
    assert_near_the_level([backups(log, seed).p_value for seed, log in enumerate(logs)])


def test_a_table_is_complete():
    assert backups(drawn(Garnet(states=8, actions=2), 100, 0)).p_value > 0.05


def test_linear_rewards_with_curved_moves_are_incomplete_by_the_known_amount():
    log = drifting(0, lambda x, action, *_: x + 4 * action, lambda x: np.cos(3 * x), episodes=600)
    found, x = backups(log), log.states[log.point, 0]
    missed = np.cos(3 * x) - np.polyval(np.polyfit(x, np.cos(3 * x), 1), x)
    assert found.p_value < 0.001 and found.steps > 1
    assert found.error == pytest.approx(0.9 * missed.std(), rel=0.25)


def test_a_richer_class_mends_it():
    log = drifting(0, lambda x, action, *_: x**2 + 9 * action, episodes=300)
    assert backups(log).p_value < 0.001 < 0.05 < backups(log, degree=2).p_value


def test_both_terms_of_lstd_match_the_exact_ones_and_the_standard_error_is_right():
    problem = aliased_pair(2, 0.25, 0.75)[0]
    found, exact = [terms(problem, 2500, seed) for seed in range(30)], lstd_factor(problem)
    sigmas = [one.sigma_min for one in found]
    assert np.mean(sigmas) == pytest.approx(0.25, abs=0.005)
    assert np.mean([one.projected_norm for one in found]) == pytest.approx(2, abs=0.03)
    assert np.mean([one.bound for one in found]) == pytest.approx(exact.sharp_bound, rel=0.05)
    assert np.mean([one.sigma_min_error for one in found]) == pytest.approx(np.std(sigmas), rel=0.35, abs=1e-9)
    assert not any(one.singular or one.unseen_share or one.growth > 1 for one in found)


def test_a_singular_system_is_flagged_though_its_estimate_is_not_zero():
    found = [terms(singular_lstd(1), 3000, seed) for seed in range(30)]
    assert all(one.sigma_min > 0 and one.unseen_share > 0 and one.bound is None for one in found)
    assert sum(one.singular for one in found) >= 28


def test_bairds_star_stretches_errors_by_the_root_of_its_states():
    found = terms(baird(0.99), 3000)
    assert found.projected_norm == pytest.approx(np.sqrt(7), rel=0.1)


def coverage_of(x, action, **more):
    return log_coverage(Sample.of(bellfit.read_log({"x": x, "action": action, "reward": 0 * x} | more, horizon=1)))


def test_coverage_finds_a_hole_but_not_where_the_action_is_ruled_out():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 50, 3000)
    action = np.where(x < 10, "small", rng.choice(["large", "small"], 3000))
    coverage = coverage_of(x, action)
    holes = [(one.rows, one.missing) for one in coverage.regions if one.missing]
    assert holes == [(np.count_nonzero(x < 10), ["large"])]
    assert [one.missing_share for one in coverage.actions] == pytest.approx([np.mean(x < 10), 0])
    assert not any(one.missing for one in coverage_of(x, action, allowed_large=x >= 10).regions)


def test_coverage_seldom_takes_chance_for_a_hole():
    rng = np.random.default_rng(0)
    draws = [(rng.random(600) if run % 2 else rng.integers(0, 10, 600), rng.random(600) < 0.04) for run in range(RUNS)]
    alarms = [any(one.missing for one in coverage_of(*draw).regions) for draw in draws]
    assert np.mean(alarms) <= 0.05


def test_diagnose_names_the_checks_that_fail_and_repeats_itself():
    sound = drifting(1, lambda x, action, *_: x + 4 * action, episodes=200)
    assert bellfit.diagnose(sound, gamma=0.9).problems == []
    faulty = drifting(1, lambda x, action, previous, _: x**2 + 2 * previous, episodes=200)
    first, second = (bellfit.diagnose(faulty, lambda frame: [1] * len(frame), gamma=0.9) for _ in range(2))
    assert first.problems == ["memory"] and first.to_dict() == second.to_dict()


def test_completeness_is_of_the_fit_that_is_used():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 6000))
    action = rng.integers(0, 2, 6000)

    def problems(mean, **options):
        log = bellfit.read_log({"x": x[0], "y": x[1], "action": action, "reward": mean + 0.3 * x[2]}, horizon=1)
        return bellfit.diagnose(log, bellfit.Always(1), **options).problems

    assert problems(x[0] ** 2) == [] and problems(x[0] ** 2, features=bellfit.Polynomial(1)) == ["completeness"]
    assert problems(np.sin(5 * x[0]) * np.sin(5 * x[1])) == ["completeness"]


def test_the_users_features_are_the_class_that_is_checked():
    """On the chain 1 -> 2 -> 2 with the state as the one feature, each backup multiplies the error by 6 gamma / 5."""
    log = bellfit.read_log(
        pl.DataFrame({"s": [1, 2] * 100, "next_s": 2, "action": 0, "reward": 1, "terminated": False})
    )
    found = bellfit.diagnose(log, gamma=0.9, features=lambda frame: frame["s"])
    assert (found.lstd.growth, found.lstd.sigma_min) == pytest.approx((1.08, 0.08)) and "lstd" in found.problems
    assert "lstd" not in bellfit.diagnose(log, gamma=0.9).problems
