"""The public logs and the hand-worked cases beside the checkout."""

import itertools

import numpy as np
import polars as pl
import pytest
from tiny_logs import always

import bellfit


@pytest.mark.parametrize("seed", range(4))
def test_the_bus_policy_is_near_the_optimum_of_the_logs_own_model(shared, seed):
    log = bellfit.read_log(shared / "data/rust_bus/decisions.csv")
    result = bellfit.learn(log, gamma=0.999, seed=seed)
    bins = np.arange(90)
    replaces, chain = np.array(result.policy.act({"mileage_bin": bins})) == "replace", np.zeros((90, 90))
    for miles, count in enumerate([7448, 7850, 108]):
        np.add.at(chain, (bins, np.minimum(np.where(replaces, 0, bins) + miles, 89)), count / 15406)
    values = np.linalg.solve(np.eye(90) - 0.999 * chain, np.where(replaces, -10.075, -0.002293 * bins))
    truth = values[log.states[log.starts, 0].astype(int)].mean()
    assert truth >= -158
    assert result.verdict == "unsupported" or result.value.low <= truth <= result.value.high


def test_the_buses_by_mileage_get_a_policy_that_replaces_inside_the_log(shared):
    cost = pl.when(pl.col("replace") == 1).then(10.075).otherwise(0.002293 * pl.col("state"))
    months = pl.read_csv(shared / "data/rust_bus/bus_months.csv")
    table = months.select("mileage", episode="bus_id", step="period", action="replace", reward=-cost)
    result = bellfit.learn(bellfit.read_log(table, ends="truncated"), seed=2)
    assert result.verdict != "unsupported"
    assert result.policy.act({"mileage": [100_000, 385_000]}) == [0, 1]


def test_fqe_gives_the_codiacs_values(shared):
    log = bellfit.read_log(shared / "data/codiacs/codiacs_long.csv", episode="id", step="stage", horizon=2)
    published = [6.268125, 3.329286, 10.694196, 7.755357, 15.446154, 9.460947, 14.226721, 8.241514]
    for plan, value in zip(itertools.product((0, 1), repeat=3), published, strict=True):
        choices = {"start": plan[0], "a0_o0": plan[1], "a1_o0": plan[1], "a0_o1": plan[2], "a1_o1": plan[2]}
        fit = bellfit.fqe(log, lambda states, choices=choices: states["state"].replace_strict(choices), bellfit.Table())
        assert fit.start_value == pytest.approx(value, abs=1e-6)


def test_the_uniform_policy_on_open_bandit_overlaps_its_measured_rate(shared):
    log = bellfit.read_log(shared / "data/open_bandit/men_bts.csv", horizon=1)
    result = bellfit.evaluate(log, lambda states: np.full((len(states), 34), 1 / 34))
    assert result.value.low < 0.0061 and 0.0034 < result.value.high < 0.01
    sampled, weighted = result.evaluation.standard_estimates
    assert (sampled.estimate, weighted.estimate) == pytest.approx((0.003009, 0.003189), abs=1e-6)
    assert sampled.effective_rows == pytest.approx(655.7, abs=0.1)


def repeated(path, copies=200):
    table = pl.read_csv(path)
    return pl.concat(table.with_columns(pl.col("episode") + 10 * copy) for copy in range(copies))


@pytest.mark.parametrize(
    ("name", "gamma", "value"),
    [
        ("time_limit", 0.9, 10),
        ("reward_row", 0.5, 3),
        ("last_transition", 0.5, 2),
        ("one_step", 0.9, 3),
        ("action_gaps", 0.9, -1),
        ("uneven_lengths", 0.5, 1.458333),
        ("undiscounted", 1, -2),
    ],
)
def test_each_case_gives_its_value(shared, name, gamma, value):
    path = shared / f"cases/{name}.csv"
    assert bellfit.fqi(bellfit.read_log(path), bellfit.Table(), gamma=gamma).start_value == pytest.approx(value)
    assert bellfit.learn(path, gamma=gamma).verdict == "unsupported"
    interval = bellfit.learn(repeated(path), gamma=gamma).value
    assert interval.low - 1e-6 <= value <= interval.high + 1e-6


def test_the_cases_about_evaluation(shared):
    assert (
        bellfit.evaluate(repeated(shared / "cases/above_maximum.csv"), always("go"), gamma=0.9).verdict == "unsupported"
    )
    mixed = bellfit.evaluate(repeated(shared / "cases/target_probs.csv"), target_probs="target_")
    assert (mixed.value.estimate, mixed.logged_value.estimate) == pytest.approx((4.2, 2))
    rare = bellfit.evaluate(repeated(shared / "cases/weight_overflow.csv"), target_action="target_action", gamma=0.5)
    assert rare.value.estimate == pytest.approx(1)
