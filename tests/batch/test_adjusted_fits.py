"""The plain algorithms use the adjusting columns, and their policies do not."""

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.batch.lstd import lspi, lstd


def stores(effect_of_size=0.0):
    """Large stores promote more, and earn 2 more. A promotion loses 0.5, plus `effect_of_size` in a small store."""
    rng = np.random.default_rng(0)
    store = np.arange(4000) % 20
    is_large = store % 2
    promotes = rng.random(4000) < 0.2 + 0.6 * is_large
    reward = 2 * is_large + promotes * (effect_of_size * (2 * is_large - 1) - 0.5) + rng.normal(0, 0.1, 4000)
    cells = {"store_id": store, "rain": rng.integers(2, size=4000), "action": np.where(promotes, "promo", "plain")}
    return bellfit.read_log(pl.DataFrame(cells | {"reward": reward}), horizon=1)


@pytest.mark.parametrize(
    ("algorithm", "function_class"),
    [(bellfit.fqe, bellfit.Table()), (bellfit.fqe, bellfit.Forest()), (lstd, bellfit.Linear())],
)
def test_a_value_is_adjusted_for_the_store(algorithm, function_class):
    fit = algorithm(stores(), bellfit.Always("promo"), function_class)
    assert fit.start_value == pytest.approx(0.5, abs=0.03)
    assert fit.q({"rain": [0, 1]}) == pytest.approx(np.array([[1, 0.5]] * 2), abs=0.06)


@pytest.mark.parametrize(("algorithm", "function_class"), [(bellfit.fqi, bellfit.Table()), (lspi, bellfit.Linear())])
def test_the_start_value_is_that_of_a_policy_which_cannot_see_the_store(algorithm, function_class):
    fit = algorithm(stores(effect_of_size=2.0), function_class)
    assert fit.policy.state_columns == ["rain"]
    assert fit.policy.act({"rain": [0, 1]}) == ["plain", "plain"]
    assert fit.start_value == pytest.approx(1, abs=0.03)


def test_a_table_adjusts_for_a_number_that_never_repeats_under_a_time_limit():
    rng = np.random.default_rng(0)
    episode, step = np.indices((3000, 3)).reshape(2, -1)
    wealth = rng.random(3000)[episode]
    action = 1 * (rng.random(9000) < 0.2 + 0.6 * wealth)
    cells = {"episode": episode, "step": step, "x": rng.integers(2, size=9000), "wealth": wealth, "action": action}
    table = pl.DataFrame(cells | {"reward": 4 * wealth - 0.5 * action, "terminated": step == 2})
    fit = bellfit.fqi(bellfit.read_log(table, adjust=["wealth"]), bellfit.Table(), gamma=1)
    assert fit.policy.act({"x": [0, 1]}) == [0, 0]
    assert fit.start_value == pytest.approx(6, abs=0.15)
