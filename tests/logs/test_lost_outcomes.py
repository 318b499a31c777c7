"""Rewards and actions that were never recorded."""

import numpy as np
import polars as pl
import pytest

import bellfit


def patients(horizon, seed=0, count=10_000):
    """The last action adds 0.5. Its outcome is lost more often where it was taken, and where `x` is high."""
    rng = np.random.default_rng(seed)
    episode, step = np.indices((count, horizon)).reshape(2, -1)
    x = rng.normal(size=count)[episode]
    action = rng.integers(2, size=len(x))
    is_last = step == horizon - 1
    reward = is_last * rng.normal(0.5 * (x + action), 0.5)
    is_lost = is_last & (rng.logistic(size=len(x)) < x + 2 * action - 1.5)
    cells = {"episode": episode, "step": step, "x": x, "action": action, "truncated": is_lost}
    return pl.DataFrame(cells | {"reward": np.where(is_lost, np.nan, reward)})


@pytest.mark.parametrize("horizon", [1, 2])
def test_the_mend_for_a_lost_final_reward_gives_the_true_values(horizon):
    table = patients(horizon)
    with pytest.raises(bellfit.BellfitError, match="column `truncated`"):
        bellfit.read_log(table.drop("truncated"), horizon=horizon)
    result = bellfit.evaluate(bellfit.read_log(table, horizon=horizon), bellfit.Always(1))
    assert result.value.estimate == pytest.approx(0.5, abs=0.04)
    assert result.logged_value.estimate == pytest.approx(0.25, abs=0.03)


def test_a_failed_lookup_is_no_action():
    with pytest.raises(bellfit.BellfitError, match="where an action is needed"):
        bellfit.read_log({"x": [1, 2, 3], "action": ["a", "#N/A", "b"], "reward": [0, 1, 2]}, horizon=1)
