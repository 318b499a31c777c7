"""Logs that mislead, and logs of other shapes. benchmarks/calibration.py runs each kind many times."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

import bellfit
from bellfit.instances.worlds import amounts, budgets, misleading, records
from bellfit.instances.worlds.scenario import usual
from bellfit.ope.verdict import Concern
from bellfit.tables import chunks


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def width(interval):
    return interval.high - interval.low


def scored(world, policy=None, seed=0, episodes=None, **options):
    log = world.read(world.table(np.random.default_rng(seed), episodes), **options)
    return bellfit.evaluate(log, policy or world.as_function(world.proposal), gamma=world.gamma)


def assert_right(result, world, rule=None):
    value = world.value(rule or world.proposal)
    assert holds(result.value, value)
    assert holds(result.logged_value, world.logged_value)
    assert holds(result.improvement, value - world.logged_value)


WORLDS = [
    misleading.Stores(effect=0.3),
    misleading.RampUp(),
    misleading.Adoption(),
    misleading.Fatigue(),
    misleading.TwoStage(150),
    misleading.TwoStage(has_propensities=False),
    misleading.TwoLoggers(),
    amounts.Dose(),
    amounts.LastingPrice(),
    amounts.Regulator(),
    records.Plant(),
    records.UnevenVisits(),
    records.Tallies(),
]


@pytest.mark.parametrize("world", WORLDS, ids=lambda world: type(world).__name__)
def test_the_intervals_hold_under_default_settings(world):
    result = scored(world)
    assert result.verdict == "supported"
    assert_right(result, world)


@pytest.mark.parametrize(
    "world",
    [misleading.RampUp(), misleading.SharedWeeks(), amounts.Dose(), records.UnevenVisits(), misleading.Dropout()],
    ids=lambda world: type(world).__name__,
)
def test_a_log_in_parts_gives_nearly_the_same_answer(world, monkeypatch):
    whole = scored(world).value
    monkeypatch.setattr(chunks, "PART_ROWS", len(world.table(np.random.default_rng(0))) // 6)
    result = scored(world)
    assert len(result.evaluation.problem.data.parts) > 1
    assert result.value.estimate == pytest.approx(whole.estimate, abs=0.15 * width(whole))
    assert width(result.value) == pytest.approx(width(whole), rel=0.15)


def test_adjusting_costs_no_more_than_naming_the_column_as_state():
    world = misleading.Stores()
    named = scored(world, state=["traffic", "store_id"], categorical=["store_id"])
    assert width(scored(world).improvement) <= 1.1 * width(named.improvement)
    assert scored(world, ignore=["store_id"]).recommendation == "adopt"  # which is false


@pytest.mark.parametrize(("stores", "part_rows"), [(2000, chunks.PART_ROWS), (120, 600)])
def test_an_identifier_that_confounds_with_too_few_rows_a_level_is_named(stores, part_rows, monkeypatch):
    monkeypatch.setattr(chunks, "PART_ROWS", part_rows)
    result = scored(misleading.Stores(stores))
    assert result.evaluation.concerns == [Concern.UNADJUSTED]
    assert "store_id" in result.reasons[0]


@pytest.mark.parametrize("world", [misleading.SharedWeeks(), misleading.CrossedLuck()])
def test_shared_luck_makes_no_gain(world):
    assert sum(holds(scored(world, seed=seed).improvement, 0) for seed in range(12)) >= 10


def test_a_weekly_action_with_a_trend_is_adjusted_for_it():
    world = misleading.SharedWeeks(luck=0.1)
    rng = np.random.default_rng(0)
    season = np.linspace(0, 1, 70).repeat(60)
    action = np.where(rng.random(70).repeat(60) < 0.1 + 0.8 * season, "promote", "none")
    table = world.table(rng).with_columns(pl.col("reward") + 2 * pl.Series(season), action=action)
    assert holds(bellfit.evaluate(world.read(table), bellfit.Always("promote")).improvement, 0)


def test_a_past_at_the_edge_of_the_logged_ones_is_not_reached_by_a_straight_line():
    world = misleading.Habituation()
    truth = world.value(world.proposal)
    assert sum(holds(scored(world, seed=seed).value, truth) for seed in range(12)) >= 11


def test_an_export_window_leaves_no_bias_in_a_large_log():
    world = misleading.ExportWindow()
    result = scored(world, episodes=10_000)
    assert_right(result, world)
    assert not result.evaluation.estimate.history


def test_dropout_by_action_leaves_the_logged_mix_of_actions_as_it_was():
    world = misleading.Dropout()
    assert_right(scored(world, episodes=8000), world)


def test_a_dose_near_the_peak_is_not_overrated():
    world = amounts.Dose()
    errors = [scored(world, seed=seed).improvement.estimate for seed in range(10)]
    assert np.mean(errors) == pytest.approx(world.value(world.proposal) - world.logged_value, abs=0.015)


@pytest.mark.parametrize(
    ("world", "change"), [(amounts.Dose(), bellfit.Shift(3)), (amounts.LastingPrice(), bellfit.Scale(1.05))]
)
def test_a_change_of_every_amount_is_valued(world, change):
    assert_right(scored(world, change), world, lambda state: change.changed(usual(state)))


@pytest.mark.parametrize("policy", [bellfit.Shift(80), lambda states: np.full(len(states), 200.0)])
def test_an_amount_far_outside_the_log_is_unsupported(policy):
    assert scored(amounts.Dose(), policy).evaluation.concerns == [Concern.LARGE_GAPS]


def test_the_regulator_matches_its_closed_form():
    world = amounts.Regulator()
    assert world.optimal_value == pytest.approx(world.exact_value(world.best_gain), rel=0.01)
    assert world.exact_value(world.best_gain) > world.exact_value(world.best_gain + 0.02)


def test_a_budgets_optimum_spends_the_limit():
    world = budgets.Upkeep()
    assert world.value(world.optimum, "cost") == pytest.approx(world.limit, rel=0.01)


def test_one_long_record_says_as_much_as_many_short_ones():
    assert width(scored(records.Plant()).value) <= 1.5 * width(scored(records.Plant(60, 100)).value)


def test_drift_widens_the_value_and_cancels_in_the_improvement():
    world = records.Plant(drift=0.3)
    result = scored(world)
    assert result.evaluation.concerns == [Concern.DRIFT]
    assert_right(result, world)
    assert result.recommendation == "adopt"


def test_counted_rows_give_the_answer_of_the_expanded_table():
    world = records.Tallies()
    table = world.table(np.random.default_rng(0), 20_000)
    expanded = table[np.repeat(np.arange(len(table)), table["count"])].drop("count")
    policy = world.as_function(world.proposal)
    counted = bellfit.evaluate(world.read(table), policy).improvement
    plain = bellfit.evaluate(bellfit.read_log(expanded, horizon=1), policy).improvement
    assert vars(counted) == pytest.approx(vars(plain), rel=1e-3)


@pytest.mark.parametrize("has_propensities", [False, True])
def test_a_model_that_memorised_the_log_is_named_and_shows_no_gain(has_propensities):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(2000, 4))
    action = rng.integers(2, size=2000)
    reward = states[:, 0] + rng.normal(size=2000)
    models = [DecisionTreeRegressor(random_state=0).fit(states[action == a], reward[action == a]) for a in (0, 1)]
    log = bellfit.read_log(pl.DataFrame(states).with_columns(action=action, reward=reward, propensity=0.5), horizon=1)
    result = bellfit.evaluate(
        log if has_propensities else replace(log, propensity=None),
        lambda frame: np.argmax([model.predict(frame.to_numpy()) for model in models], axis=0),
    )
    assert result.evaluation.concerns == [Concern.MEMORISING]
    assert result.improvement.low < 0 < 0.4 < result.improvement.high
    assert "fit=" in result.reasons[0]


@pytest.mark.parametrize(
    ("name", "horizon", "truth"),
    [
        ("curved_confounding", 1, 0.286),
        ("store_id", 1, -0.184),
        ("rollout", 1, 1.499),
        ("fatigue", 6, 10.91),
        ("export_window", None, 115.8),
        ("dropout_by_action", None, 6.0),
        ("one_record", None, -6.14),
    ],
)
def test_the_shared_cases_give_their_right_answers(shared, name, horizon, truth):
    log = bellfit.read_log(shared / f"cases/misleading/{name}.csv.gz", horizon=horizon)
    result = bellfit.evaluate(log, target_action="target_action", gamma=1 if horizon else 0.9)
    assert result.verdict == "supported"
    assert holds(result.value, truth)


def test_orange_juice_is_scored_at_its_real_prices(shared):
    path = shared / "data/orange_juice/store_weeks.csv.gz"
    log = bellfit.read_log(path, action="price", reward="gross", ignore=["tier"], horizon=1)
    assert holds(bellfit.evaluate(log, bellfit.Scale(1)).improvement, 0)


def test_a_week_number_as_the_step_clusters_like_a_date():
    covered = []
    for rng in np.random.default_rng(0).spawn(20):
        store, week = np.divmod(np.arange(40 * 60), 60)
        reward = rng.normal(size=60)[week] + rng.normal(size=len(week))
        price = rng.choice(["low", "high"], 60)[week]
        table = pl.DataFrame({"episode": store, "step": week + 1, "size": store % 3, "action": price, "reward": reward})
        result = bellfit.evaluate(bellfit.read_log(table, ends="truncated"), bellfit.Always("low"), gamma=0.5)
        covered.append(holds(result.improvement, 0))
    assert any("set once for each `step`" in note for note in result.log.notes)
    assert sum(covered) >= 17


def panel(rng, store=0.0, trend=0.0, luck=0.0, stores=40, weeks=50):
    """Stores over numbered weeks. A promotion does nothing."""
    episode, week = np.divmod(np.arange(stores * weeks), weeks)
    background = store * rng.normal(size=stores)[episode] + trend * (2 * week / weeks - 1)
    promotes = rng.logistic(size=len(week)) < 1.5 * background
    reward = background + luck * rng.normal(size=weeks)[week] + rng.normal(size=len(week))
    table = {"episode": episode, "step": week + 1, "x": rng.normal(size=len(week)), "action": promotes}
    return bellfit.read_log(pl.DataFrame(table).with_columns(reward=reward), ends="truncated")


@pytest.mark.parametrize(("stores", "weeks"), [(8, 250), (1600, 10)])
def test_stores_that_confound_are_adjusted_for_as_long_records_or_by_their_shares(stores, weeks):
    log = panel(np.random.default_rng(0), store=0.5, stores=stores, weeks=weeks)
    assert holds(bellfit.evaluate(log, bellfit.Always(True), gamma=0.8).improvement, 0)


@pytest.mark.parametrize("cause", ["store", "trend"])
def test_an_episode_or_a_step_that_confounds_is_adjusted_for(cause):
    logs = [panel(rng, **{cause: 1.0}) for rng in np.random.default_rng(0).spawn(12)]
    gains = [bellfit.evaluate(log, bellfit.Always(True), gamma=0.8).improvement for log in logs]
    assert sum(gain.estimate is not None and holds(gain, 0) for gain in gains) >= 10


def test_numbered_weeks_cluster_only_where_they_share_luck():
    for luck in (0.0, 1.0):
        notes = bellfit.evaluate(panel(np.random.default_rng(0), luck=luck), bellfit.Always(True), gamma=0.8).log.notes
        assert any("`step`" in note or "adjusted" in note for note in notes) == bool(luck)


def test_an_identifier_that_looks_like_a_number_is_adjusted_for():
    rng = np.random.default_rng(0)
    customer = rng.integers(200, size=3000)
    loyalty = rng.normal(size=200)[customer]
    table = {
        "customer": customer,
        "action": rng.logistic(size=3000) < loyalty,
        "reward": loyalty + rng.normal(size=3000),
    }
    result = bellfit.evaluate(bellfit.read_log(pl.DataFrame(table), horizon=1), bellfit.Always(True))
    assert result.log.state_columns == ["customer"]
    assert holds(result.improvement, 0)


def test_terms_for_short_episodes_do_not_pass_for_memory():
    world = misleading.Panel(250, 12)
    assert not any(scored(world, seed=seed).evaluation.estimate.history for seed in range(5))
