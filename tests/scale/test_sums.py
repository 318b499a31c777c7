from functools import partial

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.approx.sample import Sample
from bellfit.approx.sums import SUMS
from bellfit.approx.support import eligible_actions
from bellfit.base.cluster import Workers
from bellfit.batch.refit import refit
from bellfit.instances.worlds.business import Adverts, Dosing, Offers, Stock
from bellfit.instances.worlds.machine import Machine
from bellfit.instances.worlds.tabular import Garnet
from bellfit.tables import chunks


def drawn(world, episodes, seed=0):
    return world.table(world.following(world.habit, 0.5), episodes, np.random.default_rng(seed))


def ends(result):
    return [
        vars(getattr(result, name))[end] for name in ("value", "logged_value", "improvement") for end in ("low", "high")
    ]


def test_a_table_in_parts_gives_the_intervals_of_the_whole_log(monkeypatch):
    world = Stock()
    table = drawn(world, 300).with_columns(allowed_large=(pl.col("action") == "large") | (pl.col("episode") != 7))
    policy = world.as_function(world.following(world.habit, 0.3))
    whole = bellfit.evaluate(table, policy, gamma=0.9)
    monkeypatch.setattr(chunks, "PART_ROWS", 1000)
    in_parts = bellfit.evaluate(table, policy, gamma=0.9)
    assert in_parts.example.episodes < in_parts.scored_episodes == 300
    assert in_parts.value.estimate == pytest.approx(whole.value.estimate, rel=1e-9)
    assert ends(in_parts) == pytest.approx(ends(whole), abs=0.02 * (whole.value.high - whole.value.low))
    assert in_parts.evaluation.standard_estimates[0].estimate == pytest.approx(
        whole.evaluation.standard_estimates[0].estimate
    )


def test_lstd_in_parts_agrees_with_the_whole_log_and_narrows_with_more_of_them(monkeypatch):
    world = Dosing()
    table, policy = drawn(world, 800), world.as_function(world.following(world.proposal))
    whole = bellfit.evaluate(table, policy, gamma=0.9).value
    monkeypatch.setattr(chunks, "PART_ROWS", 1000)
    many, few = (bellfit.evaluate(rows, policy, gamma=0.9).value for rows in (table, table.head(5500)))
    assert (many.low, many.high) == pytest.approx((whole.low, whole.high), abs=0.3 * (whole.high - whole.low))
    assert many.high - many.low < 0.65 * (few.high - few.low)


@pytest.mark.parametrize(
    "settings", [bellfit.Linear(bellfit.Radial(20), caution=1), bellfit.Forest(trees=4, min_leaf=40)]
)
def test_a_refit_reaches_the_fixed_point_of_all_rows(small_parts, settings):
    log = bellfit.read_log(drawn(Machine(), 200))
    parts, whole = log.dataset(Workers()), Sample.of(log.whole)
    policy = bellfit.fqi(parts.first, settings, gamma=0.9).policy
    rows = (Sample.of(parts.first), parts.store, parts.store.keep(Sample.of, parts.logs), parts.transitions)
    fitted = partial(refit, policy, settings, *rows, gamma=0.9, steps=10)

    sums = SUMS[type(policy.function)](policy.function, whole)
    solve, eligible = (
        sums.solver(settings, sums.design(), whole.rows),
        eligible_actions(policy.support(whole.states), None),
    )
    q = np.zeros(eligible.shape)
    for _ in range(200):
        q = sums.q(solve(sums.moments(whole.targets(np.where(eligible, q, -np.inf).max(axis=1), 0.9))))
    before = np.abs(policy.function(whole.states) - q).mean()
    assert np.abs(fitted()(whole.states) - q).mean() < before / 15
    assert np.abs(fitted(max_passes=12, settled=0)(whole.states) - q).mean() < before / 1e4


def test_learning_in_parts_finds_the_optimum_and_scoring_it_again_repeats(small_parts, tmp_path, cli):
    world = Garnet(states=12, actions=3)
    drawn(world, 800).write_parquet(tmp_path / "log.parquet")
    learned = cli("learn", tmp_path, "--gamma", 0.95, "--out", tmp_path / "out", "--json").json
    assert (learned["log"]["episodes"], learned["verdict"]) == (800, "supported")
    assert 200 < learned["log"]["scored_episodes"] < 300
    truth = world.exact_value(world.acting(bellfit.load_policy(tmp_path / "out/policy.bellfit")))
    assert learned["value"]["low"] < truth < learned["value"]["high"]
    assert truth > 0.995 * world.exact_value(world.following(world.proposal))
    again = cli("evaluate", tmp_path, "--policy", tmp_path / "out/policy.bellfit", "--gamma", 0.95, "--json").json
    assert (again["value"], again["improvement"]) == (learned["value"], learned["improvement"])


def test_the_episodes_that_chose_a_policy_are_left_out_of_every_part(small_parts):
    table = drawn(Stock(), 300)
    policy = bellfit.fqi(bellfit.read_log(table.filter(pl.col("episode") < 100)), bellfit.Table(), gamma=0.9).policy
    assert bellfit.evaluate(table, policy, gamma=0.9).scored_episodes == 200
    policy = bellfit.fqi(bellfit.read_log(table), bellfit.Table(), gamma=0.9).policy
    assert bellfit.evaluate(table, policy, gamma=0.9).verdict == "unsupported"


def test_a_target_column_and_diagnose_work_in_parts(small_parts):
    world = Stock()
    table = drawn(world, 300).with_columns(
        plan=pl.when(pl.col("on_hand") < 3).then(pl.lit("large")).otherwise(pl.lit("none"))
    )
    by_function = bellfit.evaluate(table.drop("plan"), world.as_function(world.following(world.proposal)), gamma=0.9)
    assert bellfit.evaluate(table, target_action="plan", gamma=0.9).value == by_function.value
    diagnosis = bellfit.diagnose(log := bellfit.read_log(table, ignore="plan"), target_action="plan", gamma=0.9)
    assert diagnosis.result.value == by_function.value
    assert "whole" not in vars(log)


@pytest.mark.parametrize(("world", "episodes"), [(Offers(), 700), (Adverts(), 6000)])
def test_intervals_in_parts_hold_the_true_value(small_parts, world, episodes):
    target = world.following(world.proposal, 0.5)
    truth = world.returns(target, 20_000, np.random.default_rng(99)).mean()
    tables = (drawn(world, episodes, seed) for seed in range(6))
    values = [
        bellfit.evaluate(world.read(table), world.as_function(target), gamma=world.gamma).value for table in tables
    ]
    assert sum(value.low < truth < value.high for value in values) >= 5
    assert np.median([value.high - value.low for value in values]) < 0.4 * truth
