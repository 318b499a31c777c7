import json

import numpy as np
import polars as pl
import pytest
from tiny_logs import always, log_of, simulated, table_of

import bellfit
from bellfit.instances.worlds.business import Adverts, Stock
from bellfit.instances.worlds.machine import Machine

MACHINES = simulated(Machine(), 100)


def holds(interval, truth):
    return interval.low - 1e-9 <= truth <= interval.high + 1e-9


@pytest.fixture(scope="module")
def learned():
    return bellfit.learn(MACHINES, gamma=0.95)


def test_the_answer_does_not_depend_on_the_order_of_rows_or_on_threads(learned, monkeypatch):
    monkeypatch.setattr("bellfit.base.kernels.thread_count", lambda: 1)
    again = bellfit.learn(MACHINES.sample(fraction=1, shuffle=True, seed=1), gamma=0.95)
    assert again.files()["policy.bellfit"] == learned.files()["policy.bellfit"]
    assert again.value == learned.value


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_answer_scales_with_the_rewards(learned, scale):
    result = bellfit.learn(MACHINES.with_columns(pl.col("reward") * scale), gamma=0.95)
    assert (result.value.low / scale, result.value.high / scale) == pytest.approx(
        (learned.value.low, learned.value.high), rel=0.03
    )


@pytest.mark.parametrize("method", ["table", "linear", "forest"])
def test_each_method_learns_to_order_when_the_shelf_is_bare(method):
    result = bellfit.learn(simulated(Stock(), 150), gamma=0.9, method=method)
    assert result.method == method
    assert result.policy.act({"on_hand": [0, 12]}) == ["large", "none"]


def test_on_its_own_log_only_a_policy_with_folds_is_scored(learned, tmp_path):
    learned.save(tmp_path)
    result = bellfit.evaluate(MACHINES, bellfit.load_policy(tmp_path / "policy.bellfit"), gamma=0.95)
    assert result.value == learned.value
    assert json.loads((tmp_path / "result.json").read_text())["value"]["estimate"] == learned.value.estimate
    plain = bellfit.fqi(bellfit.read_log(MACHINES), bellfit.Linear(), gamma=0.95).policy
    assert bellfit.evaluate(MACHINES, plain, gamma=0.95).verdict == "unsupported"


@pytest.mark.parametrize("columns", [["episode", "x", "action", "reward"], ["x", "action", "reward"]])
def test_episodes_that_match_by_chance_are_not_left_out(columns):
    def log(seed):
        table = simulated(Adverts(), 2000, seed=seed).with_columns(x=pl.col("x0") > 0)
        return bellfit.read_log(table.select(columns), horizon=1)

    policy = bellfit.learn(log(0), method="table").policy
    assert bellfit.evaluate(log(0), policy).scored_episodes == 2000
    assert bellfit.evaluate(log(1), policy).scored_episodes == 2000


def test_a_group_is_never_split():
    log = bellfit.read_log(MACHINES.with_columns(site=pl.col("episode") // 5), group="site")
    folds = bellfit.learn(log, gamma=0.9, method="table").evaluation.problem.policy.folds
    assert [np.bincount(log.group[held[log.starts]]).max() for held in folds] == [5] * len(folds)
    assert [held[log.starts].sum() for held in folds] == [20] * len(folds)


def test_a_tiny_log_gives_a_policy_and_no_value():
    result = bellfit.learn(log_of([("s", "a", 1), "end"], [("s", "b", 3), "end"]))
    assert (result.verdict, result.value.estimate, result.policy.act({"state": ["s"]})) == ("unsupported", None, ["b"])


def test_the_logged_value_runs_past_a_truncation():
    result = bellfit.evaluate(log_of([("on", "run", 2)] * 3, copies=200), always("run"), gamma=0.8)
    assert (result.value.estimate, result.logged_value.estimate) == pytest.approx((10, 10))


def test_a_value_beyond_the_logs_last_state_is_not_guessed():
    log = log_of([(0.0, "go", 0), (1.0, "go", 1), (2.5, "go", 0)], copies=300)
    result = bellfit.evaluate(log, always("go"), gamma=0.5)
    assert (result.verdict, result.value.low) == ("unsupported", None)
    assert "0.500 to 1.000" in " ".join(result.reasons)


def test_a_stochastic_target_weighs_the_logged_action():
    table = table_of([("s", "a", 2), "end"], [("s", "a", 2), "end"], [("s", "b", 7), "end"], copies=100)
    table = table.with_columns(propensity=pl.when(action="a").then(2 / 3).otherwise(1 / 3), p_a=0.4, p_b=0.6)
    result = bellfit.evaluate(table, target_probs="p_")
    assert [one.estimate for one in result.evaluation.standard_estimates] + [result.value.estimate] == pytest.approx(
        [5] * 3
    )
    assert result.logged_value.estimate == pytest.approx(11 / 3)


@pytest.mark.parametrize("copies", [1, 100])
def test_weights_that_overflow_leave_every_number_finite(copies):
    table = table_of(
        [(state, "odd", state == "e") for state in "abcde"] + ["end"], [("a", "plain", 0), "end"], copies=copies
    )
    table = table.with_columns(propensity=pl.when(action="odd").then(1e-90).otherwise(1.0), wanted=pl.lit("odd"))
    result = bellfit.evaluate(table, target_action="wanted", gamma=0.5)
    json.dumps(result.to_dict(), allow_nan=False)
    assert result.verdict == "unsupported" if copies == 1 else holds(result.value, 1 / 16)


def test_a_gap_is_named_in_the_users_words():
    world = Stock()
    barred = lambda state: np.where((state["on_hand"] < 3)[:, None], [0.5, 0.5, 0], 1 / 3)  # noqa: E731
    table = world.table(barred, 300, np.random.default_rng(0))
    result = bellfit.evaluate(table, world.as_function(world.following(world.proposal)), gamma=0.9)
    assert result.verdict == "unsupported"
    assert result.reasons[0].startswith("`large` is never taken when `on_hand` is below 3, and the policy spends")


def test_an_action_that_the_log_lacks_is_a_gap_that_widens_the_interval():
    table = table_of([("s", "a", 0), "end"], [("s", "a", 10), "end"], copies=2000).with_columns(
        target_a=0.9, target_new=0.1
    )
    result = bellfit.evaluate(table, target_probs="target_")
    assert result.verdict == "weak"
    assert holds(result.value, 4.5) and holds(result.value, 5.5)
    assert "`new`" in result.reasons[0]
    assert result.value.estimate == pytest.approx(5)


def test_a_policy_that_runs_past_the_logged_wear_gets_no_confident_number():
    world = Machine()
    table = world.table(lambda state: np.full((len(state["wear"]), 2), 0.5), 300, np.random.default_rng(0))
    result = bellfit.evaluate(table.filter(pl.col("wear").max().over("episode") < 5), always("keep"), gamma=0.95)
    assert result.verdict == "unsupported"


def test_a_horizon_that_no_episode_reaches_is_unsupported():
    result = bellfit.learn(bellfit.read_log(simulated(Machine(), 40), horizon=52))
    assert result.verdict == "unsupported"
    assert "step" in " ".join(result.reasons)
