"""In a table of one row a person, a measurement from after the treatment is refused, and one that caused it is not."""

import numpy as np
import polars as pl
import pytest

import bellfit


def patients(cause):
    """Without a cause the treatment is random, and lowers `pain_4`."""
    rng = np.random.default_rng(0)
    age, first, change, noise = rng.normal(size=(4, 1000))
    cells = {"age": age, "pain_0": first, "pain_4": 0.7 * (first + change)}
    treated = rng.logistic(size=1000) < cells.get(cause, 0)
    cells["pain_4"] -= 0.6 * treated * (cause is None)
    return pl.DataFrame(cells | {"action": treated, "reward": 0.3 * age - cells["pain_4"] + noise})


def test_a_follow_up_is_refused_with_both_mends():
    with pytest.raises(bellfit.BellfitError, match=r'"pain_4" goes with the action.*--ignore.*--state'):
        bellfit.read_log(patients(None), horizon=1)
    assert bellfit.read_log(patients(None), horizon=1, ignore=["pain_4"]).state_columns == ["age", "pain_0"]


@pytest.mark.parametrize("cause", ["age", "pain_0", "pain_4"])
def test_a_lone_cause_of_the_treatment_is_honest(cause):
    assert bellfit.read_log(patients(cause), horizon=1).state_columns == ["age", "pain_0", "pain_4"]
