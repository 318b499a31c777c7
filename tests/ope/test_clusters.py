"""Stores and dates that confound, or whose rows share their luck. In every world here the action does nothing."""

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.instances.worlds import misleading
from bellfit.ope.verdict import Concern
from bellfit.policies.cross_fitted import draw_folds


def results(world, runs, action="promote", **options):
    tables = (world.table(np.random.default_rng(seed)) for seed in range(runs))
    return [bellfit.evaluate(world.read(table, **options), bellfit.Always(action)) for table in tables]


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def mean_gain(scored):
    return np.mean([result.improvement.estimate for result in scored])


def test_a_lean_too_slight_to_detect_is_adjusted_for_where_stores_differ_much():
    assert mean_gain(results(misleading.Stores(lean=0.12), 12)) == pytest.approx(0, abs=0.014)  # 0.03 unadjusted


def test_a_column_that_adjusts_needs_no_second_test_to_join_the_fit():
    world = misleading.Stores(300, confounding=0.22, lean=1.6)
    assert mean_gain(results(world, 12, adjust=["store_id"])) == pytest.approx(0, abs=0.014)  # 0.02 unadjusted


def test_single_weeks_that_confound_are_adjusted_for_and_stay_a_sample_of_weeks():
    scored = results(misleading.GoodWeeks(weeks=40), 12)
    assert mean_gain(scored) == pytest.approx(0, abs=0.02)  # 0.06 with only a trend
    assert sum(holds(result.value, 0) for result in scored) >= 11


def test_luck_that_lasts_from_week_to_week_widens_the_value():
    scored = results(misleading.SharedWeeks(weeks=100, persistence=0.8), 20)
    assert sum(holds(result.logged_value, 0) for result in scored) >= 17
    assert any("luck lasts" in note for note in scored[0].evaluation.problem.data.notes)


def test_a_few_large_weeks_give_the_jackknife_error():
    rng = np.random.default_rng(0)
    week = np.repeat(np.arange(12), [1500, 1000, *[100] * 10])
    reward = np.array([1.0, -1.0, *rng.normal(size=10)])[week] + rng.normal(size=len(week))
    table = pl.DataFrame({"day": np.datetime64("2024-01-01") + 7 * week, "action": week % 2, "reward": reward})
    behaviour = bellfit.evaluate(bellfit.read_log(table, horizon=1), bellfit.Always(1)).evaluation.behaviour
    jackknife = sum((reward[week != left_out].mean() - reward.mean()) ** 2 for left_out in range(12))
    assert behaviour.variance == pytest.approx(jackknife, rel=0.02)


def test_levels_too_rare_for_a_term_widen_the_interval_by_the_bias_that_they_leave():
    scored = results(misleading.Stores(1400, confounding=0.4), 8)
    answered = [result for result in scored if result.verdict != "unsupported"]
    assert len(answered) >= 3
    assert all(holds(result.improvement, 0) for result in answered)
    named = [result for result in answered if Concern.POOLED_LEVELS in result.evaluation.concerns]
    assert named
    assert "store_id" in named[0].reasons[0]


def test_folds_keep_each_of_a_few_weeks_whole():
    world = misleading.SharedWeeks(weeks=9)
    log = results(world, 1)[0].evaluation.problem.first.log
    folds = draw_folds(log, np.random.default_rng(0))
    assert sum(len(np.unique(log.clusters[held[log.point], 0])) for held in folds) == 9


def test_good_weeks_that_episodes_pass_through_are_adjusted_for_and_stay_a_sample():
    world = misleading.Seasons(lean=0.25)
    scored = results(world, 12, "tip")
    assert mean_gain(scored) == pytest.approx(0, abs=0.07)
    # Sixty weeks of luck with a spread of 0.5, five times over
    error = np.sqrt(np.mean([result.evaluation.estimate.variance for result in scored]))
    assert error == pytest.approx(5 * 0.5 / np.sqrt(60), rel=0.25)


def test_the_luck_of_weeks_that_set_the_action_does_not_pass_for_memory():
    rng = np.random.default_rng(0)
    store, week = np.divmod(np.arange(3600), 60)
    alarms = 0
    for _ in range(10):
        reward = 0.5 * rng.normal(size=60)[week] + rng.normal(size=len(week))
        action = rng.integers(2, size=60)[week]
        date = np.datetime64("2024-01-01") + 7 * week
        table = pl.DataFrame({"episode": store, "date": date, "x": rng.normal(size=len(week))})
        log = bellfit.read_log(table.with_columns(action=action, reward=reward), step="date", ends="truncated")
        evaluation = bellfit.evaluate(log, bellfit.Always(1), gamma=0.8).evaluation
        alarms += bool(evaluation.estimate.history) or Concern.MEMORY in evaluation.concerns
    assert alarms <= 1


def test_a_date_that_is_written_as_a_number_gives_the_same_answer():
    world = misleading.GoodWeeks()
    table = world.table(np.random.default_rng(0))
    compact = table.with_columns(pl.col("date").dt.strftime("%Y%m%d").cast(pl.Int64))
    dated, numbered = (bellfit.evaluate(world.read(one), bellfit.Always("promote")) for one in (table, compact))
    assert vars(numbered.improvement) == pytest.approx(vars(dated.improvement), abs=0.01)
