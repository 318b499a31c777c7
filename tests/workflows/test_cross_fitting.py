"""`evaluate(log, fit=train)` scores a user's model on episodes that it was not trained on."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.neighbors import KNeighborsRegressor

import bellfit


def trial(seed, effect=0.0, rows=400):
    """Treating adds `effect` where x is above 0, and takes it away elsewhere."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    treated = rng.integers(2, size=rows)
    reward = effect * treated * np.sign(x) + rng.normal(size=rows)
    return pl.DataFrame({"x": x, "z": z, "action": treated, "reward": reward, "propensity": 0.5})


def nearest(neighbours):
    def train(frame):
        arms = [frame.filter(action=action) for action in (0, 1)]
        models = [KNeighborsRegressor(neighbours).fit(arm["x", "z"].to_numpy(), arm["reward"]) for arm in arms]
        return lambda states: np.argmax([model.predict(states["x", "z"].to_numpy()) for model in models], axis=0)

    return train


def test_a_model_that_memorises_noise_shows_no_gain():
    results = [bellfit.evaluate(bellfit.read_log(trial(seed), horizon=1), fit=nearest(1)) for seed in range(20)]
    assert sum(result.improves for result in results) <= 2
    assert abs(np.mean([result.improvement.estimate for result in results])) < 0.05


def test_a_real_gain_is_shown_and_the_interval_holds_the_returned_policys_value():
    result = bellfit.evaluate(bellfit.read_log(trial(0, 1.0, 1500), horizon=1), fit=nearest(25))
    fresh = trial(1, rows=50_000)
    truth = np.mean(result.policy(fresh) * np.sign(fresh["x"].to_numpy()))
    assert result.improves
    assert result.value.low < truth < result.value.high
    assert result.scored_episodes == 1500
    assert set(result.files()) == {"result.json", "report.html"}


def frames_of(log):
    frames = []

    def train(frame):
        frames.append(frame)
        return bellfit.Always(log.actions[0])

    bellfit.evaluate(log, fit=train, gamma=0.5)
    return frames


def test_the_frames_hold_whole_groups_in_the_users_own_columns():
    rng = np.random.default_rng(0)
    person, visit = np.indices((40, 3)).reshape(2, -1)
    cells = {"Patient": [f"P{number:02}" for number in person], "clinic": person // 2 + 100}
    cells |= {"day": [date(2025, 1, 1) + timedelta(int(days)) for days in 7 * visit], "Score": rng.normal(size=120)}
    cells |= {"sex": rng.choice(["f", "m"], 120), "drug": rng.choice(["a", "b"], 120), "gain": rng.normal(size=120)}
    table = pl.DataFrame(
        cells | {"terminated": (visit == 2) & (person < 20), "truncated": (visit == 2) & (person >= 20)}
    )
    names = {"episode": "patient", "step": "day", "action": "drug", "reward": "gain", "group": "clinic"}
    whole, *folds = frames_of(bellfit.read_log(table.reverse(), **names, adjust="sex"))
    assert_frame_equal(whole, table)
    for frame in folds:
        assert_frame_equal(frame, table.filter(pl.col("clinic").is_in(frame["clinic"].implode())))
    assert pl.concat(folds)["clinic"].value_counts()["count"].to_list() == [6 * (len(folds) - 1)] * 20


def test_loose_transitions_keep_their_next_columns():
    table = trial(0).with_columns(next_x=pl.col("z"), terminated=False).drop("z")
    assert_frame_equal(frames_of(bellfit.read_log(table))[0], table)


def test_a_log_in_many_parts_trains_on_one_and_is_scored_on_the_others(monkeypatch):
    monkeypatch.setattr("bellfit.tables.chunks.PART_ROWS", 300)
    log = bellfit.read_log(trial(0, rows=2000), horizon=1)
    sizes = []

    def train(frame):
        sizes.append(len(frame))
        return nearest(1)(frame)

    result = bellfit.evaluate(log, fit=train)
    assert [2000 - result.scored_episodes] == sizes
    assert result.improvement.low < 0 < result.improvement.high


def test_a_wrong_use_is_named():
    log = bellfit.read_log(trial(0), horizon=1)
    with pytest.raises(bellfit.BellfitError, match="returned None"):
        bellfit.evaluate(log, fit=lambda frame: None)
    with pytest.raises(bellfit.BellfitError, match="name none"):
        bellfit.evaluate(log, bellfit.Always(0), fit=nearest(1))
    with pytest.raises(bellfit.BellfitError, match="baseline was learned"):
        bellfit.evaluate(log, fit=nearest(1), baseline=bellfit.fqi(log, bellfit.Linear()).policy)
