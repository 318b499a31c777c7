"""Outcomes and limits, against the worlds' own simulators."""

import json
import re
from html import unescape

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.cli.limits import named_numbers
from bellfit.instances.worlds.budgets import Mailing, Upkeep
from bellfit.instances.worlds.scenario import usual
from bellfit.learning.accounts import Account
from bellfit.logs.dataset import Dataset
from bellfit.ope.problem import Problem
from bellfit.ope.structure import LogStructure
from bellfit.policies.targets import Target, TargetPolicy

MAILING = Mailing()
EPISODES = 40_000


@pytest.fixture(scope="module")
def table():
    return MAILING.table(np.random.default_rng(0))


@pytest.fixture(scope="module")
def log(table):
    return MAILING.read(table)


@pytest.fixture(scope="module")
def limited(log):
    return bellfit.learn(log, limits={"cost": 0.4}, baseline="none")


def true(rule, outcome="reward"):
    return MAILING.value(rule, outcome, EPISODES)


def share(world, rule, label, episodes):
    steps = list(world._play(rule, episodes, world.horizon or 60, np.random.default_rng(1)))
    return np.average(
        [np.mean(step["action"] == label) for step in steps], weights=world.gamma ** np.arange(len(steps))
    )


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def test_an_outcome_has_its_own_values(log):
    cost = bellfit.evaluate(log, MAILING.as_function(MAILING.proposal), level=0.99).outcomes["cost"]
    own, logged = true(MAILING.proposal, "cost"), true(usual, "cost")
    assert holds(cost.value, own)
    assert holds(cost.baseline_value, logged)
    assert holds(cost.improvement, own - logged)
    assert cost.value.high - cost.value.low < 0.1


def test_compared_outcomes_follow_the_baseline(log):
    results = bellfit.compare(log, {"all": bellfit.Always("mail"), "none": bellfit.Always("none")}, baseline="none")
    assert holds(results["all"].outcomes["cost"].improvement, 1.3)
    assert results["all"].outcomes["cost"].baseline_value.estimate == pytest.approx(0, abs=1e-3)
    assert results["none"].outcomes["cost"].improvement.estimate == 0


def test_a_copy_of_the_reward_gets_the_cross_fitted_value(table):
    log = MAILING.read(table.with_columns(cost=pl.col("reward")).head(1500))
    result = bellfit.learn(log)
    assert result.outcomes["cost"].value.estimate == pytest.approx(result.value.estimate, abs=0.01)


def test_a_policy_that_recalls_rewards_is_not_shown_the_outcome(log):
    class Recalling(TargetPolicy):
        def probabilities_at(self, log):
            return Target(np.eye(2)[1 * (log.reward > 2)])

    source = LogStructure(Dataset.of(log), 1.0, np.random.default_rng(0))
    account = Account(source, lambda log: log.with_outcome("cost"), models=False)
    recast = account.problem(Problem(source, Recalling())).first
    np.testing.assert_array_equal(recast.probabilities[:, 1], log.reward > 2)
    np.testing.assert_array_equal(recast.log.reward, log.outcomes[:, 0])


def test_a_limit_holds_and_buys_nearly_the_most(limited):
    rule = MAILING.acting(limited.policy)
    nobody = true(lambda state: MAILING.above(np.inf, state))
    (status,) = limited.limits
    assert true(rule, "cost") <= 0.4
    assert true(rule) - nobody >= 0.9 * (true(MAILING.optimum) - nobody)
    assert status.holds
    assert status.value == limited.outcomes["cost"].value
    assert status.price == pytest.approx(MAILING._threshold, rel=0.25)
    assert limited.headline == "Adopt the learned policy."
    assert limited.constants is None


def test_the_curve_follows_the_true_gain_of_another_budget(limited):
    more, gain = np.array(limited.limits[0].curve).T
    rule = MAILING.acting(limited.policy)

    def richer(state):
        return MAILING.above(0.6, state)

    extra = true(richer, "cost") - true(rule, "cost")
    assert np.interp(extra, more, gain) == pytest.approx(true(richer) - true(rule), rel=0.3)


def test_the_reports_python_repeats_the_limit(limited):
    page = limited.files()["report.html"].decode()
    assert "limits={'cost': 0.4}" in unescape(page)
    assert 'class="budget"' in page
    assert "ersonalising" not in page


@pytest.mark.parametrize("budget", [{"limits": {"cost": 0}}, {"shares": {"mail": 0}}])
def test_a_limit_of_nothing_mails_nobody(log, budget):
    result = bellfit.learn(log, **budget)
    assert true(MAILING.acting(result.policy), "cost") == 0
    assert result.within_limits
    assert result.limits[0].price < 5  # No catalogue earns more than 3.
    assert "the logged behaviour does not" in result.headline


def test_a_limit_out_of_reach_names_the_least(table):
    log = MAILING.read(table.with_columns(pl.col("cost") + 1))
    with pytest.raises(bellfit.BellfitError, match=r"least that it can reach is about 1\. "):
        bellfit.learn(log, limits={"cost": 0.5})


def test_a_limit_that_is_not_shown_to_hold_is_in_the_headline(table):
    noise = np.random.default_rng(0).normal(size=len(table))
    log = MAILING.read(table.with_columns(cost=noise - noise.mean() + 1))
    result = bellfit.learn(log, method="tree", depth=0, limits={"cost": 1})
    assert not result.within_limits
    assert "not shown to keep to the limit on `cost`" in result.headline
    assert not result.headline.startswith("Adopt")


def test_a_log_too_small_to_score_shows_no_limit(table):
    result = bellfit.learn(MAILING.read(table.head(8)), limits={"cost": 5})
    assert not result.within_limits
    assert result.outcomes["cost"].value.estimate is None


def test_several_limits_hold_at_once_from_the_terminal(cli, table, tmp_path):
    table.write_csv(tmp_path / "log.csv")
    budget = ("--limit", "cost=0.31", "--share", "mail=0.3")
    printed = cli("learn", tmp_path / "log.csv", "--horizon", 1, *budget, "--out", tmp_path / "out")
    answer = json.loads((tmp_path / "out" / "result.json").read_text())
    rule = MAILING.acting(bellfit.load_policy(tmp_path / "out" / "policy.bellfit"))
    assert "cost" not in answer["log"]["state_columns"]
    assert [one["holds"] for one in answer["limits"]] == [True, True]
    assert 0.25 < true(rule, "cost") <= 0.31
    assert share(MAILING, rule, "mail", EPISODES) <= 0.3
    assert re.search(r"the share of mail +0\.3 ", printed.out)


def test_a_tree_keeps_to_its_limit(log):
    result = bellfit.learn(log, method="tree", depth=2, limits={"cost": 0.4})
    assert 0.25 < true(MAILING.acting(result.policy), "cost") <= 0.4
    assert holds(result.limits[0].value, true(MAILING.acting(result.policy), "cost"))


def test_a_share_holds_over_many_steps():
    world = Upkeep()
    result = bellfit.learn(world.read(world.table(np.random.default_rng(0))), gamma=0.9, shares={"service": 0.15})
    assert 0.125 < share(world, world.acting(result.policy), "service", 2000) <= 0.15
    assert holds(result.limits[0].baseline_value, share(world, usual, "service", 4000))


def test_names_may_hold_signs():
    given = ["a=b=0.2,mail, then call=1e-1", " 5 = 3"]
    assert named_numbers("--share", given) == {"a=b": 0.2, "mail, then call": 0.1, "5": 3}


@pytest.mark.parametrize("text", ["cost", "=1", "cost=cheap", "cost=1,", "cost=1,cost=2"])
def test_a_malformed_limit_is_refused(text):
    with pytest.raises(bellfit.BellfitError, match="--limit"):
        named_numbers("--limit", [text])
