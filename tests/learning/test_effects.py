"""Columns that decide the best action, beside others that predict far more of the reward."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bellfit
from bellfit.approx.ramps import RampMap
from bellfit.base.cluster import Workers
from bellfit.instances.worlds.amounts import Dose
from bellfit.instances.worlds.scenario import usual
from bellfit.learning.grown import grown_features
from bellfit.logs.read import as_dataset
from bellfit.ope.structure import LogStructure


def rows(rng, size, effect, columns=10):
    x = rng.normal(size=(size, columns))
    action = 1 * (rng.random(size) < 0.3 + 0.4 * (x[:, 0] > 0))
    reward = 2 * x[:, 0] + 2 * np.abs(x[:, 1]) + action * effect(x) + rng.normal(size=size)
    return pl.DataFrame(x).with_columns(action=action, reward=reward)


def share_of_the_gain(policy, effect, **others):
    x = np.random.default_rng(99).normal(size=(20_000, 10))
    treats = np.array(policy.act(pl.DataFrame(x).with_columns(**others)))
    return (treats - 0.5) @ effect(x) / (np.abs(effect(x)).sum() / 2)


def weak(x):
    return 0.15 * x[:, 2] + 0.15 * x[:, 3]


def corner(x):
    return np.where((x[:, 3] > 0) & (x[:, 4] > -0.5), 0.7, -0.5)


def test_weak_modifiers_are_found_beside_a_large_main_effect():
    logs = [bellfit.read_log(rows(rng, 3000, weak), horizon=1) for rng in np.random.default_rng(0).spawn(4)]
    assert np.mean([share_of_the_gain(bellfit.learn(log).policy, weak) for log in logs]) > 0.72


def test_the_last_backup_of_two_stages_finds_columns_that_only_modify():
    shares = []
    for rng in np.random.default_rng(1).spawn(3):
        stages = [rows(rng, 2000, corner).with_columns(episode=np.arange(2000), step=step) for step in (0, 1)]
        policy = bellfit.learn(bellfit.read_log(pl.concat(stages), horizon=2)).policy
        shares.append(share_of_the_gain(policy, corner, step=0))
    assert np.mean(shares) > 0.75


def test_grown_features_span_a_hinge_a_level_and_an_empty_cell():
    rng = np.random.default_rng(0)
    dose = np.where(rng.random(4000) < 0.2, np.nan, rng.uniform(0, 10, 4000))
    site = rng.choice(["a", "b", "c"], 4000)
    truth = np.nan_to_num(np.maximum(dose - 6, 0), nan=3) + 2 * (site == "b")
    table = pl.DataFrame({"dose": dose, "site": site, "action": rng.integers(2, size=4000)})
    log = bellfit.read_log(table.with_columns(reward=truth + rng.normal(0, 0.3, 4000)).fill_nan(None), horizon=1)
    structure = LogStructure(as_dataset(log, Workers()), 1.0, rng)
    features = grown_features(structure, rng, all_slopes=False)(log.states[log.point])
    fitted = features @ np.linalg.lstsq(features, log.reward)[0]
    assert np.std(log.reward - fitted) == pytest.approx(0.3, abs=0.02)
    assert features.shape[1] < 15


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(-50, 50), st.floats(0.1, 20), st.sampled_from([-1, 1]))
def test_a_ramp_is_a_line_between_its_ends_and_flat_beyond(start, width, sign):
    end = start + sign * width
    ramp = RampMap(np.array([0]), np.array([start]), np.array([end]), np.array([0.25]), np.array([[0], [1]]))
    cells = np.array([start - sign, start, (start + end) / 2, end, end + sign, np.nan])
    assert ramp(cells[:, None]) == pytest.approx(np.column_stack([np.ones(6), [0, 0, 0.5, 1, 1, 0.25]]))


def test_a_policy_on_grown_features_acts_the_same_from_its_file(tmp_path):
    table = rows(np.random.default_rng(0), 2000, lambda x: x[:, ::2].sum(axis=1) / 3)
    result = bellfit.learn(bellfit.read_log(table, horizon=1))
    assert any(trial.weight for trial in result.trials if trial.description.startswith("grown"))
    result.policy.save(tmp_path / "policy.bellfit")
    assert np.array_equal(bellfit.load_policy(tmp_path / "policy.bellfit").q(table), result.policy.q(table))


@pytest.mark.parametrize("effect", [1, -1])
def test_a_gain_that_no_row_can_show_is_forgone_and_named(effect):
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 3000)
    treats = (age < 60) & (rng.random(3000) < 0.5)
    table = pl.DataFrame({"age": age, "x": rng.normal(size=3000), "action": np.where(treats, "treat", "wait")})
    result = bellfit.learn(
        bellfit.read_log(table.with_columns(reward=effect * treats + rng.normal(size=3000)), horizon=1)
    )
    assert result.policy.act({"age": [70], "x": [0.0]}) == ["wait"]
    is_named = any("`treat` is never taken when `age` is at least 60" in note for note in result.log.notes)
    assert is_named == (effect > 0)


def test_rewards_that_never_vary_give_a_constant():
    table = rows(np.random.default_rng(0), 300, weak).with_columns(reward=1.0)
    assert bellfit.learn(bellfit.read_log(table, horizon=1)).method == "constant"


@pytest.mark.parametrize("seed", [4, 6])
def test_a_tree_does_not_win_by_amounts_at_the_edge_of_the_log(seed):
    world = Dose()
    policy = bellfit.learn(world.read(world.table(np.random.default_rng([seed, 7]))), seed=seed).policy
    value, logged, best = (world.value(rule, episodes=20_000) for rule in (world.acting(policy), usual, world.optimum))
    assert (value - logged) / (best - logged) > 0.9
