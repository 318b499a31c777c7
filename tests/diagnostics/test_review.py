import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from tiny_logs import log_of

import bellfit
from bellfit.instances.worlds.hidden import HiddenCause

TREAT = bellfit.Always("treat")


def ward(rows=4000, seed=0, hidden=0.0):
    """`age` multiplies the odds of `treat` by e a standard deviation. It helps by 1 in the north, and not elsewhere."""
    rng = np.random.default_rng(seed)
    age, noise, frailty = rng.normal(size=(3, rows))
    region = rng.choice(["north", "south", "west"], rows)
    treated = rng.random(rows) < expit(age + hidden * frailty)
    columns = {"age": age, "noise": noise, "region": region, "last_year": rng.normal(age + frailty)}
    reward = rng.normal(age + treated * (region == "north"))
    return pl.DataFrame(columns | {"action": np.where(treated, "treat", "wait"), "reward": reward})


def read(frame, **options):
    return bellfit.read_log(frame, horizon=1, ignore="last_year", **options)


def test_overlap_balance_and_drivers_match_the_true_propensity():
    frame = ward()
    review = bellfit.evaluate(read(frame), TREAT).review
    (driver,) = review.drivers
    assert (driver.column, driver.action) == ("age", "treat")
    assert np.log([driver.typical, driver.strength]) == pytest.approx([0.674, 1.96], rel=0.12)
    age = frame["age"].to_numpy()
    shares = np.histogram(expit(age), review.overlap.edges)[0] / len(age)
    assert np.cumsum(np.add(review.overlap.followed, review.overlap.departed)) == pytest.approx(
        shares.cumsum(), abs=0.04
    )
    first = review.balance[0]
    assert first.column == "age" and abs(first.after) < 0.02
    assert first.before == pytest.approx((age[frame["action"] == "treat"].mean() - age.mean()) / age.std())
    assert review.placebo.passed and review.placebo.unadjusted > 0.25


def test_a_named_placebo_finds_a_hidden_cause_and_seldom_one_that_is_absent():
    def passed(seed, hidden):
        return bellfit.evaluate(read(ward(1000, seed, hidden)), TREAT, placebo="last_year").review.placebo.passed

    assert sum(passed(seed, 0.0) for seed in range(20)) >= 17 and not any(passed(seed, 1.0) for seed in range(3))


def test_attrition_counts_how_each_episode_stopped():
    log = log_of(
        [("a", 0, 1), "end"], [("a", 0, 0), ("b", 0, 1), "end"], [("a", 0, 1), ("a", 0, 0)], [("a", 0, 0)], copies=30
    )
    stages = bellfit.evaluate(log, bellfit.Always(0), gamma=0.5).review.attrition
    assert [(one.reached, one.ended, one.cut_off) for one in stages] == [(120, 30, 60), (30, 30, 0)]


def test_the_gain_by_an_adjusting_column():
    result = bellfit.evaluate(read(ward(), adjust="region"), TREAT, baseline="wait", by="Region")
    gains = {one["name"]: one["improvement"] for one in result.subgroups}
    assert all(
        gains[name].low < truth < gains[name].high < truth + 0.4 for name, truth in {"north": 1, "west": 0}.items()
    )
    whole = sum(one["share"] * one["improvement"].estimate for one in result.subgroups)
    assert whole == pytest.approx(result.improvement.estimate)
    assert "north" in result.files()["report.html"].decode()
    bands = bellfit.evaluate(read(ward()), TREAT, by="age").subgroups
    assert [one["share"] for one in bands] == pytest.approx([0.25] * 4, abs=0.01)
    with pytest.raises(bellfit.BellfitError, match="--adjust"):
        bellfit.evaluate(read(ward()), TREAT, by="last_year")


def test_subgroups_of_a_column_that_changes_hold_together():
    world = HiddenCause(1.0, None, effect=0.5)
    moves = 0.2 * world._moves[:, 1] + 0.8 * world._moves[:, 0]
    truths = np.linalg.solve(np.eye(5) - world.gamma * moves, 0.4 - 0.5 * np.arange(5) + 0.5 * (np.arange(5) - 2))
    gains = truths - np.linalg.solve(np.eye(5) - world.gamma * moves, 0.4 - 0.5 * np.arange(5))
    held = 0
    for seed in range(20):
        log = bellfit.read_log(world.table(100, np.random.default_rng(seed)), **world.reading)
        found = bellfit.evaluate(log, TREAT, baseline="wait", gamma=world.gamma, by="severity").subgroups
        held += all(
            one["improvement"].low < gain < one["improvement"].high for one, gain in zip(found, gains, strict=True)
        )
    assert held >= 17 and found[0]["improvement"].high < found[-1]["improvement"].low
