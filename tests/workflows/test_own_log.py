"""On the log that a policy came from, `evaluate` and `compare` give `learn`'s answer."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.approx.decision_tree import Leaf


def mailings(seed=0, episodes=300, fatigue=0.0):
    """A mail earns x, less `fatigue` right after another."""
    rng = np.random.default_rng(seed)
    mailed = rng.random((episodes, 3)) < 0.5
    x = rng.normal(size=mailed.shape).round(3)
    profit = mailed * (x - fatigue * np.pad(mailed[:, :-1], [(0, 0), (1, 0)])) + rng.normal(0, 0.5, mailed.shape)
    customer, week = np.indices(mailed.shape).reshape(2, -1)
    cells = {"customer": customer, "step": week, "x": x.ravel(), "reward": profit.ravel().round(3)}
    return pl.DataFrame(cells | {"action": np.where(mailed.ravel(), "mail", "hold")})


def learned(table, **options):
    return bellfit.learn(bellfit.read_log(table, episode="customer", horizon=3), gamma=0.9, **options)


def answer(result):
    return result.value, result.improvement, result.verdict, result.scored_episodes


TABLE = mailings()


@pytest.fixture(scope="module")
def result():
    return learned(TABLE, method="tree", depth=1, seed=3)


def test_the_file_alone_repeats_the_answer_in_any_order_and_format(result, tmp_path):
    result.save(tmp_path)
    TABLE.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "log.csv")
    policy = bellfit.load_policy(tmp_path / "policy.bellfit")
    assert result.improves
    assert answer(bellfit.evaluate(tmp_path / "log.csv", policy)) == answer(result)


def test_compare_gives_it_too_beside_other_policies_of_the_same_log(result):
    other = learned(TABLE, method="linear")
    policies = {"tree": result.policy, "linear": other.policy, "hold": bellfit.Always("hold")}
    compared = bellfit.compare(TABLE, policies, baseline="hold")
    assert compared["tree"].value == result.value
    assert compared["linear"].value.estimate == pytest.approx(other.value.estimate, abs=0.05)
    assert compared["linear"].improves


def test_another_discount_is_scored_by_the_same_folds(result):
    assert bellfit.evaluate(TABLE, result.policy, gamma=0).value.estimate == pytest.approx(0.4, abs=0.12)


def test_a_policy_with_history_repeats_its_answer_and_is_scored_on_a_new_log():
    table = mailings(fatigue=3.0, episodes=600)
    result = learned(table, method="tree")
    assert result.policy.history_columns
    assert answer(bellfit.evaluate(table, result.policy)) == answer(result)
    fresh = bellfit.evaluate(mailings(1, 600, 3.0), result.policy)
    assert (fresh.scored_episodes, fresh.improves) == (600, True)


def test_a_held_out_part_is_held_out_again(monkeypatch):
    monkeypatch.setattr("bellfit.tables.chunks.PART_ROWS", 150)
    result = learned(TABLE, method="linear")
    assert 0 < result.scored_episodes < 300
    assert answer(bellfit.evaluate(TABLE, result.policy)) == answer(result)


def test_a_policy_that_the_recipe_does_not_give_is_unsupported(result):
    recipe = json.dumps(result.policy.provenance.learn_keywords | {"from another release": 1})
    unknown = replace(result.policy, provenance=replace(result.policy.provenance, recipe=recipe))
    for policy in (replace(result.policy, function=Leaf((0, 1))), unknown):
        repeated = bellfit.evaluate(TABLE, policy)
        assert repeated.verdict == "unsupported"
        assert "gives another policy" in repeated.reasons[0]


def test_a_plain_fit_on_the_same_log_is_not_scored_beside_it(result):
    plain = bellfit.fqi(bellfit.read_log(TABLE, episode="customer", horizon=3), bellfit.Linear(), gamma=0.9).policy
    assert bellfit.compare(TABLE, {"tree": result.policy, "plain": plain})["plain"].verdict == "unsupported"


def test_a_log_that_has_gained_episodes_is_scored_on_those(result):
    later = pl.concat([TABLE, mailings(1, 100).with_columns(pl.col("customer") + 300)])
    assert bellfit.evaluate(later, result.policy).scored_episodes == 100


def noise(seed, first=0):
    rng = np.random.default_rng(seed)
    cells = {"episode": first + np.arange(300), "x": rng.normal(size=300), "action": rng.integers(2, size=300)}
    return pl.DataFrame(cells | {"reward": rng.normal(size=300)})


def once(table):
    return bellfit.read_log(table, horizon=1)


def test_a_baseline_of_the_same_log_is_scored_by_its_own_folds():
    first = bellfit.learn(once(noise(0)), method="forest")
    second = bellfit.learn(once(noise(0)), method="linear", baseline=first.policy)
    assert second.baseline_value.estimate == pytest.approx(first.value.estimate, abs=0.02)


def test_the_episodes_that_chose_a_baseline_do_not_score_it():
    first = bellfit.learn(once(noise(0)), method="forest").policy
    both = pl.concat([noise(0), noise(1, 300)])
    second = bellfit.learn(once(both), method="linear", baseline=first)
    assert second.scored_episodes == 300
    assert second.baseline_value == bellfit.evaluate(once(both), first).value
    assert answer(bellfit.evaluate(once(both), second.policy, baseline=first)) == answer(second)


@pytest.mark.parametrize("new", [0, 3])
def test_a_baseline_that_leaves_too_few_episodes_costs_only_the_comparison(new, tmp_path):
    plain = bellfit.fqi(once(noise(0)), bellfit.Forest(min_leaf=1)).policy
    table = pl.concat([noise(0), noise(1, 300).head(new)]).with_columns(cost=pl.col("action") + pl.col("x"))
    log = bellfit.read_log(table, horizon=1, outcomes=["cost"])
    result = bellfit.learn(log, method="linear", baseline=plain)
    assert result.value == bellfit.learn(log, method="linear").value
    assert (result.baseline_value.estimate, result.recommendation) == (None, "inconclusive")
    assert "choosing" in " ".join(result.reasons)
    result.save(tmp_path)
    kept = bellfit.learn(log, method="linear", baseline=plain, confounding=2)
    assert (kept.policy, kept.verdict) == (plain, "unsupported")
    kept.save(tmp_path)


def test_a_baseline_with_history_is_scored_with_its_history():
    baseline = learned(mailings(fatigue=3.0, episodes=600), method="tree").policy
    assert baseline.history_columns
    fresh = mailings(1, 600, 3.0)
    result = learned(fresh, method="tree", history=False, baseline=baseline)
    assert result.baseline_value.estimate == pytest.approx(bellfit.evaluate(fresh, baseline).value.estimate, abs=0.02)
    assert result.recommendation != "adopt"


@pytest.mark.parametrize("options", [{"shares": {"mail": 0.2}}, {"confounding": 1.3}])
def test_a_budget_or_a_hidden_cause_is_repeated_too(options):
    table = TABLE.drop("customer", "step")
    result = bellfit.learn(bellfit.read_log(table, horizon=1), **options)
    repeated = bellfit.evaluate(table, result.policy, confounding=options.get("confounding", 1))
    assert result.value.estimate is not None
    assert answer(repeated) == answer(result)
