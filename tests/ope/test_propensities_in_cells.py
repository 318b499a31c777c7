"""Logged propensities remove a hidden cause also where the states make a table of small cells."""

import numpy as np
import polars as pl
import pytest

import bellfit


@pytest.mark.parametrize("categorical", [[], ["x"]])
def test_two_loggers_over_many_repeating_states(categorical):
    rng = np.random.default_rng(1)
    is_loyal = rng.random(4000) < 0.5
    chance = np.where(is_loyal, 0.9, 0.1)
    action = rng.random(4000) < chance
    cells = {
        "x": rng.integers(600, size=4000),
        "action": 1 * action,
        "propensity": np.where(action, chance, 1 - chance),
    }
    table = pl.DataFrame(cells | {"reward": 1 * (rng.random(4000) < 0.3 + 0.6 * is_loyal - 0.1 * action)})
    value = bellfit.evaluate(bellfit.read_log(table, horizon=1, categorical=categorical), bellfit.Always(0)).value
    assert value.low < 0.6 < value.high
