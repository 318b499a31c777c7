"""Episodes flagged as terminated at a fixed length, with no horizon given."""

import numpy as np
import polars as pl
import pytest
from tiny_logs import always, log_of

import bellfit
from bellfit.tables import chunks


def capped(episodes, length, failing=0.0, shift=0.0, noisy_state=True):
    """`go` pays 1 and `wait` 0, whatever the state. Each step may also fail, which ends the episode."""
    rng, rows = np.random.default_rng(0), episodes * length
    step, goes = np.arange(rows) % length, rng.random(rows) < 0.5
    table = pl.DataFrame(
        {
            "episode": np.arange(rows) // length,
            "x": rng.normal(size=rows) if noisy_state else rng.integers(3, size=rows),
            "action": np.where(goes, "go", "wait"),
            "reward": shift + goes + rng.normal(0, 0.3, rows),
            "terminated": (step == length - 1) | (rng.random(rows) < failing),
        }
    )
    return table.filter(pl.col("terminated").shift(fill_value=False).cum_sum().over("episode") == 0)


@pytest.mark.parametrize("noisy_state", [False, True])
@pytest.mark.parametrize(("failing", "shift"), [(0, 0), (0, 100), (0.1, 0)])
def test_values_are_sums_up_to_the_limit(failing, shift, noisy_state):
    table = capped(600, 5, failing, shift, noisy_state)
    steps = sum((0.9 * (1 - failing)) ** step for step in range(5))
    learned, scored = bellfit.learn(table, gamma=0.9), bellfit.evaluate(table, always("go"), gamma=0.9)
    for result in (learned, scored):
        assert result.value.estimate == pytest.approx((1 + shift) * steps, abs=0.3)
        assert result.value.low < (1 + shift) * steps < result.value.high
        assert result.improvement.low < steps / 2 < result.improvement.high
        assert b"--horizon 5" in result.files()["report.html"]
    assert learned.policy.act({"x": [0, 1]}) == ["go", "go"]


def test_a_constant_in_the_rewards_does_not_widen_the_interval():
    plain, shifted = (
        bellfit.evaluate(capped(200, 12, shift=shift), always("go"), gamma=1).value for shift in (0, 1000)
    )
    assert (shifted.low - 12_000, shifted.high - 12_000) == pytest.approx((plain.low, plain.high), abs=0.02)


def test_a_log_in_parts_is_scored_up_to_the_limit_too(monkeypatch):
    monkeypatch.setattr(chunks, "PART_ROWS", 1000)
    result = bellfit.learn(capped(2000, 5), gamma=0.9)
    assert len(result.evaluation.problem.data.parts) > 1
    assert result.value.estimate == pytest.approx(4.0951, abs=0.15)


def test_a_policy_is_never_shown_the_count():
    def policy(states):
        assert states.columns == ["x"]
        return ["go"] * len(states)

    assert bellfit.diagnose(capped(100, 5), policy, gamma=0.9).result.verdict != "unsupported"


def test_an_end_that_the_state_or_chance_explains_is_no_limit():
    assert bellfit.read_log(capped(100, 5)).time_limit == 5
    assert bellfit.read_log(capped(100, 5), horizon=5).time_limit is None
    assert bellfit.read_log(capped(100, 60, failing=0.2)).time_limit is None
    assert (
        bellfit.read_log(capped(100, 5).with_columns(left=4 - pl.int_range(500) % 5), state="x,left").time_limit is None
    )
    assert log_of([("a", "go", 0), ("c", "go", 0), ("b", "go", 8), "end"], copies=30).time_limit is None
